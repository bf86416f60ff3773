"""Encoding of a cyclic column, such that 23:59 is next to 00:01.

Values go on a circle only if they occur all around it. Otherwise the cycle is cut where it is
nearly empty, and unrolled into one feature: mixtures would cut a curved arc into many pieces.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.preprocessing.feature_weights import compute_cramers_v
from covey.table.cycles import to_unit_circle, wrap_values
from covey.table.schema import Column

_BIN_COUNT, _SPARSE_BIN_COUNT = 48, 8  # A sixth of the cycle is longer than one weekday.
_MAX_SPARSE_FRACTION = 0.03
_MIN_TESTED_ROWS, _MAX_TESTED_COLUMNS, _MAX_TESTED_LEVELS = 200, 100, 30
_MAX_HARMONIC, _MAX_UNIFORM_AMPLITUDE, _MAX_UNRELATED_ASSOCIATION = 4, 0.05, 0.1


@dataclass(frozen=True)
class CyclicEncoder:
    """Maps x to radius * (cos, sin) of 2 pi x / period or, if it is cut, to the arc from `cut`."""

    columns: tuple[str, ...]
    period: float
    radius: float
    cut: float | None = None

    def __post_init__(self) -> None:
        if not (len(self.columns) == 1 and self.period > 0 and self.radius > 0):
            raise ValueError(f"Invalid cyclic encoder parameters: {self}.")

    @classmethod
    def fit(cls, column: Column, rows: Ints, scaled: bool) -> CyclicEncoder:
        """Give the features a total variance of 1 or, unless `scaled`, the column's units."""
        names, period, values = (column.name,), column.parse_spec.period, column.values[rows]
        values = values[~np.isnan(values)]
        if not scaled or not len(values):
            return cls(names, period, period / (2 * np.pi))
        cut = _find_cut(values, period)
        deviation = float(np.sqrt(cls(names, period, 1, cut)._encode_values(values).var(0).sum()))
        return cls(names, period, 1 / deviation if deviation > 1e-9 else 1, cut)

    @property
    def feature_count(self) -> int:
        return 2 if self.cut is None else 1

    def transform(self, columns: list[Column]) -> Floats:
        return self._encode_values(columns[0].values)

    def _encode_values(self, values: Floats) -> Floats:
        if self.cut is None:
            return self.radius * to_unit_circle(values, self.period)
        turns = wrap_values((values - self.cut) / self.period, 0, 1)
        return 2 * np.pi * self.radius * turns[:, None]


def find_uninformative_cycles(columns: Sequence[Column], rows: Ints) -> list[str]:
    """Return the cyclic `columns` that are uniform and unrelated to every other, judged on `rows`.

    Model selection masks such a number, but a cosine and a sine always depend on each other.
    """
    cycles = [column for column in columns if column.column_type == "cyclic"]
    is_testable = (
        len(rows) >= _MIN_TESTED_ROWS and len(cycles) < len(columns) <= _MAX_TESTED_COLUMNS
    )
    # Associations with these types are not measured.
    if not is_testable or any(c.column_type in ("text", "vector", "multilabel") for c in columns):
        return []
    names = []
    for cycle in filter(lambda column: _is_uniform(column, rows), cycles):
        bins = _discretize_column(cycle, rows)
        others = (_discretize_column(column, rows) for column in columns if column is not cycle)
        threshold = max(_MAX_UNRELATED_ASSOCIATION, 2.5 / np.sqrt(len(rows)))
        if all(compute_cramers_v([bins, other])[0][0, 1] < threshold for other in others):
            names.append(cycle.name)
    return names


def _find_cut(values: Floats, period: float) -> float | None:
    """Return the emptiest point of the cycle, or None unless a sixth of it is nearly empty."""
    bins = (wrap_values(values / period, 0, 1) * _BIN_COUNT + 1e-9).astype(int) % _BIN_COUNT
    fractions = np.bincount(bins, minlength=_BIN_COUNT) / len(values)
    windows = (np.arange(_BIN_COUNT)[:, None] + np.arange(_SPARSE_BIN_COUNT)) % _BIN_COUNT
    is_sparse = fractions[windows].sum(axis=1) <= _MAX_SPARSE_FRACTION
    if not is_sparse.any():
        return None
    # The density has a sharp kernel, and a long tail that centers the cut in an empty arc.
    candidates = np.unique(windows[is_sparse])
    offsets = np.abs(
        wrap_values(candidates[:, None] - np.arange(_BIN_COUNT), -_BIN_COUNT / 2, _BIN_COUNT)
    )
    densities = 0.5**offsets @ fractions
    return float((candidates[densities.argmin()] + 0.5) / _BIN_COUNT * period)


def _is_uniform(column: Column, rows: Ints) -> bool:
    """Test whether the first harmonics, which reveal up to four modes, are all negligible."""
    values = column.values[rows]
    if not len(values := values[~np.isnan(values)]):
        return False
    periods = column.parse_spec.period / np.arange(1, _MAX_HARMONIC + 1)
    amplitudes = [np.linalg.norm(to_unit_circle(values, period).mean(axis=0)) for period in periods]
    return bool(max(amplitudes) < max(_MAX_UNIFORM_AMPLITUDE, 2.7 / np.sqrt(len(values))))


def _discretize_column(column: Column, rows: Ints) -> Ints:
    """Return the level codes of `rows`, or their eighth of a cycle, or else their quartile."""
    values = column.values[rows]
    if column.levels:
        return np.minimum(values, _MAX_TESTED_LEVELS)
    is_missing = np.isnan(values)
    if period := column.parse_spec.period:
        bins = (wrap_values(np.nan_to_num(values) / period, 0, 1) * 8).astype(int)
    else:
        observed = np.sort(values[~is_missing])
        bins = np.searchsorted(observed, values) * 4 // (len(observed) + 1)
    return np.where(is_missing, -1, bins)
