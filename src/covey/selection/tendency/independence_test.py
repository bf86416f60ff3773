"""Chi-squared tests that find the columns that depend on other columns.

An independent categorical column splits the rows into perfectly separated but meaningless clusters,
so model selection ignores it.
"""

import math

import numpy as np

from covey.compute.arrays import Bools, Ints
from covey.distances.features import Features
from covey.evaluation.label_comparison import build_contingency_table

# Significance levels per column, after a Bonferroni correction. Binning costs a number some power.
_CATEGORY_LEVEL, _NUMBER_LEVEL = 0.002, 0.02
_MAX_COMPARED_COLUMNS = 40
_QUANTILES = (0.2, 0.4, 0.6, 0.8)


def find_dependent_categories(features: Features) -> Bools:
    """Return, for each categorical column, whether independence of other columns is rejected."""
    codes = [_merge_rare_levels(column) for column in features.codes.T]
    return _test_each_column(codes, _bin_numbers(features) if codes else [], _CATEGORY_LEVEL)


def find_dependent_numbers(features: Features) -> Bools:
    """Return the same for each of the first 40 numeric columns."""
    codes = [_merge_rare_levels(column) for column in features.codes.T[:_MAX_COMPARED_COLUMNS]]
    return _test_each_column(_bin_numbers(features), codes, _NUMBER_LEVEL)


def _test_each_column(columns: list[Ints], others: list[Ints], level: float) -> Bools:
    """Test each of `columns` against the rest of them and against `others`."""
    is_dependent = np.zeros(len(columns), np.bool_)
    for index, column in enumerate(columns):
        partners = others + (columns[index + 1 :] + columns[:index])[:_MAX_COMPARED_COLUMNS]
        is_dependent[index] = any(
            _compute_chi_squared_p_value(column, partner) * len(partners) < level
            for partner in partners
        )
    return is_dependent


def _bin_numbers(features: Features) -> list[Ints]:
    numbers = features.embedded[:, : min(features.numbers.shape[1], _MAX_COMPARED_COLUMNS)]
    return [np.searchsorted(np.quantile(values, _QUANTILES), values) for values in numbers.T]


def _merge_rare_levels(codes: Ints) -> Ints:
    """Merge rare levels into the most frequent one: the test needs adequate expected counts."""
    counts = np.bincount(codes + 1)
    is_rare = counts[codes + 1] < min(10, counts.max() / 4)
    return np.where(is_rare, counts.argmax(), codes + 1)


def _compute_chi_squared_p_value(codes_a: Ints, codes_b: Ints) -> float:
    table = build_contingency_table(codes_a, codes_b)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(codes_a)
    degrees_of_freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    if not degrees_of_freedom:
        return 1.0
    deviations = np.maximum(np.abs(table - expected) - 0.25, 0)
    # The cube root of chi-squared is nearly normal (Wilson and Hilferty, 1931).
    cube_root, variance = (
        ((deviations**2 / expected).sum() / degrees_of_freedom) ** (1 / 3),
        2 / (9 * degrees_of_freedom),
    )
    return math.erfc((cube_root - 1 + variance) / math.sqrt(2 * variance)) / 2
