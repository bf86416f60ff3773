"""The option table, shared by the command line, `covey.cluster` and the repeat command.

`covey --help` imports this module, so it must not import NumPy or Numba.
"""

import csv
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from types import GenericAlias
from typing import Any, Literal

from covey.errors import InputError
from covey.methods.registry import METHODS, MethodOption

# Where a value goes: a field of RunConfig, a field of TableOptions, RunConfig.options, a keyword of
# `covey.cluster` that is not stored in the model, or the code that writes the output.
type Target = Literal["run", "table", "method", "execution", "output"]

_LIST, _TEXT_PAIRS, _NUMBER_PAIRS = tuple[str, ...], dict[str, str], dict[str, float]
_MAX_COUNT = 10**15
# SQLGlot's names. The first is the default.
SQL_DIALECTS = ("duckdb", "sqlite", "postgres", "bigquery", "snowflake", "spark")
_METRICS = (
    *("euclidean", "manhattan", "cosine", "correlation"),
    *("great-circle", "hamming", "gower", "dtw"),
)
RADIUS_OPTIONS = ("eps", "bandwidth", "height")  # Each is a number, or a length such as "500m".


@dataclass(frozen=True)
class OptionSpec:
    """An option's Python keyword, type and command-line syntax."""

    name: str  # The keyword, and the key in a saved model's `settings`: part of the model format.
    value_type: type | GenericAlias
    metavar: str
    help: str
    target: Target = "table"
    custom_flags: tuple[str, ...] = ()  # For a flag that is not `name` with hyphens.
    is_negatable: bool = False  # Whether the command line also accepts `negated_flag`.
    # Must be set if the value can name an input file, or another path, address or hub model.
    # The app takes an upload for a "file", and only one of `choices` for a "location".
    resource: Literal["file", "location"] | None = None
    choices: tuple[str, ...] = ()  # The values that the app offers. The command may accept more.

    @property
    def flags(self) -> tuple[str, ...]:
        return self.custom_flags or ("--" + self.name.replace("_", "-"),)

    @property
    def negated_flag(self) -> str:
        return "--no-" + self.flags[0].removeprefix("--")

    @property
    def is_repeatable(self) -> bool:
        return isinstance(self.value_type, GenericAlias)

    def parse_argument(self, argument: Any) -> Any:
        """Convert a command-line value, a list of strings if repeatable, to the keyword's value."""
        if isinstance(argument, int) and argument > _MAX_COUNT and self.name != "seed":
            raise InputError(f"{self.flags[0]} {argument} is too large for any table.")
        if not self.is_repeatable:
            return argument
        rows = csv.reader(argument, skipinitialspace=True)
        items = tuple(item.strip() for row in rows for item in row if item)
        return items if self.value_type == _LIST else self._parse_pairs(items)

    def format_arguments(self, value: Any) -> list[str]:
        """Return the command-line arguments that set the keyword to `value`."""
        flag = self.flags[0]
        if isinstance(value, bool):
            return [flag] if value else [self.negated_flag] * self.is_negatable
        if isinstance(value, Mapping):
            return [text for key, item in value.items() for text in (flag, f"{key}={item}")]
        if isinstance(value, tuple):
            return [flag, ",".join(map(_quote_list_item, value))]
        return [flag, str(value)]

    def _parse_pairs(self, items: tuple[str, ...]) -> dict[str, str] | dict[str, float]:
        usage, pairs = f"{self.flags[0]} {self.metavar}", {}
        for item in items:
            key, separator, value = item.rpartition("=")
            if not separator:
                raise InputError(f"Expected a pair, as in {usage}, not {item!r}.")
            pairs[key.strip()] = value.strip()
        if self.value_type == _TEXT_PAIRS:
            return pairs
        try:
            return {key: float(value) for key, value in pairs.items()}
        except ValueError as error:
            raise InputError(f"Expected a number, as in {usage}: {error}.") from None


def _build_method_options() -> tuple[OptionSpec, ...]:
    """Return a spec for each option in the method registry."""
    method_names: dict[MethodOption, list[str]] = {}
    for method in METHODS.values():
        for option in method.options:
            method_names.setdefault(option, []).append(method.name)
    return tuple(
        OptionSpec(
            option.name,
            str if option.name in RADIUS_OPTIONS else option.value_type,
            "X",
            f"{option.help}{' For locations: 500m or 2km.' * (option.name in RADIUS_OPTIONS)} "
            f"({', '.join(names)})",
            "method",
            ("--steps",) if option.name == "trace" else (),
        )
        for option, names in method_names.items()
    )


CLUSTERING_OPTIONS = (
    OptionSpec(
        "k",
        str,
        "N",
        "The number of clusters, or a range such as 3-8. Selected by default.",
        "run",
        ("-k", "--k"),
    ),
    OptionSpec(
        "method",
        str,
        "NAME",
        f"auto (the default), {', '.join(METHODS)}.",
        "run",
        choices=tuple(METHODS),
    ),
    OptionSpec("columns", _LIST, "A,B", "Use only these columns."),
    OptionSpec("ignore", _LIST, "A,B", "Exclude these columns."),
    OptionSpec("describe", _LIST, "A,B", "Profile these columns without clustering on them."),
    OptionSpec("weights", _NUMBER_PAIRS, "A=2", "A column's weight.", custom_flags=("--weight",)),
    OptionSpec(
        "kinds",
        _TEXT_PAIRS,
        "A=KIND",
        "A column's type: number, category, ordinal, multilabel, date, cyclic, location, vector, "
        "text or id.",
        custom_flags=("--kind",),
    ),
    OptionSpec("row_weight", str, "A", "The column that holds each row's weight."),
    OptionSpec("per", str, "COLUMN", "Aggregate transactions to one row per value of this column."),
    OptionSpec("pivot", _LIST, "A,B", "With --per: add the share of spend on each label."),
    OptionSpec("aggregate", _TEXT_PAIRS, "A=sum", "With --per: add a sum, mean, count or last."),
    OptionSpec("metric", str, "NAME", f"{', '.join(_METRICS)}.", choices=_METRICS),
    OptionSpec("series", bool, "", "Cluster rows by the shape of their numbers, not their level."),
    OptionSpec("window", str, "N", "The largest shift under dtw: columns, or a share such as 10%."),
    OptionSpec("scale", bool, "", "--no-scale uses numbers unchanged.", is_negatable=True),
    OptionSpec("min_size", int, "ROWS", "The minimum cluster size.", "run"),
    OptionSpec("max_size", int, "ROWS", "The maximum cluster size.", "run"),
    OptionSpec("balance_by", str, "A", "Give each cluster the same total of this column.", "run"),
    OptionSpec("contiguous", bool, "", "Make each cluster one district on the map.", "run"),
    OptionSpec("known_labels", str, "A", "A column that labels a few rows, to guide.", "run"),
    OptionSpec("seed", int, "N", "The same seed gives the same result.", "run"),
    OptionSpec(
        "like",
        str,
        "MODEL",
        "Refit with a model's options, cluster ids and names.",
        "run",
        resource="file",
    ),
    OptionSpec("keep_rows", bool, "", "Store rows in the model if it needs them.", "execution"),
    OptionSpec(
        "reveal", _LIST, "A,B", "Show these columns' labels, even if they may be names.", "run"
    ),
    OptionSpec("reveal_rows", bool, "", "Show the values of single rows and tiny clusters.", "run"),
    OptionSpec(
        "sql_dialect",
        str,
        "NAME",
        f"The dialect of score.sql: {', '.join(SQL_DIALECTS)}.",
        "run",
        choices=SQL_DIALECTS,
    ),
    OptionSpec(
        "dictionary",
        str,
        "FILE",
        "A table of headings and labels, for names.",
        "run",
        resource="file",
    ),
    OptionSpec(
        "text_encoder",
        str,
        "NAME",
        "A sentence encoder for documents, such as minilm.",
        resource="location",
        choices=("minilm",),
    ),
    OptionSpec("keep_sentinels", bool, "", "Treat codes such as -999 as real values."),
)
METHOD_OPTIONS = _build_method_options()
READ_OPTIONS = (
    OptionSpec("encoding", str, "NAME", "The file's text encoding."),
    OptionSpec("separator", str, "X", "The field delimiter: one character, tab or space."),
    OptionSpec("header", bool, "", "Whether the first row names the columns.", is_negatable=True),
    OptionSpec(
        "survey_header",
        bool,
        "",
        "Whether to detect the header rows of Qualtrics and SurveyMonkey.",
        is_negatable=True,
    ),
    OptionSpec("skip_rows", int, "N", "The number of rows above the header."),
    OptionSpec("sheet", str, "NAME", "The worksheet to read."),
    OptionSpec("decimal", str, "X", "The decimal separator: . or ,", choices=(".", ",")),
    OptionSpec("day_first", bool, "", "Whether 01/02/2024 is in February.", is_negatable=True),
    OptionSpec("missing", _LIST, "X,Y", "Additional strings that denote a missing value."),
    OptionSpec("reference_date", str, "YYYY-MM-DD", "The date from which --per counts recency."),
    OptionSpec(
        "memory",
        str,
        "SIZE",
        "The memory budget, such as 2GB. A larger table is read in chunks.",
        "execution",
    ),
    OptionSpec(
        "dask",
        str,
        "ADDRESS",
        "Process the chunks on a Dask scheduler's workers, or on local ones.",
        "execution",
        resource="location",
    ),
)
TRANSACTION_OPTIONS = tuple(
    OptionSpec(f"{role}_column", str, "A", f"The transactions' {role} column, for --per.")
    for role in (
        *("date", "order", "amount", "quantity", "price"),
        *("product", "discount", "cost", "profit"),
    )
)
ASSIGNMENT_OPTIONS = (
    OptionSpec(
        "allow_short_log", bool, "", "Accept transactions from a much shorter period than training."
    ),
)
OUTPUT_OPTIONS = (
    OptionSpec(
        "out",
        str,
        "DIR",
        "The output directory. Named after FILE by default.",
        "output",
        resource="location",
    ),
    OptionSpec("overwrite", bool, "", "Replace the run in the output directory.", "output"),
    OptionSpec(
        "format",
        str,
        "FORMAT",
        "The labels file's format: csv, parquet (the default if read in chunks) or xlsx.",
        "output",
        choices=("csv", "xlsx", "parquet"),
    ),
    OptionSpec(
        "earlier", str, "LABELS", "Compare with an earlier labels file.", "output", resource="file"
    ),
    OptionSpec("id_column", str, "A", "The row identifier, for --earlier.", "output", ("--id",)),
    OptionSpec("json", bool, "", "Print only the summary, as JSON.", "output"),
)
OPTIONS = {
    option.name: option
    for option in (
        *CLUSTERING_OPTIONS,
        *METHOD_OPTIONS,
        *READ_OPTIONS,
        *TRANSACTION_OPTIONS,
        *ASSIGNMENT_OPTIONS,
        *OUTPUT_OPTIONS,
    )
}


def select_options(keywords: Mapping[str, Any], *targets: Target) -> dict[str, Any]:
    """Return the entries of `keywords` whose option has one of `targets`."""
    return {name: value for name, value in keywords.items() if OPTIONS[name].target in targets}


def parse_sql_dialect(name: object) -> str:
    """Return the item of `SQL_DIALECTS` for a name such as "PostgreSQL" or "Spark SQL"."""
    key = "".join(filter(str.isalpha, str(name).lower()))
    if (key := {"postgresql": "postgres", "sparksql": "spark"}.get(key, key)) not in SQL_DIALECTS:
        raise InputError(
            f"There is no SQL dialect {name!r}. Choose from {', '.join(SQL_DIALECTS)}."
        )
    return key


def format_options(keywords: Mapping[str, Any]) -> str:
    """Format `keywords` as shell-quoted command-line flags."""
    return shlex.join(
        text for name, value in keywords.items() for text in OPTIONS[name].format_arguments(value)
    )


def _quote_list_item(item: str) -> str:
    """Quote an item of a comma-separated list as in CSV, if it contains a comma or a quote."""
    return '"' + item.replace('"', '""') + '"' if "," in item or '"' in item else item
