"""The choice of aggregates from the options, and the options' meaning before and after them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from covey.errors import InputError
from covey.io.options import TableOptions
from covey.io.text_normalization import find_name, has_any_word, require_name
from covey.table.schema import BASKET_MEASURES, ParseSpec, Pivot, RfmSpec, Table
from covey.table.transactions import columns
from covey.table.transactions.columns import ROLE_TYPES, PricingColumns
from covey.utils.formatting import format_list

RFM_MEASURES = ("recency", "orders", "spend")
_AMOUNT_WORDS = (
    "amount amt revenue sales spend spent total turnover value paid payment profit margin cost "
    "costs cogs charges fee fees tax vat shipping freight refund quantity qty units items"
)
# A column describes the customer, not the transaction, if it varies for fewer customers.
_MIN_VARYING_FRACTION = 0.05
_MIN_MEDIAN_UNITS = 10
_MAX_DISTINCT_FRACTION = 0.6  # Of texts that are labels rather than documents.


@dataclass(frozen=True)
class AggregationPlan:
    """What to compute from a transaction table. In training, the pivots are not fitted yet."""

    spec: RfmSpec
    pricing_columns: PricingColumns = field(default_factory=PricingColumns)
    profiled_columns: tuple[str, ...] = ()  # Labels to compare between clusters, with no shares.

    @property
    def item_columns(self) -> tuple[str, ...]:
        """The columns for which clusters are compared by what they buy. Pivots come first."""
        return (*(pivot.column for pivot in self.spec.pivots), *self.profiled_columns)

    @property
    def label_columns(self) -> tuple[str, ...]:
        names = dict.fromkeys([*self.item_columns, self.pricing_columns.product])
        return tuple(filter(None, names))


def validate_no_transaction_options(options: TableOptions) -> None:
    """Raise if an option that has no meaning without `per` is set."""
    for name in ("pivot", "aggregate", "product_column"):
        if getattr(options, name):
            raise InputError(
                f"--{name.replace('_', '-')} applies to transactions that are aggregated per "
                "customer. Also pass --per with the customer column."
            )


def build_transaction_options(
    options: TableOptions, names: Collection[str], rfm_spec: RfmSpec | None
) -> TableOptions:
    """Return the options for typing the transaction columns, with their exact `names`.

    `columns` and `describe` keep only transaction columns, and `weights` are merged into `columns`.
    """

    def match_names(requested: Collection[str]) -> tuple[str, ...]:
        requested = [name for name in requested if name.casefold() not in RFM_MEASURES]
        matches = (find_name(name, names) for name in requested)
        return tuple(dict.fromkeys(name for name in matches if name and name != customer))

    customer = require_name(
        rfm_spec.customer_column if rfm_spec else options.per or "", names, "--per"
    )
    pivot = tuple(dict.fromkeys(require_name(name, names, "--pivot") for name in options.pivot))
    aggregate = {
        require_name(name, names, "--aggregate"): function
        for name, function in options.aggregate.items()
    }
    column_types = {
        match: column_type
        for name, column_type in options.kinds.items()
        if (match := find_name(name, names))
    }
    column_types |= {name: "number" for name in aggregate if aggregate[name] in ("sum", "mean")}
    roles: dict[str, Any] = {}
    for role, column_type in ROLE_TYPES.items():
        if requested := getattr(options, f"{role}_column"):
            roles[f"{role}_column"] = name = require_name(requested, names, f"--{role}-column")
            if name == customer:
                raise InputError(f"{name!r} cannot be in both --per and --{role}-column.")
            column_types |= {name: column_type} if column_type else {}
    return replace(
        options,
        **roles,
        per=customer,
        pivot=pivot,
        aggregate=aggregate,
        kinds=column_types | {customer: "id"},
        columns=match_names([*options.columns, *options.weights]),
        describe=match_names([*options.describe, *filter(None, [options.row_weight])]),
        ignore=tuple(match for name in options.ignore if (match := find_name(name, names))),
        weights={},
        row_weight=None,
        scale=True,
        keep_sentinels=True,  # A quantity of -1 is a return.
    )


def expand_pivoted_columns(
    options: TableOptions, names: Collection[str], spec: RfmSpec
) -> TableOptions:
    """Replace each pivoted column in `options` by its shares among the aggregated `names`."""
    shares = {pivot.column: pivot.share_columns for pivot in spec.pivots}
    excluded = {find_name(name, names) for name in (*options.ignore, *options.describe)}

    def expand_name(name: str) -> tuple[str, ...]:
        if name in names or (match := find_name(name, shares)) is None:
            return (name,)
        return tuple(share for share in shares[match] if share not in excluded)

    requested = (*options.columns, *options.pivot) if options.columns else ()
    selected = tuple(dict.fromkeys(item for name in requested for item in expand_name(name)))
    if requested and not selected:
        raise InputError(
            f"The labels of {format_list(shares)} are bought together no more than by chance, so "
            "--columns leaves nothing to cluster. Pivot a column with fewer labels, or omit "
            "--columns."
        )
    return replace(
        options,
        columns=selected,
        weights={
            item: weight for name, weight in options.weights.items() for item in expand_name(name)
        },
    )


def find_described_measures(table: Table) -> dict[str, str]:
    """Map each basket measure that is no feature by default to the user-facing reason.

    Spend is orders times basket size times average price. With all four as features, each number
    of orders is a thin sheet that passes for a cluster, and so is each small number of units.
    """
    spec = table.schema.rfm_spec
    if spec is None or not {"basket_size", "average_price"} <= {*spec.basket_measures}:
        return {}
    reasons = {"basket_size": "follows from spend, orders and average_price"}
    units = np.nan_to_num(table.columns["basket_size"].values * table.columns["orders"].values)
    if np.median(units) < _MIN_MEDIAN_UNITS:
        reasons["average_price"] = "rests on few units for most customers"
    return reasons


def inherit_aggregation(options: TableOptions, spec: RfmSpec) -> TableOptions:
    """Extend the options of a refit, so that it aggregates as the model with `spec` did."""

    def match_extras(names: Collection[str]) -> set[str | None]:
        return {find_name(name, spec.extra_columns) for name in names}

    named = [*options.columns, *options.describe, *options.weights, options.row_weight or ""]
    retained = match_extras(named) - match_extras([*options.pivot, *options.aggregate])
    inherited = {name: value for name, value in spec.extra_aggregates.items() if name in retained}
    options = replace(options, aggregate=inherited | dict(options.aggregate))
    if spec.basket_measures or options.columns:
        return options
    # A model of format 1 has no basket measures, and they would change its clusters.
    omitted = [name for name in BASKET_MEASURES if name not in (*named, *options.ignore)]
    return replace(options, ignore=(*options.ignore, *omitted))


def plan_aggregation(transactions: Table, options: TableOptions) -> AggregationPlan:
    """Choose the aggregates. `options` is the result of `build_transaction_options`."""
    customer = options.per or ""
    date = columns.find_date_column(transactions, options)
    spend = columns.find_spend_columns(transactions, options)
    order = columns.find_order_column(transactions, options)
    units = spend.quantity or columns.find_optional_column(transactions, options, "quantity")
    units = "" if units == spend.amount or (spend.price and not spend.quantity) else units
    discount = columns.find_optional_column(transactions, options, "discount")
    discount = "" if discount == spend.amount else discount

    role_types = {order: "id", date: "date", customer: "id"}
    role_types |= dict.fromkeys((spend.amount, spend.price, units), "number")
    if discount:
        is_number = transactions.columns[discount].parse_spec.cell_format == "number"
        role_types[discount] = "number" if is_number else "category"
    _validate_requests(options, role_types)
    pivoted, aggregates, profiled = list(options.pivot), dict(options.aggregate), []
    for name in (*options.columns, *options.describe):
        if name in pivoted or name in aggregates:
            continue
        aggregate = _choose_aggregate(
            transactions, name, customer, (spend.amount, units), role_types
        )
        if aggregate is None and name in options.columns:
            pivoted.append(name)
        else:
            aggregates[name] = aggregate or "last"
            profiled += [name] * (aggregate is None)

    def get_parsed_type(name: str) -> str:
        column = transactions.columns[name]
        if name in pivoted:
            return "id"
        is_number = aggregates[name] in ("sum", "mean") or column.column_type == "number"
        return "number" if is_number else "id"

    column_types = {name: get_parsed_type(name) for name in (*aggregates, *pivoted)} | role_types
    specs: list[ParseSpec] = [
        replace(transactions.columns[name].parse_spec, column_type=column_type)
        for name, column_type in column_types.items()
        if name
    ]
    spec = RfmSpec(
        *(customer, date, order, spend.amount, spend.quantity, spend.price),
        extra_columns=tuple(aggregates),
        parse_specs=tuple(specs),
        period_days=0,
        units_column=units,
        discount_column=discount,
        aggregates=tuple(aggregates.values()),
        pivots=tuple(Pivot(name, (), (), (), False) for name in pivoted),
    )
    return AggregationPlan(
        replace(spec, basket_measures=_choose_basket_measures(transactions, spec)),
        columns.find_pricing_columns(transactions, options, spend, units),
        tuple(profiled),
    )


def _validate_requests(options: TableOptions, role_types: Mapping[str, str]) -> None:
    for name in options.pivot:
        for flag, names in (
            ("--per", [options.per]),
            ("--aggregate", options.aggregate),
            ("--describe", options.describe),
            ("--ignore", options.ignore),
        ):
            if name in names:
                raise InputError(f"{name!r} cannot be in both --pivot and {flag}. Omit one.")
    for name, aggregate in options.aggregate.items():
        if aggregate in ("sum", "mean") and role_types.get(name, "number") != "number":
            raise InputError(
                f"--aggregate cannot take the {aggregate} of {name!r}, which is an id or a date. "
                "Use count or last."
            )
        if name == options.per or name.casefold() in RFM_MEASURES:
            raise InputError(
                f"--aggregate cannot add {name!r}, as the customer table has a column of that "
                "name. Rename it in the file, or omit it."
            )


def _choose_aggregate(
    transactions: Table,
    name: str,
    customer: str,
    additive_columns: Collection[str],
    role_types: Mapping[str, str],
) -> str | None:
    """Return the default aggregate of a column, or None for labels that vary within a customer."""
    column = transactions.columns[name]
    if name in additive_columns:
        return "sum"
    if column.parse_spec.cell_format == "date" or role_types.get(name) in ("id", "date"):
        return "last"
    varying_fraction, distinct_fraction = _measure_variation(transactions, customer, name)
    is_amount = (
        has_any_word(name, _AMOUNT_WORDS)
        and not has_any_word(name, f"{columns.RATE_WORDS} price type method mode code status")
        and column.parse_spec.unit != "%"
    )
    if column.parse_spec.cell_format == "number" and (
        column.column_type in ("number", "ordinal")
        or role_types.get(name) == "number"
        or (is_amount and column.column_type == "category")
    ):
        return "sum" if is_amount and varying_fraction >= _MIN_VARYING_FRACTION else "mean"
    is_label = column.column_type in ("category", "ordinal") or (
        column.column_type != "location" and distinct_fraction <= _MAX_DISTINCT_FRACTION
    )
    return None if is_label and varying_fraction >= _MIN_VARYING_FRACTION else "last"


def _measure_variation(transactions: Table, key: str, name: str) -> tuple[float, float]:
    """Return the fraction of repeated `key` values within which the column `name` varies.

    Also return the fraction of its cells that are distinct.
    """
    raw_table = transactions.get_raw_table()
    key_sql, text = (raw_table.build_text_sql(raw_table.names.index(item)) for item in (key, name))
    text = f"lower(trim({text}))"
    query = (
        "SELECT avg((low < high)::INT), "
        f"(SELECT count(DISTINCT {text}) / count({text}) FROM cells) "
        f"FROM (SELECT min({text}) AS low, max({text}) AS high FROM cells "
        f"WHERE {key_sql} IS NOT NULL GROUP BY {key_sql} HAVING count({text}) > 1)"
    )
    varying_fraction, distinct_fraction = raw_table.database.execute_sql(query).fetchall()[0]
    return varying_fraction or 0, distinct_fraction or 0


def _choose_basket_measures(transactions: Table, spec: RfmSpec) -> tuple[str, ...]:
    """Return the measures whose columns exist and vary, and whose names are not taken."""
    units = spec.units_column
    has_units = bool(units) and transactions.columns[units].column_type != "constant"
    has_baskets = has_units
    if spec.order_column and not has_units:
        raw_table = transactions.get_raw_table()
        order, customer = (
            raw_table.build_column_sql(raw_table.names.index(name))
            for name in (spec.order_column, spec.customer_column)
        )
        has_baskets = raw_table.fetch_rows(
            f"count(DISTINCT ({customer}, {order})) < count(*)", f"WHERE {order} IS NOT NULL"
        )[0][0]
    is_available = {
        "basket_size": has_baskets,
        "average_price": spec.has_spend and bool(units or (spec.price_column and has_baskets)),
        "discount_share": bool(spec.discount_column),
    }
    return tuple(
        name
        for name in BASKET_MEASURES
        if is_available[name] and not find_name(name, transactions.columns)
    )
