"""k-medoids: the k rows that minimize the total distance from each row to its nearest medoid.

Kaufman and Rousseeuw 1990. Several initializations converge on a sample and are refined with
candidates near their medoids. Only the best tries every row, so the O(rows^2 x columns) pass is
seldom needed twice. Above a size limit that pass is skipped, and time is linear in the rows. Memory
is always linear: only wide rows get a distance matrix, of bounded size. Under DTW, whose distances
are costly, the search is limited to a sample that has such a matrix.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.kernels import DTW
from covey.distances.metric import MetricSpace, build_space
from covey.distances.pairwise import find_nearest
from covey.distances.sample_size import get_affordable_row_count
from covey.distances.symmetric_matrix import get_max_matrix_rows
from covey.methods.base import FitDetails, FitRequest, FitResult
from covey.methods.kmedoids.fasterpam import (
    DistanceSource,
    FasterPam,
    build_distance_source,
    sample_initial_medoids,
)
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.unique_rows import find_unique_weighted_rows, validate_cluster_count
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.sampling import draw_priority_sample
from covey.utils.validation import validate_n_clusters

_SAMPLE_FRACTION, _SAMPLE_SIZE_RANGE, _SAMPLE_ROWS_PER_CLUSTER = 1 / 8, (600, 4000), 15
_LOCAL_CANDIDATES, _LOCAL_CANDIDATES_PER_CLUSTER, _GLOBAL_CANDIDATES = 256, 12, 192
# Row counts at which one thread per initialization is fastest, even if some threads are idle.
_PARALLEL_INIT_ROW_RANGE = 200, 4000
_MAX_REFINED_ROWS = 200_000  # Over all initializations.
# Every row is a candidate up to this many rows, or this many operations per pass.
_MAX_EXHAUSTIVE_ROWS, _MAX_EXHAUSTIVE_WORK = 20_000, 4e10
_MAX_DTW_STEPS = 4e10  # Alignment steps in one distance matrix.


@dataclass(frozen=True)
class KMedoidsResult:
    medoid_indices: Ints  # Fewer than k if there are fewer unique rows.
    labels: Ints
    cost: float
    pass_count: int
    is_exhaustive: bool  # Whether every swap was evaluated.
    sample_size: int = 0  # If not 0, swaps were evaluated on only this many rows.


def run_kmedoids(
    space: MetricSpace,
    k: int,
    weights: Floats | None = None,
    seed: int = 0,
    initial_medoids: Ints | None = None,
    n_init: int | None = None,
    max_passes: int = 100,
) -> KMedoidsResult:
    """Find swap-optimal medoids from `initial_medoids`, or the best of `n_init` runs."""
    k = validate_n_clusters(k, len(space) if weights is None else int(np.count_nonzero(weights)))
    unique_indices, unique_weights = find_unique_weighted_rows(space, weights)
    rng = np.random.default_rng(seed)
    sample_size = 0
    if space.spec.reduction == DTW and len(unique_indices) > _get_max_dtw_rows(space, k):
        sample_size = _get_max_dtw_rows(space, k)
        sample, unique_weights = draw_priority_sample(unique_weights, sample_size, rng)
        unique_indices = unique_indices[sample]
    # Each batch of candidates should span the data.
    permutation = rng.permutation(len(unique_indices))
    rows = unique_indices[permutation]
    unique_weights = unique_weights[permutation] / unique_weights.max()
    source = build_distance_source(space, rows)
    if initial_medoids is None:
        # With many medoids, the cost varies little between initializations.
        n_init = n_init or min(max(160 // k, 1), 4)
        search, pass_count = _run_multistart(
            source, unique_weights, min(k, len(rows)), rng, n_init, max_passes
        )
    else:
        search = _refine_medoids(
            FasterPam(source, unique_weights, _locate_rows(space, initial_medoids, rows)),
            max_passes,
        )
        pass_count = 0

    work = len(rows) ** 2 * (space.points.shape[1] + 8)
    is_exhaustive = len(rows) <= _MAX_EXHAUSTIVE_ROWS or work <= _MAX_EXHAUSTIVE_WORK
    pass_count = pass_count or (
        search.run_swaps(np.arange(len(rows)), max_passes) if is_exhaustive else 1
    )

    medoids = unique_indices[sorted(set(permutation[search.medoids].tolist()))]
    labels, distances = find_nearest(space, space.take_rows(medoids))
    cost = float(distances.sum() if weights is None else (distances * weights).sum())
    return KMedoidsResult(
        medoids, labels, cost, pass_count, is_exhaustive and not sample_size, sample_size
    )


def fit(features: Features, request: FitRequest) -> FitResult:
    assert request.k is not None
    space = build_space(features, request.metric, request.weights)
    result = run_kmedoids(space, request.k, request.weights, request.seed)
    model = NearestNeighborPredictor(
        space.metric, space.points[result.medoid_indices], np.arange(len(result.medoid_indices))
    )
    labels = model.assign(features)
    validate_cluster_count(len(np.unique(labels)), request.k)
    diagnostic = Diagnostic(DiagnosticCode.SAMPLED_MEDOIDS)
    if result.sample_size:
        diagnostic = Diagnostic(DiagnosticCode.SAMPLED_FIT, count=result.sample_size)
    details = FitDetails(medoids=result.medoid_indices, cost=result.cost)
    return FitResult(
        labels, model, diagnostics=() if result.is_exhaustive else (diagnostic,), details=details
    )


def _get_max_dtw_rows(space: MetricSpace, k: int) -> int:
    """Return how many rows have a DTW matrix that is affordable in time and memory."""
    row_count = get_affordable_row_count(space.metric.name, space.points.shape[1], _MAX_DTW_STEPS)
    return max(min(row_count, get_max_matrix_rows(space.points)), _SAMPLE_ROWS_PER_CLUSTER * k)


def _run_multistart(
    source: DistanceSource,
    weights: Floats,
    k: int,
    rng: np.random.Generator,
    n_init: int,
    max_passes: int,
) -> tuple[FasterPam, int]:
    """Return the lowest-cost search, and its number of passes over all rows."""
    row_count, (min_size, max_size) = len(weights), _SAMPLE_SIZE_RANGE
    sample_size = max(
        min(max(int(row_count * _SAMPLE_FRACTION), min_size), max_size),
        _SAMPLE_ROWS_PER_CLUSTER * k,
    )
    samples = [
        (*draw_priority_sample(weights, sample_size, rng), rng.random(k)) for _ in range(n_init)
    ]

    def optimize_sample(sample: tuple[Ints, Floats, Floats]) -> tuple[FasterPam, int]:
        indices, sample_weights, uniforms = sample
        sample_source = source if sample_size >= row_count else _take_sample(source, indices)
        search = FasterPam(
            sample_source,
            sample_weights,
            sample_initial_medoids(sample_source, sample_weights, uniforms),
        )
        pass_count = search.run_swaps(np.arange(len(indices)), max_passes)
        return (
            (search, pass_count)
            if sample_source is source
            else (FasterPam(source, weights, indices[search.medoids]), 0)
        )

    fills_threads = n_init % threads.get_thread_count() == 0
    min_rows, max_rows = _PARALLEL_INIT_ROW_RANGE
    is_parallel = row_count >= min_rows and (row_count < max_rows or fills_threads)
    map_function: Any = threads.map_items if is_parallel else map
    results = sorted(map_function(optimize_sample, samples), key=lambda result: result[0].cost)
    if sample_size >= row_count:
        return results[0]
    finalists = [search for search, _ in results[: max(1, _MAX_REFINED_ROWS // row_count)]]
    refined = map_function(lambda search: _refine_medoids(search, max_passes), finalists)
    return min(refined, key=lambda search: search.cost), 0


def _take_sample(source: DistanceSource, indices: Ints) -> DistanceSource:
    """Return the rows at `indices` with their own matrix, since the kernels read its whole rows."""
    sample = source.take(indices)
    if not len(source.matrix):
        return sample
    positions = sample.points[:, 0].astype(np.intp)
    points = np.arange(len(indices), dtype=sample.points.dtype)[:, None]
    return DistanceSource(source.spec, points, source.matrix[positions[:, None], positions])


def _refine_medoids(search: FasterPam, max_passes: int) -> FasterPam:
    for iteration in range(max_passes):
        previous_count = search.swap_count
        search.run_swaps(_select_candidates(search, iteration), 1)
        if search.swap_count == previous_count:
            break
    return search


def _select_candidates(search: FasterPam, iteration: int) -> Ints:
    """Return the rows nearest each medoid, and a rotating subset of all rows for global moves."""
    k, row_count = len(search.medoids), len(search.weights)
    order = np.argsort(
        search.nearest_slots[0]
        + search.nearest_distances[0] / (2 * search.nearest_distances[0].max() + 1e-300)
    )
    slots = search.nearest_slots[0, order]
    ranks = np.arange(row_count) - np.searchsorted(slots, np.arange(k))[slots]
    is_candidate = np.zeros(row_count, bool)
    is_candidate[order[ranks < max(_LOCAL_CANDIDATES // k, _LOCAL_CANDIDATES_PER_CLUSTER)]] = True
    is_candidate[(np.arange(_GLOBAL_CANDIDATES) + iteration * _GLOBAL_CANDIDATES) % row_count] = (
        True
    )
    return np.flatnonzero(is_candidate)


def _locate_rows(space: MetricSpace, requested_rows: Ints, rows: Ints) -> Ints:
    """Return the position in `rows` of each requested row, or of its nearest row if absent."""
    exact = {rows[position]: position for position in np.flatnonzero(np.isin(rows, requested_rows))}
    nearest = find_nearest(space.take_rows(requested_rows), space.take_rows(rows))[0]
    return np.array(
        [
            exact.get(row, nearest_position)
            for row, nearest_position in zip(requested_rows, nearest, strict=True)
        ]
    )
