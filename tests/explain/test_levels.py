"""Nested levels in the result, the summary and the report."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import covey
from tests.datasets import generate_nested_clusters


@pytest.fixture(scope="module", params=[(600, 3), (600, 8), (6000, 8)], ids=str)
def nested_result(request):
    points, labels = generate_nested_clusters(*request.param)
    return covey.cluster(points, scale=False), labels


def test_levels_include_families_and_clusters(nested_result):
    result, truth = nested_result
    by_k = {level.k: level for level in result.levels}
    assert list(by_k) == sorted(by_k)
    assert adjusted_rand_score(truth // 3, by_k[2].labels) == 1
    assert adjusted_rand_score(truth, by_k[6].labels) > 0.98
    (default,) = [level for level in result.levels if level.is_default]
    np.testing.assert_array_equal(default.labels, result.labels)


def test_levels_nest_and_match_summary(nested_result):
    result, previous = nested_result[0], None
    for level, entry in zip(result.levels, result.summary()["levels"], strict=True):
        assert (entry["k"], entry["default"]) == (level.labels.max() + 1, level.is_default)
        shares = np.bincount(level.labels) / len(level.labels)
        assert [group["share"] for group in entry["groups"]] == pytest.approx(shares, abs=0.03)
        if previous is not None:
            parents = np.array([group["parent"] for group in entry["groups"]])
            np.testing.assert_array_equal(parents[level.labels], previous.labels)
        previous = level


def test_report_shows_levels(nested_result, tmp_path):
    result = pickle.loads(pickle.dumps(nested_result[0]))
    result.report(tmp_path / "report.html")
    assert f"{result.k}, shown here" in (tmp_path / "report.html").read_text()


def test_requested_method_and_k_give_one_level():
    (level,) = covey.cluster(generate_nested_clusters(200, 3)[0], 4, "kmeans").levels
    assert (level.k, level.is_default, level.score, level.parents) == (4, True, None, None)
