"""A preview of a table: each column's type, role and distribution, and the reading diagnostics."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook

from covey.app.documents import Keywords
from covey.app.messages import build_message, reword_text
from covey.app.samples import Sample
from covey.app.tasks.models import load_uploaded_model
from covey.compute.arrays import Floats
from covey.errors import InputError
from covey.explain.run_config import RunConfig
from covey.explain.run_options import select_options
from covey.explain.value_format import format_percentage, format_value
from covey.io.options import TableOptions
from covey.io.raw_table import RawTable
from covey.io.sources import read_source
from covey.table import demo_data
from covey.table.schema import Column
from covey.utils.diagnostics import DiagnosticCode
from covey.web.server import JsonObject
from covey.workflow.reference_model import ReferenceModel
from covey.workflow.run import prepare_input

_BIN_COUNT, _MAX_ORDERED_LEVELS = 16, 20
_MAX_SAMPLE_ROWS, _EXAMPLE_COUNT, _MAX_EXAMPLE_LENGTH = 20_000, 3, 60
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MAX_EXAMPLE_COLUMNS = 200  # Each takes a query.
_HISTOGRAM_QUANTILES = (0.005, 0.995)  # Values outside fall into the end bins.


def write_sample(sample: Sample, path: Path) -> None:
    getattr(demo_data, sample.writer_name)(path, sample.customer_count)


def inspect_table(path: Path, options: Keywords) -> JsonObject:
    """Describe the table as a run would read it. If that fails, add an "error"."""
    keywords = select_options(options, "run", "table")
    try:
        like = keywords.pop("like", None)
        reference = like and ReferenceModel.from_like(load_uploaded_model(like), keywords)
        config = reference.config if reference else RunConfig.from_keywords(keywords)
        source = prepare_input(path, config, reference, options.get("memory"))
    except InputError as error:
        return _inspect_raw_table(path, options) | {"error": str(error)}
    table, usages = source.table, source.prepared.column_usage
    raw_table, columns = table.get_raw_table(), []
    for index, (name, column) in enumerate(table.columns.items()):
        is_described, usage = name in source.config.table.describe, usages[name]
        columns.append(
            {
                "name": name,
                "kind": column.column_type,
                "role": "use" if usage.used else "describe" if is_described else "ignore",
                "reason": "" if usage.used else reword_text(usage.why),
                "missing": column.missing_count
                and format_percentage(column.missing_count / len(table)),
                **_summarize_column(column, raw_table, index),
            }
        )
    diagnostics = [*table.diagnostics, *source.prepared.diagnostics]
    suggestions = [item for item in diagnostics if item.code is DiagnosticCode.RFM_SUGGESTED]
    rfm_spec = table.schema.rfm_spec
    return {
        "row_count": source.dataset.row_count if source.dataset else len(table),
        "columns": columns,
        "source_names": _read_names(path, config.table) if rfm_spec else list(table.columns),
        "sheet_names": _read_sheet_names(path),
        "inherited_roles": {
            name: getattr(config.table, name) for name in ("columns", "describe", "ignore") if like
        },
        "per": rfm_spec and rfm_spec.customer_column,
        "suggested_per": suggestions[0].arguments[0] if suggestions else None,
        "notes": [build_message(str(item)) for item in diagnostics if item not in suggestions],
    }


def _read_names(path: Path, options: TableOptions) -> list[str]:
    with suppress(InputError):
        return getattr(read_source(path, options), "names", [])
    return []


def _read_sheet_names(path: Path) -> list[str]:
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        with suppress(CalamineError, OSError), CalamineWorkbook.from_path(path) as workbook:
            return workbook.sheet_names
    return []


def _inspect_raw_table(path: Path, options: Keywords) -> JsonObject:
    """Describe the untyped cells if they can be read, so that a column can be corrected."""
    with suppress(InputError):
        reading = select_options(options, "table").items()
        table_options = TableOptions(**{k: v for k, v in reading if not isinstance(v, dict)})
        if isinstance(raw_table := read_source(path, table_options), RawTable):
            columns = [
                {"name": name, "kind": None, "role": "use", **_list_examples(raw_table, index)}
                for index, name in enumerate(raw_table.names)
            ]
            return {
                "row_count": raw_table.row_count,
                "columns": columns,
                "source_names": raw_table.names,
            }
    return {"columns": [], "source_names": [], "sheet_names": _read_sheet_names(path)}


def _list_examples(raw_table: RawTable, index: int) -> JsonObject:
    texts = dict.fromkeys(raw_table.fetch_sample(index) if index < _MAX_EXAMPLE_COLUMNS else ())
    return {"caption": ", ".join(text[:_MAX_EXAMPLE_LENGTH] for text in [*texts][:_EXAMPLE_COUNT])}


def _summarize_column(column: Column, raw_table: RawTable, index: int) -> JsonObject:
    """Return a caption and, if the column has values to plot, the heights of bars."""
    if column.options:
        return _summarize_labels(column.options.labels, column.options.row_counts, len(column.data))
    if column.data is None or column.data.ndim > 1 or column.column_type in ("id", "constant"):
        return _list_examples(raw_table, index)
    values, levels = column.values, column.levels
    if values.dtype != np.int32:
        summary = _summarize_numbers(column, values[np.isfinite(values)])
        # The numbers of a cycle stand for names of months or days, or for times.
        is_encoded = column.column_type == "cyclic" or not summary
        return summary | _list_examples(raw_table, index) if is_encoded else summary
    counts = np.bincount(values[values >= 0], minlength=len(levels)).tolist()
    if not 0 < len(levels) <= _MAX_ORDERED_LEVELS:
        return _summarize_labels(levels, counts, len(values))
    if column.column_type == "ordinal":
        return {"bars": counts, "caption": " < ".join(levels)}
    return _summarize_labels(levels, counts, len(values)) | {"levels": levels}


def _summarize_labels(labels: Sequence[str], counts: Sequence[int], row_count: int) -> JsonObject:
    order = np.argsort(np.negative(counts), kind="stable")[:_BIN_COUNT].tolist()
    texts = [
        f"{labels[code][:_MAX_EXAMPLE_LENGTH]} {format_percentage(counts[code] / row_count)}"
        for code in order[:_EXAMPLE_COUNT]
    ]
    if len(labels) > _EXAMPLE_COUNT:
        texts.append(f"and {len(labels) - _EXAMPLE_COUNT:,} more")
    return {"bars": [counts[code] for code in order], "caption": ", ".join(texts)}


def _summarize_numbers(column: Column, values: Floats) -> JsonObject:
    if not len(values):
        return {}
    sample = values[:: len(values) // _MAX_SAMPLE_ROWS + 1]
    distinct_values, counts = np.unique(sample, return_counts=True)
    if len(distinct_values) > _BIN_COUNT:
        low, high = np.quantile(sample, _HISTOGRAM_QUANTILES)
        edges = np.linspace(low, high, _BIN_COUNT + 1)[1:-1]
        counts = np.bincount(np.searchsorted(edges, sample), minlength=_BIN_COUNT)
    bounds = (
        format_value(v, column.column_type, column.name)
        for v in (float(values.min()), float(values.max()))
    )
    return {"bars": counts.tolist(), "caption": " to ".join(bounds)}
