"""DTW barycenter averaging: a mean of series that keeps features which occur at different times.

Petitjean, Ketterlin and Gançarski, "A global averaging method for dynamic time warping, with
applications to clustering", 2011. An iteration takes O(rows x columns x window) time, and
O(columns x window) memory.
"""

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints, as_kernel_array
from covey.compute.jit import kernel
from covey.distances.dtw import resolve_window
from covey.distances.metric import build_space
from covey.distances.pairwise import find_nearest

_MAX_STEPS, _MIN_ROWS, _MAX_ROWS = 1e7, 10, 500  # Of one iteration.
_ITERATION_COUNT, _SMOOTHING = 5, (0.25, 0.5, 0.25)
_DIAGONAL, _ABOVE, _LEFT = range(3)


def align_with_barycenter(
    rows: Floats, is_observed: Bools, weights: Floats, metric: str
) -> tuple[Ints, Floats, Bools]:
    """Return the indices of evenly spaced `rows`, and those rows and masks aligned in time.

    Their weighted mean is the barycenter. It starts as the row nearest to the plain mean, so it
    has the timing of a typical row.
    """
    length = rows.shape[1]
    window = resolve_window(metric.partition(":")[2], length)
    count = int(np.clip(_MAX_STEPS / (length * min(length, 2 * window + 1)), _MIN_ROWS, _MAX_ROWS))
    indices = np.unique(np.arange(count) * len(rows) // count)
    rows, weights = as_kernel_array(rows[indices]), weights[indices]
    plain_mean = np.average(rows, axis=0, weights=weights)
    nearest = find_nearest(build_space(plain_mean[None]), build_space(rows))[0][0]
    barycenter, observed = rows[nearest], as_kernel_array(is_observed[indices])
    for _ in range(_ITERATION_COUNT):
        aligned, aligned_observed, counts = np.zeros((3, *rows.shape))
        # Rows would otherwise align with the noise of the first reference, and preserve it.
        smoothed = np.convolve(np.pad(barycenter, 1, mode="edge"), _SMOOTHING, mode="valid")
        _sum_along_alignments(smoothed, rows, observed, window, aligned, aligned_observed, counts)
        aligned /= counts
        barycenter = np.average(aligned, axis=0, weights=weights)
    return indices, aligned, aligned_observed > 0


@kernel
def _sum_along_alignments(
    reference: Floats,
    rows: Floats,
    observed: Floats,
    window: int,
    row_sums: Floats,
    observed_sums: Floats,
    counts: Floats,
) -> None:
    """For each row and each column of `reference`, sum over the row's columns that it matches."""
    length = len(reference)
    # Element `step` is relative to the first column in the window of that step.
    moves, costs = np.empty((length, min(length, 2 * window + 1)), np.int8), np.empty(length)
    for row in range(len(rows)):
        for column in range(length):
            costs[column] = np.inf
        for step in range(length):
            first = max(step - window, 0)
            diagonal, left = costs[first - 1] if first else np.inf if step else 0.0, np.inf
            for column in range(first, min(step + window + 1, length)):
                best, move = diagonal, _DIAGONAL
                if costs[column] < best:
                    best, move = costs[column], _ABOVE
                if left < best:
                    best, move = left, _LEFT
                diagonal, left = costs[column], best + (reference[step] - rows[row, column]) ** 2
                costs[column], moves[step, column - first] = left, move
        step = column = length - 1
        while step >= 0:
            row_sums[row, step] += rows[row, column]
            observed_sums[row, step] += observed[row, column]
            counts[row, step] += 1
            move = moves[step, column - max(step - window, 0)]
            step, column = step - (move != _LEFT), column - (move != _ABOVE)
