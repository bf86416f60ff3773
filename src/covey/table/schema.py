"""The typed table, its columns, and the schema that parses new rows identically."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.io.options import AGGREGATES, COLUMN_TYPES
from covey.io.raw_table import RawTable
from covey.io.text_normalization import normalize_label
from covey.table.option_sets import OptionSets
from covey.utils.diagnostics import Diagnostic

if TYPE_CHECKING:
    from covey.table.transactions.purchases import Purchases

BASKET_MEASURES = ("basket_size", "average_price", "discount_share")


@dataclass(frozen=True)
class ParseSpec:
    """How a column was parsed, so that new rows are parsed identically."""

    name: str
    column_type: str
    cell_format: str = "words"  # "number", "date", "clock", "vector" or "words".
    decimal_separator: str = ""  # Only for numbers stored as text.
    date_order: str = ""  # "dmy" or "mdy", unless the year comes first.
    sentinels: tuple[float, ...] = ()
    # Field delimiter of the file in which `decimal_separator` was found.
    delimiter: str = ""
    unit: str = ""  # Currency, percent sign or other unit in the cells.
    coordinate_pair: tuple[str, ...] = ()  # Latitude and longitude column names of a location.
    case_sensitive: bool = False  # Whether labels such as Aa and aa are distinct.
    # Cells such as "NA" and "Na" that are labels rather than missing. None if not recorded.
    literal_labels: tuple[str, ...] | None = None
    durations_in_days: bool = False  # If False, a Parquet duration is its stored integer.
    is_checkbox: bool = False  # A category that is "no" where blank, and otherwise "yes".
    masks_nonresponse: bool = False  # Whether answers such as "Don't know" are missing.
    option_separator: str = ""  # Of a multilabel column.
    vector_length: int = 0
    cycle: str = ""  # Of a cyclic column: a key of `cycles.PERIODS`, or "" for plain numbers.
    period: float = 0  # Of a cyclic column.

    def __post_init__(self) -> None:
        if self.column_type not in COLUMN_TYPES or self.decimal_separator not in ("", ".", ","):
            raise ValueError(
                f"Column {self.name!r} has an invalid column_type={self.column_type!r} or "
                f"decimal_separator={self.decimal_separator!r}."
            )


@dataclass(frozen=True)
class Pivot:
    """How the labels of a transaction column divide each customer's spend into shares."""

    column: str
    share_columns: tuple[str, ...]
    label_digests: tuple[str, ...]  # Of each normalized label in the training table.
    share_indices: tuple[int, ...]  # By label: the index in `share_columns`, or -1 for none.
    is_reduced: bool  # Whether each share is of a set of labels that the same customers buy.

    def __post_init__(self) -> None:
        if len(self.share_indices) != len(self.label_digests) or not all(
            -1 <= index < len(self.share_columns) for index in self.share_indices
        ):
            raise ValueError(f"The pivot of {self.column!r} has invalid share_indices.")


@dataclass(frozen=True)
class RfmSpec:
    """The transaction columns that yield recency, orders and spend. "" means no such column."""

    customer_column: str
    date_column: str
    order_column: str
    amount_column: str
    quantity_column: str
    price_column: str
    extra_columns: tuple[str, ...]  # Also aggregated per customer.
    parse_specs: tuple[ParseSpec, ...]
    period_days: float  # Length of the training period.
    window_days: int = 0  # Of a longer table, only this many last days are scored. 0 is no limit.
    units_column: str = ""  # The quantity, even if it is not a factor of spend.
    discount_column: str = ""
    basket_measures: tuple[str, ...] = ()  # Of BASKET_MEASURES.
    aggregates: tuple[str, ...] = ()  # One of AGGREGATES per extra column. Empty in format 1.
    pivots: tuple[Pivot, ...] = ()

    def __post_init__(self) -> None:
        types = {spec.name: spec.column_type for spec in self.parse_specs}
        names = {self.discount_column, self.units_column, *(pivot.column for pivot in self.pivots)}
        if not (
            types.keys() >= names - {""} | {*self.extra_columns}
            and {*self.basket_measures} <= {*BASKET_MEASURES}
            and (self.discount_column or "discount_share" not in self.basket_measures)
            and all(
                aggregate in (AGGREGATES if types[name] == "number" else ("count", "last"))
                for name, aggregate in self.extra_aggregates.items()
            )
        ):
            raise ValueError("The aggregates do not match the transaction columns.")

    @property
    def has_spend(self) -> bool:
        return bool(self.amount_column or self.price_column)

    @property
    def extra_aggregates(self) -> dict[str, str]:
        """The aggregate of each extra column. Format 1 takes the mean of a number."""
        numbers = {spec.name for spec in self.parse_specs if spec.column_type == "number"}
        defaults = ("mean" if name in numbers else "last" for name in self.extra_columns)
        return dict(zip(self.extra_columns, self.aggregates or defaults, strict=True))

    @property
    def share_columns(self) -> tuple[str, ...]:
        return tuple(name for pivot in self.pivots for name in pivot.share_columns)


@dataclass(frozen=True)
class Schema:
    """Everything that `load_table` needs to parse new rows like the training rows."""

    parse_specs: tuple[ParseSpec, ...]
    has_header: bool = True
    missing_tokens: tuple[str, ...] = ()
    rfm_spec: RfmSpec | None = None
    array_column_count: int = 0  # Nonzero for an array, whose columns are positional.
    detects_survey_header: bool = False  # Detection changes an export's column names.


@dataclass(frozen=True, eq=False)
class Column:
    """A parsed column with its inferred type."""

    parse_spec: ParseSpec
    data: Any  # Parsed values; None for text and non-numeric ids.
    missing_count: int
    get_texts: Callable[[], list[str]]  # Returns the raw cells, with "" for missing.
    levels: tuple[str, ...] = ()
    type_reason: str = ""  # Why the type is id, text or constant.
    mean_word_count: float = 0  # Per non-empty cell of a text column.
    title: str = ""  # The question or the checkbox label, if the name is only a code such as Q5_1.
    options: OptionSets | None = None  # Of a multilabel column.
    # After aggregation, where `data` has each customer's mean: the sum of their transactions.
    transaction_sums: Floats | None = None

    @property
    def name(self) -> str:
        return self.parse_spec.name

    @property
    def column_type(self) -> str:
        return self.parse_spec.column_type

    def normalize_label(self, label: str) -> str:
        """Return the canonical form shared by all variants of `label`."""
        return normalize_label(label, self.parse_spec.case_sensitive)

    @cached_property
    def level_counts(self) -> Ints:
        """The row count of each level."""
        return np.bincount(self.values + 1, minlength=len(self.levels) + 1)[1:]

    def get_options(self) -> OptionSets:
        assert self.options is not None
        return self.options

    @property
    def coordinate_axis(self) -> str:
        """The axis of a location column, "latitude" or "longitude"; otherwise ""."""
        pair = self.parse_spec.coordinate_pair
        return "" if not pair else "latitude" if pair[0] == self.name else "longitude"

    @property
    def values(self) -> Any:
        """float64 with NaN for missing (dates are days since 1970), or int32 codes with -1.

        A vector column has the shape (row_count, vector_length).
        """
        if self.data is None or self.data.dtype == np.int32:
            return self.data
        return self.data.astype(np.float64, copy=False)


@dataclass(frozen=True, eq=False)
class Table:
    """Typed columns, with the diagnostics from reading them."""

    columns: dict[str, Column]
    row_count: int
    diagnostics: tuple[Diagnostic, ...]
    schema: Schema
    # Lazy, so that an array is converted to raw cells only on demand.
    get_raw_table: Callable[[], RawTable] = field(repr=False)
    matrix: Floats | None = field(default=None, repr=False)  # The source, if it was an array.
    purchases: Purchases | None = field(default=None, repr=False)  # If the rows are aggregated.

    def __len__(self) -> int:
        return self.row_count
