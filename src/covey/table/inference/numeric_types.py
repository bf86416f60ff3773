"""Classification of a numeric column as number, date, category, ordinal or id."""

import re
from dataclasses import replace

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.io.number_formats import CURRENCY, is_measurement_unit
from covey.io.options import PROFILE_METRICS
from covey.io.text_normalization import parse_finite_float
from covey.table.inference import categories, cyclic_types, heuristics, parse_dates, sentinels
from covey.table.inference.context import InferenceContext
from covey.table.inference.parse_numbers import (
    FRACTION_UNIT,
    DecimalHint,
    NumberParser,
    ParsedNumbers,
    are_fractions,
    count_values,
)
from covey.table.inference.rating_scales import is_nonresponse
from covey.table.schema import Column, ParseSpec
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

_MAX_UNPARSED_FRACTION = 0.1  # Above this, the column is not numeric.
_MAX_SCALE_POINTS = 11


def build_number_parser(context: InferenceContext) -> NumberParser:
    raw_table = context.raw_table

    def build_hint(name: str) -> DecimalHint:
        training_spec = context.training_specs.get(name)
        if (
            forced_separator := (
                training_spec and name in context.sampled_labels and training_spec.decimal_separator
            )
            or context.options.decimal
        ):
            return DecimalHint(forced_separator, True)
        # A file with another delimiter may also have another decimal separator.
        training_separator = (
            training_spec.decimal_separator
            if training_spec and training_spec.delimiter == raw_table.separator
            else ""
        )
        return DecimalHint(
            raw_table.decimal or context.samples.decimal_separator or training_separator, False
        )

    hints = {
        index: build_hint(raw_table.names[index])
        for index in context.find_columns_with_format("number")
    }
    return NumberParser(raw_table, hints, context.missing_tokens, not context.training_specs)


def build_numeric_column(
    context: InferenceContext, index: int, parsed: ParsedNumbers
) -> Column | None:
    """Build a column from parsed numbers, or return None if the cells are labels."""
    name, column_type = context.raw_table.names[index], context.get_requested_type(index)
    values = _mask_values(
        parsed.values, [parse_finite_float(token) for token in context.extra_missing_tokens]
    )
    training_spec, ticks_per_day = (
        context.training_specs.get(name),
        context.raw_table.duration_ticks.get(name),
    )
    if training_spec and ticks_per_day and not training_spec.durations_in_days:
        values = np.round(values * ticks_per_day)
    values, declared_codes = _mask_labeled_nonresponses(context, name, values)
    if training_spec and column_type in ("number", "location", "cyclic"):
        return _build_from_training_spec(context, index, parsed, values)
    value_counts = parsed.value_counts if values is parsed.values else None
    distinct, counts = value_counts or count_values([values])[0]
    masks_nonresponse = (
        training_spec.masks_nonresponse
        if training_spec
        else parsed.are_nonresponses
        and column_type != "category"
        and 0 < len(distinct) <= _MAX_SCALE_POINTS
    )
    if masks_nonresponse and parsed.are_nonresponses:
        context.diagnostics.append(
            Diagnostic(DiagnosticCode.NONRESPONSE, name, parsed.unparsed_count)
        )
        parsed = replace(parsed, unparsed_count=0)
    if column_type not in ("number", "cyclic") and _should_parse_as_labels(
        context, name, column_type, parsed, counts
    ):
        return None
    if parsed.unparsed_count:
        context.report_unparsed_cells(
            name, parsed.unparsed_count, len(distinct) > 0, "number", parsed.unparsed_row
        )
    context.diagnostics += parsed.diagnostics

    codes = (
        training_spec.sentinels
        if training_spec
        else _find_sentinels(context, index, parsed, distinct, counts)
    )
    if codes:
        is_kept = ~np.isin(distinct, codes)
        values, distinct, counts = (
            _mask_values(values, list(codes)),
            distinct[is_kept],
            counts[is_kept],
        )

    reason = ""
    if not column_type:
        column_type, reason = _infer_numeric_type(context, index, values, distinct)
    unit = parsed.units[0] if len(parsed.units) == 1 else ""
    delimiter = context.raw_table.separator
    spec = ParseSpec(
        name,
        column_type,
        "number",
        parsed.decimal_separator,
        sentinels=tuple(sorted({*codes, *declared_codes})),
        masks_nonresponse=masks_nonresponse or (not training_spec and column_type == "ordinal"),
        delimiter=delimiter,
        unit=unit,
        durations_in_days=not training_spec or training_spec.durations_in_days,
    )
    if reason:
        return context.build_column(index, spec, values, reason=reason)
    if column_type == "date":
        date_format = parse_dates.detect_numeric_date_format(name, distinct, required=True)
        if len(distinct) and not date_format:
            raise InputError(f"The numbers in {name!r} are not dates. Use --kind {name}=number.")
        if date_format:
            context.diagnostics.append(
                Diagnostic(DiagnosticCode.NUMERIC_DATES, name, arguments=(date_format,))
            )
        return context.build_column(
            index,
            replace(spec, cell_format="date"),
            parse_dates.convert_numeric_dates(values, date_format),
        )
    if column_type == "cyclic":
        cycle, period = cyclic_types.resolve_numeric_cycle(
            name, distinct, context.requested_types.get(name, "")
        )
        return context.build_column(index, replace(spec, cycle=cycle, period=period), values)
    if column_type in ("category", "ordinal"):
        labels = categories.encode_numeric_categories(values)
        return context.build_column(index, spec, labels.codes, labels.levels)
    if _allows_value_heuristics(context, name) and name not in context.raw_table.declared_types:
        candidates = context.sentinel_candidates.get(index, [])
        context.diagnostics += sentinels.report_cap(name, distinct, counts, candidates)
    return context.build_column(index, spec, values)


def _mask_labeled_nonresponses(
    context: InferenceContext, name: str, values: Floats
) -> tuple[Floats, list[float]]:
    """Mask the codes whose value label in the file is like "Don't know", and return them too."""
    if not (labels := context.raw_table.value_labels.get(name)):
        return values, []
    codes = [parse_finite_float(code) for code, label in labels.items() if is_nonresponse(label)]
    codes = [code for code in codes if not np.isnan(code)]
    if codes and (count := int(np.isin(values, codes).sum())):
        context.diagnostics.append(Diagnostic(DiagnosticCode.NONRESPONSE, name, count))
    return _mask_values(values, codes), codes


def _find_sentinels(
    context: InferenceContext, index: int, parsed: ParsedNumbers, distinct: Floats, counts: Ints
) -> tuple[float, ...]:
    """Record and report the column's sentinel candidates, and return the values to mask."""
    name, keep_sentinels = context.raw_table.names[index], context.options.keep_sentinels
    if (
        not sentinels.may_have_codes(distinct)
        or _is_verbatim(context, name)
        or name in context.raw_table.declared_types
        or context.get_requested_type(index) == "category"
        or heuristics.is_key_name(name)
        or heuristics.has_key_suffix(name)
    ):
        return ()
    is_unbounded = heuristics.is_code_name(name) or any(
        re.fullmatch(CURRENCY, unit) for unit in parsed.units
    )
    name_with_units = " ".join([name, *parsed.units])
    candidates = sentinels.find_candidates(
        name_with_units, distinct, counts, is_unbounded=is_unbounded
    )
    context.sentinel_candidates[index] = candidates
    codes = sorted(item.value for item in candidates if item.is_sentinel(context.shared_sentinels))
    context.diagnostics += sentinels.report_candidates(name, candidates, codes, keep_sentinels)
    return () if keep_sentinels else tuple(codes)


def _build_from_training_spec(
    context: InferenceContext, index: int, parsed: ParsedNumbers, values: Floats
) -> Column:
    """Build a column of new rows or of a chunk, using the spec from training or the sample."""
    name = context.raw_table.names[index]
    spec, is_chunk = context.training_specs[name], name in context.sampled_labels
    if not is_chunk:
        _validate_unit(spec, parsed.units, values)
        spec = replace(spec, decimal_separator=parsed.decimal_separator)
    if parsed.unparsed_count:
        context.report_unparsed_cells(
            name, parsed.unparsed_count, not np.isnan(values).all(), "number", parsed.unparsed_row
        )
    if len(parsed.units) > 1:
        units = " and ".join(parsed.units)
        context.diagnostics.append(Diagnostic(DiagnosticCode.MIXED_UNITS, name, arguments=(units,)))
    values = _mask_values(values, list(spec.sentinels))
    if is_chunk and not _is_verbatim(context, name) and not context.options.keep_sentinels:
        context.diagnostics += sentinels.report_unsampled_sentinels(name, values)
    context.diagnostics += parsed.diagnostics
    return context.build_column(index, spec, values)


def _is_verbatim(context: InferenceContext, name: str) -> bool:
    """Return whether the column holds distances or row weights, where any number is valid."""
    options = context.options
    return (options.metric or "").lower() == "precomputed" or name == options.row_weight


def _allows_value_heuristics(context: InferenceContext, name: str) -> bool:
    """Return False if the options require the column to be used as plain numbers."""
    options = context.options
    is_profile_metric = options.is_series or (options.metric or "").lower() in PROFILE_METRICS
    return options.scale and not is_profile_metric and name != options.row_weight


def _should_parse_as_labels(
    context: InferenceContext, name: str, column_type: str, parsed: ParsedNumbers, counts: Ints
) -> bool:
    """Detect labels such as "3 months, 1 year", "4K, 8K", "1, 2, more" or "536378, C536379"."""
    has_low_cardinality = len(counts) <= min(heuristics.MAX_CATEGORY_CODES, len(parsed.values) / 2)
    if (len(parsed.units) > 1 and (column_type or has_low_cardinality)) or (
        parsed.is_abbreviated and has_low_cardinality and not column_type
    ):
        return True
    # Package sizes, or codes such as 123L and 456h.
    if sum(map(is_measurement_unit, parsed.units)) > 1:
        units = " and ".join(parsed.units)
        context.diagnostics.append(
            Diagnostic(DiagnosticCode.MIXED_UNITS_AS_LABELS, name, arguments=(units,))
        )
        return True
    if parsed.unparsed_count and (column_type in ("category", "ordinal") or not column_type):
        if (
            column_type
            or heuristics.is_key_name(name)
            or heuristics.has_key_suffix(name)
            or not len(counts)
        ):
            return True
        if len(counts) <= 7 < counts.sum() / 4:
            return parsed.unparsed_count > 2
        # "refused", "not taken"
        are_missing_tokens = parsed.distinct_unparsed_count <= 3 and len(counts) > 20
        if (
            parsed.unparsed_count > max(1, _MAX_UNPARSED_FRACTION * counts.sum())
            and not are_missing_tokens
        ):
            code = DiagnosticCode.UNPARSED_AS_LABELS
            context.diagnostics.append(
                Diagnostic(code, name, parsed.unparsed_count, parsed.unparsed_row)
            )
            return True
    if len(parsed.units) > 1:
        raise InputError(
            f"Column {name!r} mixes {' and '.join(parsed.units)}. Convert it to one unit, "
            f"--ignore it, or pass --kind {name}=number to disregard the units."
        )
    return False


def _infer_numeric_type(
    context: InferenceContext, index: int, values: Floats, distinct: Floats
) -> tuple[str, str]:
    """Return the column type, and the reason if it is "id" or "constant"."""
    raw_table = context.raw_table
    name = raw_table.names[index]
    use_heuristics = _allows_value_heuristics(context, raw_table.names[index])
    if not len(distinct) or (len(distinct) == 1 and use_heuristics):
        return "constant", context.describe_constant(len(distinct), bool(np.isnan(values).any()))
    is_date = parse_dates.detect_numeric_date_format(name, distinct, False)
    if is_date and not heuristics.is_key_name(name):
        return "date" if use_heuristics else "number", ""
    if use_heuristics and cyclic_types.detect_numeric_cycle(name, distinct):
        return "cyclic", ""
    if distinct[0] % 1 or (distinct != np.floor(distinct)).any() or len(raw_table.names) == 1:
        return "number", ""
    is_unnamed = index == 0 and index in raw_table.unnamed_columns
    sample = context.samples.texts[index]
    if name not in context.requested_columns and (
        not _is_verbatim(context, name) or is_unnamed or heuristics.is_key_name(name)
    ):
        if is_unnamed and raw_table.has_header and len(distinct) == len(values) > 2:
            # An index saved by R or pandas, possibly of a subset.
            return "id", "a row number"
        population_size = raw_table.population_size
        if reason := heuristics.detect_integer_id(
            name, values, distinct, sample, is_unnamed, population_size
        ):
            return "id", reason
    if not use_heuristics:
        return "number", ""
    return heuristics.infer_integer_type(name, distinct, len(values), sample), ""


def _validate_unit(training_spec: ParseSpec, units: tuple[str, ...], values: Floats) -> None:
    """Raise if `units` differ from the unit of the training column."""
    other_units = [
        unit for unit in units if training_spec.unit not in (unit, unit.removesuffix("s"))
    ]
    if training_spec.unit == "%" and not units and are_fractions(values):
        other_units = [FRACTION_UNIT]
    if training_spec.unit and other_units:
        raise InputError(
            f"Column {training_spec.name!r} is in {other_units[0]}, "
            f"and the model was trained on {training_spec.unit}. "
            "Convert it, and write the unit as in the training file."
        )


def _mask_values(values: Floats, missing_values: list[float]) -> Floats:
    return np.where(np.isin(values, missing_values), np.nan, values) if missing_values else values
