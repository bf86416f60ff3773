import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from covey.distances.features import Features
from covey.errors import InputError
from covey.evaluation.label_comparison import compute_adjusted_rand_index
from covey.methods.base import FitRequest
from covey.selection.select import select_clustering
from covey.selection.stability import compute_stability
from tests.datasets import (
    build_mixed_features,
    generate_blobs,
    generate_rings,
    generate_survey_answers,
)


def select_and_validate(data, method="auto", min_size=None, **request_options):
    """Run model selection, assert its invariants, and return the selection."""
    features = data if isinstance(data, Features) else Features.from_numbers(data)
    selection = select_clustering(features, FitRequest(**request_options), method, min_size)
    labels = selection.fit.labels
    assert labels.shape == (len(features),)
    assert np.bincount(labels + 1)[1:].all()
    np.testing.assert_array_equal(selection.fit.model.assign(features), labels)
    assert selection.reasons
    stability = compute_stability(features, FitRequest(**request_options), selection)
    assert stability.cluster_jaccard.shape == (selection.fit.k,)
    assert ((stability.confidence >= 0) & (stability.confidence <= 1)).all()
    return selection


def matches_truth(selection, truth, min_ari=0.98):
    return adjusted_rand_score(truth, selection.fit.labels) >= min_ari


@pytest.mark.parametrize("feature_count", [1, 2, 7, 40])
def test_selection_recovers_separated_blobs(feature_count):
    points, truth = generate_blobs(feature_count=feature_count)
    selection = select_and_validate(points)
    assert (selection.verdict.kind, selection.fit.k) == ("distinct", 3)
    assert matches_truth(selection, truth)


def test_alternatives_include_coarser_finer_and_runner_up():
    selection = select_and_validate(generate_blobs()[0])
    roles = {alternative.role: alternative for alternative in selection.alternatives}
    assert roles["coarser"].k == 2 and roles["finer"].k > 3
    assert roles["runner-up"].method != selection.method
    assert max(selection.curves["score"], key=selection.curves["score"].get) == 3


@pytest.mark.parametrize("k", [None, 2])
@pytest.mark.parametrize("row_count", [900, 14_000])
def test_selection_recovers_rings(row_count, k):
    points, truth = generate_rings(row_count)
    assert matches_truth(select_and_validate(points, k=k), truth)


def test_selection_recovers_fifty_clusters():
    points, truth = generate_blobs([60] * 50, separation=8)
    selection = select_and_validate(points)
    assert selection.fit.k == 50 and matches_truth(selection, truth)


def test_small_cluster_is_kept_unless_below_min_size():
    points, truth = generate_blobs((1500, 1200, 50))
    assert matches_truth(select_and_validate(points), truth, 0.999)
    assert np.bincount(select_and_validate(points, min_size=100).fit.labels).min() >= 100


@pytest.mark.parametrize("k", [None, 3])
def test_outliers_do_not_form_cluster(k):
    points, truth = generate_blobs((600, 500, 400))
    points[:2] += 150
    selection = select_and_validate(points, k=k)
    assert selection.fit.k == 3 and matches_truth(selection, truth)


@pytest.mark.parametrize("k", [None, 4])
@pytest.mark.parametrize("outlier_count", [0, 3])
def test_unimodal_data_gets_three_to_six_segments(outlier_count, k):
    points = np.random.default_rng(0).normal(size=(1500, 3))
    points[:outlier_count] *= 300
    selection = select_and_validate(points, k=k)
    assert (selection.verdict.kind, selection.method) == ("none", "kmeans")
    assert 3 <= selection.fit.k <= 6 and np.bincount(selection.fit.labels).min() > 100


def test_independent_categories_are_ignored():
    points, truth = generate_blobs(separation=7)
    codes = np.random.default_rng(1).integers(3, size=(len(points), 2))
    selection = select_and_validate(build_mixed_features(points, codes, weight=200))
    assert matches_truth(selection, truth) and selection.column_mask.categories == (0, 1)


def test_selection_recovers_categorical_clusters():
    features, truth = generate_survey_answers(k=3)
    selection = select_and_validate(features)
    assert selection.verdict.kind == "distinct" and matches_truth(selection, truth)


def test_selection_handles_missing_values():
    points, truth = generate_blobs(feature_count=4)
    points[::9, 2:] = np.nan
    assert matches_truth(select_and_validate(points), truth)


def test_selection_handles_more_columns_than_rows():
    rng = np.random.default_rng(0)
    truth = np.arange(63) % 3
    selection = select_and_validate(
        rng.normal(size=(63, 2000)) + 0.5 * rng.normal(size=(3, 2000))[truth]
    )
    assert selection.verdict.kind == "distinct" and matches_truth(selection, truth)


@pytest.mark.parametrize("method", ["kmeans", "ward", "lumbermark", "divisive", "kmedoids"])
def test_k_is_selected_for_requested_method(method):
    points, truth = generate_blobs()
    selection = select_and_validate(points, method)
    assert selection.method == method and matches_truth(selection, truth)


def test_requested_method_and_k_are_used():
    points = generate_blobs()[0]
    assert select_and_validate(points, "kmeans", k=7).fit.k == 7
    assert select_and_validate(points, k=7).fit.k == 7
    assert select_and_validate(points, k=1).fit.k == 1
    assert select_and_validate(points, k=200).fit.k == 200
    assert select_and_validate(points, "single", options={"height": 4.0}).fit.k == 3
    assert select_and_validate(points, "hdbscan").verdict.kind == "distinct"


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "gower", "precomputed"])
def test_selection_supports_non_euclidean_metrics(metric):
    points, truth = generate_blobs(feature_count=3, separation=20)
    points[:, 2] += 20
    selection = select_and_validate(
        cdist(points, points) if metric == "precomputed" else points, metric=metric
    )
    assert selection.verdict.kind == "distinct" and matches_truth(selection, truth)


@pytest.mark.parametrize("method", ["auto", "ward"])
@pytest.mark.parametrize("row_count", [1, 2, 3, 4, 5, 8, 13, 20])
def test_tiny_table_gets_verdict_none(row_count, method):
    selection = select_and_validate(
        np.random.default_rng(row_count).normal(size=(row_count, 3)), method
    )
    assert selection.verdict.kind == "none"
    assert min(2, row_count) <= selection.fit.k <= max(2, row_count // 2)


def test_tiny_separated_clusters_are_distinct():
    points, truth = generate_blobs((10, 10), separation=30)
    selection = select_and_validate(points)
    assert selection.verdict.kind == "distinct" and matches_truth(selection, truth)


def test_selection_handles_duplicate_rows():
    assert select_and_validate(np.ones((200, 3))).fit.k == 1
    truth = np.arange(300) % 3
    assert matches_truth(select_and_validate(np.array([[0, 0.0], [5, 9], [11, 2]])[truth]), truth)
    points, truth = generate_blobs()
    assert matches_truth(select_and_validate(np.repeat(points, 12, axis=0)), np.repeat(truth, 12))
    with pytest.raises(InputError, match="distinct"):
        select_and_validate(np.ones((200, 3)), k=2)


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e100, 0), (1, 1e9)])
def test_selection_is_scale_and_shift_invariant(scale, shift):
    points, truth = generate_blobs()
    assert matches_truth(select_and_validate(points * scale + shift), truth)


def test_zero_weight_rows_are_labeled_without_affecting_fit():
    points, truth = generate_blobs((150, 100, 60, 80))
    selection = select_and_validate(points, weights=(truth < 3) * 1.0)
    assert selection.fit.k == 3
    assert adjusted_rand_score(truth[truth < 3], selection.fit.labels[truth < 3]) == 1


def test_selection_is_independent_of_thread_count(monkeypatch):
    points, results = generate_blobs(separation=4)[0], []
    original = points.copy()
    for thread_count in ("1", "3"):
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        results.append(select_and_validate(points))
    np.testing.assert_array_equal(results[0].fit.labels, results[1].fit.labels)
    assert results[0].alternatives == results[1].alternatives
    np.testing.assert_array_equal(points, original)


@pytest.mark.parametrize(
    ("request_options", "message"),
    [
        ({"k": 0}, "integer >= 1"),
        ({"k": 999}, "Decrease n_clusters"),
        ({"options": {"eps": 1}}, "eps"),
        ({"min_size": 0}, "min_size"),
        ({"min_size": 200}, "min_size=200"),
        ({"min_size": 5, "method": "kmeans", "k": 2}, "min_size"),
        ({"method": "magic"}, "no method"),
    ],
)
def test_invalid_request_raises(request_options, message):
    with pytest.raises(InputError, match=message):
        select_and_validate(generate_blobs()[0], **request_options)


def test_adjusted_rand_index_matches_scikit_learn():
    rng = np.random.default_rng(0)
    labels_a = rng.integers(4, size=300)
    labels_b = np.where(rng.random(300) < 0.6, labels_a, rng.integers(6, size=300))
    assert compute_adjusted_rand_index(labels_a, labels_b) == pytest.approx(
        adjusted_rand_score(labels_a, labels_b)
    )


def test_selection_imports_no_slow_library():
    code = (
        "import sys, covey.selection.stability, covey.explain.dominant_column;"
        "assert not {'sklearn', 'pandas', 'scipy.stats', 'scipy.special'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
