"""The choice of the filter that skips or approximates a block's distances to the centers."""

from covey.methods.kmeans.elkan_bounds import ElkanFilter
from covey.methods.kmeans.input_types import DenseRows, KernelRows
from covey.methods.kmeans.tile_bounds import TileFilter

_ELKAN_MIN_FEATURES, _FILTER_MIN_CLUSTERS = 48, 16
_TILE_FILTER_MIN_ROWS, _TILE_FILTER_MIN_WORK = 10_000, 1 << 21


def create_filter(rows: KernelRows, k: int) -> ElkanFilter | TileFilter | None:
    """Return the fastest filter for `rows`, or None if that is Hamerly's bounds."""
    if not isinstance(rows, DenseRows):
        return None
    row_count, feature_count = rows.values.shape
    if feature_count >= _ELKAN_MIN_FEATURES:
        if k < _FILTER_MIN_CLUSTERS:
            return None
        if k <= 0.3 * rows.origin.nbytes:  # The bounds are at most 1.2 times the size of the data.
            return ElkanFilter(rows, k)
    has_many_pairs = k >= _FILTER_MIN_CLUSTERS and rows.values.size * k >= _TILE_FILTER_MIN_WORK
    return TileFilter(rows, k) if row_count >= _TILE_FILTER_MIN_ROWS or has_many_pairs else None
