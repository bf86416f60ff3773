"""The preprocessor in SQL: from parsed cells to the numbers and codes of `Features`."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import pi, sqrt

import numpy as np

from covey.compute.arrays import Floats
from covey.errors import UnsupportedSqlError
from covey.io.text_normalization import TRUE_TOKENS
from covey.preprocessing import geographic
from covey.preprocessing.cyclic import CyclicEncoder
from covey.preprocessing.encoders import CategoricalEncoder, NumericEncoder
from covey.preprocessing.geographic import LocationEncoder
from covey.preprocessing.indicators import OneHotEncoder, OptionEncoder
from covey.preprocessing.preprocessor import FittedPreprocessor
from covey.preprocessing.scaling import ColumnScaler
from covey.preprocessing.series import SeriesEncoder
from covey.table.inference.checkboxes import UNTICKED_TOKENS
from covey.workflow.sql.cells import CellReader
from covey.workflow.sql.pipeline import (
    Pipeline,
    build_products,
    build_switch,
    format_number,
    format_offset,
    join_operands,
)
from covey.workflow.sql.series import encode_series

_MAX_FEATURES = 500  # Each needs up to three columns at once, and PostgreSQL allows 1,664.
_CONTINUOUS_ENCODERS = (NumericEncoder, LocationEncoder, CyclicEncoder, SeriesEncoder)


@dataclass(frozen=True)
class SqlFeatures:
    """The names of the pipeline's columns that hold `Features`."""

    pipeline: Pipeline
    preprocessor: FittedPreprocessor
    numbers: list[str]  # NULL is missing.
    codes: list[str]  # -1 is missing.

    def build_is_empty(self) -> str:
        tests = [f"{name} IS NULL" for name in self.numbers] + [f"{c} < 0" for c in self.codes]
        return join_operands(tests, " AND ")

    def impute_numbers(self, origin: Floats) -> list[str]:
        """Return the numbers of `Features.embedded`, minus the leading entries of `origin`."""
        items = zip(self.numbers, self.preprocessor.number_fills, origin, strict=False)
        return [
            self.pipeline.define(
                "filled", f"COALESCE({name}, {format_number(fill)}){format_offset(-offset)}"
            )
            for name, fill, offset in items
        ]

    def list_level_vectors(self) -> list[tuple[str, slice, Floats]]:
        """Return each code, its span of `Features.embedded`, and that span by code, -1 last."""
        encoders = self.preprocessor.categorical_encoders
        offsets = np.cumsum([len(self.numbers), *(len(item.frequencies) for item in encoders)])
        items = zip(
            self.codes, pairwise(offsets), encoders, self.preprocessor.code_weights, strict=True
        )
        return [
            (
                code,
                slice(*span),
                sqrt(weight / 2) * np.vstack([np.eye(span[1] - span[0]), encoder.frequencies]),
            )
            for code, span, encoder, weight in items
        ]


def build_code_table(code: str, values: Floats) -> list[str]:
    """Return a term that looks up `values` by `code`, whose -1 is the last, unless all are 0."""
    results = {index: format_number(value) for index, value in enumerate(values[:-1])}
    return [build_switch(code, results, format_number(values[-1]))] * bool(values.any())


def validate_encoders(preprocessor: FittedPreprocessor) -> None:
    """Raise unless SQL can express the preprocessing."""
    for encoder in preprocessor.continuous_encoders:
        if not isinstance(encoder, _CONTINUOUS_ENCODERS):
            raise UnsupportedSqlError(
                f"SQL cannot encode the texts or vectors in {encoder.columns[0]!r}. "
                "Use covey assign, or cluster without that column."
            )
    feature_count = len(preprocessor.number_weights) + len(preprocessor.code_weights)
    if feature_count > _MAX_FEATURES:
        raise UnsupportedSqlError(
            f"score.sql supports up to {_MAX_FEATURES} features, and the model has "
            f"{feature_count:,}. Use covey assign."
        )


def build_features(
    pipeline: Pipeline, preprocessor: FittedPreprocessor, readers: Mapping[str, CellReader]
) -> SqlFeatures:
    unweighted = []
    for encoder in preprocessor.continuous_encoders:
        values = [readers[name].parse_value() for name in encoder.columns]
        if isinstance(encoder, NumericEncoder):
            unweighted.append(_scale_value(pipeline, values[0], encoder.scaler))
        elif isinstance(encoder, LocationEncoder):
            unweighted += _project_location(pipeline, values, encoder)
        elif isinstance(encoder, CyclicEncoder) and encoder.cut is not None:
            turns = f"({values[0]}{format_offset(-encoder.cut)}) / {format_number(encoder.period)}"
            length = format_number(2 * pi * encoder.radius)
            unweighted.append(f"{length} * ({turns} - FLOOR({turns}))")
        elif isinstance(encoder, CyclicEncoder):
            angle = f"{values[0]} * {format_number(2 * pi / encoder.period)}"
            unweighted += [
                f"{format_number(encoder.radius)} * {f}({angle})" for f in ("COS", "SIN")
            ]
        elif isinstance(encoder, SeriesEncoder):
            unweighted += encode_series(pipeline, values, encoder)
    numbers = [
        pipeline.define("feature", value + f" * {format_number(sqrt(weight))}" * bool(weight != 1))
        for value, weight in zip(unweighted, preprocessor.number_weights, strict=True)
    ]
    codes, option_indices = [], dict[str, int]()
    for categorical in preprocessor.categorical_encoders:
        reader = readers[categorical.column]
        if isinstance(categorical, OptionEncoder):
            index = option_indices[categorical.column] = (
                option_indices.get(categorical.column, -1) + 1
            )
            code = f"CASE WHEN {index} IN ({', '.join(reader.parse_items())}) THEN 1 ELSE 0 END"
        elif isinstance(categorical, OneHotEncoder):
            code = _encode_one_hot(categorical, [readers[name] for name in categorical.columns])
        else:
            code = _encode_category(pipeline, categorical, reader)
        codes.append(pipeline.define("code", code))
    return SqlFeatures(pipeline, preprocessor, numbers, codes)


def build_unit_vector(pipeline: Pipeline, latitude: str, longitude: str) -> list[str]:
    """Convert angles in radians to a point on the unit sphere."""
    factors = (f"COS({latitude}) * COS({longitude})", f"COS({latitude}) * SIN({longitude})")
    return [pipeline.define("axis", value) for value in (*factors, f"SIN({latitude})")]


def _build_soft_clip(value: str, threshold: float, softness: float) -> str:
    limit, unit = format_number(threshold), format_number(threshold * softness)
    return f"{limit} + {unit} * ASINH(ASINH(({value} - {limit}) / {unit}))"


def _scale_value(pipeline: Pipeline, value: str, scaler: ColumnScaler) -> str:
    if scaler.cofactor:
        value = f"ASINH({value} / {format_number(scaler.cofactor)})"
    value = pipeline.define("centered", value + format_offset(-scaler.center))
    if scaler.clip_above:
        above = _build_soft_clip(value, scaler.clip_above, scaler.clip_softness)
        below = _build_soft_clip(f"-{value}", scaler.clip_below, scaler.clip_softness)
        value = (
            f"CASE WHEN {value} > {format_number(scaler.clip_above)} THEN {above} "
            f"WHEN -{value} > {format_number(scaler.clip_below)} THEN -({below}) ELSE {value} END"
        )
    return value + f" / {format_number(scaler.scale)}" * (scaler.scale != 1)


def _project_location(
    pipeline: Pipeline, degrees: list[str], encoder: LocationEncoder
) -> list[str]:
    point = build_unit_vector(pipeline, *(f"{d} * {format_number(pi / 180)}" for d in degrees))
    # The last term makes every axis NULL if only the longitude is missing.
    east, north, up = (
        pipeline.define("axis", join_operands([*build_products(point, axis), f"0 * {point[0]}"]))
        for axis in encoder.axes
    )
    scale = format_number(encoder.scale)
    if encoder.feature_count == 3:
        return [f"{axis} / {scale}" for axis in (east, north, up)]
    arc = pipeline.define("arc", f"ATAN2(SQRT({east} * {east} + {north} * {north}), {up})")
    clipped = _build_soft_clip(arc, encoder.clip_radius, geographic.CLIP_SOFTNESS)
    radius = pipeline.define(
        "radius",
        f"CASE WHEN {arc} > {format_number(encoder.clip_radius)} THEN {clipped} ELSE {arc} END",
    )
    return [f"{name}(ATAN2({north}, {east})) * {radius} / {scale}" for name in ("COS", "SIN")]


def _build_is_true(reader: CellReader) -> str:
    if reader.spec.is_checkbox:
        return f"NOT ({reader.build_is_missing(UNTICKED_TOKENS | {'0.0', '-99.0'})})"
    return reader.build_is_any(TRUE_TOKENS | {"1.0"})


def _encode_category(pipeline: Pipeline, encoder: CategoricalEncoder, reader: CellReader) -> str:
    if reader.spec.is_checkbox:
        key = pipeline.define(
            "label", f"CASE WHEN {_build_is_true(reader)} THEN 'yes' ELSE 'no' END"
        )
        return f"CASE {reader.build_lookup(key)} ELSE {len(encoder.levels)} END"
    if not encoder.rare_checksums:
        return f"CASE {reader.build_lookup()} ELSE -1 END"
    missing = f"WHEN {reader.build_is_missing()} THEN -1"
    return f"CASE {reader.build_lookup()} {missing} ELSE {len(encoder.levels)} END"


def _encode_one_hot(encoder: OneHotEncoder, readers: list[CellReader]) -> str:
    branches = [f"WHEN {_build_is_true(reader)} THEN {code}" for code, reader in enumerate(readers)]
    if len(encoder.frequencies) > len(readers):
        tests = ["1 = 0" if item.spec.is_checkbox else item.build_is_missing() for item in readers]
        branches.append(f"WHEN NOT ({join_operands(tests, ' AND ')}) THEN {len(readers)}")
    return f"CASE {' '.join(branches)} ELSE -1 END"
