"""Detection of each transaction column's role: date, order, amount, product and so on."""

from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats
from covey.errors import InputError, MissingColumnError
from covey.io.options import TableOptions
from covey.io.text_normalization import (
    FALSE_TOKENS,
    TRUE_TOKENS,
    has_any_word,
    normalize_label,
    parse_finite_float,
    require_name,
    tokenize_name,
)
from covey.table.inference import heuristics
from covey.table.schema import Column, Table
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.formatting import format_list

# The column type that the option `--{role}-column` implies. A discount may be a number or a flag.
ROLE_TYPES = {
    "date": "date",
    **dict.fromkeys(("order", "product"), "id"),
    **dict.fromkeys(("amount", "quantity", "price", "cost", "profit"), "number"),
    "discount": "",
}
RATE_WORDS = "unit per rate ratio pct percent percentage average avg mean"
_ORDER_WORDS = "invoice order transaction receipt basket ticket purchase txn bill sale"
_CUSTOMER_WORDS = "customer cust customerid client user userid member account buyer shopper"
# Header keywords in descending priority.
_ROLE_WORDS = {
    "date": [_ORDER_WORDS + " invoicedate orderdate"],
    "amount": ["amount revenue sales spend total turnover amt", "value paid payment"],
    "quantity": ["quantity qty units"],
    "price": ["price unitprice"],
    "discount": ["discount discounted markdown", "promo promotion coupon"],
    "cost": ["cost cogs unitcost"],
    "profit": ["profit", "margin"],
}
_EXCLUDED_WORDS = {
    "amount": "tax vat discount shipping freight fee cost unit quantity qty items profit",
    "discount": "price sales total after before net id",
    "cost": "shipping freight delivery postage center centre",
    "profit": f"{RATE_WORDS} center centre",
}
_PRODUCT_WORDS = {"product", "productid", "sku", "stockcode", "item", "itemid", "article", "upc"}
_PRODUCT_KEY_WORDS = {"id", "code", "no", "number", "key", "#"}


@dataclass(frozen=True)
class SpendColumns:
    """The columns whose product is a transaction's amount. "" means no such column."""

    amount: str
    quantity: str
    price: str


@dataclass(frozen=True)
class PricingColumns:
    """The columns that only the pricing figures use, so a model does not need them."""

    product: str = ""
    profit: str = ""
    cost: str = ""
    is_unit_cost: bool = False  # If False, `cost` is that of the whole transaction.


def suggest_rfm_aggregation(table: Table) -> tuple[Diagnostic, ...]:
    """Suggest --per if the table has a date column and repeated customer ids."""
    if not any(column.column_type == "date" for column in table.columns.values()):
        return ()
    raw_table = table.get_raw_table()
    for index, (name, column) in enumerate(table.columns.items()):
        has_matching_name = has_any_word(name, _CUSTOMER_WORDS) or (
            index == 0 and not raw_table.has_header
        )
        if has_matching_name and (column.column_type == "id" or heuristics.is_key_name(name)):
            non_null_count, distinct_count = raw_table.count_distinct_cells(index, 50_000)
            if 1 < distinct_count < 0.8 * non_null_count:
                return (Diagnostic(DiagnosticCode.RFM_SUGGESTED, arguments=(name,)),)
    return ()


def get_numeric_values(column: Column) -> Floats:
    """Return the column as numbers, even if it was typed as labels. Yes is 1 and no is 0."""
    if not column.levels and column.values.dtype.kind == "f":
        return column.values
    flags = dict.fromkeys(TRUE_TOKENS, 1.0) | dict.fromkeys(FALSE_TOKENS, 0.0)
    numbers = [
        flags.get(key, parse_finite_float(key)) for key in map(normalize_label, column.levels)
    ]
    return np.array([*numbers, np.nan])[column.values]


def find_date_column(transactions: Table, options: TableOptions) -> str:
    return _require_role_column(transactions, options, "date") or _require_single_candidate(
        "date", _list_columns_with_format(transactions, "date")
    )


def find_spend_columns(transactions: Table, options: TableOptions) -> SpendColumns:
    has_factors = (options.quantity_column or options.price_column) and not options.amount_column
    if not has_factors and (amount := _require_role_column(transactions, options, "amount")):
        return SpendColumns(amount, "", "")
    if price := _require_role_column(transactions, options, "price"):
        return SpendColumns("", _require_role_column(transactions, options, "quantity"), price)
    if has_factors and (amount := _require_role_column(transactions, options, "amount")):
        return SpendColumns(amount, "", "")
    other_roles = {getattr(options, f"{role}_column") for role in ("discount", "cost", "profit")}
    numeric_columns = [
        name
        for name, column in transactions.columns.items()
        if column.column_type == "number" and name not in other_roles
    ]
    fractional_columns = [
        name for name in numeric_columns if np.nansum(transactions.columns[name].values % 1)
    ]
    candidates = fractional_columns or numeric_columns
    return SpendColumns(
        _require_single_candidate("amount", candidates) if candidates else "", "", ""
    )


def find_order_column(transactions: Table, options: TableOptions) -> str:
    if options.order_column:
        return require_name(options.order_column, transactions.columns, "--order-column")
    names = (name for name in transactions.columns if name != options.per)
    return next((name for name in names if _is_order_column(transactions, name)), "")


def find_optional_column(transactions: Table, options: TableOptions, role: str) -> str:
    """Return the column for a role that the aggregation can do without, or "" if it is unclear."""
    candidates = _list_role_candidates(transactions, options, role)
    if getattr(options, f"{role}_column"):
        if role == "discount" and not _is_number_or_flag(transactions.columns[candidates[0]]):
            raise InputError(
                f"--discount-column needs numbers, or yes and no, which {candidates[0]!r} does not "
                "hold. Pass another column, or omit the option."
            )
        return candidates[0]
    candidates = [name for name in candidates if name not in options.ignore]
    # Any of several discount columns, such as a rate and an amount, marks the same transactions.
    return candidates[0] if len(candidates) == 1 or (candidates and role == "discount") else ""


def find_pricing_columns(
    transactions: Table, options: TableOptions, spend: SpendColumns, units_column: str
) -> PricingColumns:
    if not (spend.amount or spend.price):
        return PricingColumns()
    product = _find_product_column(transactions, options)
    if not (units_column or spend.price):
        if options.product_column:
            raise InputError(
                "--product-column compares unit prices, so the transactions need a quantity or a "
                "price. Pass --quantity-column or --price-column."
            )
        product = ""
    profit = "" if options.cost_column else find_optional_column(transactions, options, "profit")
    if profit and not options.profit_column:
        # A column named margin may hold fractions or percentages.
        column = transactions.columns[profit]
        is_rate = (
            np.nanmax(np.abs(get_numeric_values(column))) <= 1 or column.parse_spec.unit == "%"
        )
        profit = "" if is_rate else profit
    cost = "" if profit else find_optional_column(transactions, options, "cost")
    is_unit_cost = bool(cost and units_column) and _is_unit_cost(
        transactions, cost, spend, units_column
    )
    return PricingColumns(product, profit, cost, is_unit_cost)


def _is_unit_cost(transactions: Table, cost: str, spend: SpendColumns, units_column: str) -> bool:
    """Test whether the cost is closer to the unit price than to the transaction's amount."""
    if has_any_word(cost, "unit unitcost"):
        return True
    costs, units, values = (
        np.abs(get_numeric_values(transactions.columns[name]))
        for name in (cost, units_column, spend.amount or spend.price)
    )
    is_valid = (costs > 0) & (units > 0) & (values > 0)
    if not is_valid.any():
        return False
    log_units = np.log(units[is_valid])
    ratios = np.log(costs[is_valid] / values[is_valid]) + log_units * bool(spend.amount)
    # `ratios` is the log of cost over unit price, which grows with the units for a total cost.
    return bool(ratios.var() < (ratios - log_units).var())


def _find_product_column(transactions: Table, options: TableOptions) -> str:
    if options.product_column:
        return require_name(options.product_column, transactions.columns, "--product-column")
    candidates: list[tuple[bool, int, str]] = []  # An id precedes a name.
    for name, column in transactions.columns.items():
        words = set(tokenize_name(name))
        if (
            (words & _PRODUCT_WORDS or words == {"stock", "code"})
            and words <= _PRODUCT_WORDS | _PRODUCT_KEY_WORDS | {"stock", "name"}
            and column.column_type != "constant"
            and name not in (options.per, *options.ignore)
        ):
            candidates.append((words.isdisjoint(_PRODUCT_KEY_WORDS), len(candidates), name))
    return min(candidates)[-1] if candidates else ""


def _is_order_column(transactions: Table, name: str) -> bool:
    words = tokenize_name(name)
    is_key = heuristics.is_key_name(name) or heuristics.has_key_suffix(name) or len(words) == 1
    has_matching_name = any(word.startswith(tuple(_ORDER_WORDS.split()[:-1])) for word in words)
    return (
        has_matching_name
        and is_key
        and transactions.columns[name].column_type != "date"
        and not has_any_word(name, "line item orders")
    )


def _list_columns_with_format(transactions: Table, cell_format: str) -> list[str]:
    """List the non-empty, non-id columns with `cell_format`, including low-cardinality ones."""
    return [
        name
        for name, column in transactions.columns.items()
        if column.parse_spec.cell_format == cell_format
        and column.column_type != "id"
        and column.missing_count < len(transactions)
    ]


def _is_number_or_flag(column: Column) -> bool:
    keys = set(map(normalize_label, column.levels))
    return column.parse_spec.cell_format == "number" or (
        bool(keys) and keys <= TRUE_TOKENS | FALSE_TOKENS
    )


def _list_role_candidates(transactions: Table, options: TableOptions, role: str) -> list[str]:
    if requested := getattr(options, f"{role}_column"):
        return [require_name(requested, transactions.columns, f"--{role}-column")]
    if role == "discount":
        names = [
            name
            for name, column in transactions.columns.items()
            if _is_number_or_flag(column) and column.column_type not in ("id", "constant")
        ]
    else:
        names = _list_columns_with_format(transactions, ROLE_TYPES[role])
    names = [name for name in names if _may_have_role(transactions.columns[name], role)]
    for words in _ROLE_WORDS[role]:
        if candidates := [name for name in names if has_any_word(name, words)]:
            return candidates
    return []


def _may_have_role(column: Column, role: str) -> bool:
    if (
        role != "date"
        and column.levels
        and has_any_word(column.name, "type method mode code status")
    ):
        return False
    return not has_any_word(column.name, _EXCLUDED_WORDS.get(role, ""))


def _require_role_column(transactions: Table, options: TableOptions, role: str) -> str:
    """Return the column that the option or its header identifies, or "". Raise if several do."""
    candidates = _list_role_candidates(transactions, options, role)
    return _require_single_candidate(role, candidates) if candidates else ""


def _require_single_candidate(role: str, names: list[str]) -> str:
    if len(names) == 1:
        return names[0]
    problem = f"could be {format_list(names)}" if names else "was not found"
    error_type = InputError if names else MissingColumnError
    raise error_type(f"The transaction {role} column {problem}. Specify it with --{role}-column.")
