"""The definition of every per-customer aggregate, in SQL that SQLGlot can transpile.

Covey runs these queries in DuckDB, and score.sql embeds them. They use only CASE, COALESCE, ABS,
the standard aggregates and window functions, and quote no text from the user.

1. The caller supplies a relation with `line_number` and the columns of `list_line_fields`.
2. `build_line_query` adds each transaction's `returned`, `amount` and `units`.
3. `build_window_query` measures the period, which decides whether early transactions are excluded.
4. `build_customer_query` aggregates to the columns of `list_customer_columns`.
"""

from typing import Literal, NamedTuple

from covey.table.schema import RfmSpec

type FieldType = Literal["key", "day", "number", "flag", "label", "share_index"]


class LineField(NamedTuple):
    """A parsed column of the transaction table. A missing value is NULL.

    | `field_type` | value |
    |---|---|
    | key | an id, without surrounding spaces or the ".0" of a float column |
    | day | an integer day number, from any epoch |
    | number | a DOUBLE |
    | flag | 1 for yes, 0 for no |
    | label | the cell as it is |
    | share_index | the index in `Pivot.share_columns`, or NULL if no share counts the label |

    The key `customer` is also in lowercase.
    """

    alias: str
    column: str
    field_type: FieldType


def list_line_fields(spec: RfmSpec) -> list[LineField]:
    """List the parsed columns that the queries read."""
    parse_specs = {parse_spec.name: parse_spec for parse_spec in spec.parse_specs}
    is_flag = spec.discount_column and parse_specs[spec.discount_column].column_type != "number"
    fields = [
        LineField("customer", spec.customer_column, "key"),
        LineField("day_number", spec.date_column, "day"),
        LineField("purchase", spec.order_column, "key"),
        LineField("line_amount", spec.amount_column, "number"),
        LineField("line_price", spec.price_column, "number"),
        LineField("line_quantity", spec.quantity_column or spec.units_column, "number"),
        LineField("line_discount", spec.discount_column, "flag" if is_flag else "number"),
    ]
    for index, (name, aggregate) in enumerate(spec.extra_aggregates.items()):
        field_type: FieldType = "key" if aggregate == "count" else "label"
        is_number = parse_specs[name].column_type == "number"
        fields.append(LineField(f"extra{index}", name, "number" if is_number else field_type))
    for index, pivot in enumerate(spec.pivots):
        fields.append(LineField(f"share_index{index}", pivot.column, "share_index"))
    return [field for field in fields if field.column]


def list_customer_columns(spec: RfmSpec) -> list[str]:
    """List the names of the columns `c0`, `c1`, ... of `build_customer_query`."""
    return [
        spec.customer_column,
        *("recency", "orders", "spend")[: 2 + spec.has_spend],
        *spec.basket_measures,
        *spec.extra_columns,
        *spec.share_columns,
    ]


def build_line_query(spec: RfmSpec, source: str) -> str:
    """Select the columns of the relation `source`, with `returned`, `amount` and `units`.

    A transaction is a return if its amount, price or quantity is negative. Its `amount` and `units`
    are then negative. Without a quantity column, each transaction is one unit.
    """
    columns = {
        "line_amount": spec.amount_column,
        "line_quantity": spec.quantity_column,
        "line_price": spec.price_column,
    }
    factors = [alias for alias, name in columns.items() if name]
    signed = dict.fromkeys(factors + ["line_quantity"] * bool(spec.units_column))
    is_return = " OR ".join(f"{alias} < 0" for alias in signed) or "1 = 0"
    sign = f"CASE WHEN {is_return} THEN -1 ELSE 1 END"
    return (
        f"SELECT {source}.*, CASE WHEN {is_return} THEN 1 ELSE 0 END AS returned, "
        f"{sign} * ABS({' * '.join(factors) or '0'}) AS amount, "
        f"{sign} * ABS({'line_quantity' if 'line_quantity' in signed else '1'}) AS units "
        f"FROM {source}"
    )


def build_window_query(day_counts: str, reference_day: str) -> str:
    """Select `window_days`: the days from the first transaction to `reference_day`, inclusive.

    The relation `day_counts` has each `day_number` and its `line_count`. Dates older than 1.5 times
    the 99th percentile are ignored. If `0 < spec.window_days < window_days`, the first day to score
    is `reference_day - spec.window_days + 1`.
    """
    return (
        f"WITH ages AS (SELECT {reference_day} - day_number + 1 AS age_days, "
        "SUM(line_count) OVER (ORDER BY day_number DESC) AS later_count, "
        "SUM(line_count) OVER () AS total_count "
        f"FROM {day_counts} WHERE day_number <= {reference_day}) "
        "SELECT MAX(age_days) AS window_days FROM ages WHERE age_days <= 1.5 * "
        "(SELECT MIN(age_days) FROM ages WHERE later_count >= 0.99 * total_count)"
    )


def build_customer_query(
    spec: RfmSpec, lines: str, reference_day: str, first_day: str | None = None
) -> str:
    """Aggregate the relation `lines`, a result of `build_line_query`, to one row per customer.

    `reference_day` and `first_day` are SQL expressions. Transactions outside that range are
    excluded, but those without a date are not. A `first_day` of NULL is no limit.
    """
    conditions = ["customer IS NOT NULL", f"COALESCE(day_number <= {reference_day}, TRUE)"]
    if first_day is not None:
        conditions.append(f"COALESCE(day_number >= {first_day}, TRUE)")
    windows, measures = [f"{lines}.*"], _build_measures(spec, reference_day)
    for index, aggregate in enumerate(spec.extra_aggregates.values()):
        field = f"extra{index}"
        if aggregate == "last":
            windows.append(
                f"FIRST_VALUE({field}) OVER (PARTITION BY customer ORDER BY "
                f"CASE WHEN {field} IS NULL THEN 1 ELSE 0 END, day_number DESC NULLS LAST, "
                f"line_number DESC) AS last_{field}"
            )
            measures.append(f"MAX(last_{field})")
        else:
            function = {"sum": "SUM", "mean": "AVG", "count": "COUNT"}[aggregate]
            measures.append(f"{function}({field})")
    totals = [f"{measure} AS c{index}" for index, measure in enumerate(["customer", *measures])]
    outputs = [f"c{index}" for index in range(len(totals))]
    weight, denominators = "amount" if spec.has_spend else "units", []
    for index, pivot in enumerate(spec.pivots):
        aliases = [f"net{index}_{share}" for share in range(len(pivot.share_columns))]
        totals += [
            f"SUM(CASE WHEN share_index{index} = {share} THEN {weight} END) AS {alias}"
            for share, alias in enumerate(aliases)
        ]
        # Returns of earlier purchases can make a net total negative.
        parts = [f"CASE WHEN {alias} > 0 THEN {alias} ELSE 0 END" for alias in aliases]
        denominators += [f"NULLIF({' + '.join(parts)}, 0) AS total{index}"] * bool(parts)
        outputs += [
            f"{part} / total{index} AS c{position}"
            for position, part in enumerate(parts, len(outputs))
        ]
    scored = f"SELECT {', '.join(windows)} FROM {lines} WHERE {' AND '.join(conditions)}"
    query = f"SELECT {', '.join(totals)} FROM ({scored}) AS scored_lines GROUP BY customer"
    if denominators:
        query = f"SELECT net_totals.*, {', '.join(denominators)} FROM ({query}) AS net_totals"
    return f"SELECT {', '.join(outputs)} FROM ({query}) AS customer_totals"


def _build_measures(spec: RfmSpec, reference_day: str) -> list[str]:
    """Build the aggregates for recency, orders, spend and `spec.basket_measures`."""

    def restrict_to_purchases(value: str, condition: str = "") -> str:
        return f"CASE WHEN returned = 0{condition and ' AND '}{condition} THEN {value} END"

    def build_sum(value: str, condition: str = "") -> str:
        return f"SUM({restrict_to_purchases(value, condition)})"

    # Purchases without an order id count as one order per day.
    orders = f"COUNT(DISTINCT {restrict_to_purchases('day_number')})"
    if spec.order_column:
        orders = (
            f"COUNT(DISTINCT {restrict_to_purchases('purchase')}) + "
            f"COUNT(DISTINCT {restrict_to_purchases('day_number', 'purchase IS NULL')})"
        )
    weight = "amount" if spec.has_spend else "units"
    basket_measures = {
        "basket_size": f"{build_sum('units')} / NULLIF({orders}, 0)",
        "average_price": f"{build_sum('amount', 'units > 0')} / "
        f"{build_sum('units', 'units > 0 AND amount IS NOT NULL')}",
        "discount_share": f"COALESCE({build_sum(weight, 'line_discount <> 0')}, 0) / "
        f"NULLIF({build_sum(weight)}, 0)",
    }
    return [
        f"{reference_day} - MAX({restrict_to_purchases('day_number')})",
        orders,
        *["SUM(amount)"] * spec.has_spend,
        *(basket_measures[name] for name in spec.basket_measures),
    ]
