"""Model selection above four dimensions: graph candidates, feature selection and the decision."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from covey.distances.features import Features
from covey.evaluation.label_comparison import compute_pairwise_rand_indices
from covey.methods.base import FitRequest
from covey.selection import final_fit
from covey.selection.candidates import Candidate
from covey.selection.column_mask import ColumnMask, find_unrelated_columns
from covey.selection.multivariate_candidates import MultivariateCandidateGenerator
from covey.selection.multivariate_sample import generate_samples
from covey.selection.ranker.column_features import ColumnMeasurer
from covey.selection.ranker.decision import Agreement, DecisionRule
from covey.selection.ranker.ensemble_features import add_comparisons, measure_candidates
from covey.selection.ranker.mlp import load_network
from covey.selection.select import select_clustering
from covey.selection.stability import compute_stability
from tests.datasets import build_mixed_features, generate_blobs, generate_rings


def generate_vectors(row_count, feature_count, k, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=row_count)
    centers = rng.normal(size=(k, feature_count))
    return centers[labels] + rng.normal(0, noise, (row_count, feature_count)), labels


def select_points(points, **request_options):
    return select_clustering(Features.from_numbers(points), FitRequest(**request_options))


def build_generator(features, **request_options):
    request = FitRequest(**request_options)
    return MultivariateCandidateGenerator(
        features, request, next(generate_samples(features, request))
    )


@pytest.mark.parametrize(
    ("row_count", "feature_count", "k", "metric"),
    [(2500, 200, 40, "cosine"), (3000, 24, 60, "euclidean"), (7000, 64, 200, "euclidean")],
)
def test_selection_recovers_many_clusters(row_count, feature_count, k, metric):
    points, truth = generate_vectors(row_count, feature_count, k, noise=0.5)
    selection = select_points(points, metric=metric)
    assert selection.fit.k == k and selection.verdict.kind == "distinct"
    assert adjusted_rand_score(truth, selection.fit.labels) > 0.99


def test_selection_recovers_rings_in_many_dimensions():
    points, truth = generate_rings()
    rng = np.random.default_rng(1)
    points = points @ np.linalg.qr(rng.normal(size=(12, 2)))[0].T
    selection = select_points(points + rng.normal(0, 0.02, points.shape), k=2)
    assert selection.method in ("leiden", "embedding")
    assert adjusted_rand_score(truth, selection.fit.labels) > 0.99


def test_selection_is_repeatable_under_perturbation():
    points, _ = generate_vectors(600, 20, 4, noise=1.2)
    labelings = []
    for seed in range(3):
        rows = np.random.default_rng(seed).permutation(600)[:582]
        model = select_points(points[rows], seed=seed).fit.model
        labelings.append(model.assign(Features.from_numbers(points)))
    assert [labels.max() for labels in labelings] == [3, 3, 3]
    assert min(adjusted_rand_score(labelings[0], labels) for labels in labelings) > 0.95


def test_selection_is_independent_of_thread_count(monkeypatch):
    points, selections = generate_vectors(900, 60, 5, noise=3)[0], []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        selections.append(select_points(points))
    np.testing.assert_array_equal(selections[0].fit.labels, selections[1].fit.labels)
    assert selections[0].curves == selections[1].curves


def test_multivariate_continuum_gets_segments():
    selection = select_points(np.random.default_rng(0).normal(size=(2000, 8)))
    assert (selection.verdict.kind, selection.method) == ("none", "kmeans")
    assert 3 <= selection.fit.k <= 6


def test_unrelated_uniform_column_is_masked_and_cuts_nothing():
    points, truth = generate_vectors(1200, 8, 3, noise=0.3)
    points[:, 0] = np.random.default_rng(1).uniform(-6, 6, len(points))
    assert find_unrelated_columns(Features.from_numbers(points)) == ColumnMask((0,))
    selection = select_points(points)
    assert adjusted_rand_score(truth, selection.fit.labels) > 0.98
    assigned = selection.fit.model.assign(Features.from_numbers(points))
    np.testing.assert_array_equal(assigned, selection.fit.labels)


def test_multimodal_and_rare_columns_are_not_masked():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(400, 3))
    points[:, 0] += 8 * rng.integers(2, size=400)
    codes = np.column_stack([rng.random(400) < 0.03, rng.integers(3, size=400)])
    assert find_unrelated_columns(build_mixed_features(points, codes)) == ColumnMask((1, 2), (1,))


def generate_crossed_features(seed):
    """Three classes, each shifted alike by a binary category that is also a column."""
    rng = np.random.default_rng(seed)
    truth, codes = rng.integers(3, size=450), rng.integers(2, size=(450, 1))
    points = 6 * np.eye(4)[truth] + 1.8 * codes + rng.normal(size=(450, 4))
    return build_mixed_features(points / points.std(axis=0), codes), truth, codes[:, 0]


def test_category_crossing_measures_product_of_clusters_and_category():
    features, truth, codes = generate_crossed_features(0)
    measurer = ColumnMeasurer(features)

    def measure_crossing(labels):
        membership = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        return measurer.measure(membership, np.bincount(labels), 1.0)["category_crossing"]

    assert measure_crossing(2 * truth + codes) == pytest.approx(1)
    assert measure_crossing(truth) == 0
    assert measure_crossing(codes) == 0  # One split is no product.


@pytest.mark.parametrize("seed", range(3))
def test_crossed_category_does_not_multiply_clusters(seed):
    features, truth, _ = generate_crossed_features(seed)
    assert adjusted_rand_score(truth, select_clustering(features, FitRequest()).fit.labels) > 0.95


def test_diffuse_outliers_do_not_form_cluster():
    points, truth = generate_vectors(1400, 8, 3, noise=0.4)
    points[:14] = np.random.default_rng(1).normal(12, 3, (14, 8))
    selection = select_points(points)
    assert selection.fit.k == 3
    assert adjusted_rand_score(truth[14:], selection.fit.labels[14:]) > 0.98


def test_large_table_is_labeled_by_prototypes(monkeypatch):
    monkeypatch.setattr(final_fit, "_MAX_ASSIGNMENT_WORK", 1e6)
    points, truth = generate_vectors(4000, 6, 3, noise=0.2)
    generator = build_generator(Features.from_numbers(points))
    fit = final_fit.fit_full_data(generator, Candidate("leiden", truth[generator.row_indices]))
    assert len(fit.model.points) < 60 and adjusted_rand_score(truth, fit.labels) == 1


def test_stability_includes_other_plausible_k():
    points, truth = generate_blobs((100, 100, 100))
    features, request = Features.from_numbers(points), FitRequest(k=3)
    selection = select_clustering(features, request)
    assert compute_stability(features, request, selection).cluster_jaccard.min() == 1
    winner = selection.ranking[0]._replace(probability=0.5)
    merged = Candidate("kmeans", np.minimum(truth, 1)[selection.sample_indices])
    vars(selection)["ranking"] = winner, winner._replace(candidate=merged)
    jaccard = compute_stability(features, request, selection).cluster_jaccard
    assert sorted(jaccard) == pytest.approx([0.75, 0.75, 1])


def test_shared_clustering_wins_near_tie():
    rows = np.arange(120)
    candidates = [
        Candidate("leiden", rows % 2),
        *(Candidate(name, rows // 40) for name in ("gmm", "embedding")),
    ]
    agreement, rule = Agreement.from_candidates(candidates), DecisionRule(0.03, 0.5)
    assert (
        rule.rank(candidates, np.array([0.61, 0.6, 0.6]), np.zeros(3), agreement)[0].candidate.k
        == 3
    )
    assert (
        rule.rank(candidates, np.array([0.7, 0.6, 0.6]), np.zeros(3), agreement)[0].candidate.k == 2
    )


def test_pairwise_rand_indices_match_scikit_learn():
    rng = np.random.default_rng(0)
    fine = rng.integers(6, size=200)
    labelings = np.array([fine, fine // 2, rng.integers(3, size=200)])
    rand_indices, nesting = compute_pairwise_rand_indices(labelings)
    expected = [[adjusted_rand_score(a, b) for b in labelings] for a in labelings]
    np.testing.assert_allclose(rand_indices, expected, atol=1e-9)
    assert nesting[0, 1] == pytest.approx(1) and nesting[1, 0] < 0.6


@pytest.mark.parametrize("network", ["multivariate_quality", "multivariate_tendency"])
def test_network_inputs_match_extracted_features(network):
    generator = build_generator(Features.from_numbers(generate_vectors(200, 6, 3)[0]))
    candidates = generator.filter_candidates(generator.generate_candidates())
    inputs = add_comparisons(
        measure_candidates(generator, candidates), Agreement.from_candidates(candidates)
    )
    load_network(network).validate_feature_names(list(inputs))
    assert np.isfinite(list(inputs.values())).all()
