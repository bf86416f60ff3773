"""Each customer's revenue, profit and discounted spend, which sum to a cluster's pricing."""

from typing import Any

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.table.transactions.lines import LineStore
from covey.table.transactions.plan import AggregationPlan
from covey.table.transactions.purchases import CustomerTotals, Purchases, compute_unit_prices

# Without a discount column, a purchase is discounted below this fraction of the usual price.
DISCOUNT_THRESHOLD = 0.98


def compute_usual_prices(product_codes: Ints, unit_prices: Floats, product_count: int) -> Floats:
    """Return each product's median unit price, or NaN. A last NaN is for the code -1."""
    is_valid = (product_codes >= 0) & ~np.isnan(unit_prices)
    codes, prices = product_codes[is_valid], unit_prices[is_valid]
    order = np.argsort(prices)
    keys = codes[order].astype(np.min_scalar_type(product_count))  # Small keys are radix-sorted.
    ordered = np.append(prices[order[np.argsort(keys, kind="stable")]], np.nan)
    counts = np.bincount(codes, minlength=product_count + 1)
    starts = counts.cumsum() - counts
    medians = (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
    return np.where(counts > 0, medians, np.nan)


class TotalsAccumulator:
    """Accumulates `CustomerTotals` over the partitions of a `LineStore`."""

    def __init__(
        self, plan: AggregationPlan, store: LineStore, purchases: Purchases, customer_rows: Ints
    ) -> None:
        self._plan, self._customer_rows = plan, customer_rows
        self._row_count = int(customer_rows.max()) + 1
        self._usual_prices = None  # By raw code.
        if (products := purchases.products) and purchases.usual_prices is not None:
            self._usual_prices = purchases.usual_prices[products.raw_codes]
            self._product_field = store.get_label_field(products.column)
        self._totals: dict[str, Floats] = {}

    def add_lines(self, lines: Any) -> None:
        """Add the records `lines`, which are all the scored ones of their customers."""
        unique_rows, indices = np.unique_inverse(self._customer_rows[lines["customer"]])
        for name, values in self._compute_terms(lines).items():
            if name not in self._totals:
                self._totals[name] = np.zeros(self._row_count)
            terms = np.where(np.isnan(values), 0, values)
            self._totals[name][unique_rows] = np.bincount(indices, terms)

    def get_totals(self) -> CustomerTotals:
        return CustomerTotals(**self._totals)

    def _compute_terms(self, lines: Any) -> dict[str, Floats]:
        columns, amounts, units = self._plan.pricing_columns, lines["amount"], lines["units"]
        terms = {"revenue": amounts}
        if columns.profit:
            terms["profit"] = lines["line_profit"]
        elif columns.cost:
            multipliers = units if columns.is_unit_cost else 1 - 2 * lines["returned"]
            terms["profit"] = amounts - np.abs(lines["line_cost"]) * multipliers
        if "profit" in terms:
            terms["revenue_with_profit"] = amounts * ~np.isnan(terms["profit"])
        if self._usual_prices is not None:
            usual_prices = self._usual_prices[lines[self._product_field]]
            ratios = compute_unit_prices(amounts, units) / usual_prices
            terms["paid"] = terms["discountable"] = amounts * ~np.isnan(ratios)
            terms["at_usual_price"] = amounts / ratios
            terms["discounted"] = amounts * (ratios < DISCOUNT_THRESHOLD)
        if self._plan.spec.discount_column:
            terms["discountable"] = amounts * (lines["returned"] == 0)
            terms["discounted"] = terms["discountable"] * (np.abs(lines["line_discount"]) > 0)
        return terms
