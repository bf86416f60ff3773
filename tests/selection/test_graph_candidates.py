"""The search's graph pipeline, its cluster comparisons, and the rejection of unstable winners."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from covey.distances.features import Features
from covey.methods.base import FitRequest
from covey.methods.graph.affinity import add_graphs
from covey.methods.graph.label_smoothing import smooth_labels
from covey.methods.graph.point_graph import build_point_graph
from covey.selection import search
from covey.selection.bootstrap_refit import RefitTarget, build_refit
from covey.selection.candidates import Candidate, CandidateGenerator
from covey.selection.levels import find_levels
from covey.selection.ranker.cluster_features import _match_clusters
from covey.selection.ranker.decision import Agreement, ScoredCandidate
from covey.selection.ranker.multivariate_ranker import (
    DECISION_RULE,
    cap_weak_splits,
    penalize_complexity,
)
from covey.selection.sample_graphs import SampleGraphs
from covey.selection.select import select_clustering
from covey.selection.stability_guard import count_unstable_leaders

LABELS = np.arange(180) % 3
POINTS = 7 * np.eye(3, 6)[LABELS] + np.random.default_rng(0).normal(size=(180, 6))


def to_dense(graph):
    return csr_array((graph.weights, graph.indices, graph.indptr)).toarray()


def corrupt_labels(labels):
    return np.where(np.arange(len(labels)) % 10, labels, (labels + 1) % 3)


def test_add_graphs_sums_the_adjacency_matrices():
    first, second = build_point_graph(POINTS), build_point_graph(POINTS[:, ::2])
    expected = to_dense(first) + to_dense(second)
    np.testing.assert_allclose(to_dense(add_graphs(first, second)), expected)


def test_smoothing_matches_dense_propagation():
    rng = np.random.default_rng(1)
    points = rng.normal(size=(200, 3))
    graph, labels = build_point_graph(points), np.digitize(points[:, 0], [-0.5, 0.5])
    adjacency, expected = to_dense(graph), labels
    degrees = adjacency.sum(axis=1)
    transitions = adjacency / degrees[:, None]
    is_on_boundary = ((adjacency > 0) & (labels != labels[:, None])).any(axis=1)
    for _ in range(4):
        membership = np.eye(3)[expected]
        penalties = 0.5 * degrees @ membership / degrees.sum()
        expected = (transitions @ transitions @ membership - penalties).argmax(axis=1)
        expected = np.where(is_on_boundary, expected, labels)
    assert (expected != labels).any()
    np.testing.assert_array_equal(smooth_labels(graph, labels, graph), expected)


def test_smoothing_never_empties_a_cluster():
    graph, labels = build_point_graph(POINTS), np.append(3, LABELS[1:])
    assert smooth_labels(graph, labels, graph).max() == 3


def test_discriminant_refinement_corrects_wrong_labels():
    refined = SampleGraphs(POINTS, POINTS, 0).refine_by_discriminant(corrupt_labels(LABELS))
    np.testing.assert_array_equal(refined, LABELS)


@pytest.mark.parametrize("method", ["leiden", "embedding"])
@pytest.mark.parametrize("variant", [0, 1])
def test_graph_refit_labels_undrawn_rows(method, variant):
    target = RefitTarget(method, 3, LABELS, None, {}, variant)
    refit = build_refit(Features.from_numbers(POINTS), FitRequest(), target)
    weights = np.random.default_rng(0).poisson(1, len(POINTS)) * 1.0
    assert adjusted_rand_score(LABELS, refit(weights, 0).labels) == 1


def test_leiden_winner_is_refitted_on_its_own_graph():
    rng = np.random.default_rng(0)
    # Two concentric rings, which the Euclidean graph separates and the angular graph cannot.
    rings, angles = np.arange(300) % 2, np.linspace(0, 2 * np.pi, 300, endpoint=False)
    points = (1 + 2 * rings[:, None]) * np.column_stack([np.cos(angles), np.sin(angles)])
    features = Features.from_numbers(points + rng.normal(0, 0.02, points.shape))
    scores = []
    for variant in (0, 1):
        refit = build_refit(
            features, FitRequest(), RefitTarget("leiden", 2, rings, None, {}, variant)
        )
        scores.append(adjusted_rand_score(rings, refit(np.ones(300), 0).labels))
    assert scores[0] == 1 and scores[1] < 0.1


def test_cluster_matching_matches_set_arithmetic():
    fine = np.random.default_rng(0).integers(4, size=200)
    labelings = np.array([fine // 2, fine, np.arange(200) % 3], np.int32)
    values = np.arange(9.0)[:, None]
    jaccard, part_values = _match_clusters(labelings, np.array([0, 2, 6, 9]), values)
    clusters = [[labels == label for label in np.unique(labels)] for labels in labelings]
    expected = [
        [max((a & b).sum() / (a | b).sum() for b in others) for others in clusters]
        for own in clusters
        for a in own
    ]
    np.testing.assert_allclose(jaccard, expected)
    assert part_values[:2, :, 0].tolist() == [[0, 3, 0], [0, 5, 0]]
    assert not part_values[2:].any()


def rank_k_values(qualities, is_penalized):
    candidates = [Candidate("kmeans", np.arange(180) % k) for k in (2, 3, 5)]
    agreement, qualities = Agreement.from_candidates(candidates), np.array(qualities)
    qualities = penalize_complexity(qualities, agreement) if is_penalized else qualities
    ranking = DECISION_RULE.rank(candidates, qualities, qualities, agreement)
    scores = [scored.score for scored in ranking]
    assert scores == sorted(scores, reverse=True)
    return [scored.candidate.k for scored in ranking]


@pytest.mark.parametrize(
    ("qualities", "expected"),
    [([0.71, 0.7, 0.7], 3), ([0.7, 0.7, 0.71], 3), ([0.7, 0.7, 0.8], 5), ([0.8, 0.7, 0.7], 2)],
)
def test_near_tie_selects_the_median_k(qualities, expected):
    assert rank_k_values(qualities, is_penalized=False)[0] == expected


def test_larger_k_is_penalized_only_at_low_quality():
    assert rank_k_values([0.2, 0.2, 0.24], is_penalized=True)[0] == 2
    assert rank_k_values([0.7, 0.7, 0.74], is_penalized=True)[0] == 5


@pytest.mark.parametrize(
    ("split_count", "log_conductance", "expected"),
    [(1, -2, 0.88), (1, -5, 0.98), (17, -0.6, 0.88), (17, -2, 0.98)],
)
def test_extra_clusters_win_only_with_strong_boundaries(split_count, log_conductance, expected):
    labels = np.arange(800) // 20
    split = labels + 40 * (labels < split_count) * (np.arange(800) % 2)
    agreement = Agreement.from_candidates([Candidate("leiden", labels), Candidate("leiden", split)])
    capped = cap_weak_splits(np.array([0.9, 0.98]), np.array([-5, log_conductance]), agreement)
    assert capped == pytest.approx([0.9, expected])


def test_split_by_one_category_is_not_a_level():
    parts = Candidate("kmeans", 2 * LABELS + np.arange(180) // 90)
    winner = ScoredCandidate(Candidate("kmeans", LABELS), 0.85, 0.85)
    for category_share, expected in ((0.2, 1), (0.9, 0)):
        finer = ScoredCandidate(parts, 0.7, 0.7, category_share=category_share)
        assert len(find_levels([winner, finer], winner.candidate.labels)[1]) == expected


def build_unstable_ranking():
    """Return arbitrary k-means labels, ranked above the true clusters."""
    arbitrary = Candidate("kmeans", np.arange(180) // 36)
    return [
        ScoredCandidate(arbitrary, 0.5, 0.5, 1),
        ScoredCandidate(Candidate("kmeans", LABELS), 0.4),
    ]


def test_unstable_winner_yields_only_to_a_stable_candidate():
    generator = CandidateGenerator(Features.from_numbers(POINTS), FitRequest(), np.arange(180))
    unstable, stable = build_unstable_ranking()
    other = ScoredCandidate(Candidate("kmeans", np.arange(180) % 7), 0.45)
    assert count_unstable_leaders(generator, [unstable, other, stable]) == 2
    assert count_unstable_leaders(generator, [unstable, other]) == 0
    assert count_unstable_leaders(generator, [stable, other]) == 0


def test_selection_reports_the_rejected_winner(monkeypatch):
    def rank_candidates(generator, candidates):
        return [
            scored._replace(candidate=Candidate("kmeans", labels[generator.row_indices]))
            for scored in build_unstable_ranking()
            for labels in [scored.candidate.labels]
        ]

    monkeypatch.setattr(search, "rank_multivariate_candidates", rank_candidates)
    selection = select_clustering(Features.from_numbers(POINTS), FitRequest())
    assert adjusted_rand_score(LABELS, selection.fit.labels) == 1
    assert any("1 higher-scoring grouping " in reason for reason in selection.reasons)


def test_dropped_duplicates_are_not_reported_as_sampling():
    selection = select_clustering(Features.from_numbers(np.tile(POINTS, (6, 1))), FitRequest())
    assert len(selection.sample_indices) == len(POINTS)
    assert not any("sample" in reason for reason in selection.reasons)
