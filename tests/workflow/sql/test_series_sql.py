"""score.sql for series with missing values."""

import numpy as np
import pandas as pd
import pytest

import covey
from tests.workflow.sql.engines import DIALECTS, score_file

pytestmark = pytest.mark.usefixtures("reduce_bootstraps")


def save_random_walks(seed, path):
    """Write series without clusters, so that any error in imputation changes some labels."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(200, 12)).cumsum(axis=1).round(3) + 20
    values[np.arange(12) < rng.integers(-6, 9, (200, 1))] = np.nan
    values[rng.random(values.shape) < 0.15] = np.nan
    values[0], values[1, ::2] = [7.0] * 11 + [np.nan], np.nan
    pd.DataFrame(values).add_prefix("t").to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    directory = tmp_path_factory.mktemp("series")
    return [save_random_walks(seed, directory / f"{seed}.csv") for seed in (0, 1)]


@pytest.fixture(scope="module", params=[True, False], ids=["normalized", "unscaled"])
def result(request, paths):
    return covey.cluster(paths[0], 8, "kmeans", series=True, scale=request.param)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.usefixtures("skip_report")
def test_query_imputes_as_the_model_does(result, paths, dialect):
    assert score_file(result, dialect, paths[1]) == result.assign(paths[1]).labels.tolist()


def test_large_encoder_imputes_the_mean_and_states_its_agreement(paths, monkeypatch, tmp_path):
    monkeypatch.setattr("covey.workflow.sql.series._MAX_PROTOTYPE_VALUES", 10)
    monkeypatch.setattr("covey.workflow.sql.exporter._MAX_TESTED_QUERY_LENGTH", 0)
    result = covey.cluster(paths[0], 8, "kmeans", series=True)
    agreement = np.mean(score_file(result, "sqlite", paths[0]) == result.labels)
    assert "with the mean of its series" in result.to_sql()
    stated = result.save(tmp_path / "model.covey").record.scoring.agreement
    assert stated == pytest.approx(agreement) and agreement < 0.95
