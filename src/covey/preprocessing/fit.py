"""Fitting of the preprocessor: column selection, scaling, encoding and weighting."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import normalize_metric_name
from covey.errors import InputError
from covey.io.options import PROFILE_METRICS, TableOptions
from covey.preprocessing.categorical_fit import fit_code_encoders
from covey.preprocessing.cyclic import CyclicEncoder, find_uninformative_cycles
from covey.preprocessing.encoders import NumericEncoder
from covey.preprocessing.feature_selection import (
    build_no_columns_error,
    find_excluded_columns,
    report_survey_columns,
)
from covey.preprocessing.feature_weights import (
    CATEGORY_WEIGHT,
    FeatureWeights,
    compute_feature_weights,
    sort_columns,
)
from covey.preprocessing.geographic import LocationEncoder, validate_degrees
from covey.preprocessing.indicators import OneHotEncoder, OptionEncoder
from covey.preprocessing.preprocessor import ContinuousEncoder, FittedPreprocessor
from covey.preprocessing.scaling import ColumnScaler
from covey.preprocessing.series import SeriesEncoder
from covey.preprocessing.series_columns import fit_series_encoder, report_series, suggest_series
from covey.preprocessing.text_lsa import TextEncoder, fit_text_encoder
from covey.preprocessing.vectors import VectorEncoder, is_embedding
from covey.table.cycles import find_compact_start, wrap_values
from covey.table.load import drop_transaction_options, resolve_column_names
from covey.table.schema import Column, Table
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.formatting import format_count, format_list
from covey.utils.validation import validate_sample_weight

_MAX_SAMPLE_ROWS = 20_000
_MAX_SAMPLE_CELLS = 4_000_000
_MAX_HASHED_COLUMNS, _BLOCK_CELLS = 16, 65_536
_MAX_BATCH_COLUMNS, _MAX_BATCH_CELLS = 64, 100_000  # Sized to fit the CPU cache.
# Gower distance divides a number by its range, so two rows typically differ by about 0.2.
_GOWER_CATEGORY_WEIGHT = 0.4


def sample_rows_by_hash(columns: list[Column], weights: Floats | None, row_count: int) -> Ints:
    """Return the indices of a representative sample, with rows repeated by their `weights`.

    Sampling is systematic in the order of a hash of the values, so it is invariant to row order.
    """
    parsed_columns = [column for column in columns if column.data is not None]
    hashed_values = [
        column.data[:, 0] if column.column_type == "vector" else column.data
        for column in sorted(parsed_columns, key=lambda column: column.name)[:_MAX_HASHED_COLUMNS]
    ]
    keys, bits = np.zeros(row_count, np.uint64), row_count.bit_length()

    def hash_rows(start: int, stop: int) -> None:
        hashes = keys[start:stop]
        for values in hashed_values:
            hashes ^= values[start:stop].astype(np.float64, copy=False).view(np.uint64)
            hashes ^= hashes >> np.uint64(31)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
        # Sorting hashes with the row index in their low bits is faster than argsort.
        hashes[:] = hashes >> bits << bits | np.arange(start, stop, dtype=np.uint64)

    threads.map_spans(hash_rows, row_count, _BLOCK_CELLS)
    keys.sort()
    keys &= (1 << bits) - 1
    order = keys.view(np.int64)

    cell_count = sum(column.parse_spec.vector_length or 1 for column in columns)
    max_size = max(1000, min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // cell_count))
    if weights is None:
        return (
            order if row_count <= max_size else order[np.arange(max_size) * row_count // max_size]
        )
    weights = weights[order]
    if weights.sum() <= max_size and not (weights % 1).any():
        return np.repeat(order, weights.astype(np.int64))
    cumulative_weights = np.cumsum(weights)
    sample_size = min(max_size, int(np.count_nonzero(weights)))
    return order[
        np.searchsorted(
            cumulative_weights,
            (np.arange(sample_size) + 0.5) / sample_size * cumulative_weights[-1],
        )
    ]


@dataclass(frozen=True)
class ColumnUsage:
    """How a column was used. The field names are keys of `columns` in summary.json."""

    kind: str
    used: bool
    why: str
    missing: int


@dataclass(frozen=True)
class PreprocessedTable:
    """The features of a training table, and the preprocessor that produced them."""

    features: Features
    row_weights: Floats | None
    preprocessor: FittedPreprocessor
    diagnostics: tuple[Diagnostic, ...]
    column_usage: dict[str, ColumnUsage]
    metric: str | None = None  # That of the options, or the default for an embedding.

    @property
    def number_sources(self) -> tuple[str, ...]:
        return self.preprocessor.number_sources

    @property
    def code_sources(self) -> tuple[str, ...]:
        return self.preprocessor.code_sources


def preprocess_table(
    table: Table, options: TableOptions | None = None, can_use_cosine: bool = False
) -> PreprocessedTable:
    """Fit a preprocessor to `table`, and transform the table with it.

    If `can_use_cosine`, a lone embedding without a metric in `options` gets the cosine metric.
    """
    options = options or TableOptions()
    if table.schema.rfm_spec:
        options = drop_transaction_options(options, table.columns, table.schema.rfm_spec)
    options = resolve_column_names(options, table.columns)
    metric = normalize_metric_name(options.metric or "euclidean")
    scaled = options.scale and metric not in (*PROFILE_METRICS, "haversine", "hamming")
    scaled = scaled and not options.is_series  # A series is normalized by row instead.
    row_weights = _extract_row_weights(table, options.row_weight)
    reasons = find_excluded_columns(table, options, metric)
    candidates = [column for name, column in table.columns.items() if name not in reasons]
    categorical_encoders, exclusions, diagnostics = fit_code_encoders(
        candidates, options, row_weights, is_verbatim=metric == "hamming"
    )
    reasons |= exclusions
    for name, column in table.columns.items() if scaled and table.matrix is not None else ():
        if name not in reasons and len(table) > 1 and _is_constant(column.data):
            reasons[name] = "the same in every row"
    used = {name: column for name, column in table.columns.items() if name not in reasons}
    if not used:
        raise build_no_columns_error(reasons)

    has_missing = any(column.missing_count for column in used.values())
    # Suffices for the fill values.
    rows: Ints = np.arange(0, len(table), len(table) // 500 + 1)
    if scaled or has_missing or options.is_series:
        rows = sample_rows_by_hash(list(used.values()), row_weights, len(table))
    if scaled and not options.columns:
        for name in find_uninformative_cycles(list(used.values()), rows):
            if name not in options.weights and name not in options.kinds:
                reasons[name] = "evenly spread and unrelated; name it in --columns to use it"
                del used[name]
    is_default = can_use_cosine and scaled and not options.metric
    if is_default and len(used) == 1 and is_embedding(*used.values()):
        options, metric, scaled = replace(options, metric="cosine"), "cosine", False
    encoders = _fit_continuous_encoders(list(used.values()), rows, options, metric, scaled)
    feature_count = sum(encoder.feature_count for encoder in encoders)
    schema = replace(table.schema, parse_specs=tuple(column.parse_spec for column in used.values()))
    code_weight = CATEGORY_WEIGHT if metric != "hamming" else 1.0
    unweighted = FittedPreprocessor(
        schema,
        encoders,
        categorical_encoders,
        np.ones(feature_count),
        np.zeros(feature_count),
        np.full(len(categorical_encoders), code_weight),
    )
    diagnostics[:0] = report_survey_columns(table, options)
    diagnostics += _collect_encoder_diagnostics(unweighted, used)
    if metric == "euclidean" and not options.is_series and not table.schema.rfm_spec:
        diagnostics += suggest_series(list(used.values()), rows)
    if metric == "cosine" and [column.column_type for column in used.values()] == ["vector"]:
        diagnostics.append(Diagnostic(DiagnosticCode.EMBEDDING_METRIC, next(iter(used))))
    elif options.scale and metric in PROFILE_METRICS[:2] and not options.is_series:
        diagnostics.append(Diagnostic(DiagnosticCode.UNSCALED_METRIC, arguments=(metric,)))

    features = unweighted.transform(table)
    preprocessor = _fit_weights_and_fill_values(
        unweighted, features.take_rows(rows), options, metric, scaled, diagnostics
    )
    features = replace(
        features,
        numbers=_apply_feature_weights(features.numbers, preprocessor.number_weights, table),
        number_weights=preprocessor.number_weights,
        fill_values=preprocessor.number_fills,
        code_weights=preprocessor.code_weights,
    )
    descriptions = reasons | _describe_transforms(preprocessor, scaled)
    column_usage = {
        name: ColumnUsage(
            column.column_type, name in used, descriptions[name], column.missing_count
        )
        for name, column in table.columns.items()
    }
    return PreprocessedTable(
        features, row_weights, preprocessor, tuple(diagnostics), column_usage, options.metric
    )


def _is_constant(values: Floats) -> bool:
    """Test for a constant column, checking the first rows first for an early exit."""
    return not any(np.fmin.reduce(part) < np.fmax.reduce(part) for part in (values[:50], values))


def _apply_feature_weights(numbers: Floats, weights: Floats, table: Table) -> Floats:
    if (weights == 1).all():
        return numbers
    multipliers = np.sqrt(weights)
    if table.matrix is not None and np.may_share_memory(numbers, table.matrix):
        return numbers * multipliers

    def scale_rows(start: int, stop: int) -> None:
        numbers[start:stop] *= multipliers

    threads.map_spans(scale_rows, len(numbers), 8 * _BLOCK_CELLS // len(weights) + 1)
    return numbers


def _extract_row_weights(table: Table, name: str | None) -> Floats | None:
    if not name:
        return None
    column = table.columns[name]
    if column.missing_count or column.column_type != "number":
        problem = (
            f"has {format_count(column.missing_count, 'missing value')}"
            if column.missing_count
            else f"has type {column.column_type}"
        )
    elif negative_count := np.count_nonzero(column.values < 0):
        problem = f"is below 0 in {format_count(int(negative_count), 'row')}"
    elif not column.values.any():
        problem = "is 0 in every row"
    else:
        return validate_sample_weight(column.values, len(table))
    qualifier = f", per {table.schema.rfm_spec.customer_column}," if table.schema.rfm_spec else ""
    raise InputError(
        f"--row-weight needs a number of 0 or more in every row, and {name!r}{qualifier} {problem}."
    )


def _fit_continuous_encoders(
    columns: list[Column], rows: Ints, options: TableOptions, metric: str, scaled: bool
) -> tuple[ContinuousEncoder, ...]:
    if options.is_series:
        return (fit_series_encoder(columns, rows, options),)
    if metric == "haversine":
        # Unless the names identify the axes, the first in --columns or in the table is latitude.
        order = options.columns or [column.name for column in columns]
        columns = sorted(
            columns, key=lambda column: (column.coordinate_axis, order.index(column.name))
        )
        validate_degrees(columns[0].values, columns[1].values)
        return tuple(
            NumericEncoder((column.name,), ColumnScaler(scale=180 / np.pi)) for column in columns
        )
    column_by_name = {column.name: column for column in columns}
    coordinate_pairs = dict.fromkeys(
        column.parse_spec.coordinate_pair
        for column in columns
        if column.column_type == "location" and scaled
    )
    pairs = [
        [column_by_name[name] for name in pair_names]
        for pair_names in coordinate_pairs
        if column_by_name.keys() >= {*pair_names}
    ]
    paired = {column.name for pair in pairs for column in pair}
    single_columns = [
        column
        for column in columns
        if column.column_type in ("number", "date", "ordinal", "location")
        and column.name not in paired
    ]
    batch_size = max(1, min(_MAX_BATCH_COLUMNS, _MAX_BATCH_CELLS // len(rows)))
    batches = threads.map_spans(
        lambda start, stop: NumericEncoder.fit(single_columns[start:stop], rows, scaled),
        len(single_columns),
        batch_size,
    )
    encoders: list[ContinuousEncoder] = [encoder for batch in batches for encoder in batch]
    encoders += [LocationEncoder.fit(pair, rows) for pair in pairs]
    for column in columns:
        if column.column_type == "cyclic":
            encoders.append(CyclicEncoder.fit(column, rows, scaled))
        elif column.column_type == "vector":
            encoders.append(VectorEncoder.fit(column, rows, scaled))
    if texts := [column for column in columns if column.column_type == "text"]:
        encoders.append(fit_text_encoder(texts, options.text_encoder))
    return tuple(encoders)


def _fit_weights_and_fill_values(
    unweighted: FittedPreprocessor,
    sample: Features,
    options: TableOptions,
    metric: str,
    scaled: bool,
    diagnostics: list[Diagnostic],
) -> FittedPreprocessor:
    """Return the preprocessor with default times user weights, and median fill values."""
    weights = np.append(unweighted.number_weights, unweighted.code_weights)
    numeric_count = len(unweighted.number_weights)
    feature_sources = [
        encoder.columns
        for encoder in unweighted.continuous_encoders
        for _ in range(encoder.feature_count)
    ] + [encoder.columns for encoder in unweighted.categorical_encoders]
    sorted_values = sort_columns(sample.numbers)
    if scaled:
        defaults = _compute_default_weights(unweighted, sample, sorted_values)
        weights, is_redundant, is_unrelated = defaults
        for code, is_listed in [
            (DiagnosticCode.REDUNDANT_COLUMNS, is_redundant),
            (DiagnosticCode.UNRELATED_COLUMNS, is_unrelated),
        ]:
            if is_listed.any() and (names := _select_sources(feature_sources, is_listed)):
                diagnostics.append(_list_columns(code, names))
    if metric == "gower":
        weights[numeric_count:] *= _GOWER_CATEGORY_WEIGHT / CATEGORY_WEIGHT
    for index, sources in enumerate(feature_sources):
        if user_weights := [options.weights[name] for name in sources if name in options.weights]:
            weights[index] *= np.mean(user_weights)

    medians = sorted_values[(~np.isnan(sorted_values)).sum(axis=0) // 2, np.arange(numeric_count)]
    fill_values = np.nan_to_num(medians) * np.sqrt(weights[:numeric_count])
    return replace(
        unweighted,
        number_weights=weights[:numeric_count],
        number_fills=fill_values,
        code_weights=weights[numeric_count:],
    )


def _compute_default_weights(
    unweighted: FittedPreprocessor, sample: Features, sorted_values: Floats
) -> FeatureWeights:
    """Weigh the features. The two of a cyclic column are weighed as one, by their angle."""
    numbers, encoders = sample.numbers, unweighted.continuous_encoders
    feature_counts = [encoder.feature_count for encoder in encoders]
    is_single_column = np.repeat(
        np.array([isinstance(e, NumericEncoder | CyclicEncoder) for e in encoders], bool),
        feature_counts,
    )
    offsets = np.cumsum([0, *feature_counts]).tolist()
    cosines = [
        offset
        for offset, encoder in zip(offsets, encoders, strict=False)
        if isinstance(encoder, CyclicEncoder) and encoder.cut is None
    ]
    is_weighed = np.ones(offsets[-1] + sample.codes.shape[1], bool)
    if cosines:
        numbers = numbers.copy()
        for index in cosines:
            angles = np.arctan2(numbers[:, index + 1], numbers[:, index])
            numbers[:, index] = wrap_values(angles, find_compact_start(angles, math.tau), math.tau)
            is_weighed[index + 1] = False
        is_kept = is_weighed[: offsets[-1]]
        numbers, is_single_column = numbers[:, is_kept], is_single_column[is_kept]
    defaults = compute_feature_weights(
        numbers, sample.codes, is_single_column, None if cosines else sorted_values
    )
    return FeatureWeights(*(array[is_weighed.cumsum() - 1] for array in defaults))


def _select_sources(feature_sources: list[tuple[str, ...]], is_selected: Bools) -> list[str]:
    """Return the columns all of whose features are selected."""
    pairs = list(zip(feature_sources, is_selected.tolist(), strict=True))
    others = {sources for sources, selected in pairs if not selected}
    return [name for sources in dict(pairs) if sources not in others for name in sources]


def _collect_encoder_diagnostics(
    preprocessor: FittedPreprocessor, used: dict[str, Column]
) -> list[Diagnostic]:
    for series_encoder in preprocessor.continuous_encoders:
        if isinstance(series_encoder, SeriesEncoder):
            return report_series(series_encoder, used)
    diagnostics = []
    if skewed_columns := [
        encoder.columns[0]
        for encoder in preprocessor.continuous_encoders
        if isinstance(encoder, NumericEncoder) and encoder.scaler.cofactor
    ]:
        diagnostics.append(_list_columns(DiagnosticCode.SKEWED_COLUMNS, skewed_columns))
    if missing_summaries := [
        f"{name} ({column.missing_count:,})"
        for name, column in used.items()
        if column.missing_count
    ]:
        missing_count = sum(column.missing_count for column in used.values())
        arguments = (format_list(missing_summaries),)
        diagnostics.append(
            Diagnostic(
                DiagnosticCode.MISSING_VALUES,
                count=missing_count,
                arguments=arguments,
                listed_columns=tuple(name for name in used if used[name].missing_count),
            )
        )
    return diagnostics


def _list_columns(code: DiagnosticCode, names: Iterable[str]) -> Diagnostic:
    return Diagnostic(code, listed_columns=tuple(map(str, names)))


def _describe_transforms(preprocessor: FittedPreprocessor, scaled: bool) -> dict[str, str]:
    """Map each used column to a user-facing description of its transform."""
    descriptions = dict.fromkeys(preprocessor.code_sources, "compared as the same or different")
    for code_encoder in preprocessor.categorical_encoders:
        if isinstance(code_encoder, OptionEncoder):
            descriptions[code_encoder.column] = "compared option by option"
        elif isinstance(code_encoder, OneHotEncoder):
            descriptions |= dict.fromkeys(code_encoder.columns, "one answer of a one-hot block")
    for encoder in preprocessor.continuous_encoders:
        if isinstance(encoder, NumericEncoder):
            description = "on a log scale, as it is skewed" if encoder.scaler.cofactor else "scaled"
            description = description if scaled else "taken as it is"
        elif isinstance(encoder, SeriesEncoder):
            description = "part of each row's series"
        elif isinstance(encoder, CyclicEncoder):
            description = f"on a circle with a period of {encoder.period:g}"
        elif isinstance(encoder, VectorEncoder):
            description = "scaled component by component" if encoder.scalers else "taken as it is"
            description = "compared by direction" if encoder.radius else description
        elif isinstance(encoder, TextEncoder):
            description = "compared by meaning"
        else:
            description = f"one location, from {' and '.join(encoder.columns)}"
        descriptions |= dict.fromkeys(encoder.columns, description)
    return descriptions
