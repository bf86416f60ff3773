"""Loading of a file, data frame or array as a typed table."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from covey.compute.arrays import Floats
from covey.errors import InputError
from covey.io.chunk_sampling import find_table_files, plan_chunks, sample_chunks
from covey.io.dataframes import LazyMatrixTable, format_cell
from covey.io.directories import is_document
from covey.io.options import TableOptions
from covey.io.raw_table import RawTable
from covey.io.sources import read_source, transcode_to_utf8
from covey.io.text_normalization import (
    NUMERIC_MISSING_TOKENS,
    find_name,
    normalize_label,
    require_name,
)
from covey.table.inference.infer_types import infer_column_types
from covey.table.schema import Column, ParseSpec, RfmSpec, Schema, Table
from covey.table.total_rows import drop_total_rows
from covey.table.transactions.aggregation import aggregate_transactions
from covey.table.transactions.columns import suggest_rfm_aggregation
from covey.table.transactions.lines import ChunkedTransactions
from covey.table.transactions.plan import (
    build_transaction_options,
    expand_pivoted_columns,
    validate_no_transaction_options,
)


def load_table(
    source: object,
    options: TableOptions | None = None,
    schema: Schema | None = None,
    revealed_columns: Collection[str] = (),
    default_types: Mapping[str, str] | None = None,
) -> Table:
    """Read `source` and infer its column types.

    If `schema` is given, the columns are parsed as the training rows were. A pivot of one of
    `revealed_columns` quotes its labels even if they may be personal names. `default_types` extends
    `options.kinds`, but its columns need not exist.
    """
    options = options or TableOptions()
    default_types = {
        name: column_type
        for name, column_type in (default_types or {}).items()
        if not find_name(name, options.kinds)
    }
    if options.per:  # Aggregation skips the types of absent columns.
        options, default_types = replace(options, kinds={**options.kinds, **default_types}), {}
    user_options = options
    if schema:
        options, source = restore_training_options(options, schema), _wrap_documents(source, schema)
        source = _format_nested_labels(source, schema)
    elif not options.per:
        validate_no_transaction_options(options)
    if isinstance(source, ChunkedTransactions):
        return _load_rfm_table(source.sample, options, schema, revealed_columns, source)
    if isinstance(source, str | os.PathLike) and os.path.isdir(os.path.expanduser(source)):
        source = (
            sample_chunks(plan_chunks(files, options, source=source)).raw_table
            if (files := find_table_files(source))
            else source
        )
    data = read_source(source, options)
    if not isinstance(data, RawTable):
        has_default_parsing = not (options.kinds or default_types or options.per or options.missing)
        if has_default_parsing and (
            not schema or all(spec.column_type == "number" for spec in schema.parse_specs)
        ):
            return _build_matrix_table(data)
        data = LazyMatrixTable(data)()
        data.declared_types = dict.fromkeys(data.names, "number")
    if not data.row_count:
        raise InputError("The table has no rows of data. Check the file, or pass --no-header.")
    if options.per or (schema and schema.rfm_spec):
        return _load_rfm_table(data, options, schema, revealed_columns)
    if present := {
        name: kind for name, kind in default_types.items() if find_name(name, data.names)
    }:
        options = replace(options, kinds={**options.kinds, **present})
    table = _build_typed_table(data, options, schema.parse_specs if schema else None)
    if filtered := drop_total_rows(table):
        table = _build_typed_table(filtered, options, schema.parse_specs if schema else None)
    if schema and not schema.has_header and user_options.header is None:
        _validate_no_header(table, schema)
    return (
        table
        if schema
        else replace(table, diagnostics=table.diagnostics + suggest_rfm_aggregation(table))
    )


def _load_rfm_table(
    transactions: RawTable,
    options: TableOptions,
    schema: Schema | None,
    revealed_columns: Collection[str],
    chunks: ChunkedTransactions | None = None,
) -> Table:
    """Aggregate `transactions`, or the `chunks` that they sample, to one row per customer."""
    rfm_spec = schema.rfm_spec if schema else None
    transaction_options = build_transaction_options(options, transactions.names, rfm_spec)
    typed_transactions = _build_typed_table(
        transactions,
        replace(transaction_options, columns=()),
        rfm_spec.parse_specs if rfm_spec else None,
    )
    revealed = {find_name(name, transactions.names) or name for name in revealed_columns}
    raw_table, rfm_spec, transaction_sums, purchases = aggregate_transactions(
        typed_transactions, transaction_options, rfm_spec, chunks, revealed
    )
    options = drop_transaction_options(options, raw_table.names, rfm_spec)
    table = _build_typed_table(raw_table, options, schema.parse_specs if schema else None)
    columns = table.columns
    for name, sums in transaction_sums.items():
        columns[name] = replace(columns[name], transaction_sums=sums)
    customer_column, recency = raw_table.names[0], columns["recency"]
    columns[customer_column] = replace(columns[customer_column], type_reason="one row for each")
    columns["recency"] = replace(recency, parse_spec=replace(recency.parse_spec, unit="days"))
    schema = replace(table.schema, rfm_spec=rfm_spec, has_header=transactions.has_header)
    return replace(table, schema=schema, purchases=purchases)


def _wrap_documents(source: object, schema: Schema) -> object:
    """Treat a list of strings or a text file as documents if `schema` has only a text column."""
    if [spec.column_type for spec in schema.parse_specs] != ["text"]:
        return source
    if isinstance(source, list | tuple) and all(isinstance(item, str) for item in source):
        return {schema.parse_specs[0].name: list(source)}
    if schema.parse_specs[0].name == "text" and isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_file() and is_document(path):
            return {"text": [transcode_to_utf8(path.read_bytes(), str(path), None).decode()]}
    return source


def _format_nested_labels(source: Any, schema: Schema) -> Any:
    """Convert to their own text the arrays and tuples that a model of format 1 took as labels."""
    names = {
        spec.name
        for spec in schema.parse_specs
        if spec.column_type == "category" and spec.literal_labels is None and not spec.is_checkbox
    }
    if not (names and hasattr(source, "iloc") and source.ndim == 2):
        return source
    nested = (name for name, dtype in source.dtypes.items() if dtype.name == "object")
    return source.astype({name: "string" for name in nested if find_name(str(name), names)})


def _validate_no_header(table: Table, schema: Schema) -> None:
    """Raise if the first row looks like a header although the training file had none."""
    model_columns = {spec.name for spec in schema.parse_specs}
    numeric_columns = [
        c for c in table.columns.values() if c.name in model_columns and c.column_type == "number"
    ]
    first_row_missing = numeric_columns and all(
        np.isnan(column.values[0]) for column in numeric_columns
    )
    if (
        first_row_missing
        and normalize_label(numeric_columns[0].get_texts()[0]) not in NUMERIC_MISSING_TOKENS
    ):
        raise InputError(
            "The first row looks like a header, but the model's training file had none. Put the "
            "columns in the training file's order, and pass --skip-rows 1."
        )


def restore_training_options(options: TableOptions, schema: Schema) -> TableOptions:
    """Return `options` with the settings that `schema` determines applied or cleared."""
    header = schema.has_header if options.header is None else options.header
    options = replace(options, header=header, missing=options.missing + schema.missing_tokens)
    if options.survey_header is None:
        options = replace(options, survey_header=schema.detects_survey_header)
    # The schema already fixes the columns and their types.
    options = replace(options, columns=(), ignore=(), describe=(), weights={}, kinds={})
    options = replace(options, pivot=(), aggregate={}, product_column=None, discount_column=None)
    return replace(options, cost_column=None, profit_column=None, row_weight=None, per=None)


def drop_transaction_options(
    options: TableOptions, names: Collection[str], rfm_spec: RfmSpec | None = None
) -> TableOptions:
    """Return the options for the aggregated table with the columns `names`.

    `kinds` and `ignore` lose the other columns, and a pivoted column stands for its shares.
    """
    options = expand_pivoted_columns(options, names, rfm_spec) if rfm_spec else options
    column_types = {
        name: column_type for name, column_type in options.kinds.items() if find_name(name, names)
    }
    ignore = tuple(name for name in options.ignore if find_name(name, names))
    return replace(options, kinds=column_types, ignore=ignore, pivot=(), aggregate={})


def resolve_column_names(options: TableOptions, names: Collection[str]) -> TableOptions:
    """Replace each column name in `options` with its exact form in `names`, or raise."""

    def resolve_names(requested: Iterable[str], flag: str) -> tuple[str, ...]:
        return tuple(require_name(name, names, flag) for name in requested)

    return replace(
        options,
        columns=resolve_names(options.columns, "--columns"),
        ignore=resolve_names(options.ignore, "--ignore"),
        describe=resolve_names(options.describe, "--describe"),
        weights=dict(
            zip(resolve_names(options.weights, "--weight"), options.weights.values(), strict=True)
        ),
        kinds=dict(
            zip(resolve_names(options.kinds, "--kind"), options.kinds.values(), strict=True)
        ),
        row_weight=options.row_weight and require_name(options.row_weight, names, "--row-weight"),
    )


def _build_typed_table(
    raw_table: RawTable,
    options: TableOptions,
    specs: Sequence[ParseSpec] | None,
) -> Table:
    names = dict.fromkeys(raw_table.names)
    options = resolve_column_names(options, names)
    training_specs = {require_name(spec.name, names, "the model"): spec for spec in specs or ()}
    if specs is not None:
        required_columns = set(training_specs)
    else:
        required_columns = {*(options.columns or names), *options.describe} - {*options.ignore}
    columns, diagnostics = infer_column_types(
        raw_table, options, training_specs, {*required_columns, *options.kinds}
    )
    schema = Schema(
        tuple(column.parse_spec for column in columns.values()),
        raw_table.has_header,
        options.missing,
        detects_survey_header=options.survey_header is not False,
    )
    return Table(
        columns,
        raw_table.row_count,
        (*raw_table.diagnostics, *diagnostics),
        schema,
        raw_table.get_self,
    )


def _build_matrix_table(matrix: Floats) -> Table:
    """Build a table whose numeric columns are views of `matrix`."""
    missing_counts = np.zeros(matrix.shape[1], int)
    if not np.isfinite(matrix).all():
        if np.isinf(matrix).any():
            raise InputError(
                "The array has infinite values. Replace them with finite values or NaN."
            )
        missing_counts = np.isnan(matrix).sum(axis=0)
    columns = {}
    for index, values in enumerate(matrix.T):
        get_texts: Callable[[], list[str]] = partial(_format_cells, values)
        column = Column(
            ParseSpec(f"column{index + 1}", "number", "number"),
            values,
            int(missing_counts[index]),
            get_texts,
        )
        columns[column.name] = column
    schema = Schema(
        tuple(column.parse_spec for column in columns.values()),
        has_header=False,
        array_column_count=len(columns),
    )
    return Table(columns, len(matrix), (), schema, LazyMatrixTable(matrix), matrix)


def _format_cells(values: Floats) -> list[str]:
    return list(map(format_cell, values.tolist()))
