"""Selection of the columns used for clustering, with a reason for each exclusion."""

import numpy as np

from covey.errors import InputError
from covey.io.formula_escaping import OUTPUT_COLUMNS
from covey.io.options import PROFILE_METRICS, TableOptions
from covey.preprocessing.series_columns import find_non_series_columns
from covey.table.cycles import TIME_OF_DAY
from covey.table.paradata import find_paradata, find_sampling_weights
from covey.table.schema import Column, Table
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.formatting import format_list

_MAX_MISSING_FRACTION = 0.6
_MIN_TIME_INDEX_LENGTH = 30
_MIN_DOCUMENT_WORDS = 8
_MIN_LONG_DOCUMENT_WORDS = 50


def find_excluded_columns(table: Table, options: TableOptions, metric: str) -> dict[str, str]:
    """Map each excluded column to the user-facing reason for its exclusion."""
    chosen = set(options.columns)
    requested = chosen | {name for name, weight in options.weights.items() if weight}
    if conflicts := chosen & {*options.ignore, *options.describe}:
        raise InputError(
            f"{format_list(sorted(conflicts))} cannot be in both --columns and "
            "--ignore or --describe."
        )
    reasons = dict.fromkeys(table.columns.keys() - chosen if chosen else (), "not in --columns")
    reasons |= {name: "its --weight is 0" for name, w in options.weights.items() if not w}
    if table.columns.keys() >= OUTPUT_COLUMNS:
        output_columns = (OUTPUT_COLUMNS | {"flags"}) & (table.columns.keys() - requested)
        reasons |= dict.fromkeys(output_columns, "written by an earlier run")
    reasons |= dict.fromkeys(options.ignore, "left out by --ignore")
    reasons |= dict.fromkeys(options.describe, "only describes the groups")
    if options.row_weight:
        reasons[options.row_weight] = "weighs the rows"

    def list_remaining() -> list[Column]:
        return [column for name, column in table.columns.items() if name not in reasons]

    for column in list_remaining():
        if column.column_type == "id" and column.name in chosen:
            raise InputError(
                f"{column.name!r} looks like an id. To use it, pass --kind "
                f"{column.name}=category or --kind {column.name}=text."
            )
        if column.column_type in ("id", "constant"):
            reasons[column.name] = column.type_reason
        elif column.missing_count == len(table):
            reasons[column.name] = "empty"
    paradata, sampling_weights = _find_survey_columns(table, options)
    for names, role in [
        (paradata, "describes the response"),
        (sampling_weights, "a sampling weight"),
    ]:
        reasons = dict.fromkeys(names, role) | reasons
    sparse = [
        column
        for column in list_remaining()
        if column.missing_count > _MAX_MISSING_FRACTION * len(table)
        and column.name not in requested
    ]
    if len(sparse) < len(list_remaining()) and options.scale and table.matrix is None:
        reasons |= {
            column.name: f"{column.missing_count / len(table):.0%} of it is missing"
            for column in sparse
        }

    time_columns = [column for column in table.columns.values() if _is_clock_time(column)]
    time_indices = [
        column
        for column in list_remaining()
        if column.name not in requested and _is_time_index(column, bool(time_columns))
    ]
    if time_indices:
        time_indices += [
            c for c in list_remaining() if c in time_columns and c.name not in requested
        ]
    if len(time_indices) < sum(column.column_type != "text" for column in list_remaining()):
        reasons |= {
            column.name: "the time of each reading; name it in --columns to use it"
            for column in time_indices
        }

    text_columns = [column for column in list_remaining() if column.column_type == "text"]
    other_columns = [column for column in list_remaining() if column.column_type != "text"]
    if not chosen and _is_document_table(text_columns, other_columns):
        reasons |= {
            column.name: "the table is grouped by its text"
            for column in other_columns
            if column.name not in requested
        }
        text_columns = []
    reasons |= {
        column.name: f"{column.type_reason}; name it in --columns to use it"
        for column in text_columns
        if column.name not in requested
    }

    if options.is_series:
        reasons |= find_non_series_columns(list_remaining(), options)
    if metric == "haversine":
        coordinates = [
            column for column in list_remaining() if column.column_type == "location"
        ] or list_remaining()
        if len(coordinates) != 2 or any(
            column.column_type not in ("location", "number") for column in coordinates
        ):
            raise InputError(
                "The great-circle metric needs one latitude and one longitude, in degrees. "
                "Name the two with --columns."
            )
        reasons |= {
            column.name: "not part of the location"
            for column in list_remaining()
            if column not in coordinates
        }
    elif metric in PROFILE_METRICS:
        column_types = {column.column_type for column in list_remaining()}
        compared_type = "vector" if "vector" in column_types else "number"
        reasons |= {
            column.name: f"the {metric} metric compares {compared_type}s only"
            for column in (list_remaining() if compared_type in column_types else ())
            if column.column_type != compared_type and column.name not in requested
        }
    return reasons


def report_survey_columns(table: Table, options: TableOptions) -> list[Diagnostic]:
    """Report the paradata that is excluded, and suggest a sampling weight as `row_weight`."""
    paradata, sampling_weights = _find_survey_columns(table, options)
    diagnostics = []
    if paradata and not options.columns:
        code = DiagnosticCode.PARADATA_COLUMNS
        diagnostics.append(Diagnostic(code, listed_columns=tuple(paradata)))
    complete = [name for name in sampling_weights if not table.columns[name].missing_count]
    if complete and not options.row_weight:
        code = DiagnosticCode.ROW_WEIGHT_SUGGESTED
        diagnostics.append(Diagnostic(code, arguments=(complete[0],)))
    return diagnostics


def build_no_columns_error(reasons: dict[str, str]) -> InputError:
    details = format_list([f"{name} ({reason})" for name, reason in reasons.items()])
    return InputError(
        f"No column is left to cluster: {details}. Select some with --columns, or set their --kind."
    )


def _find_survey_columns(table: Table, options: TableOptions) -> tuple[list[str], list[str]]:
    """Return the paradata and the sampling weights, except the columns that `options` mention."""
    if table.matrix is not None or table.schema.rfm_spec or options.is_series:
        return [], []
    mentioned = {*options.columns, *options.weights, *options.ignore, *options.describe}
    paradata, weights = (
        [name for name in find(table.columns) if name not in mentioned]
        for find in (find_paradata, find_sampling_weights)
    )
    return paradata, weights


def _is_clock_time(column: Column) -> bool:
    return column.parse_spec.cycle == TIME_OF_DAY and column.parse_spec.cell_format == "clock"


def _is_time_index(column: Column, has_time_column: bool) -> bool:
    """Test for evenly spaced sub-daily timestamps, which only index the rows.

    `has_time_column` indicates that another column holds the time of day.
    """
    if column.column_type != "date":
        return False
    values = column.values
    if not (has_time_column or (values > np.floor(values)).any()):
        return False
    timestamps, counts = np.unique_counts(values[~np.isnan(values)])
    if len(timestamps) < _MIN_TIME_INDEX_LENGTH:
        return False
    intervals = np.diff(timestamps)
    is_regular = np.isclose(intervals, np.median(intervals), rtol=0.1, atol=0) & (
        counts[1:] == np.median(counts)
    )
    return bool(is_regular.mean() > 0.9)


def _is_document_table(text_columns: list[Column], other_columns: list[Column]) -> bool:
    """Test whether the text is the table's content and the other columns are metadata."""
    if any(column.column_type == "vector" for column in other_columns):
        return False  # The vector probably embeds the text.
    word_count = sum(column.mean_word_count for column in text_columns)
    measurement_count = sum(
        column.column_type in ("number", "location") for column in other_columns
    )
    if word_count >= _MIN_LONG_DOCUMENT_WORDS:
        return measurement_count <= 2 and len(other_columns) <= 5
    return bool(word_count) and (
        not other_columns
        or (word_count >= _MIN_DOCUMENT_WORDS and len(other_columns) <= 2 and not measurement_count)
    )
