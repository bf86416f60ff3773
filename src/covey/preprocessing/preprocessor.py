"""The fitted preprocessor: a serializable record that transforms tables to features."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched, groupby
from typing import Any

import numpy as np

from covey.compute import memory, threads
from covey.compute.arrays import Bools, Floats, as_kernel_array
from covey.distances.features import Features
from covey.errors import InputError
from covey.io.text_normalization import require_name
from covey.preprocessing.categorical_fit import CodeEncoder
from covey.preprocessing.cyclic import CyclicEncoder
from covey.preprocessing.encoders import CategoricalEncoder, NumericEncoder
from covey.preprocessing.geographic import LocationEncoder
from covey.preprocessing.indicators import (
    OneHotEncoder,
    OptionEncoder,
    encode_options,
    find_unseen_options,
)
from covey.preprocessing.scaling import ColumnScaler, ScalerBatch
from covey.preprocessing.series import SeriesEncoder
from covey.preprocessing.text_lsa import TextEncoder
from covey.preprocessing.vectors import VectorEncoder
from covey.table.cycles import PERIODS
from covey.table.schema import Column, ParseSpec, Schema, Table

ContinuousEncoder = (
    NumericEncoder | CyclicEncoder | VectorEncoder | SeriesEncoder | LocationEncoder | TextEncoder
)
_COLUMN_TYPES_BY_ENCODER: dict[type, tuple[str, ...]] = {
    NumericEncoder: ("number", "date", "ordinal", "location"),
    SeriesEncoder: ("number",),
    LocationEncoder: ("location",),
    TextEncoder: ("text",),
    CyclicEncoder: ("cyclic",),
    VectorEncoder: ("vector",),
    CategoricalEncoder: ("category",),
    OneHotEncoder: ("category",),
    OptionEncoder: ("multilabel",),
}
_POOLED_LEVEL_NAME = "RARE"  # Uppercase, unlike normalized levels.
_MAX_TILE_COLUMNS, _TILE_CELLS, _MIN_TILE_ROWS = 64, 65_536, 512  # Sized to fit the CPU cache.


@dataclass(frozen=True)
class FittedPreprocessor:
    """The encoders, weights and fill values fitted to a training table."""

    schema: Schema  # Pass to `load_table` to parse new rows.
    continuous_encoders: tuple[ContinuousEncoder, ...]
    categorical_encoders: tuple[CodeEncoder, ...]
    number_weights: Floats
    number_fills: Floats
    code_weights: Floats

    @cached_property
    def feature_scalers(self) -> ScalerBatch:
        """A scaler per numeric feature: the identity, unless it is from a `NumericEncoder`."""
        scalers: list[ColumnScaler] = []
        for encoder in self.continuous_encoders:
            scaler = encoder.scaler if isinstance(encoder, NumericEncoder) else ColumnScaler()
            scalers += [scaler] * encoder.feature_count
        return ScalerBatch(scalers)

    def __post_init__(self) -> None:
        feature_count = sum(encoder.feature_count for encoder in self.continuous_encoders)
        arrays = (self.number_weights, self.number_fills, self.code_weights)
        if [array.shape for array in arrays] != [
            (feature_count,),
            (feature_count,),
            (len(self.categorical_encoders),),
        ]:
            raise ValueError(
                "The preprocessor's weights and fill values do not match its encoders."
            )
        weights = np.append(self.number_weights, self.code_weights)
        if not all(np.isfinite(array).all() for array in arrays) or (weights < 0).any():
            raise ValueError("The preprocessor's weights must be finite and non-negative.")
        encoders = {name: encoder for encoder in self.encoders for name in encoder.columns}
        specs = {spec.name: spec for spec in self.schema.parse_specs}
        if encoders.keys() != specs.keys() or not all(
            _can_encode(encoders[name], spec) for name, spec in specs.items()
        ):
            raise ValueError("The preprocessor's encoders do not match its schema.")

    @property
    def encoders(self) -> tuple[ContinuousEncoder | CodeEncoder, ...]:
        return (*self.continuous_encoders, *self.categorical_encoders)

    @property
    def number_sources(self) -> tuple[str, ...]:
        """The source column of each column of `features.numbers`.

        Location features map to the longitude, then the latitude. Text features map to the first
        text column.
        """
        sources: list[str] = []
        for encoder in self.continuous_encoders:
            names = (
                encoder.columns[::-1]
                if isinstance(encoder, LocationEncoder)
                else encoder.columns
                if isinstance(encoder, SeriesEncoder)
                else encoder.columns[:1]
            )
            sources += [names[min(index, len(names) - 1)] for index in range(encoder.feature_count)]
        return tuple(sources)

    @property
    def code_sources(self) -> tuple[str, ...]:
        """The source column of each column of `features.codes`; of a one-hot block, its first."""
        return tuple(encoder.column for encoder in self.categorical_encoders)

    def build_feature_names(self, aliases: Mapping[str, str]) -> list[str]:
        """Name the columns of `Features.embedded`. `aliases` optionally renames source columns."""
        names = []
        for encoder in self.continuous_encoders:
            prefix = "_".join(aliases.get(name, name) for name in encoder.columns)
            if isinstance(encoder, NumericEncoder):
                names.append(prefix)
            elif isinstance(encoder, SeriesEncoder):
                names += [aliases.get(name, name) for name in encoder.columns]
            elif isinstance(encoder, CyclicEncoder):
                names += [f"{prefix}_cos", f"{prefix}_sin"] if encoder.cut is None else [prefix]
            elif isinstance(encoder, LocationEncoder):
                axes = ("east", "north", "up")[: encoder.feature_count]
                names += [f"{prefix}_{axis}" for axis in axes]
            else:
                names += [f"{prefix}_{index}" for index in range(encoder.feature_count)]
        for categorical in self.categorical_encoders:
            prefix = aliases.get(categorical.column, categorical.column)
            if isinstance(categorical, OneHotEncoder):
                members = [aliases.get(name, name) for name in categorical.columns]
                names += [*members, f"{prefix}_NONE"][: len(categorical.frequencies)]
            elif isinstance(categorical, OptionEncoder):
                names += [f"{prefix}_{categorical.option}_{answer}" for answer in ("no", "yes")]
            else:
                pooled = [_POOLED_LEVEL_NAME] * bool(categorical.rare_checksums)
                names += [f"{prefix}_{level}" for level in (*categorical.levels, *pooled)]
        return names

    def transform(self, table: Table) -> Features:
        """Encode a table that was loaded with `load_table(source, options, self.schema)`."""
        columns = self._select_columns(table)
        if self._is_identity(table):
            return self._build_features(as_kernel_array(table.matrix), columns)
        return self._build_features(self._encode_continuous(columns, len(table)), columns)

    @property
    def sentence_encoder(self) -> TextEncoder | None:
        """The text encoder, if it uses a sentence embedding model."""
        for encoder in self.continuous_encoders:
            if isinstance(encoder, TextEncoder) and encoder.embedding_model:
                return encoder
        return None

    def relocate_sentence_encoder(self, name: str) -> FittedPreprocessor:
        """Return a copy that loads its sentence encoder from the directory or hub model `name`."""
        if (original := self.sentence_encoder) is None:
            raise InputError("The model does not use a sentence encoder. Omit --text-encoder.")
        encoders = tuple(
            original.relocate_encoder(name) if encoder is original else encoder
            for encoder in self.continuous_encoders
        )
        return replace(self, continuous_encoders=encoders)

    def find_unseen(self, table: Table) -> dict[str, Bools]:
        """Map each column with labels unseen in training to a mask of the affected rows."""
        columns = self._select_columns(table)
        masks = {
            encoder.column: encoder.find_unseen(columns[encoder.column])
            for encoder in self.categorical_encoders
            if isinstance(encoder, CategoricalEncoder)
        }
        for name, options in self._group_option_encoders().items():
            masks[name] = find_unseen_options(options, columns[name])
        for encoder in self.continuous_encoders:
            if (
                isinstance(encoder, NumericEncoder)
                and columns[encoder.columns[0]].column_type == "ordinal"
            ):
                masks[encoder.columns[0]] = encoder.find_unseen(columns[encoder.columns[0]])
        return {name: mask for name, mask in masks.items() if mask.any()}

    def _group_option_encoders(self) -> dict[str, list[OptionEncoder]]:
        groups = defaultdict(list)
        for encoder in self.categorical_encoders:
            if isinstance(encoder, OptionEncoder):
                groups[encoder.column].append(encoder)
        return groups

    def _encode_continuous(self, columns: dict[str, Column], row_count: int) -> Floats:
        """Concatenate the encoders' outputs, multiplied by the square roots of the weights."""
        feature_count = len(self.number_weights)
        memory.check_allocation(
            8 * row_count * feature_count,
            f"Preparing {feature_count:,} columns",
            "Use fewer rows or columns.",
        )
        numbers, multipliers = np.empty((row_count, feature_count)), np.sqrt(self.number_weights)
        tiles, offset = [], 0
        for width, transform in _build_tile_transforms(self.continuous_encoders, columns):
            spans = threads.split_range(row_count, max(_MIN_TILE_ROWS, _TILE_CELLS // (width or 1)))
            tiles += [(slice(*span), slice(offset, offset + width), transform) for span in spans]
            offset += width

        def fill_tile(tile: tuple[slice, slice, Callable[[slice], Floats]]) -> None:
            rows, features, transform = tile
            np.multiply(
                transform(rows).T, multipliers[features, None], out=numbers[rows, features].T
            )

        threads.map_items(fill_tile, tiles)
        return numbers

    def _build_features(self, numbers: Floats, columns: dict[str, Column]) -> Features:
        codes = np.empty((len(numbers), len(self.categorical_encoders)), np.int32)
        option_codes = {
            name: iter(encode_options(options, columns[name]))
            for name, options in self._group_option_encoders().items()
        }
        for index, encoder in enumerate(self.categorical_encoders):
            if isinstance(encoder, OptionEncoder):
                codes[:, index] = next(option_codes[encoder.column])
            elif isinstance(encoder, OneHotEncoder):
                codes[:, index] = encoder.transform([columns[name] for name in encoder.columns])
            else:
                codes[:, index] = encoder.transform(columns[encoder.column])
        level_counts = np.array(
            [len(encoder.frequencies) for encoder in self.categorical_encoders], np.int64
        )
        frequencies = np.concatenate(
            [np.empty(0), *(encoder.frequencies for encoder in self.categorical_encoders)]
        )
        return Features(
            numbers,
            codes,
            level_counts,
            self.code_weights,
            self.number_weights,
            self.number_fills,
            frequencies,
        )

    def _select_columns(self, table: Table) -> dict[str, Column]:
        if table.matrix is not None and self.schema.array_column_count not in (
            0,
            len(table.columns),
        ):
            raise InputError(
                f"The model was trained on {self.schema.array_column_count} columns, "
                f"and the array has {len(table.columns)}."
            )
        columns = {}
        for spec in self.schema.parse_specs:
            column = table.columns[require_name(spec.name, table.columns, "the model")]
            if column.column_type != spec.column_type:
                raise InputError(
                    f"Column {spec.name!r} has type {column.column_type}, but the model needs "
                    f"{spec.column_type}. Load the table with the preprocessor's schema."
                )
            columns[spec.name] = column
        return columns

    def _is_identity(self, table: Table) -> bool:
        """Test whether the features equal the input array, so that no copy is needed."""
        if table.matrix is None or (self.number_weights != 1).any():
            return False
        identity = ColumnScaler()
        is_unscaled = all(
            isinstance(encoder, NumericEncoder) and encoder.scaler == identity
            for encoder in self.continuous_encoders
        )
        return is_unscaled and self.number_sources == tuple(table.columns)


def _can_encode(encoder: ContinuousEncoder | CodeEncoder, spec: ParseSpec) -> bool:
    if spec.column_type not in _COLUMN_TYPES_BY_ENCODER[type(encoder)]:
        return False
    if isinstance(encoder, CyclicEncoder):
        is_parsable = spec.cycle in PERIODS or (not spec.cycle and spec.cell_format == "number")
        return is_parsable and spec.period == encoder.period
    if isinstance(encoder, VectorEncoder):
        return spec.vector_length == encoder.feature_count
    return not isinstance(encoder, OptionEncoder) or len(spec.option_separator) == 1


def _build_tile_transforms(
    encoders: tuple[ContinuousEncoder, ...], columns: dict[str, Column]
) -> Iterator[tuple[int, Callable[[slice], Floats]]]:
    """Yield the feature count of each batch of `encoders`, and a function that encodes a row slice.

    Numbers are scaled lazily, for cache locality.
    """
    for is_numeric, run in groupby(encoders, lambda encoder: isinstance(encoder, NumericEncoder)):
        if is_numeric:
            for batch in batched(run, _MAX_TILE_COLUMNS, strict=False):
                yield len(batch), _build_numeric_transform(batch, columns)
            continue
        for encoder in run:
            sources = [columns[name] for name in encoder.columns]
            if isinstance(encoder, VectorEncoder):
                yield encoder.feature_count, partial(encoder.transform, sources)
            else:
                yield encoder.feature_count, encoder.transform(sources).__getitem__


def _build_numeric_transform(
    encoders: tuple[Any, ...], columns: dict[str, Column]
) -> Callable[[slice], Floats]:
    scalers = ScalerBatch([encoder.scaler for encoder in encoders])
    getters = [partial(encoder.get_values, columns[encoder.columns[0]]) for encoder in encoders]
    return lambda rows: scalers.transform_in_place(np.array([get(rows) for get in getters])).T
