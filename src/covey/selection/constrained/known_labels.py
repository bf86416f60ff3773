"""Selection guided by a few labeled rows.

Each known class is one cluster. A cluster of the unguided clustering becomes a new one if it has no
labeled row, and if that is unlikely to be chance or a gap sets it apart.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from covey.compute import progress, threads
from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import Metric, build_space
from covey.errors import InputError
from covey.methods.base import FitRequest, FitResult
from covey.methods.constrained.label_spreading import spread_labels
from covey.methods.constrained.repair import repair_sizes
from covey.methods.constrained.size_limits import SizeLimits
from covey.methods.kmeans.predict import get_points
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.registry import METHODS
from covey.preprocessing.empty_rows import find_empty_rows
from covey.selection.constrained.common import (
    Refit,
    describe_limits,
    extend_fit,
    intersect_k_range,
    record_agreement,
)
from covey.selection.select import Selection, select_clustering
from covey.selection.stability import build_refit_function
from covey.selection.tendency.verdict import assess_clustering
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.formatting import format_count
from covey.utils.validation import validate_n_clusters

_SAMPLE_SIZE, _MIN_SAMPLED_ROWS_PER_CLUSTER = 5000, 50
_SEEDS_PER_NEW_CLUSTER = 10
# The highest probability that chance left a cluster unlabeled, for it to be new: by default, and
# if it is only a slice. One that gaps part from all labeled clusters is always new.
_MAX_P_VALUE, _MAX_SLICE_P_VALUE = 0.05, 0.01


@dataclass(frozen=True)
class _Spreader:
    """Spreads labels over any subset of the rows."""

    features: Features
    request: FitRequest

    def get_points(self, rows: Ints) -> Floats:
        has_means = self.request.metric in (METHODS["kmeans"].metrics or ())
        metric = Metric(self.request.metric if has_means else "euclidean")
        return get_points(self.features.take_rows(rows), metric)

    def spread_classes(self, rows: Ints, classes: Ints, clusters: Ints, weights: Floats) -> Ints:
        with threads.limit_blas_threads():
            return spread_labels(self.get_points(rows), classes[rows], clusters, weights)

    def build_fit(self, rows: Ints, labels: Ints) -> FitResult:
        space = build_space(self.features.take_rows(rows), self.request.metric)
        return FitResult(labels, NearestNeighborPredictor(space.metric, space.points, labels))


def select_with_known_labels(
    features: Features,
    unguided_features: Features,
    request: FitRequest,
    method: str,
    classes: Ints,
    limits: SizeLimits,
    k_range: range | None,
) -> Selection:
    """Return clusters whose first labels are `classes`, which is -1 for an unlabeled row.

    `features` are weighted by the classes. New clusters are sought in `unguided_features`, since
    those weights may suppress the columns that set them apart.
    """
    class_count, counted_rows = int(classes.max()) + 1, np.flatnonzero(~find_empty_rows(features))
    if request.k is not None:
        validate_n_clusters(request.k, len(counted_rows))
    allowed_k = intersect_k_range(request, k_range, limits, len(counted_rows))
    if allowed_k[-1] < class_count:
        if request.k is None and k_range is None:
            limits.validate_k(class_count, len(counted_rows))
        raise InputError(
            f"--known-labels has {class_count:,} different labels, so k must be at least "
            f"{class_count:,}, not {allowed_k[-1]:,}."
        )
    # Finer clusters than the classes still vote well, so k stays free unless it adds clusters.
    unguided_k = allowed_k[0] if allowed_k[0] > max(class_count, 2) else None
    if request.k and (method.lower() != "auto" or request.k > class_count):
        unguided_k = request.k
    unguided = select_clustering(unguided_features, replace(request, k=unguided_k), method)

    progress.report_stage("Spreading labels")
    spreader, clusters = _Spreader(features, request), unguided.fit.labels
    rng = np.random.default_rng([5, request.seed])
    rows, weights = _sample_rows(counted_rows, classes, clusters, request.weights, rng)
    labels = spreader.spread_classes(rows, classes, clusters[rows], weights)
    new_clusters = _find_new_clusters(unguided, rows, classes, labels, allowed_k, limits)
    seeds = classes.copy()
    for label, cluster in enumerate(new_clusters, class_count):
        members = rows[(clusters[rows] == cluster) & (classes[rows] < 0)]
        seeds[_choose_central_rows(spreader.get_points(members), members, rng)] = label
    if new_clusters:
        labels = spreader.spread_classes(rows, seeds, clusters[rows], weights)
    stored_rows = np.union1d(rows, np.flatnonzero(classes >= 0))
    stored_labels = classes[stored_rows]
    stored_labels[np.searchsorted(stored_rows, rows)] = labels
    fit = extend_fit(spreader.build_fit(stored_rows, stored_labels), features, stored_rows)
    if _SAMPLE_SIZE <= len(stored_rows) < len(counted_rows):
        fit = replace(fit, diagnostics=(Diagnostic(DiagnosticCode.SAMPLED_FIT, count=len(rows)),))
    reasons = [
        f"The labels of {format_count(int(np.count_nonzero(classes >= 0)), 'row')} were spread to "
        f"the others by a vote of a mixture, the graph of near rows and the {unguided.method} "
        "clustering of all rows."
    ]
    if limits:
        fit = _enforce_limits(features, request, fit, limits, classes, counted_rows)
        reasons.append(f"Unlabelled rows were moved to give each group {describe_limits(limits)}.")
    fit = record_agreement(fit, features)
    if new_clusters:
        diagnostic = Diagnostic(DiagnosticCode.NEW_CLUSTERS, count=len(new_clusters))
        fit = replace(fit, diagnostics=(*fit.diagnostics, diagnostic))
    seed_rows = rows[seeds[rows] >= 0]
    build_refit = partial(
        _build_refit, spreader, unguided_features, unguided, seeds, seed_rows, limits
    )
    verdict = assess_clustering(features, request, fit.labels)
    return Selection(unguided.method, fit, verdict, tuple(reasons), build_refit=build_refit)


def _sample_rows(
    rows: Ints, classes: Ints, clusters: Ints, weights: Floats | None, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return ascending `rows` that cover each class and cluster, and their positive weights."""
    if weights is not None:
        rows = rows[(weights[rows] > 0) | (classes[rows] >= 0)]
    shuffled = rng.permutation(rows)
    parts = [shuffled[:_SAMPLE_SIZE]]
    for labels in (classes[shuffled], clusters[shuffled]) if len(rows) > _SAMPLE_SIZE else ():
        parts += [
            shuffled[labels == label][:_MIN_SAMPLED_ROWS_PER_CLUSTER]
            for label in range(labels.max() + 1)
        ]
    rows = np.unique(np.concatenate(parts))
    if weights is None:
        return rows, np.ones(len(rows))
    return rows, np.maximum(weights[rows], 1e-6 * weights.max())


def _find_new_clusters(
    unguided: Selection,
    rows: Ints,
    classes: Ints,
    labels: Ints,
    allowed_k: range,
    limits: SizeLimits,
) -> list[int]:
    """Return the unguided clusters that no known class accounts for, given the spread `labels`.

    If a class's labeled rows are a random sample of it, a cluster that holds the fraction f of the
    class gets none of its m labels with probability (1 - f)^m.
    """
    class_count, cluster_count = int(classes.max()) + 1, unguided.fit.k
    clusters, is_labeled = unguided.fit.labels, classes >= 0
    counts = np.zeros((cluster_count + 1, class_count))
    np.add.at(counts, (clusters[rows], labels), 1)
    sizes, label_counts, free_counts = (
        np.bincount(values + 1, minlength=cluster_count + 1)[1:]
        for values in (clusters, clusters[is_labeled], clusters[rows[~is_labeled[rows]]])
    )
    max_p_values = np.ones(cluster_count)
    for boundary in unguided.verdict.boundaries:
        for cluster, neighbor in (boundary.clusters, boundary.clusters[::-1]):
            if label_counts[neighbor] and boundary.kind != "gap":
                max_p_values[cluster] = _MAX_P_VALUE
    if unguided.verdict.kind == "none":
        max_p_values[:] = _MAX_SLICE_P_VALUE
    is_eligible = (label_counts == 0) & (sizes >= (limits.min_size or 1))
    is_new = np.zeros(cluster_count, bool)
    while True:  # A new cluster leaves its class, which makes the others a larger part of it.
        class_sizes = counts.sum(axis=0) - counts[:-1][is_new].sum(axis=0)
        misses = (1 - counts[:-1] / class_sizes).clip(1e-300)
        p_values = np.exp(np.log(misses) @ np.bincount(classes[is_labeled]))
        if not (is_added := is_eligible & ~is_new & (p_values <= max_p_values)).any():
            break
        is_new |= is_added
    order = np.lexsort((p_values, label_counts / sizes.clip(1), ~is_new))
    order = order[free_counts[order] > 0]
    count = int(np.clip(class_count + is_new.sum(), allowed_k[0], allowed_k[-1])) - class_count
    if count > len(order):
        raise InputError(
            f"k={class_count + count} needs {format_count(count, 'cluster')} besides the "
            f"{class_count:,} known labels, but the unlabeled rows form {len(order):,}. Decrease k."
        )
    return order[:count].tolist()


def _choose_central_rows(points: Floats, rows: Ints, rng: np.random.Generator) -> Ints:
    """Draw the rows that stand in for a new cluster's labels from its more central half."""
    order = np.argsort(((points - points.mean(axis=0)) ** 2).sum(axis=1), stable=True)
    return rng.permutation(rows[order[: (len(rows) + 1) // 2]])[:_SEEDS_PER_NEW_CLUSTER]


def _enforce_limits(
    features: Features,
    request: FitRequest,
    fit: FitResult,
    limits: SizeLimits,
    classes: Ints,
    rows: Ints,
) -> FitResult:
    limits.validate_amounts(fit.k)
    counted_fit, is_labeled = replace(fit, labels=fit.labels[rows]), classes[rows] >= 0
    k_range, limits = range(fit.k, fit.k + 1), limits.take_rows(rows)
    repaired = repair_sizes(
        features.take_rows(rows), request, counted_fit, limits, k_range, is_labeled
    )
    if (repaired.labels != classes[rows])[is_labeled].any():
        counts = np.bincount(classes[classes >= 0])
        raise InputError(
            f"No clusters with {describe_limits(limits)} keep every known label: the labels cover "
            f"{counts.min():,} to {counts.max():,} rows each, and "
            f"{np.count_nonzero(~is_labeled):,} rows are unlabeled. Widen the limits."
        )
    return extend_fit(repaired, features, rows)


def _build_refit(
    spreader: _Spreader,
    unguided_features: Features,
    unguided: Selection,
    seeds: Ints,
    seed_rows: Ints,
    limits: SizeLimits,
    sample_indices: Ints,
) -> Refit:
    """Return the bootstrap refit. It keeps every labeled row, with a random weight."""
    features, request, clusters = spreader.features, spreader.request, unguided.fit.labels
    unguided_sample = unguided.column_mask.apply(unguided_features.take_rows(sample_indices))
    refit_unguided = build_refit_function(
        unguided_sample, request, unguided, clusters[sample_indices]
    )
    sample, seed_features = (
        features.take_rows(sample_indices),
        unguided_features.take_rows(seed_rows),
    )

    def refit_sample(weights: Floats, seed: int) -> FitResult:
        drawn = np.flatnonzero((weights > 0) & (seeds[sample_indices] < 0))
        rows, refitted = np.append(seed_rows, sample_indices[drawn]), refit_unguided(weights, seed)
        seed_weights = np.random.default_rng(seed).exponential(weights.mean(), len(seed_rows))
        labels = spreader.spread_classes(
            rows,
            seeds,
            np.append(refitted.model.assign(seed_features), refitted.labels[drawn]),
            np.append(seed_weights, weights[drawn]),
        )
        fit = spreader.build_fit(rows, labels)
        if limits:
            drawn_limits, k_range = (
                limits.scale_to_sample(rows, len(features)),
                range(fit.k, fit.k + 1),
            )
            fit = repair_sizes(
                features.take_rows(rows), request, fit, drawn_limits, k_range, seeds[rows] >= 0
            )
        known = seeds[sample_indices]
        return replace(fit, labels=np.where(known >= 0, known, fit.model.assign(sample)))

    return refit_sample
