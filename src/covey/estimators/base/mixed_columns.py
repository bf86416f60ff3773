"""Encoding of arrays and data frames with categorical columns as `Features`."""

from collections import Counter
from dataclasses import dataclass
from itertools import repeat
from numbers import Integral
from typing import Any

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.errors import InputError


def get_mixed_check_params(X: Any) -> dict[str, Any]:
    """Return the `check_array` parameters that preserve the type of each value in `X`."""
    dtypes = [str(dtype).lower() for dtype in getattr(X, "dtypes", ["list"] * isinstance(X, list))]
    is_numeric = all(dtype.startswith(("float", "int", "uint")) for dtype in dtypes)
    return {"dtype": None if is_numeric else object, "ensure_all_finite": False, "order": None}


@dataclass(frozen=True)
class MixedColumnEncoder:
    """The categorical columns and their training categories. Numeric columns are not scaled."""

    numeric_indices: Ints  # Column indices in X.
    categorical_indices: Ints
    categories: tuple[np.ndarray, ...]
    fill_values: Floats
    category_frequencies: Floats

    @classmethod
    def fit(cls, X: Any, array: np.ndarray, categorical: Any = None) -> MixedColumnEncoder:
        """Learn the categories from `array`, which is `X` after validation.

        `categorical` is names, indices, a mask or "all". None selects the columns of string,
        boolean or category dtype.
        """
        is_categorical = _build_categorical_mask(X, array, categorical)
        numeric_indices, categorical_indices = (
            np.flatnonzero(~is_categorical),
            np.flatnonzero(is_categorical),
        )
        categories, frequencies = [], [np.empty(0)]
        for index in categorical_indices:
            values, counts = _count_categories(array[:, index])
            categories.append(values)
            frequencies.append(counts / (counts.sum() or 1))
        fill_values = Features.from_numbers(
            _extract_numeric_columns(array, numeric_indices)
        ).fill_values
        return cls(
            numeric_indices,
            categorical_indices,
            tuple(categories),
            fill_values,
            np.hstack(frequencies),
        )

    def encode_rows(self, array: np.ndarray) -> Features:
        """Encode the rows. An unseen category becomes a missing value."""
        codes = np.empty((len(array), len(self.categorical_indices)), np.int32)
        for column, index in enumerate(self.categorical_indices):
            codes[:, column] = _encode_categories(array[:, index], self.categories[column])
        return Features(
            _extract_numeric_columns(array, self.numeric_indices),
            codes,
            level_counts=np.array([len(values) for values in self.categories], np.int64),
            code_weights=np.ones(len(self.categorical_indices)),
            number_weights=np.ones(len(self.numeric_indices)),
            fill_values=self.fill_values,
            level_frequencies=self.category_frequencies,
        )

    def decode_points(self, points: Floats) -> np.ndarray:
        """Convert rows of numbers followed by codes back to the columns and categories of `X`."""
        is_numeric = all(values.dtype.kind in "iuf" for values in self.categories)
        array = np.full(points.shape, np.nan, float if is_numeric else object)
        array[:, self.numeric_indices] = points[:, : len(self.numeric_indices)]
        codes = points[:, len(self.numeric_indices) :].astype(int).T
        for index, values, column in zip(
            self.categorical_indices, self.categories, codes, strict=True
        ):
            if len(values):
                array[:, index] = values[column]
        return array


def _is_missing(value: Any) -> bool:
    """Detect None, NaN, NaT and pandas' NA, whose comparison with itself is not a boolean."""
    equals_itself = value == value
    return value is None or not (isinstance(equals_itself, bool | np.bool_) and equals_itself)


def _count_categories(column: np.ndarray) -> tuple[np.ndarray, Ints]:
    if column.dtype != object:
        return np.unique(column[column == column], return_counts=True)
    counts = {
        value: count for value, count in Counter(column.tolist()).items() if not _is_missing(value)
    }
    categories = sorted(counts, key=lambda value: (type(value).__name__, value))
    return np.array(categories, object), np.array([counts[value] for value in categories], int)


def _encode_categories(column: np.ndarray, categories: np.ndarray) -> Ints:
    if len(categories) and column.dtype.kind == categories.dtype.kind != "O":
        indices = np.searchsorted(categories, column).clip(max=len(categories) - 1)
        return np.where(categories[indices] == column, indices, -1)
    category_codes = {value: code for code, value in enumerate(categories.tolist())}
    return np.fromiter(map(category_codes.get, column.tolist(), repeat(-1)), np.int32, len(column))


def _to_floats(column: np.ndarray) -> Floats:
    try:
        return column.astype(np.float64)
    except TypeError:  # pandas' NA has no float value.
        return np.array([np.nan if _is_missing(value) else value for value in column], np.float64)


def _extract_numeric_columns(array: np.ndarray, indices: Ints) -> Floats:
    numbers = np.empty((len(array), len(indices)))
    for column, index in enumerate(indices):
        try:
            numbers[:, column] = _to_floats(array[:, index])
        except ValueError as error:
            raise InputError(
                f"Column {index} is not numeric ({error}). Add it to categorical."
            ) from None
    if np.isinf(numbers).any():
        raise InputError("X contains infinity. Use NaN for a missing value.")
    return numbers


def _has_categorical_values(column: np.ndarray) -> bool:
    if column.dtype != object:
        return column.dtype.kind in "bUS"
    return any(
        issubclass(value_type, str | bool | np.bool_)
        for value_type in set(map(type, column.tolist()))
    )


def _build_categorical_mask(X: Any, array: np.ndarray, categorical: Any) -> np.ndarray:
    column_count = array.shape[1]
    if categorical is None:
        dtypes = [str(dtype).lower() for dtype in getattr(X, "dtypes", [""] * column_count)]
        return np.array(
            [
                dtype.startswith(("categor", "enum", "bool")) or _has_categorical_values(column)
                for dtype, column in zip(dtypes, array.T, strict=True)
            ]
        )
    if isinstance(categorical, str) and categorical == "all":
        return np.ones(column_count, bool)
    categorical = [categorical] if np.isscalar(categorical) else list(categorical)
    if categorical and all(isinstance(entry, bool | np.bool_) for entry in categorical):
        if len(categorical) != column_count:
            raise InputError(
                f"The categorical mask must have length {column_count}, got {len(categorical)}."
            )
        return np.array(categorical)
    names, mask = (
        list(getattr(X, "column_names", getattr(X, "columns", []))),
        np.zeros(column_count, bool),
    )
    for entry in categorical:
        if isinstance(entry, Integral) and -column_count <= int(entry) < column_count:
            mask[int(entry)] = True
        elif entry in names:
            mask[names.index(entry)] = True
        else:
            raise InputError(f"categorical contains {entry!r}, which is not a column of X.")
    return mask
