"""Feature selection inside the search: columns unrelated to all others get no weight.

Such a column can only cut every cluster into equal parts. A numeric column is kept if it is
multimodal or heavy-tailed, since it may then hold the clusters by itself.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Bools
from covey.distances.features import Features
from covey.selection.tendency.independence_test import (
    find_dependent_categories,
    find_dependent_numbers,
)
from covey.selection.tendency.jitter import jitter_ties
from covey.selection.tendency.multiscale_dip_test import find_most_significant_dip

_MIN_DIP_Z_SCORE = 1.5
_MAX_KURTOSIS = 8
# With fewer rows, or fewer outside a column's most frequent level, the test has too little power.
_MIN_ROW_COUNT, _MIN_MINORITY_COUNT = 200, 30
_MAX_COLUMN_COUNT = 40  # Among more, one unrelated column has little effect.


class ColumnMask(NamedTuple):
    """The indices of the numeric and categorical columns that have no weight."""

    numbers: tuple[int, ...] = ()
    categories: tuple[int, ...] = ()

    @classmethod
    def from_dependence(cls, is_category_dependent: Bools) -> ColumnMask:
        return cls((), tuple(np.flatnonzero(~is_category_dependent).tolist()))

    def apply(self, features: Features) -> Features:
        """Return `features` with the masked columns made constant or weightless.

        Centers fitted to the result are all equally far from any value of a masked column, so a
        center-based or row-based model also accepts the original features.
        """
        if self.categories:
            code_weights = features.code_weights.copy()
            code_weights[list(self.categories)] = 0
            features = replace(features, code_weights=code_weights)
        if self.numbers:
            numbers = features.numbers.copy()
            numbers[:, list(self.numbers)] = 0
            features = replace(features, numbers=numbers)
        return features

    def without_numbers(self) -> ColumnMask:
        """Return the mask for a mixture, which cannot be fitted to a constant column."""
        return ColumnMask((), self.categories)


NO_MASK = ColumnMask()


def find_unrelated_columns(sample: Features) -> ColumnMask:
    """Return the columns to mask. None is masked unless some other column remains."""
    numeric_count, category_count = sample.numbers.shape[1], sample.codes.shape[1]
    if numeric_count + category_count > _MAX_COLUMN_COUNT:
        return NO_MASK
    is_category_kept = find_dependent_categories(sample)
    for index, codes in enumerate(sample.codes.T):
        minority_count = len(codes) - np.bincount(codes + 1).max()
        is_category_kept[index] |= minority_count < _MIN_MINORITY_COUNT
    is_number_kept = np.ones(numeric_count, np.bool_)
    if len(sample) >= _MIN_ROW_COUNT:
        is_number_kept = find_dependent_numbers(sample)
        for index in np.flatnonzero(~is_number_kept).tolist():
            values = jitter_ties(sample.embedded[:, index], np.random.default_rng(0))
            values = (values - values.mean()) / (np.ptp(values) or 1)
            dip = find_most_significant_dip(values, len(values) // 50)
            kurtosis = np.mean(values**4) / (values.var() ** 2 or 1)
            is_number_kept[index] = dip.z_score > _MIN_DIP_Z_SCORE or kurtosis > _MAX_KURTOSIS
    if not is_number_kept.any() and not is_category_kept.any():
        is_number_kept[:] = True
        is_category_kept[:] = not len(is_number_kept)
    return ColumnMask(
        tuple(np.flatnonzero(~is_number_kept).tolist()),
        tuple(np.flatnonzero(~is_category_kept).tolist()),
    )
