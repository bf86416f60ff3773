"""Readers for SPSS, Stata and SAS files, through pyreadstat, and for ARFF, through liac-arff."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from covey.errors import InputError
from covey.io import limits
from covey.io.dataframes import format_cell, read_object
from covey.io.options import TableOptions
from covey.io.raw_table import RawTable
from covey.io.text_normalization import normalize_text

_MAX_ANCHORS = 3
_MIN_LABELED_FRACTION = 0.5
# liac-arff has no date type, and Covey infers dates from text.
_ARFF_DATE = re.compile(r"""(?im)^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)date\b.*$""")


def read_statistics_file(
    data: bytes, name: str, program: str, reader_name: str, options: TableOptions
) -> RawTable:
    """Read `data` with pyreadstat's `reader_name`. Declared missing values become blank."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"{name} is from {program}, and needs the stats extra: pip install 'covey[stats]'. "
            "Or save the table as CSV or Parquet."
        ) from None
    encoding: dict[str, Any] = {"encoding": options.encoding} if options.encoding else {}
    try:
        columns, metadata = getattr(pyreadstat, reader_name)(
            io.BytesIO(data), output_format="dict", **encoding
        )
        label_sets, missing_ranges = metadata.value_labels, {}
        if reader_name == "read_sav":  # The ranges are reported only if they are not applied.
            missing_ranges = pyreadstat.read_sav(
                io.BytesIO(data),
                metadataonly=True,
                user_missing=True,
                output_format="dict",
                **encoding,
            )[1].missing_ranges
        if program == "SAS" and (catalog := _find_sas_catalog(Path(name))):
            label_sets = pyreadstat.read_sas7bcat(catalog, output_format="dict")[1].value_labels
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        ValueError,
        OverflowError,
    ) as error:
        raise InputError(
            f"{name} cannot be read as {program}: {str(error).rstrip('.')}. "
            "Save it again, or pass --encoding."
        ) from None
    limits.validate_column_count(len(columns))
    value_labels, orders = {}, {}
    for column, values in columns.items():
        labels = label_sets.get(metadata.variable_to_label.get(column), {})
        ranges: Any = missing_ranges.get(column, ())
        labels = {
            code: normalize_text(text)
            for code, text in labels.items()
            if text.strip()
            and (
                isinstance(code, str) == metadata.readstat_variable_types[column].startswith("str")
            )
            and not any(item["lo"] <= code <= item["hi"] for item in ranges)
        }
        measure = metadata.variable_measure.get(column)
        if not _are_categories(values, labels, measure == "nominal"):
            value_labels[column] = {format_cell(code): text for code, text in labels.items()}
            continue
        columns[column] = [labels.get(value, value) for value in values]
        if measure == "ordinal":
            codes = {*labels, *(value for value in values if format_cell(value))}
            orders[column] = tuple(
                dict.fromkeys(format_cell(labels.get(x, x)) for x in sorted(codes))
            )
    table = _build_table(columns, options)
    table_names = dict(zip(columns, table.names, strict=True))
    titles = metadata.column_names_to_labels
    table.titles = {table_names[key]: normalize_text(titles.get(key) or "") for key in columns}
    table.declared_orders = {table_names[key]: order for key, order in orders.items()}
    table.value_labels = {table_names[key]: item for key, item in value_labels.items() if item}
    return table


def read_arff(text: str, name: str, options: TableOptions) -> RawTable:
    """Read dense or sparse ARFF. An attribute with numbers for its nominal values is a category."""
    import arff

    try:
        dataset = arff.loads(_ARFF_DATE.sub(r"\1string", text))
    except (arff.ArffException, ValueError, IndexError) as error:
        raise InputError(f"{name} is not valid ARFF: {error}") from None
    names = [attribute for attribute, _ in dataset["attributes"]]
    columns = zip(*dataset["data"], strict=True) if dataset["data"] else [()] * len(names)
    table = _build_table(dict(zip(names, columns, strict=True)), options)
    table.declared_types = {
        column: "category"
        for column, (_, levels) in zip(table.names, dataset["attributes"], strict=True)
        if isinstance(levels, list) and len(levels) > 2 and all(map(str.isdigit, levels))
    }
    return table


def _build_table(columns: Mapping[str, Sequence[Any]], options: TableOptions) -> RawTable:
    table = read_object(columns, options)
    assert isinstance(table, RawTable)
    return table


def _find_sas_catalog(path: Path) -> Path | None:
    """Return the catalog beside `path`, in which SAS stores the value labels."""
    candidates = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next(filter(Path.is_file, candidates), None) if path.is_file() else None


def _are_categories(values: Sequence[Any], labels: Mapping[Any, str], is_nominal: bool) -> bool:
    """Test whether `labels` name a variable's values, not just a scale's ends or a few codes."""
    if len(labels) < 2:
        return False
    if is_nominal or any(isinstance(code, str) for code in labels):
        is_enumerated = True
    else:
        # Missing codes such as 98 and 99 are adjacent too, so only the lowest run counts.
        codes = sorted(code for code in labels if code >= 0) or sorted(labels)
        is_enumerated = len(codes) > 2 * _MAX_ANCHORS or codes[0] + 1 in labels
    observed = [value for value in values if value is not None and value == value]
    labeled_count = sum(value in labels for value in observed)
    return is_enumerated and labeled_count >= _MIN_LABELED_FRACTION * len(observed)
