"""Bootstrap stability of each cluster, and confidence in each row's label.

Hennig (2007), "Cluster-wise assessment of cluster stability": refit on rows drawn with replacement,
and match each cluster to the most similar refitted cluster. The cost is a few fits of a sample and
a few assignments of all rows. If k was selected, the other plausible values of k count too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from covey.compute import progress, threads
from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import build_space, is_dtw, normalize_metric_name
from covey.distances.pairwise import find_nearest
from covey.distances.sample_size import get_analysis_row_count
from covey.errors import InputError
from covey.evaluation.label_comparison import compute_cluster_overlaps, match_clusters
from covey.methods.base import FitRequest, FitResult, Predictor
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.selection.bootstrap_refit import RefitTarget, build_refit, get_best_jaccard_indices
from covey.selection.label_voting import Voter, compute_vote_fractions
from covey.selection.select import Selection
from covey.utils.sampling import sample_rows

_FAST_BOOTSTRAP_COUNT, _SLOW_BOOTSTRAP_COUNT, _MIN_BOOTSTRAP_COUNT = 20, 10, 4
_SLOW_FEATURE_COUNT, _LARGE_CLUSTER_COUNT = 30, 500
_FAST_METHODS = ("kmeans", "gmm", "latentclass")
# Methods for non-convex clusters need a larger sample to recover the same shapes.
_SAMPLE_SIZE, _NONCONVEX_SAMPLE_SIZE, _MIN_ROWS_PER_CLUSTER = 3000, 10_000, 30
_DENSITY_METHODS = ("dbscan", "hdbscan", "optics")
_NONCONVEX_METHODS = ("peaks", "lumbermark", "genie", "single", "spectral", *_DENSITY_METHODS)
_MIN_PROBABILITY = 1e-3
_MAX_ASSIGNMENTS, _MIN_VOTES = 8_000_000, 8
_MAX_ANCHORS, _MAX_ANCHOR_ELEMENTS = 2000, 4000


@dataclass(frozen=True)
class Stability:
    cluster_jaccard: Floats  # Per cluster: the mean Jaccard index with its best match.
    confidence: Floats  # Per row: the fraction of replicates in which it keeps its label.
    sample_size: int
    bootstrap_count: int
    # The sampled rows, and their matched label in each replicate (-2 if it has no match).
    sample_indices: Ints | None = None
    replicate_labels: Ints | None = None  # (bootstrap_count, sample_size)


@dataclass(frozen=True)
class _BootstrapReplicate:
    model: Predictor
    label_map: Ints  # Indexed by refit label + 1: the matching original label, or -2.
    matched_labels: Ints  # Per sampled row.
    cluster_jaccard: Floats


def compute_stability(features: Features, request: FitRequest, selection: Selection) -> Stability:
    """Estimate the bootstrap stability of `selection.fit`."""
    labels, k = selection.fit.labels, selection.fit.k
    if k < 1 or len(features) < 2 or (k == 1 and labels.min() == 0):
        return Stability(np.ones(k), np.ones(len(labels)), len(labels), 0)
    progress.report_stage("Resampling")
    request = replace(request, metric=normalize_metric_name(request.metric))
    sample_indices = _sample_covering_rows(labels, request, selection, features.encoded_width)
    sample = selection.column_mask.apply(features.take_rows(sample_indices))
    if selection.build_refit:
        refit_sample = selection.build_refit(sample_indices)
    else:
        refit_sample = build_refit_function(sample, request, selection, labels[sample_indices])
    weights = (
        np.ones(len(sample_indices)) if request.weights is None else request.weights[sample_indices]
    )
    # Rescale the sample to the density of the full data.
    if selection.method in _DENSITY_METHODS:
        total_weight = len(features) if request.weights is None else request.weights.sum()
        weights = weights * (total_weight / weights.sum())

    def run_replicate(rng: np.random.Generator) -> _BootstrapReplicate | None:
        is_present = weights > 0
        draw_counts = rng.multinomial(is_present.sum(), is_present / is_present.sum())
        try:
            fit = refit_sample(weights * draw_counts, int(rng.integers(1 << 31)))
        except InputError:  # The resample has fewer than k distinct rows.
            return None
        return _match_clusters(labels[sample_indices], fit, k, weights)

    is_fast = selection.method in _FAST_METHODS and features.numbers.shape[1] < _SLOW_FEATURE_COUNT
    bootstrap_count = _FAST_BOOTSTRAP_COUNT if is_fast else _SLOW_BOOTSTRAP_COUNT
    if k >= _LARGE_CLUSTER_COUNT:
        bootstrap_count = _MIN_BOOTSTRAP_COUNT
    generators = np.random.default_rng([4, request.seed]).spawn(bootstrap_count)
    replicates = [
        replicate for replicate in threads.map_items(run_replicate, generators) if replicate
    ]
    if not replicates:
        return Stability(np.zeros(k), np.zeros(len(labels)), len(sample_indices), 0)
    replicate_labels = np.array([replicate.matched_labels for replicate in replicates], np.int32)
    retention_rates = np.mean(replicate_labels == labels[sample_indices], axis=0)
    confidence: Floats = np.empty(len(labels))
    if len(sample_indices) < len(labels):
        model = replicates[0].model
        if isinstance(model, NearestNeighborPredictor) and len(model.points) > k:
            confidence = _estimate_confidence_by_anchors(
                features, sample, request.metric, labels, sample_indices, retention_rates
            )
        else:
            voter_count = max(_MIN_VOTES, _MAX_ASSIGNMENTS // len(labels))  # Fewer for many rows.
            voters = [Voter(item.model, item.label_map) for item in replicates[:voter_count]]
            confidence = compute_vote_fractions(features, labels, voters)
    confidence[sample_indices] = retention_rates
    cluster_jaccard = np.mean([replicate.cluster_jaccard for replicate in replicates], axis=0)
    cluster_jaccard = _include_other_k(cluster_jaccard, selection)
    sample_size, replicate_count = len(sample_indices), len(replicates)
    return Stability(
        cluster_jaccard, confidence, sample_size, replicate_count, sample_indices, replicate_labels
    )


def _include_other_k(cluster_jaccard: Floats, selection: Selection) -> Floats:
    """Average in each cluster's best match at the other values of k, by their probabilities."""
    labels, losses = selection.fit.labels[selection.sample_indices], np.zeros(len(cluster_jaccard))
    for scored in selection.ranking:
        if scored.candidate.k != selection.fit.k and scored.probability > _MIN_PROBABILITY:
            overlaps = compute_cluster_overlaps(labels, scored.candidate.labels)
            best_jaccard = get_best_jaccard_indices(overlaps, len(cluster_jaccard))
            losses += scored.probability * np.maximum(cluster_jaccard - best_jaccard, 0)
    return cluster_jaccard - losses


def _sample_covering_rows(
    labels: Ints, request: FitRequest, selection: Selection, feature_count: int
) -> Ints:
    """Sample row indices that cover every cluster. A precomputed matrix is not sampled."""
    sample_size = _NONCONVEX_SAMPLE_SIZE if selection.method in _NONCONVEX_METHODS else _SAMPLE_SIZE
    if is_dtw(request.metric):
        sample_size = get_analysis_row_count(request.metric, feature_count)
    sample_size = max(sample_size, _MIN_ROWS_PER_CLUSTER * selection.fit.k)
    if len(labels) <= sample_size or request.metric == "precomputed":
        return np.arange(len(labels))
    is_present = None if request.weights is None else (request.weights > 0).astype(np.float64)
    sample_indices = sample_rows(len(labels), is_present, sample_size, request.seed)
    is_unsampled = np.isin(np.arange(selection.fit.k + 1) - 1, labels[sample_indices], invert=True)
    if is_unsampled[1:].any():
        unsampled_rows = np.flatnonzero(is_unsampled[labels + 1])
        sample_indices = np.append(
            sample_indices, unsampled_rows[np.unique(labels[unsampled_rows], return_index=True)[1]]
        )
    return sample_indices


def build_refit_function(
    sample: Features, request: FitRequest, selection: Selection, labels: Ints
) -> Callable[[Floats, int], FitResult]:
    """Return a function of (weights, seed) that refits the selected method and k to `sample`."""
    fit = selection.fit
    target = RefitTarget(
        selection.method, fit.k, labels, fit.model, fit.settings, selection.graph_variant
    )
    return build_refit(sample, request, target)


def _match_clusters(
    original_labels: Ints, fit: FitResult, k: int, weights: Floats
) -> _BootstrapReplicate:
    """Match original and refitted clusters greedily by Jaccard index. Noise matches noise."""
    overlaps = compute_cluster_overlaps(original_labels, fit.labels, weights)
    label_map, best_jaccard = (
        np.full(fit.labels.max() + 3, -2),
        get_best_jaccard_indices(overlaps, k),
    )
    label_map[0] = -1
    for original_label, refit_label in match_clusters(overlaps).items():
        label_map[refit_label + 1] = original_label
    return _BootstrapReplicate(fit.model, label_map, label_map[fit.labels + 1], best_jaccard)


def _estimate_confidence_by_anchors(
    features: Features,
    sample: Features,
    metric: str,
    labels: Ints,
    sample_indices: Ints,
    retention_rates: Floats,
) -> Floats:
    """Give each row the mean retention rate of sampled rows with its label and nearest anchor."""
    space = build_space(sample, metric)
    anchor_count = min(_MAX_ANCHORS, max(100, _MAX_ANCHOR_ELEMENTS // space.points.shape[1]))
    anchors = space.take_rows(slice(anchor_count))
    nearest = find_nearest(space.metric.transform(features), anchors)[0]
    bin_indices = np.unique(nearest * (labels.max() + 2) + labels + 1, return_inverse=True)[1]
    bin_count = bin_indices.max() + 1
    sampled_counts = np.bincount(bin_indices[sample_indices], None, bin_count)
    retained_sums = np.bincount(bin_indices[sample_indices], retention_rates, bin_count)
    return np.divide(
        retained_sums, sampled_counts, out=np.full(bin_count, 0.5), where=sampled_counts > 0
    )[bin_indices]
