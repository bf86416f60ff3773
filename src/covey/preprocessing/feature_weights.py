"""Default feature weights, which keep any one column or column type from dominating.

A scaled number has variance 1, of which the best two-way split explains about 0.64. A split of
a category explains all of its variance, so categories start with a lower variance. Cluster
structure causes association between columns, so a column's weight increases with its
association with the others. No clustering is run to choose the weights.
"""

from typing import NamedTuple

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints

CATEGORY_WEIGHT = 1.5  # A balanced binary column then has variance 0.375.
_DISCRETE_WEIGHT = 0.6  # For numbers with few values, which split like categories.
_MAX_DISCRETE_VALUES = 7
_MIN_CATEGORICAL_FACTOR = 0.5
_MIN_DISCRETE_RELEVANCE, _MIN_NUMERIC_RELEVANCE, _MAX_RELEVANCE = 0.25, 0.5, 1.5
_ASSOCIATION_THRESHOLD = 0.3  # A discrete column with weaker association is down-weighted.
_BIMODALITY_THRESHOLD = 0.7  # Minimum fraction of variance explained by one split.
_NEAR_DUPLICATE_SIMILARITY, _DUPLICATE_SIMILARITY = 0.95, 0.99
_MAX_DUPLICATE_FRACTION = (
    # Maximum weight of a set of duplicates, as a fraction of the other columns (at least 1).
    0.25
)
_MIN_ROWS, _MAX_ROWS = 30, 5000
_MAX_COMPARED_COLUMNS = 3000
_MAX_TOTAL_LEVELS = 800
_SORTED_BATCH_CELLS = 65_536


class FeatureWeights(NamedTuple):
    """Per-feature arrays: the numeric features, followed by the categorical ones."""

    weights: Floats
    is_redundant: Bools
    is_unrelated: Bools


def sort_columns(numbers: Floats) -> Floats:
    """Return `np.sort(numbers, axis=0)` in column-major order, which is several times as fast."""
    columns = np.empty(numbers.shape[::-1], numbers.dtype)

    def sort_batch(start: int, stop: int) -> None:
        columns[start:stop] = np.ascontiguousarray(numbers[:, start:stop]).T
        columns[start:stop].sort()

    threads.map_spans(sort_batch, len(columns), max(8, _SORTED_BATCH_CELLS // (len(numbers) or 1)))
    return columns.T


def compute_feature_weights(
    numbers: Floats, codes: Ints, is_single_column: Bools, sorted_values: Floats | None = None
) -> FeatureWeights:
    """Compute weights from a sample of features.

    `is_single_column` marks numeric features that encode one column, unlike location or text.
    `sorted_values` is `sort_columns(numbers)`, if the caller has it.
    """
    stride = len(numbers) // _MAX_ROWS + 1
    numbers, codes = numbers[::stride], codes[::stride]
    row_count, numeric_count = numbers.shape
    if sorted_values is None or stride > 1:
        sorted_values = sort_columns(numbers)
    distinct_counts = np.count_nonzero(sorted_values[1:] > sorted_values[:-1], axis=0) + 1
    is_discrete_number = is_single_column & (
        distinct_counts <= min(_MAX_DISCRETE_VALUES, row_count // 4)
    )
    is_compared = np.append(is_single_column, np.ones(codes.shape[1], bool))
    redundancy_factors, relevance = np.ones(len(is_compared)), np.ones(len(is_compared))
    if row_count >= _MIN_ROWS and 1 < is_compared.sum() <= _MAX_COMPARED_COLUMNS:
        multiplicities, relevance[is_compared] = _compute_redundancy_and_relevance(
            numbers[:, is_single_column],
            sorted_values if is_single_column.all() else sorted_values[:, is_single_column],
            is_discrete_number[is_single_column],
            codes,
            has_other_features=not is_single_column.all(),
        )
        max_multiplicities = np.maximum(
            _MAX_DUPLICATE_FRACTION * (len(is_compared) - multiplicities), 1
        )
        redundancy_factors[is_compared] = np.minimum(max_multiplicities / multiplicities, 1)
    weights = redundancy_factors * relevance
    weights[:numeric_count][is_discrete_number] *= _DISCRETE_WEIGHT
    weights[numeric_count:] *= CATEGORY_WEIGHT

    # Keep many categorical columns from dominating a few continuous ones.
    continuous_variance = weights[:numeric_count][~is_discrete_number].sum()
    categorical_variance = weights[numeric_count:] @ np.array(
        [_compute_categorical_variance(column) for column in codes.T]
    )
    if categorical_variance > continuous_variance > 0:
        weights[numeric_count:] *= max(
            continuous_variance / categorical_variance, _MIN_CATEGORICAL_FACTOR
        )
    return FeatureWeights(weights, redundancy_factors < 0.8, relevance <= _MIN_NUMERIC_RELEVANCE)


def _compute_redundancy_and_relevance(
    numbers: Floats,
    sorted_values: Floats,
    is_discrete_number: Bools,
    codes: Ints,
    has_other_features: bool,
) -> tuple[Floats, Floats]:
    """Return each column's multiplicity, and a weight factor for its association with others.

    `has_other_features` indicates location or text features, whose associations are not measured.
    """
    numeric_count, column_count = numbers.shape[1], numbers.shape[1] + codes.shape[1]
    correlations = np.abs(_compute_correlations(numbers))
    if 4 * numeric_count + (codes.max(axis=0) + 1).sum() > _MAX_TOTAL_LEVELS:
        return np.append(
            _compute_multiplicities(correlations), np.ones(column_count - numeric_count)
        ), np.ones(column_count)
    association, similarity = compute_cramers_v(
        [*_discretize_columns(numbers, sorted_values, is_discrete_number), *codes.T]
    )
    similarity[:numeric_count, :numeric_count] = correlations
    multiplicities = _compute_multiplicities(similarity)
    # Quartile binning loses about half of the shared variance, and ignores the tails.
    association[:numeric_count, :numeric_count] = np.maximum(
        association[:numeric_count, :numeric_count], correlations / np.sqrt(2)
    )
    association[similarity > _NEAR_DUPLICATE_SIMILARITY] = 0
    np.fill_diagonal(association, 0)

    # The offset damps chance associations.
    strengths = np.sqrt((association**2 / multiplicities).sum(axis=1)) + 0.1
    factors = (
        np.ones(column_count)
        if has_other_features or column_count < 3
        else strengths / strengths.mean()
    )
    is_discrete = np.append(is_discrete_number, np.ones(column_count - numeric_count, bool))
    is_bimodal = np.append(
        _compute_best_split_r2(sorted_values) > _BIMODALITY_THRESHOLD,
        np.zeros(column_count - numeric_count, bool),
    )
    # A bimodal or duplicated numeric column can define the clusters by itself.
    lower_bounds = np.where(is_bimodal | (multiplicities > 1.5), 1, _MIN_NUMERIC_RELEVANCE)
    factors = factors.clip(
        np.where(is_discrete, _MIN_DISCRETE_RELEVANCE, lower_bounds), _MAX_RELEVANCE
    )
    strongest = association.max(axis=1)
    if not has_other_features and (
        strongest.max() > _ASSOCIATION_THRESHOLD or not is_discrete.all()
    ):
        upper_bounds = (
            _MIN_DISCRETE_RELEVANCE
            + (1 - _MIN_DISCRETE_RELEVANCE) * (strongest / _ASSOCIATION_THRESHOLD) ** 2
        )
        factors = np.where(
            is_discrete & (multiplicities < 1.5), np.minimum(factors, upper_bounds), factors
        )
    return multiplicities, factors.round(3)


def _compute_categorical_variance(codes: Ints) -> float:
    """Return half the Gini impurity, which is the variance of the encoded column at weight 1."""
    counts = np.bincount(codes[codes >= 0])
    return float(1 - ((counts / (counts.sum() or 1)) ** 2).sum()) / 2


def _center_and_normalize(numbers: Floats) -> Floats:
    """Scale the columns to mean 0 and norm 1, with 0 for missing values."""
    if (is_missing := np.isnan(numbers)).any():
        means = np.nansum(numbers, axis=0) / np.maximum(len(numbers) - is_missing.sum(axis=0), 1)
        centered = np.where(is_missing, 0, numbers - means).astype(np.float32)
    else:
        centered = np.empty_like(numbers, np.float32)
        np.subtract(numbers, numbers.mean(axis=0), out=centered, casting="same_kind")
    return centered / np.maximum(np.linalg.norm(centered, axis=0), np.float32(1e-30))


def _compute_correlations(numbers: Floats) -> Floats:
    centered = _center_and_normalize(numbers)
    return centered.T @ centered


def _compute_best_split_r2(sorted_values: Floats) -> Floats:
    """Return the fraction of each sorted column's variance that its best split explains."""
    counts = (~np.isnan(sorted_values)).sum(axis=0)
    left_counts = np.arange(1, len(sorted_values) + 1)[:, None]
    between = (
        _center_and_normalize(sorted_values).cumsum(axis=0) ** 2
        * counts
        / (left_counts * np.maximum(counts - left_counts, 1))
    )
    return between.max(axis=0)


def _compute_multiplicities(similarity: Floats) -> Floats:
    """Count each column's duplicates, including itself. Near duplicates count fractionally."""
    closeness = (
        (similarity - _NEAR_DUPLICATE_SIMILARITY)
        / (_DUPLICATE_SIMILARITY - _NEAR_DUPLICATE_SIMILARITY)
    ).clip(0, 1)
    return np.maximum(closeness.sum(axis=1, dtype=np.float64).round(3), 1)


def _discretize_columns(
    numbers: Floats, sorted_values: Floats, is_discrete_number: Bools
) -> list[Ints]:
    """Encode discrete columns by value and continuous columns by quartile."""
    binned = []
    for values, column, is_discrete in zip(
        numbers.T, sorted_values.T, is_discrete_number, strict=True
    ):
        column = column[~np.isnan(column)]
        candidate_edges = (
            column if is_discrete or not len(column) else column[len(column) * np.arange(1, 4) // 4]
        )
        edges = candidate_edges[np.diff(candidate_edges, prepend=-np.inf) > 0]
        binned.append(np.where(np.isnan(values), -1, np.searchsorted(edges, values)))
    return binned


def compute_cramers_v(code_columns: list[Ints]) -> tuple[Floats, Floats]:
    """Return the bias-corrected Cramér's V matrix (Bergsma, 2013), and a similarity matrix.

    The similarity is normalized by the larger level count, so it is 1 only for relabeled
    duplicates.
    """
    row_count = len(code_columns[0])
    sizes = np.array([max(column.max() + 1, 1) for column in code_columns])
    starts = np.cumsum(sizes) - sizes
    indicators = np.zeros((row_count, sizes.sum()), np.float32)
    for start, size, column in zip(starts, sizes, code_columns, strict=True):
        is_present = column >= 0
        fractions = np.bincount(column[is_present], minlength=size) / (is_present.sum() or 1)
        scores = (np.eye(size) - fractions) / np.sqrt(np.where(fractions > 0, fractions, 1))
        indicators[is_present, start : start + size] = (scores * (fractions > 0))[
            column[is_present]
        ]
    cross_products = (indicators.T @ indicators).astype(np.float64) / row_count
    phi_squared = np.add.reduceat(
        np.add.reduceat(cross_products**2, starts, axis=0), starts, axis=1
    )
    degrees_of_freedom = np.array(
        [max(np.count_nonzero(np.bincount(c + 1)[1:]) - 1, 1) for c in code_columns]
    )
    corrected_phi = np.maximum(
        phi_squared - np.outer(degrees_of_freedom, degrees_of_freedom) / (row_count - 1), 0
    )
    similarity = np.sqrt(phi_squared / np.maximum.outer(degrees_of_freedom, degrees_of_freedom))
    np.fill_diagonal(similarity, 1)
    return np.sqrt(
        corrected_phi / np.minimum.outer(degrees_of_freedom, degrees_of_freedom)
    ), similarity
