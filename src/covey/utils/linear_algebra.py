"""Dense linear algebra shared by several packages."""

import numpy as np

from covey.compute.arrays import Floats

_MAX_SPAN_ROWS, _MIN_SPAN_COLUMNS = 1000, 200


def compute_principal_axes(points: Floats) -> tuple[Floats, Floats]:
    """Return the sums of squares along the principal axes of (n, p) `points`, and those axes.

    The axes are columns, in ascending order of sum of squares. They pass through the origin, so
    center `points` first for PCA. Time is O(n p² + p³).
    """
    return np.linalg.eigh(points.T @ points)


def compute_principal_scores(points: Floats, max_count: int) -> Floats:
    """Return the leading principal component scores of `points`, by decreasing variance.

    The total variance is scaled to 1, and components with none are dropped. The smaller of the two
    Gram matrices is decomposed, so time is O(n p min(n, p)).
    """
    centered = points - points.mean(axis=0, dtype=np.float64)
    centered /= max(centered.max(), -centered.min()) or 1
    is_wide = len(centered) < centered.shape[1]
    sums_of_squares, axes = compute_principal_axes(centered.T if is_wide else centered)
    count = max(1, min(max_count, int((sums_of_squares > 1e-10 * sums_of_squares[-1]).sum())))
    axes = axes[:, : -count - 1 : -1]
    lengths = np.sqrt(np.maximum(sums_of_squares[: -count - 1 : -1], 0))
    scores = axes * lengths if is_wide else centered @ axes
    return np.ascontiguousarray(scores / (np.sqrt(lengths @ lengths / len(scores)) or 1))


def project_onto_row_span(points: Floats) -> tuple[Floats, Floats, Floats]:
    """Return (coordinates, basis, mean), such that `points = coordinates @ basis.T + mean`.

    The basis is orthonormal, so Euclidean distances are preserved, in at most n columns.
    Time is O(n² p).
    """
    mean = points.mean(axis=0, dtype=np.float64)
    basis, triangle = np.linalg.qr((points - mean).T)
    return np.ascontiguousarray(triangle.T), basis, mean


def has_small_row_span(points: Floats) -> bool:
    """Return whether repeated fits save more time than `project_onto_row_span` takes."""
    row_count, column_count = points.shape
    return row_count <= _MAX_SPAN_ROWS and column_count >= max(3 * row_count, _MIN_SPAN_COLUMNS)


def normalize_rows(points: Floats) -> Floats:
    """Return `points` scaled to unit length. A zero row stays zero."""
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)
