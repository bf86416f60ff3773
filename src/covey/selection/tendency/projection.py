"""The jittered PCA projection of a sample, on which tendency tests and the ranker operate."""

from dataclasses import dataclass, replace

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints, as_kernel_array
from covey.distances.features import Features
from covey.distances.metric import build_space, lacks_coordinates
from covey.distances.pairwise import compute_distance_matrix
from covey.distances.sample_size import get_analysis_row_count
from covey.methods.base import FitRequest
from covey.selection.tendency.independence_test import find_dependent_categories
from covey.selection.tendency.jitter import jitter_and_impute
from covey.utils.linear_algebra import compute_principal_axes
from covey.utils.sampling import sample_rows

# Up to this many features, non-convex clusters are sought, in a larger sample.
MAX_LOW_DIMENSIONS = 4
SPHERICAL_METRICS = ("cosine", "correlation", "haversine")
_LOW_DIMENSIONAL_SAMPLE_SIZE, _SAMPLE_SIZE, _HIGH_DIMENSIONAL_SAMPLE_SIZE = 10_000, 4000, 1000
_HIGH_DIMENSION_THRESHOLD = 300
_MIN_UNIQUE_RECORDS = 20
_MAX_COMPONENTS = 16
_ROWS_PER_COMPONENT = 20


@dataclass(frozen=True)
class Projection:
    row_indices: Ints  # Into the table, in random order.
    # Per categorical column: False if it is left out of the projection.
    is_dependent: Bools
    # With enough noise that no single categorical column creates a density dip.
    points: Floats
    noiseless_points: Floats  # Without the noise on categorical columns.
    duplicate_count: int = 0  # Drawn rows that are not in `row_indices`.


def build_projection(features: Features, request: FitRequest) -> Projection:
    """Sample the rows and project them onto their leading principal components."""
    encoded_width = features.encoded_width
    sample_size = (
        _LOW_DIMENSIONAL_SAMPLE_SIZE if encoded_width <= MAX_LOW_DIMENSIONS else _SAMPLE_SIZE
    )
    sample_size = (
        _HIGH_DIMENSIONAL_SAMPLE_SIZE if encoded_width > _HIGH_DIMENSION_THRESHOLD else sample_size
    )
    if lacks_coordinates(request.metric):
        sample_size = get_analysis_row_count(request.metric, encoded_width)
    row_indices = sample_rows(len(features), request.weights, sample_size, request.seed)
    if request.metric in SPHERICAL_METRICS or lacks_coordinates(request.metric):
        points = compute_metric_coordinates(features, row_indices, request.metric)
        points = as_kernel_array(points @ _compute_scaled_axes(points))
        projection = Projection(
            row_indices, np.ones(len(features.level_counts), np.bool_), points, points
        )
    else:
        unique_indices = row_indices[drop_duplicate_records(features.take_rows(row_indices))]
        projection = _build_jittered_projection(
            features.take_rows(unique_indices),
            unique_indices,
            np.random.default_rng([1, request.seed]),
        )
        projection = replace(projection, duplicate_count=len(row_indices) - len(unique_indices))
    return projection


def drop_independent_categories(features: Features, is_dependent: Bools) -> Features:
    """Return `features` without the categorical columns where `is_dependent` is False."""
    if is_dependent.all():
        return features
    return replace(
        features,
        codes=np.ascontiguousarray(features.codes[:, is_dependent]),
        level_counts=features.level_counts[is_dependent],
        code_weights=features.code_weights[is_dependent],
        level_frequencies=features.level_frequencies[
            np.repeat(is_dependent, features.level_counts)
        ],
    )


def find_first_occurrences(points: Floats) -> Ints:
    """Return the sorted index of the first occurrence of each distinct row."""
    # Adding 0 turns -0.0 into 0.0.
    packed_rows = (points + 0).view(f"V{points.itemsize * points.shape[1]}")
    return np.sort(np.unique(packed_rows[:, 0], return_index=True)[1])


def drop_duplicate_records(features: Features) -> Ints:
    """Return the row indices without duplicate records, which would look like density peaks.

    Equal rows count as duplicates, not as coincidences, only if some column is nearly unique.
    """
    all_indices = np.arange(len(features))
    points = features.embedded
    if points.shape[1] < 2:
        return all_indices
    unique_indices = find_first_occurrences(points)
    if not _MIN_UNIQUE_RECORDS < len(unique_indices) < len(features):
        return all_indices
    is_new_value = np.diff(np.sort(features.numbers[unique_indices], axis=0), axis=0) > 0
    return (
        unique_indices
        if is_new_value.sum(axis=0).max(initial=0) > 0.7 * len(unique_indices)
        else all_indices
    )


def compute_metric_coordinates(features: Features, row_indices: Ints, metric: str) -> Floats:
    if not lacks_coordinates(metric):
        points = build_space(features.take_rows(row_indices), metric).points.astype(np.float64)
        return points - points.mean(axis=0)
    space = build_space(features, metric).take_rows(row_indices)
    squared_distances = compute_distance_matrix(space, space) ** 2  # Classical MDS.
    squared_distances -= squared_distances.mean(axis=0)
    eigenvalues, axes = np.linalg.eigh(
        (squared_distances.mean(axis=1, keepdims=True) - squared_distances) / 2
    )
    return (axes * np.sqrt(np.maximum(eigenvalues, 0)))[:, -_MAX_COMPONENTS:]


def _build_jittered_projection(
    sample: Features, row_indices: Ints, rng: np.random.Generator
) -> Projection:
    is_dependent = find_dependent_categories(sample)
    if not sample.numbers.shape[1] and not is_dependent.any():
        is_dependent[:] = True
    sample = drop_independent_categories(sample, is_dependent)
    noiseless_points: Floats = build_space(sample).points.astype(np.float64)
    numeric_count = sample.numbers.shape[1]
    for column in range(numeric_count):
        jitter_and_impute(noiseless_points[:, column], ~np.isnan(sample.numbers[:, column]), rng)
    noiseless_points -= noiseless_points.mean(axis=0)
    axes = _compute_scaled_axes(noiseless_points)
    level_scales = np.repeat(np.sqrt(sample.code_weights / 2), sample.level_counts)
    level_offsets = axes[numeric_count:] * level_scales[:, None]
    noiseless_points = as_kernel_array(noiseless_points @ axes)
    noise = rng.normal(0, np.sqrt(1 / 2), (len(row_indices), len(level_offsets))) @ level_offsets
    return Projection(row_indices, is_dependent, noiseless_points + noise, noiseless_points)


def _compute_scaled_axes(centered: Floats) -> Floats:
    """Return the leading principal axes as columns, scaled to give a total variance of 1."""
    row_count, feature_count = centered.shape
    if row_count < feature_count:
        eigenvalues, scores = compute_principal_axes(centered.T)
        axes: Floats = centered.T @ scores[:, -_MAX_COMPONENTS:]
        axes /= np.maximum(np.linalg.norm(axes, axis=0), np.finfo(float).tiny)
    else:
        eigenvalues, axes = compute_principal_axes(centered)
    max_components = min(
        _MAX_COMPONENTS,
        max(min(MAX_LOW_DIMENSIONS, row_count // 5), row_count // _ROWS_PER_COMPONENT),
    )
    component_count = max(1, min(max_components, (eigenvalues > eigenvalues[-1] * 1e-12).sum()))
    return axes[:, : -component_count - 1 : -1] / (
        np.sqrt(eigenvalues[-component_count:].sum() / row_count) or 1
    )
