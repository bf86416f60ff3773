"""The sample on which boundaries are tested: labeled rows, jittered and reduced by PCA."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import build_space, lacks_coordinates
from covey.distances.pairwise import find_nearest
from covey.distances.sample_size import get_analysis_row_count
from covey.methods.base import FitRequest
from covey.methods.microaggregation import compute_cluster_means
from covey.selection.tendency.copula import simulate_gaussian_copula
from covey.selection.tendency.independence_test import find_dependent_categories
from covey.selection.tendency.jitter import MAX_ORDINAL_LEVELS, find_tied_columns, jitter_and_impute
from covey.selection.tendency.projection import (
    SPHERICAL_METRICS,
    compute_metric_coordinates,
    drop_duplicate_records,
    drop_independent_categories,
)
from covey.utils.linear_algebra import compute_principal_axes
from covey.utils.sampling import sample_rows

_SAMPLE_SIZE, _ROWS_PER_CLUSTER = 5000, 50
_MAX_ELEMENTS, _MIN_SAMPLE_SIZE = 2_000_000, 1000  # Bounds the time of PCA on very wide rows.
_MAX_CLUSTERS, _MIN_CLUSTER_SIZE = 400, 3
_MIN_COMPONENTS, _MAX_COMPONENTS, _ROWS_PER_COMPONENT = 4, 64, 10
_MAX_REPLICATES, _MAX_JITTERS = 8, 300  # Over many columns, the jitter averages out by itself.
_MIN_DISCRETE_COLUMNS = 5
_NULL_SIZE, _MAX_NULL_COLUMNS, _MAX_DISCRETE_NULL_COLUMNS = 4000, 100, 1000


@dataclass(frozen=True)
class BoundarySample:
    clusters: Ints  # The label in the table of each tested cluster, ascending.
    labels: Ints  # Per row: an index into `clusters`.
    replicates: Floats  # (replicates, rows, components), each with its own jitter.
    level_vectors: Floats  # (levels, components): the projection of each category level.
    level_starts: Ints  # Per categorical column: the index of its first level.
    # Simulates the Gaussian copula on its first call. None if that is impossible or too slow.
    get_null_points: Callable[[], Floats] | None = None
    is_discrete: bool = False  # Whether many of the columns, and most, have few distinct values.

    @cached_property
    def members(self) -> list[Ints]:
        """The row indices of each cluster."""
        return np.split(np.argsort(self.labels, kind="stable"), self.sizes.cumsum()[:-1])

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.labels)

    @cached_property
    def means(self) -> Floats:
        return compute_cluster_means(self.replicates.mean(axis=0), self.labels)

    @cached_property
    def level_covariance(self) -> Floats:
        """The covariance of the noise under which no single categorical column creates a dip."""
        return self.level_vectors.T @ self.level_vectors / 2

    def compute_level_spacing(self, direction: Floats) -> float:
        """Return the longest step along `direction` that one categorical column can cause."""
        if not len(self.level_starts):
            return 0.0
        offsets = self.level_vectors @ direction
        highest = np.maximum.reduceat(offsets, self.level_starts)
        return float((highest - np.minimum.reduceat(offsets, self.level_starts)).max())


def draw_boundary_sample(
    features: Features, request: FitRequest, labels: Ints
) -> BoundarySample | None:
    """Return None if fewer than two clusters have enough rows to test.

    Noise and untested clusters join the nearest tested cluster, since their removal would leave
    gaps in any data.
    """
    cluster_count = min(int(labels.max()) + 1, _MAX_CLUSTERS)
    size = min(_SAMPLE_SIZE, max(_MIN_SAMPLE_SIZE, _MAX_ELEMENTS // (features.encoded_width or 1)))
    size = max(size, _ROWS_PER_CLUSTER * cluster_count)
    if lacks_coordinates(request.metric):
        size = get_analysis_row_count(request.metric, features.encoded_width)
    rows = sample_rows(len(features), request.weights, size, request.seed)
    if request.metric != "precomputed":
        rows = rows[drop_duplicate_records(features.take_rows(rows))]
    sizes = np.bincount(labels[rows] + 1)[1:]
    largest = np.argsort(-sizes, kind="stable")[:_MAX_CLUSTERS]
    clusters = np.sort(largest[sizes[largest] >= _MIN_CLUSTER_SIZE])
    if len(clusters) < 2:
        return None
    if lacks_coordinates(request.metric):
        points = compute_metric_coordinates(features, rows, request.metric)
        points = points @ _compute_axes(points, len(clusters))
        sample = BoundarySample(clusters, labels[rows], points[None], points[:0], clusters[:0])
    else:
        sample = _project_rows(features.take_rows(rows), request, clusters, labels[rows])
    if not (is_tested := np.isin(sample.labels, clusters)).all():
        space = build_space(sample.replicates[0])
        nearest = find_nearest(space.take_rows(~is_tested), space.take_rows(is_tested))[0]
        sample.labels[~is_tested] = sample.labels[is_tested][nearest]
    return replace(sample, labels=np.searchsorted(clusters, sample.labels))


def _project_rows(
    sample: Features, request: FitRequest, clusters: Ints, labels: Ints
) -> BoundarySample:
    rng = np.random.default_rng([6, request.seed])
    is_dependent = find_dependent_categories(sample)
    if sample.numbers.shape[1] or is_dependent.any():
        sample = drop_independent_categories(sample, is_dependent)
    metric = request.metric if request.metric in SPHERICAL_METRICS else "euclidean"
    tied_columns = find_tied_columns(sample.numbers)

    def jitter_rows(rows: Features) -> Floats:
        points = rows.embedded.astype(np.float64)
        for column in tied_columns:
            jitter_and_impute(points[:, column], ~np.isnan(rows.numbers[:, column]), rng)
        return build_space(points, metric).points

    points = jitter_rows(sample)
    center = points.mean(axis=0)
    axes = _compute_axes(points - center, len(clusters))
    replicates = [(points - center) @ axes]
    if len(tied_columns):
        count = min(_MAX_REPLICATES, _SAMPLE_SIZE // len(sample), _MAX_JITTERS // len(tied_columns))
        replicates += [(jitter_rows(sample) - center) @ axes for _ in range(count - 1)]

    @cache
    def get_null_points() -> Floats:
        size = min(_NULL_SIZE, max(_MIN_SAMPLE_SIZE, _MAX_ELEMENTS // points.shape[1]))
        null_rows = simulate_gaussian_copula(sample, replicates[0][:, 0], size, rng)
        return (jitter_rows(null_rows) - center) @ axes

    column_count = sample.numbers.shape[1] + len(sample.level_counts)
    is_discrete = column_count <= _MAX_DISCRETE_NULL_COLUMNS and (
        _count_discrete_columns(sample) >= max(_MIN_DISCRETE_COLUMNS, column_count / 2)
    )
    level_scales = np.repeat(np.sqrt(sample.code_weights / 2), sample.level_counts)
    if metric != "euclidean":
        level_scales /= np.linalg.norm(sample.embedded, axis=1).mean() or 1
    level_vectors = axes[sample.numbers.shape[1] :][: len(level_scales)] * level_scales[:, None]
    level_starts = sample.level_counts.cumsum() - sample.level_counts
    return BoundarySample(
        clusters,
        labels,
        np.array(replicates),
        level_vectors,
        level_starts,
        get_null_points if is_discrete or column_count <= _MAX_NULL_COLUMNS else None,
        is_discrete,
    )


def _count_discrete_columns(sample: Features) -> int:
    step_counts = (np.diff(np.sort(sample.numbers.T)) > 0).sum(axis=1)
    return int((step_counts < MAX_ORDINAL_LEVELS).sum()) + len(sample.level_counts)


def _compute_axes(centered: Floats, cluster_count: int) -> Floats:
    """Return the leading principal axes as columns, scaled to give a total variance of 1."""
    row_count, feature_count = centered.shape
    is_wide = row_count < feature_count
    sums_of_squares, axes = compute_principal_axes(centered.T if is_wide else centered)
    count = min(
        max(_MIN_COMPONENTS, cluster_count, row_count // _ROWS_PER_COMPONENT),
        _MAX_COMPONENTS,
        max(1, int((sums_of_squares > 1e-12 * sums_of_squares[-1]).sum())),
    )
    axes = axes[:, : -count - 1 : -1]
    if is_wide:
        axes = centered.T @ axes
        axes /= np.maximum(np.linalg.norm(axes, axis=0), np.finfo(float).tiny)
    return axes / (np.sqrt(sums_of_squares[-count:].sum() / row_count) or 1)
