"""Encoders for yes-or-no answers: the options of a multilabel column, and one-hot blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.io.text_normalization import TRUE_TOKENS
from covey.preprocessing.encoders import compute_checksum
from covey.table.disclosure.digests import compute_digest
from covey.table.schema import Column


@dataclass(frozen=True)
class OptionEncoder:
    """Encodes whether a multilabel cell lists one option, as 1 or 0."""

    column: str
    option: str  # Normalized.
    frequencies: Floats  # Of 0 and 1.
    # Of the column's options that have no encoder. Only its first encoder stores them.
    rare_checksums: tuple[int, ...] = ()
    is_hashed: bool = False  # Whether `option` is a digest instead of a label.

    def __post_init__(self) -> None:
        if self.frequencies.shape != (2,):
            raise ValueError(f"An option of {self.column!r} must have two frequencies.")

    @classmethod
    def fit(cls, column: Column, weights: Floats | None) -> list[OptionEncoder]:
        """Fit an encoder for each common option of `column`."""
        options = column.get_options()
        common = options.find_common(len(column.values))
        level_weights = np.bincount(column.values, weights, options.level_count)
        rare_keys = {*options.keys} - {options.keys[index] for index in common}
        rare_checksums = tuple(sorted({*map(compute_checksum, rare_keys)}))
        encoders: list[OptionEncoder] = []
        for index in common:
            fraction = min(level_weights[options.level_codes[index]].sum() / level_weights.sum(), 1)
            frequencies = np.array([1 - fraction, fraction])
            encoders.append(
                cls(column.name, options.keys[index], frequencies, rare_checksums * (not encoders))
            )
        return encoders

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def hash_labels(self) -> OptionEncoder:
        """Return an equivalent encoder that stores only a digest of the option."""
        return replace(self, option=compute_digest(self.option), is_hashed=True)


def encode_options(encoders: Sequence[OptionEncoder], column: Column) -> list[Bools]:
    """Return each encoder's mask of the rows that list its option."""
    options = column.get_options()
    indices = {key: index for index, key in enumerate(_list_stored_keys(encoders[0], column))}
    matches = ([indices[e.option]] if e.option in indices else [] for e in encoders)
    return [options.match_levels(*match)[column.values] for match in matches]


def find_unseen_options(encoders: Sequence[OptionEncoder], column: Column) -> Bools:
    """Return a mask of the rows that list an option which did not occur in training."""
    options, known = column.get_options(), {encoder.option for encoder in encoders}
    rare_checksums = set(encoders[0].rare_checksums)
    unseen = [
        index
        for index, stored_key in enumerate(_list_stored_keys(encoders[0], column))
        if stored_key not in known and compute_checksum(options.keys[index]) not in rare_checksums
    ]
    return options.match_levels(*unseen)[column.values]


def _list_stored_keys(encoder: OptionEncoder, column: Column) -> Sequence[str]:
    keys = column.get_options().keys
    return list(map(compute_digest, keys)) if encoder.is_hashed else keys


@dataclass(frozen=True)
class OneHotEncoder:
    """Encodes mutually exclusive yes-or-no columns as the index of the first that is yes.

    A row with no yes gets the code `len(columns)` if `frequencies` has an entry for it and any of
    its cells has a value. Otherwise it is missing.
    """

    columns: tuple[str, ...]
    frequencies: Floats

    def __post_init__(self) -> None:
        column_count = len(self.columns)
        if not column_count or self.frequencies.shape not in [(column_count,), (column_count + 1,)]:
            raise ValueError(f"The one-hot block {self.columns} does not match its frequencies.")

    @classmethod
    def fit(cls, columns: list[Column], weights: Floats | None) -> OneHotEncoder:
        names = tuple(column.name for column in columns)
        codes = cls(names, np.zeros(len(names) + 1)).transform(columns)
        level_weights = np.bincount(codes + 1, weights, len(names) + 1)[1:]
        return cls(names, np.divide(level_weights, level_weights.sum() or 1))

    @property
    def column(self) -> str:
        """The column that stands for the block."""
        return self.columns[0]

    def hash_labels(self) -> OneHotEncoder:
        return self

    def transform(self, columns: list[Column]) -> Ints:
        codes = np.full(len(columns[0].values), -1, np.int32)
        for column in columns if len(self.frequencies) > len(columns) else ():
            codes[column.values >= 0] = len(columns)
        for index, column in reversed(list(enumerate(columns))):
            codes[find_true_rows(column)] = index
        return codes


def find_true_rows(column: Column, rows: slice = slice(None)) -> Bools:
    """Return a mask of the `rows` in which a categorical column says yes."""
    is_true = [column.normalize_label(level).lower() in TRUE_TOKENS for level in column.levels]
    return np.array([*is_true, False])[column.values[rows]]
