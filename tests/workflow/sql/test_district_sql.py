"""score.sql for districts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import covey
from covey.distances.metric import Metric
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.workflow.sql.districts import find_border_points
from tests.workflow.sql.engines import DIALECTS, score_file

pytestmark = pytest.mark.usefixtures("reduce_bootstraps")


def generate_houses(seed):
    rng = np.random.default_rng(seed)
    u, v = rng.random((2, 800))
    value = np.sin(7 * u) + np.cos(9 * u * v) + rng.normal(0, 0.3, 800)
    table = pd.DataFrame({"latitude": 47 + u, "longitude": 8 + v, "value": value}).round(5)
    table.loc[0, "latitude"] = table.loc[1, "longitude"] = table.loc[2, "value"] = np.nan
    return table


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    result = covey.cluster(generate_houses(0), 5, contiguous=True).merge_clusters([0, 4])
    return result.split_cluster(1).save(tmp_path_factory.mktemp("districts") / "model.covey")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_query_assigns_districts_as_the_model_does(model, dialect, tmp_path):
    generate_houses(1).to_csv(path := tmp_path / "houses.csv", index=False)
    assert "APPROXIMATION" not in model.to_sql(dialect)
    labels = score_file(model, dialect, path)
    assert labels == model.assign(path).labels.tolist() and labels[:2] == [-1, -1]


@pytest.mark.parametrize("layout", ["plane", "grid", "line", "sphere"])
def test_border_points_assign_as_all_points_do(layout):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(400, 3 if layout == "sphere" else 2))
    if layout == "sphere":
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    points = {"grid": (3 * points).round() / 3, "line": points[:, :1] * [1, 0]}.get(layout, points)
    labels = (points[:, 0] > 0.4).astype(np.int32) + (points[:, 1] > np.sin(3 * points[:, 0]))
    predictor = NearestNeighborPredictor(Metric("euclidean"), points, labels)
    kept, queries = find_border_points(predictor), rng.normal(0, 2, (3000, points.shape[1]))
    condensed = replace(predictor, points=points[kept], labels=labels[kept])
    np.testing.assert_array_equal(condensed.assign(queries), predictor.assign(queries))
    assert len(kept) < 300
