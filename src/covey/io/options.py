"""User options for reading and preprocessing a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from math import inf
from numbers import Integral, Real

from covey.errors import InputError

AGGREGATES = ("sum", "mean", "count", "last")
PROFILE_METRICS = ("cosine", "correlation", "precomputed")  # These use unscaled values.
COLUMN_TYPES = (
    *("number", "category", "ordinal", "multilabel", "date", "cyclic", "location", "vector"),
    *("text", "id", "constant"),
)


@dataclass(frozen=True)
class TableOptions:
    """Reading and preprocessing options. Each field is also a flag, such as `--day-first`.

    None means that the value is inferred from the data.
    """

    columns: tuple[str, ...] = ()  # If not empty, the only feature columns.
    ignore: tuple[str, ...] = ()
    describe: tuple[str, ...] = ()  # Profiled per cluster, but not used as features.
    weights: Mapping[str, float] = field(default_factory=dict)  # 2 counts a column twice.
    kinds: Mapping[str, str] = field(default_factory=dict)  # Or "ordinal:low<mid<high".
    row_weight: str | None = None
    scale: bool = True
    metric: str | None = None
    series: bool = False  # Compare the shape that each row's numbers form.
    window: str | None = None  # For DTW: a number of columns, or a percentage of them.

    encoding: str | None = None
    separator: str | None = None  # One character, "tab" or "space".
    header: bool | None = None
    survey_header: bool | None = None  # False disables the detection of a survey export's header.
    skip_rows: int | None = None  # Rows above the header, or above the data if there is none.
    sheet: str | None = None
    decimal: str | None = None  # "." or ","
    day_first: bool | None = None
    missing: tuple[str, ...] = ()  # Additional missing-value tokens.
    keep_sentinels: bool = False  # Treat codes such as -999 as real values.

    per: str | None = None  # Aggregate transactions to one row per value of this column.
    date_column: str | None = None
    order_column: str | None = None
    amount_column: str | None = None
    quantity_column: str | None = None
    price_column: str | None = None
    product_column: str | None = None
    discount_column: str | None = None
    cost_column: str | None = None
    profit_column: str | None = None
    pivot: tuple[str, ...] = ()  # Columns whose labels divide each customer's spend into shares.
    aggregate: Mapping[str, str] = field(default_factory=dict)  # One of AGGREGATES, by column.
    reference_date: str | None = None  # YYYY-MM-DD. Defaults to the last transaction date.
    allow_short_log: bool = False  # Accept a much shorter period than in training.

    text_encoder: str | None = None  # "minilm", a Hugging Face model id, or a directory.

    @property
    def is_series(self) -> bool:
        """Whether each row is a series, as DTW implies."""
        return self.series or (self.metric or "").lower().partition(":")[0] == "dtw"

    def __post_init__(self) -> None:
        for name in ("columns", "ignore", "describe", "pivot", "missing"):
            setting = getattr(self, name)
            items = (
                () if setting is None else [setting] if isinstance(setting, str | Real) else setting
            )
            object.__setattr__(self, name, tuple(map(str, items)))
        for name in ("weights", "aggregate", "kinds"):
            pairs = dict(getattr(self, name) or {}).items()
            object.__setattr__(self, name, {str(column): value for column, value in pairs})
        for name in (option.name for option in fields(self) if option.type == str | None):
            if (setting := getattr(self, name)) is not None:  # Column labels may be integers.
                object.__setattr__(self, name, str(setting))
        for column, weight in self.weights.items():
            if not isinstance(weight, Real) or not 0 <= weight < inf:
                raise InputError(f"--weight {column}={weight} must be a finite number >= 0.")
        for column, column_type in self.kinds.items():
            has_argument = str(column_type).startswith(("ordinal:", "cyclic:", "multilabel:"))
            if column_type not in COLUMN_TYPES and not has_argument:
                raise InputError(
                    f"--kind {column}={column_type} is not one of {', '.join(COLUMN_TYPES)}."
                )
        for column, aggregate in self.aggregate.items():
            if aggregate not in AGGREGATES:
                raise InputError(
                    f"--aggregate {column}={aggregate} is not one of {', '.join(AGGREGATES)}."
                )
        if not isinstance(self.series, bool):
            raise InputError(f"series must be True or False, not {self.series!r}.")
        if self.window is not None and (self.metric or "").lower() != "dtw":
            raise InputError(f"--window {self.window} requires --metric dtw.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.skip_rows is not None and not (
            isinstance(self.skip_rows, Integral) and self.skip_rows >= 0
        ):
            raise InputError(f"--skip-rows must be an integer >= 0, not {self.skip_rows}.")
