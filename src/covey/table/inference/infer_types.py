"""Type inference and parsing for all columns of a raw table."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from covey.errors import InputError
from covey.io.options import TableOptions
from covey.io.raw_table import RawTable
from covey.table.cycles import PERIODS, TIME_OF_DAY
from covey.table.inference import cyclic_types, heuristics, parse_dates, vector_types
from covey.table.inference.batch_queries import BatchedQuery, PartialParse, create_batch
from covey.table.inference.checkboxes import detect_checkboxes
from covey.table.inference.context import InferenceContext, SampledLabels
from covey.table.inference.coordinates import mark_coordinate_pairs
from covey.table.inference.label_types import LabelParser
from covey.table.inference.numeric_types import build_number_parser, build_numeric_column
from covey.table.inference.sentinels import find_shared_sentinels
from covey.table.inference.survey_items import complete_scales, share_missing_codes
from covey.table.paradata import find_paradata
from covey.table.schema import Column, ParseSpec
from covey.table.vector_components import ColumnsWithComponents
from covey.utils.diagnostics import Diagnostic, DiagnosticCode, merge_across_columns


def infer_column_types(
    raw_table: RawTable,
    options: TableOptions,
    training_specs: Mapping[str, ParseSpec],
    required_columns: set[str],
    sampled_labels: SampledLabels | None = None,
) -> tuple[dict[str, Column], list[Diagnostic]]:
    """Return the typed columns and their diagnostics.

    An ambiguous column raises only if it is in `required_columns`. If `sampled_labels` is given,
    `raw_table` is a chunk of a larger table, and cannot override the decimal separators and date
    orders inferred from that table's sample.
    """
    context = InferenceContext(raw_table, options, training_specs, sampled_labels or {})
    number_parser = build_number_parser(context)
    date_query = BatchedQuery(
        raw_table, parse_dates.parse_iso_dates, context.find_columns_with_format("date")
    )
    label_parser = LabelParser(context)

    def parse_column(index: int) -> Column:
        cell_format = context.cell_formats[index]
        column_type = context.get_requested_type(index)
        column = None
        if not cell_format:
            return context.build_string_column(
                index,
                column_type,
                "free text" if column_type == "text" else f"marked as {column_type}",
            )
        if cell_format == "date":
            column = _build_date_column(context, index, date_query.pop_result(index))
        elif cell_format == "number":
            column = build_numeric_column(context, index, number_parser.parse_column(index))
        elif cell_format == "clock":
            column = _build_clock_column(context, index)
        elif cell_format == "vector":
            column = _build_vector_column(context, index)
        return column or label_parser.parse_column(index)

    columns, diagnostics_by_name, errors = ColumnsWithComponents(), {}, {}

    def add_column(index: int) -> None:
        name, context.diagnostics = raw_table.names[index], []
        try:
            columns[name] = parse_column(index)
        except InputError as error:
            if name in required_columns:
                errors[name] = error
            columns[name] = context.build_string_column(
                index, "text", "not read, as it is ambiguous"
            )
        if name in required_columns:
            diagnostics_by_name[name] = context.diagnostics

    for index in range(len(raw_table.names)):
        add_column(index)
    for index in _resolve_shared_sentinels(context):
        add_column(index)
    diagnostics = []
    if not training_specs:
        diagnostics = _revise_across_columns(context, columns)
        if errors or any(
            diagnostics_by_name.values()
        ):  # Paradata is not used, so it may be faulty.
            mentioned = {*context.requested_columns, *options.describe, *options.kinds}
            for name in {*find_paradata(columns)} - mentioned:
                errors.pop(name, None)
                diagnostics_by_name.pop(name, None)
    if errors:
        raise next(iter(errors.values()))
    diagnostics[:0] = chain.from_iterable(diagnostics_by_name.values())
    if not training_specs:
        mark_coordinate_pairs(columns, context.requested_types)
    # The caller sums these per column across chunks.
    if sampled_labels or raw_table.population_size:
        return columns, diagnostics
    # The report redacts diagnostics on ids and locations by column, so they are not merged.
    sensitive_columns = {
        name for name, column in columns.items() if column.column_type in ("id", "location")
    }
    merged = merge_across_columns(
        item for item in diagnostics if item.column not in sensitive_columns
    )
    return columns, merged + [item for item in diagnostics if item.column in sensitive_columns]


def _revise_across_columns(
    context: InferenceContext, columns: dict[str, Column]
) -> list[Diagnostic]:
    """Apply in place the inferences that depend on other columns, and return their diagnostics."""
    raw_table, options, requested_types = (
        context.raw_table,
        context.options,
        context.requested_types,
    )
    columns |= (checkboxes := detect_checkboxes(context, columns))
    columns |= complete_scales(columns, {*requested_types, *raw_table.declared_orders})
    columns |= share_missing_codes(columns)
    for name, title in raw_table.titles.items():
        if name in columns and not columns[name].title:
            columns[name] = replace(columns[name], title=title)
    unused = {*options.ignore, *options.describe, options.row_weight}
    content = [
        (index, column)
        for index, (name, column) in enumerate(columns.items())
        if name not in unused
        and name in (options.columns or columns)
        and column.column_type not in ("id", "constant")
    ]
    if len(content) == 1 and not options.per:
        index, column = content[0]
        is_inferred = column.column_type == "category" and column.name not in requested_types
        # On its own, a category has no clusters but its labels.
        if is_inferred and heuristics.are_short_texts(column.levels, is_expected=True):
            columns[column.name] = context.build_string_column(index, "text", "free text")
    listed = tuple(name for name in checkboxes if name not in options.ignore)
    return [Diagnostic(DiagnosticCode.CHECKBOX_COLUMNS, listed_columns=listed)] if listed else []


def _resolve_shared_sentinels(context: InferenceContext) -> list[int]:
    """Set `context.shared_sentinels`, and return the columns that must be parsed again for them."""
    candidates = context.sentinel_candidates
    shared = find_shared_sentinels(chain.from_iterable(candidates.values()))
    context.shared_sentinels = shared
    return [
        index
        for index, items in candidates.items()
        if any(item.is_sentinel(shared) and not item.is_sentinel(()) for item in items)
    ]


def _build_date_column(
    context: InferenceContext, index: int, iso_dates: PartialParse
) -> Column | None:
    """Build a date column, or return None if the cells should be parsed as labels."""
    name, column_type = context.raw_table.names[index], context.get_requested_type(index)
    forced_order = {True: "dmy", False: "mdy", None: ""}[context.options.day_first]
    training_order = (
        context.training_specs[name].date_order if name in context.training_specs else ""
    )
    forced_order = (
        training_order if training_order and name in context.sampled_labels else forced_order
    )
    default_order = context.samples.date_order or training_order
    parsed = parse_dates.parse_date_column(
        context.raw_table, index, iso_dates, context.missing_tokens, forced_order, default_order
    )
    valid_days = parsed.values[~np.isnan(parsed.values)]
    if parsed.unparsed_count:
        if not column_type and not forced_order and parsed.unparsed_count > len(valid_days):
            return None
        context.report_unparsed_cells(name, parsed.unparsed_count, len(valid_days) > 0, "date")
    spec = ParseSpec(name, "date", "date", date_order=parsed.order)
    if not column_type and (valid_days == valid_days[:1]).all():
        reason = context.describe_constant(len(valid_days), len(valid_days) < len(parsed.values))
        return context.build_column(
            index, replace(spec, column_type="constant"), parsed.values, reason=reason
        )
    return context.build_column(index, spec, parsed.values)


def _build_clock_column(context: InferenceContext, index: int) -> Column:
    """Build a column of times of day, or a numeric column of durations such as 1:02:10."""
    name, column_type = context.raw_table.names[index], context.get_requested_type(index)
    is_duration = column_type == "number" or (
        not column_type and cyclic_types.are_durations(name, context.samples.texts[index])
    )
    values, unparsed_count = cyclic_types.parse_clock_cells(
        create_batch(context.raw_table, [index]), is_duration, context.missing_tokens
    )
    observed = values[~np.isnan(values)]
    if unparsed_count:
        noun = "duration" if is_duration else "time"
        context.report_unparsed_cells(name, unparsed_count, len(observed) > 0, noun)
    if not column_type and (observed == observed[:1]).all():
        reason = context.describe_constant(len(observed), len(observed) < len(values))
        return context.build_string_column(index, "constant", reason)
    if is_duration:
        return context.build_column(index, ParseSpec(name, "number", "clock"), values)
    spec = ParseSpec(name, "cyclic", "clock", cycle=TIME_OF_DAY, period=PERIODS[TIME_OF_DAY])
    return context.build_column(index, spec, values)


def _build_vector_column(context: InferenceContext, index: int) -> Column:
    raw_table, sample = context.raw_table, context.samples.texts[index]
    name, sampled_length = raw_table.names[index], vector_types.find_vector_length(sample, True)
    vector_types.validate_not_abbreviated(name, sample)
    training_spec = context.training_specs.get(name)
    if not (length := training_spec.vector_length if training_spec else sampled_length):
        raise InputError(f"Column {name!r} must contain vectors, such as [0.5, 1.2, -3].")
    vectors, unparsed_rows = vector_types.parse_vectors(
        raw_table, index, length, context.is_missing_sql
    )
    missing_count = int(np.isnan(vectors[:, 0]).sum())
    if len(unparsed_rows):
        first_row = raw_table.first_row + int(unparsed_rows[0]) + 1
        if missing_count == len(vectors) and name not in context.sampled_labels:
            actual = f"{sampled_length:,}" if sampled_length not in (0, length) else "none"
            raise InputError(
                f"Column {name!r} must contain vectors of {length:,} finite numbers, but row "
                f"{first_row:,} has {actual}. Compute them as those of the training rows were."
            )
        code, arguments = DiagnosticCode.UNPARSED_VECTORS, (f"{length:,}",)
        context.diagnostics.append(Diagnostic(code, name, len(unparsed_rows), first_row, arguments))
    spec = ParseSpec(name, "vector", "vector", vector_length=length)
    return Column(spec, vectors, missing_count, partial(raw_table.fetch_texts, index))
