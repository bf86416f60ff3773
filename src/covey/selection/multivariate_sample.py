"""The sample on which candidates are compared when the data has more than a few dimensions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Ints
from covey.distances.features import Features
from covey.methods.base import FitRequest
from covey.selection.column_mask import ColumnMask, find_unrelated_columns
from covey.selection.limits import NO_LIMITS, SearchLimits
from covey.selection.tendency.projection import (
    MAX_LOW_DIMENSIONS,
    drop_duplicate_records,
    find_first_occurrences,
)
from covey.utils.sampling import sample_rows

_SMALL_SIZE, _MEDIUM_SIZE, _LARGE_SIZE = 1500, 5000, 20_000
_WIDE_FEATURE_COUNT = 48  # From here, many clusters are likely, and the small sample is skipped.
_MAX_ELEMENTS = 4_000_000  # Of the first sample. Bounds the time of PCA on very wide rows.
_ROWS_PER_CLUSTER, _SMALL_MAX_K = 35, 14
_MIN_UNIQUE_ROWS = 20
_METRICS = ("euclidean", "cosine", "correlation")


class MultivariateSample(NamedTuple):
    row_indices: Ints  # In random order.
    column_mask: ColumnMask
    max_k: int  # The search for finer candidates stops on reaching this many clusters.
    duplicate_count: int  # Drawn rows that are not in `row_indices`.


def generate_samples(
    features: Features, request: FitRequest, limits: SearchLimits = NO_LIMITS
) -> Iterator[MultivariateSample]:
    """Yield samples that can show ever more clusters, or none if the data is low-dimensional."""
    width = features.encoded_width
    if request.metric not in _METRICS or width <= MAX_LOW_DIMENSIONS:
        return
    sizes = [_SMALL_SIZE, _MEDIUM_SIZE, _LARGE_SIZE]
    if width >= _WIDE_FEATURE_COUNT:
        sizes[0] = min(_MEDIUM_SIZE, max(_SMALL_SIZE, _MAX_ELEMENTS // width))
    previous_max_k, required_k = 0, request.k or (limits.k_range or [0])[-1]
    for size in sizes:
        max_k = max(_SMALL_MAX_K, min(size, len(features)) // _ROWS_PER_CLUSTER)
        if size == _SMALL_SIZE and width < _WIDE_FEATURE_COUNT:
            max_k = _SMALL_MAX_K
        if max_k > previous_max_k and (
            max_k >= required_k or size >= min(len(features), _LARGE_SIZE)
        ):
            if (sample := _draw_sample(features, request, size, max_k)) is None:
                return
            yield sample
            previous_max_k = max_k


def _draw_sample(
    features: Features, request: FitRequest, size: int, max_k: int
) -> MultivariateSample | None:
    drawn_indices = sample_rows(len(features), request.weights, size, request.seed)
    row_indices = drawn_indices[drop_duplicate_records(features.take_rows(drawn_indices))]
    sample, mask = features.take_rows(row_indices), ColumnMask()
    if request.metric == "euclidean" and not request.has_column_weights:
        mask = find_unrelated_columns(sample)
    masked_levels = features.level_counts[list(mask.categories)].sum()
    if features.encoded_width - masked_levels <= MAX_LOW_DIMENSIONS:
        return None
    points = np.ascontiguousarray(mask.apply(sample).embedded)
    if len(find_first_occurrences(points)) < _MIN_UNIQUE_ROWS:
        return None
    return MultivariateSample(row_indices, mask, max_k, len(drawn_indices) - len(row_indices))
