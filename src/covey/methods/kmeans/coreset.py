"""Coresets and random projections that approximately preserve the k-means cost.

Coresets: Bachem, Lucic and Krause 2018, "Scalable k-means clustering via lightweight coresets".
Projection: Cohen, Elder, Musco, Musco and Persu 2015, "Dimensionality reduction for k-means
clustering and low rank approximation". Each takes a few passes over the rows, in linear memory.
"""

from typing import Any

import numpy as np

from covey.backends.base import Block, MemoryBlocks, sum_results
from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.methods.kmeans import initialization, predict
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.subproblem import Subproblem
from covey.utils.linear_algebra import compute_principal_axes

_PILOT_SIZE_DIVISOR, _MAX_PILOT_CENTERS = 4, 64
_POWER_ITERATIONS = 2
_SPAN_SIZE, _VALUES_PER_TASK = 1 << 16, 1 << 18


def build_coreset(problem: Subproblem, size: int, k: int, rng: np.random.Generator) -> Subproblem:
    """Return a coreset of about `size` weighted rows, or `problem` if it is not much larger.

    Importance sampling favors rows that are far from a pilot solution or in its small clusters.
    """
    values, weights, layout = problem.values, problem.weights, problem.layout
    if len(weights) <= 1.5 * size:
        return problem
    indices, multipliers = _draw_stratified_sample(weights, size // _PILOT_SIZE_DIVISOR, rng)
    pilot_k = min(k, _MAX_PILOT_CENTERS)
    pilot_rows = layout.wrap_rows(values[indices])
    pilot_centers = initialization.run_kmeans_plus_plus(
        pilot_rows, weights[indices] * multipliers, pilot_k, rng
    )[0]
    blocks = predict.split_into_blocks(values, weights, pilot_k)
    probabilities = _compute_importance(blocks, layout, pilot_centers, len(weights))
    indices, multipliers = _draw_stratified_sample(probabilities, size, rng)
    return Subproblem.from_values(values[indices], weights[indices] * multipliers, layout)


def _compute_importance(
    blocks: MemoryBlocks, layout: FeatureLayout, centers: Floats, row_count: int
) -> Floats:
    """Return each row's unnormalized sampling probability, given the pilot `centers`."""
    probabilities = np.empty(row_count)

    def assign_block(block: Block) -> Floats:
        labels, distances, cost = predict.find_block_nearest_centers(layout, centers, block)
        block.cache.update(labels=labels, distances=distances)
        return np.append(np.bincount(labels, block.weights, len(centers)), cost)

    sums = blocks.map_sum(assign_block)
    cluster_weights, cost = sums[:-1], sums[-1] or 1
    divisors = np.where(cluster_weights > 0, len(centers) * cluster_weights.clip(1e-300), np.inf)
    terms = cost / 2 * (1 / cluster_weights.sum() + 1 / divisors)

    def fill_block(block: Block) -> None:
        labels, distances = block.cache["labels"], block.cache["distances"]
        distances += terms.take(labels)
        start = block.block_id[1]
        weights = predict.get_block_weights(block)
        np.multiply(distances, weights, out=probabilities[start : start + len(labels)])

    blocks.map(fill_block)
    return probabilities


def _draw_stratified_sample(
    probabilities: Floats, size: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Draw one row from each of `size` strata of equal probability.

    Returns the unique row indices and their importance weights.
    """
    sums = threads.map_spans(
        lambda start, stop: probabilities[start:stop].sum(), len(probabilities), _SPAN_SIZE
    )
    offsets = np.cumsum([0, *sums])
    step = offsets[-1] / size
    thresholds = np.minimum(
        (np.arange(size) + rng.random(size)) * step, np.nextafter(offsets[-1], 0)
    )
    first_draws = thresholds.searchsorted(offsets)

    def draw_from_span(start: int, stop: int) -> Ints:
        span, cumulative = start // _SPAN_SIZE, probabilities[start:stop].cumsum()
        targets = thresholds[first_draws[span] : first_draws[span + 1]] - offsets[span]
        targets = np.minimum(targets, np.nextafter(cumulative[-1], 0))
        return start + cumulative.searchsorted(targets, "right")

    draws = threads.map_spans(draw_from_span, len(probabilities), _SPAN_SIZE)
    indices, draw_counts = np.unique(np.concatenate(draws), return_counts=True)
    return indices, np.where(
        probabilities[indices] > 2 * step, 1, draw_counts * step / probabilities[indices]
    )


def reduce_dimensions(
    problem: Subproblem, dimension_count: int, rng: np.random.Generator
) -> Subproblem:
    """Project the rows onto about `dimension_count` principal axes by power iteration.

    Returns `problem` itself if the saving is small, or if outliers make the basis rank-deficient.
    """
    values, layout = problem.values, problem.layout
    dimension_count = max(1, min(dimension_count, len(problem.weights) - 1))
    if layout.level_counts is not None or values.shape[1] <= 3 * dimension_count:
        return problem
    spans, chunks = [(0, values.shape[0])], [values]
    if isinstance(values, np.ndarray):
        span_size = max(4 * dimension_count, _VALUES_PER_TASK // values.shape[1])
        spans = threads.split_range(len(values), span_size)
        chunks = threads.map_items(lambda span: values[slice(*span)] - layout.origin, spans)
    weight_fractions = (problem.weights / problem.total_weight).astype(layout.origin.dtype)
    projected = rng.random((len(weight_fractions), dimension_count), weight_fractions.dtype)
    with threads.limit_blas_threads():  # Keeps rounding independent of the thread count.
        for _ in range(_POWER_ITERATIONS):
            # Centers implicitly, which preserves sparsity.
            projected -= weight_fractions @ projected
            weighted = weight_fractions[:, None] * projected
            pairs = [
                (chunk.T, weighted[slice(*span)]) for chunk, span in zip(chunks, spans, strict=True)
            ]
            directions = _orthonormalize_columns(sum_results(_multiply_pairs(pairs)))
            if directions is None:
                return problem
            projected = np.concatenate(_multiply_pairs([(chunk, directions) for chunk in chunks]))
    return Subproblem.from_values(projected, problem.weights, FeatureLayout.from_values(projected))


def _multiply_pairs(pairs: list[tuple[Any, Floats]]) -> list[Floats]:
    return threads.map_items(lambda pair: pair[0] @ pair[1], pairs)


def _orthonormalize_columns(directions: Floats) -> Floats | None:
    """Return an orthonormal basis of the columns, or None if they are numerically dependent."""
    scaled = np.divide(directions, np.abs(directions).max() or 1, dtype=np.float64)
    eigenvalues, eigenvectors = compute_principal_axes(scaled)
    if eigenvalues[0] <= 1e-12 * eigenvalues[-1]:
        return None
    return (scaled @ (eigenvectors / np.sqrt(eigenvalues))).astype(directions.dtype, copy=False)
