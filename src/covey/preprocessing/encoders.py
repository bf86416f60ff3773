"""Numeric and categorical encoders. A fitted encoder is an immutable, serializable record."""

from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.io.text_normalization import FALSE_TOKENS, TRUE_TOKENS, parse_finite_float
from covey.preprocessing.scaling import ColumnScaler, fit_scalers
from covey.table.disclosure.digests import compute_digest
from covey.table.schema import Column

_MAX_LEVELS = 24
_MIN_LEVEL_ROWS = 5  # A rarer label could identify a person.
_IDENTITY_SCALER = ColumnScaler()
_ALL_ROWS = slice(None)
_MIN_LEVEL_FRACTION = 0.005


@dataclass(frozen=True)
class NumericEncoder:
    """Encodes a number, date or ordinal column as one feature."""

    columns: tuple[str, ...]
    scaler: ColumnScaler = _IDENTITY_SCALER
    ordered_levels: tuple[str, ...] = ()  # Ascending levels of a non-numeric ordinal.

    @classmethod
    def fit(cls, columns: list[Column], rows: Ints, scaled: bool) -> list[NumericEncoder]:
        """Fit an encoder for each column. Scalers are fitted in one batch, for speed."""
        encoders = []
        for column in columns:
            has_string_levels = (
                column.column_type == "ordinal" and column.parse_spec.cell_format != "number"
            )
            encoders.append(
                cls(
                    (column.name,),
                    ordered_levels=tuple(map(column.normalize_label, column.levels))
                    * has_string_levels,
                )
            )
        if not scaled:
            return encoders
        pairs = zip(encoders, columns, strict=True)
        values = np.array([encoder.get_values(column, rows) for encoder, column in pairs])
        scalers = fit_scalers(
            values, np.array([column.column_type == "number" for column in columns])
        )
        return [
            cls(encoder.columns, scaler, encoder.ordered_levels)
            for encoder, scaler in zip(encoders, scalers, strict=True)
        ]

    @property
    def feature_count(self) -> int:
        return 1

    def transform(self, columns: list[Column], rows: slice = _ALL_ROWS) -> Floats:
        return self.scaler.transform(self.get_values(columns[0], rows))[:, None]

    def find_unseen(self, column: Column) -> Bools:
        """Return a mask of the rows with an ordinal level that is not in the training order."""
        return (column.values >= 0) & np.isnan(self.get_values(column, _ALL_ROWS))

    def get_values(self, column: Column, rows: Ints | slice) -> Floats:
        """Return the unscaled float64 values of `rows`. An ordinal level gives its rank."""
        if column.column_type != "ordinal":
            return column.data[rows].astype(np.float64, copy=False)
        ranks = {key: float(rank) for rank, key in enumerate(self.ordered_levels)}
        keys = map(column.normalize_label, column.levels)
        level_ranks = [ranks.get(key, np.nan) if ranks else parse_finite_float(key) for key in keys]
        return np.array([*level_ranks, np.nan])[column.values[rows]]


@dataclass(frozen=True)
class CategoricalEncoder:
    """Encodes labels as integers. Rare labels share the last code, and are not stored."""

    column: str
    levels: tuple[str, ...]
    # 16 bits each: distinguishes rare from unseen labels without revealing them.
    rare_checksums: tuple[int, ...]
    frequencies: Floats
    is_hashed: bool = False  # Whether `levels` holds digests instead of labels.
    # Known labels that are encoded as `excluded_code`, because another column marks the same rows.
    excluded_levels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.frequencies.shape != (len(self.levels) + bool(self.rare_checksums),) or not len(
            self.frequencies
        ):
            raise ValueError(f"The levels of {self.column!r} do not match their frequencies.")

    @classmethod
    def fit(cls, column: Column, weights: Floats | None, pool_rare: bool) -> CategoricalEncoder:
        row_counts = column.level_counts
        counts: np.ndarray = row_counts
        if weights is not None:
            counts = np.bincount(column.values + 1, weights, len(column.levels) + 1)[1:]
        is_common = counts > 0
        if pool_rare:
            is_common &= row_counts >= np.clip(row_counts.sum() // 15, 1, _MIN_LEVEL_ROWS)
        if pool_rare and len(counts) > 2:
            is_common &= counts >= _MIN_LEVEL_FRACTION * counts.sum()
            is_common[np.argsort(-counts, kind="stable")[_MAX_LEVELS:]] = False
        keys = [column.normalize_label(level) for level in column.levels]
        rare_checksums = sorted(
            {compute_checksum(keys[code]) for code in np.flatnonzero(~is_common)}
        )
        level_weights = np.append(
            counts[is_common], [counts[~is_common].sum()] * bool(rare_checksums)
        )
        levels = tuple(keys[code] for code in np.flatnonzero(is_common))
        return cls(
            column.name,
            levels,
            tuple(rare_checksums),
            np.divide(level_weights, level_weights.sum() or 1),
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def excluded_code(self) -> int:
        """The code of "no", which "No internet service" implies, or else that of missing values."""
        return next((code for code, key in enumerate(self.levels) if key in ("no", "false")), -1)

    def exclude_level(self, key: str) -> CategoricalEncoder:
        """Return an encoder in which the normalized label `key` has no level of its own."""
        index, frequencies = self.levels.index(key), self.frequencies.copy()
        if self.excluded_code >= 0:
            frequencies[self.excluded_code] += frequencies[index]
        frequencies = np.delete(frequencies, index)
        return replace(
            self,
            levels=self.levels[:index] + self.levels[index + 1 :],
            frequencies=frequencies / (frequencies.sum() or 1),
            excluded_levels=(*self.excluded_levels, key),
        )

    @property
    def pooled_fraction(self) -> float:
        return float(self.frequencies[-1]) if self.rare_checksums else 0

    def hash_labels(self) -> CategoricalEncoder:
        """Return an equivalent encoder that stores only digests of the labels."""
        levels, excluded = (
            tuple(map(compute_digest, keys)) for keys in (self.levels, self.excluded_levels)
        )
        return replace(self, levels=levels, excluded_levels=excluded, is_hashed=True)

    def transform(self, column: Column) -> Ints:
        """Return the codes. An unseen label gets the pooled code if there is one, or else -1."""
        codes = {key: code for code, key in enumerate(self.levels)}
        pooled_code = len(codes) if self.rare_checksums else -1
        codes |= dict.fromkeys(self.excluded_levels, self.excluded_code)
        code_map = [
            codes.get(self._to_stored(key), pooled_code) for key in self._normalize_levels(column)
        ]
        return np.array([*code_map, -1], np.int32).take(column.values)

    def find_unseen(self, column: Column) -> Bools:
        """Return a mask of the rows whose label did not occur in training."""
        known, rare_checksums = {*self.levels, *self.excluded_levels}, set(self.rare_checksums)
        is_unseen = [
            self._to_stored(key) not in known and compute_checksum(key) not in rare_checksums
            for key in self._normalize_levels(column)
        ]
        if not any(is_unseen):
            return np.zeros(len(column.values), np.bool_)
        return np.array([*is_unseen, False])[column.values]

    def _to_stored(self, key: str) -> str:
        return compute_digest(key) if self.is_hashed else key

    def _normalize_levels(self, column: Column) -> list[str]:
        """Normalize the column's levels, mapping boolean tokens to those used in training."""
        keys = [column.normalize_label(level) for level in column.levels]
        if not {*self.levels, *keys} <= TRUE_TOKENS | FALSE_TOKENS:
            return keys
        level_by_truth = {key in TRUE_TOKENS: key for key in self.levels}
        return [
            key if key in self.levels else level_by_truth.get(key in TRUE_TOKENS, key)
            for key in keys
        ]


def compute_checksum(key: str) -> int:
    return crc32(key.encode()) & 0xFFFF
