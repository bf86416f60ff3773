"""Mean shift: seeds converge to density modes, and each row joins its nearest mode.

Comaniciu and Meer, "Mean shift: a robust approach toward feature space analysis", 2002, with a flat
kernel. An iteration costs about O(√n) per seed in two dimensions and O(n) in high dimensions.
Memory is linear.

In high dimensions a window that holds enough rows is wider than the distance between clusters, so
the automatic bandwidth is also tried on the principal components that exceed the noise (Gavish and
Donoho, "The optimal hard threshold for singular values is 4/√3", 2014).
"""

from dataclasses import dataclass, replace

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats
from covey.compute.parallel_arrays import ROWS_PER_SPAN
from covey.distances.features import Features
from covey.distances.metric import Metric, build_space
from covey.distances.pairwise import compute_distance_matrix
from covey.errors import InputError
from covey.methods.base import FitRequest, FitResult
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.predict import NearestCenterPredictor
from covey.methods.registry import MethodOptions
from covey.methods.training_data import TrainingData, validate_positive
from covey.methods.unique_rows import find_unique_rows
from covey.neighbors.kd_tree import build_kd_tree, from_reduced_distances, to_reduced_distances
from covey.neighbors.radius_sums import RadiusSums
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.linear_algebra import compute_principal_axes, normalize_rows

BANDWIDTH_SAMPLE_SIZE = 4096  # Larger inputs are sampled to estimate the bandwidth.
_MAX_SEEDS = 512
# Above this, a grid bin's corners lie outside the window at its center.
_MAX_GRID_FEATURES = 4
_SHIFT_TOLERANCE = 1e-3  # Relative to the bandwidth.
# Windows with fewer rows find spurious modes.
_BANDWIDTH_QUANTILE_RANGE, _MIN_WINDOW_ROWS = ((0.1, 0.3), 40)
_MIN_MODE_FRACTION = 0.01  # The fraction of the total weight that a mode must attract.
_MIN_PROJECTED_FEATURES, _MAX_COMPONENTS, _PROJECTION_SAMPLE_SIZE = 8, 10, 2048
_SEGMENT_POINTS = 17  # At which the density between two modes is evaluated.
_MIN_Z_SCORE = 3.5  # Of a difference between two windows' Poisson counts.


@dataclass(frozen=True)
class MeanShiftResult:
    centers: Floats  # In order of decreasing density.
    n_iter: int


def run_mean_shift(
    points: Floats, weights: Floats | None, bandwidth: float, seeds: Floats, max_iter: int = 300
) -> MeanShiftResult:
    """Shift `seeds` to convergence. Of modes within `bandwidth` of each other, keep the densest."""
    # Centering preserves precision.
    origin = FeatureLayout.from_values(points).origin.astype(np.float64)
    tree = build_kd_tree(build_space(points - origin))
    values = np.empty((len(points), 1 + points.shape[1]))

    def fill_values(start: int, stop: int) -> None:
        span_weights = 1 if weights is None else weights[tree.rows[start:stop], None]
        values[start:stop, :1] = span_weights
        np.multiply(tree.points[start:stop], span_weights, out=values[start:stop, 1:])

    threads.map_spans(fill_values, len(points), ROWS_PER_SPAN)
    windows = RadiusSums(tree, values, float(to_reduced_distances(tree, bandwidth)))

    positions, window_weights, active_seeds = (
        seeds - origin,
        np.zeros(len(seeds)),
        np.arange(len(seeds)),
    )
    for iteration in range(max_iter + 1):  # noqa: B007
        sums = windows.compute_sums(positions[active_seeds])
        window_weights[active_seeds], is_nonempty = sums[:, 0], sums[:, 0] > 0
        active_seeds, means = (
            active_seeds[is_nonempty],
            sums[is_nonempty, 1:] / sums[is_nonempty, :1],
        )
        shifts = np.linalg.norm(means - positions[active_seeds], axis=1)
        positions[active_seeds] = means
        if not len(active_seeds := active_seeds[shifts > _SHIFT_TOLERANCE * bandwidth]):
            break
    if not window_weights.any():
        raise InputError(
            f"No row lies within bandwidth={bandwidth:g} of any seed. "
            "Change seeds or increase bandwidth."
        )
    return MeanShiftResult(
        _suppress_nearby_modes(
            positions[window_weights > 0], window_weights[window_weights > 0], bandwidth
        )
        + origin,
        iteration,
    )


def estimate_bandwidth(points: Floats, weights: Floats | None, quantile: float) -> float:
    """Return the mean distance to the neighbor at rank `quantile * n`. The result is never 0."""
    sample = build_space(
        draw_systematic_sample(points, weights, BANDWIDTH_SAMPLE_SIZE).astype(np.float64)
    )
    rank = max(1, int(len(sample) * quantile)) - 1

    def sum_neighbor_distances(start: int, stop: int) -> Floats:
        distances = compute_distance_matrix(sample.take_rows(slice(start, stop)), sample)
        distances.partition(rank, axis=1)
        if rank and distances[:, rank].any():
            return np.array([distances[:, rank].sum(), np.inf])
        return np.array([0, distances.min(where=distances > 0, initial=np.inf)])

    distance_sums, min_distances = np.array(
        threads.map_spans(sum_neighbor_distances, len(sample), 64)
    ).T
    if distance_sums.any():
        return float(distance_sums.sum() / len(sample))
    return float(min_distances.min() / 2) if np.isfinite(min_distances.min()) else 1.0


def draw_systematic_sample(points: Floats, weights: Floats | None, size: int) -> Floats:
    """Sample at most `size` rows, evenly spaced by weight. Sorting makes row order irrelevant."""
    unique_indices, _, counts = find_unique_rows(points, weights)
    cumulative_weights = counts.cumsum()
    if cumulative_weights[-1] <= size and (counts == counts.round()).all():
        size = int(cumulative_weights[-1])
    return points[
        unique_indices[
            np.searchsorted(
                cumulative_weights, (np.arange(size) + 0.5) / size * cumulative_weights[-1]
            )
        ]
    ]


def compute_bin_seeds(
    points: Floats, weights: Floats | None, bandwidth: float, min_bin_freq: float
) -> Floats:
    """Return the centers of grid bins with `min_bin_freq` rows, plus rows in high dimensions."""

    def count_bins(start: int, stop: int) -> tuple[Floats, Floats]:
        bins = np.round(points[start:stop].astype(np.float64, copy=False) / bandwidth)
        span_weights = None if weights is None else weights[start:stop]
        unique_indices, _, counts = find_unique_rows(bins, span_weights)
        return bins[unique_indices], counts

    span_results = threads.map_spans(count_bins, len(points), ROWS_PER_SPAN)
    bins, span_counts = map(np.concatenate, zip(*span_results, strict=True))
    unique_indices, _, counts = find_unique_rows(bins, span_counts)
    # With the default of 1, every occupied bin counts, whatever its weight.
    seeds = bins[unique_indices[(counts >= min_bin_freq) | (min_bin_freq <= 1)]] * bandwidth
    if len(seeds) == len(points):
        return points
    if points.shape[1] <= _MAX_GRID_FEATURES:
        return seeds
    return np.vstack(
        [seeds, np.unique(draw_systematic_sample(points, weights, _MAX_SEEDS), axis=0)]
    )


def fit(features: Features, request: FitRequest) -> FitResult:
    training_data = TrainingData.from_rows(features, request.metric, request.weights)
    unique_indices, _, weights = find_unique_rows(training_data.space.points, training_data.weights)
    points, diagnostics = training_data.space.points[unique_indices], []
    # Converts between metric and chord distances.
    metric_tree = build_kd_tree(training_data.space.take_rows(unique_indices[:1]))
    bandwidth = validate_positive("bandwidth", request.options.get("bandwidth"))
    if is_automatic := bandwidth is None:
        chord = _estimate_default_bandwidth(points, weights, _MIN_WINDOW_ROWS)
        bandwidth = float(from_reduced_distances(metric_tree, chord**2))
        if len(training_data.space) > BANDWIDTH_SAMPLE_SIZE:
            diagnostics.append(
                Diagnostic(DiagnosticCode.SAMPLED_BANDWIDTH, count=BANDWIDTH_SAMPLE_SIZE)
            )
    else:
        chord = float(np.sqrt(to_reduced_distances(metric_tree, bandwidth)))
    if len(points) > _MAX_SEEDS:
        diagnostics.append(Diagnostic(DiagnosticCode.SAMPLED_SEEDS, count=_MAX_SEEDS))
    metric = training_data.space.metric
    modes = _find_modes(points, weights, chord)
    settings: MethodOptions = {"bandwidth": bandwidth}
    if is_automatic and points.shape[1] >= _MIN_PROJECTED_FEATURES:
        row_counts = weights / training_data.mean_weight
        # An outlier is the mode of its own window, and would attract the tail of a cluster.
        counts = _build_window_counter(points, row_counts, chord).compute_sums(modes)[:, 0]
        modes = modes[counts >= min(_MIN_Z_SCORE**2, float(counts.max()) / 4)]
        projected_modes, axis_count = _find_projected_modes(points, row_counts)
        if len(projected_modes) > len(modes):
            modes, settings = projected_modes, {}  # No bandwidth on all columns gives these modes.
            diagnostics.append(Diagnostic(DiagnosticCode.PROJECTED_MODES, count=axis_count))
    model = _build_predictor(metric, points, weights, modes)
    return FitResult(model.assign(features), model, settings, tuple(diagnostics))


def _estimate_default_bandwidth(points: Floats, weights: Floats, min_rows: int) -> float:
    quantile = float(np.clip(min_rows / len(points), *_BANDWIDTH_QUANTILE_RANGE))
    return estimate_bandwidth(points, weights, quantile)


def _find_modes(points: Floats, weights: Floats, bandwidth: float) -> Floats:
    seeds = (
        points if len(points) <= _MAX_SEEDS else draw_systematic_sample(points, weights, _MAX_SEEDS)
    )
    return run_mean_shift(points, weights, bandwidth, seeds).centers


def _build_predictor(
    metric: Metric, points: Floats, weights: Floats, modes: Floats
) -> NearestCenterPredictor:
    """Return a predictor of the nearest mode, without the modes that attract little weight."""
    layout = FeatureLayout.from_values(points)
    model = NearestCenterPredictor(metric, layout, modes - layout.origin)
    mode_weights = np.bincount(model.find_nearest(points)[0], weights, len(modes))
    is_major = mode_weights >= min(_MIN_MODE_FRACTION * mode_weights.sum(), mode_weights.max() / 10)
    return replace(model, offsets=model.offsets[is_major])


def _build_window_counter(points: Floats, row_counts: Floats, bandwidth: float) -> RadiusSums:
    tree = build_kd_tree(build_space(points))
    return RadiusSums(tree, row_counts[tree.rows, None], bandwidth**2)


def _find_projected_modes(points: Floats, row_counts: Floats) -> tuple[Floats, int]:
    """Return the modes in the principal subspace with the most significant ones, and its rank.

    The modes are mapped back to the columns, which preserves each row's nearest mode.
    """
    best_modes, best_rank = points[:0], 0
    with threads.limit_blas_threads():  # Keeps rounding independent of the thread count.
        mean, axes = _find_signal_subspace(points, row_counts)
        scores, rank = (points - mean) @ axes.T, len(axes)
        while rank:
            modes = _find_significant_modes(np.ascontiguousarray(scores[:, :rank]), row_counts)
            if len(modes) > len(best_modes):
                best_modes, best_rank = mean + modes @ axes[:rank], rank
            rank = (rank + 1) // 2 if rank > 2 else 0
    return best_modes, best_rank


def _find_signal_subspace(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return the mean and, as rows, the leading principal axes that exceed the noise."""
    sample = draw_systematic_sample(points, weights, _PROJECTION_SAMPLE_SIZE).astype(np.float64)
    sample -= (mean := sample.mean(axis=0))
    is_wide, ratio = len(sample) < sample.shape[1], min(sample.shape) / max(sample.shape)
    sums_of_squares, vectors = compute_principal_axes(sample.T if is_wide else sample)
    # Gavish and Donoho's threshold for an unknown noise level, squared.
    threshold = np.polyval([0.56, -0.95, 1.82, 1.43], ratio) ** 2 * np.median(sums_of_squares)
    is_signal = sums_of_squares > max(threshold, 1e-10 * sums_of_squares[-1])
    axes = vectors.T[is_signal][::-1][:_MAX_COMPONENTS]
    return mean, normalize_rows(axes @ sample) if is_wide else axes


def _find_significant_modes(points: Floats, row_counts: Floats) -> Floats:
    """Return the modes that a significant density dip separates from every denser one."""
    # The dip test removes the spurious modes of a smaller window.
    bandwidth = _estimate_default_bandwidth(points, row_counts, _MIN_WINDOW_ROWS // 2)
    windows = _build_window_counter(points, row_counts, bandwidth)
    significant_modes: list[Floats] = []

    def has_dip(mode: Floats, denser_mode: Floats) -> bool:
        counts = windows.compute_sums(np.linspace(mode, denser_mode, _SEGMENT_POINTS))[:, 0]
        return counts[0] - counts.min() > _MIN_Z_SCORE * np.sqrt(counts[0] + counts.min())

    for mode in _find_modes(points, row_counts, bandwidth):
        if all(has_dip(mode, denser_mode) for denser_mode in significant_modes):
            significant_modes.append(mode)
    return np.array(significant_modes)


def _suppress_nearby_modes(positions: Floats, window_weights: Floats, bandwidth: float) -> Floats:
    """Apply non-maximum suppression within `bandwidth`; return the modes, densest first."""
    from scipy.spatial import KDTree

    positions = positions[np.lexsort([*positions.T[::-1], window_weights])[::-1]]
    tree, is_kept = KDTree(positions), np.ones(len(positions), bool)
    for mode in range(len(positions)):
        if is_kept[mode]:
            is_kept[tree.query_ball_point(positions[mode], bandwidth)] = False
            is_kept[mode] = True
    return positions[is_kept]
