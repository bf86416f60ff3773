"""Each cluster's revenue, margin, prices paid, discounts and price elasticity."""

from dataclasses import dataclass

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.explain.column_statistics import split_rows_by_cluster, sum_by_cluster
from covey.explain.elasticity import Elasticity, Omission, PricedLines, estimate_elasticity
from covey.explain.quantity_discounts import has_quantity_discounts
from covey.table.transactions.purchases import Purchases

# A price further from the usual one is more likely another pack size or a typing error.
_MAX_PRICE_RATIO = 5.5
_MAX_FIT_LINES = 100_000  # Per cluster.


@dataclass(frozen=True)
class Pricing:
    """Arrays have an entry per cluster, then one for the full table. NaN is unknown."""

    revenue: Floats
    profit: Floats
    margins: Floats  # Profit over revenue.
    price_indices: Floats  # The amount paid over the same purchases at their usual prices.
    discount_fractions: Floats
    elasticities: list[Elasticity | Omission]  # Per cluster only.
    is_sampled: bool  # Whether the usual prices or elasticities are from a sample of customers.

    @property
    def revenue_fractions(self) -> Floats:
        """NaN unless the revenues of all clusters and of noise are non-negative."""
        fractions = _divide_totals(self.revenue, self.revenue[-1:])
        is_valid = not (fractions < 0).any() and np.nansum(fractions[:-1]) <= 1 + 1e-9
        return fractions if is_valid else np.full_like(fractions, np.nan)


def compute_pricing(
    purchases: Purchases | None, cluster_indices: Ints, weights: Floats | None, is_suppressed: Bools
) -> Pricing | None:
    """Return None unless the rows are customers whose transactions have amounts."""
    if purchases is None or (totals := purchases.totals) is None:
        return None
    k = len(is_suppressed)

    def sum_totals(values: Floats | None) -> Floats:
        if values is None:
            return np.full(k + 1, np.nan)
        sums = sum_by_cluster(cluster_indices, k, values if weights is None else values * weights)
        return np.append(np.where(is_suppressed, np.nan, sums[:-1]), sums.sum())

    profit = sum_totals(totals.profit)
    elasticities, is_sampled = _estimate_elasticities(purchases, cluster_indices, is_suppressed)
    return Pricing(
        sum_totals(totals.revenue),
        profit,
        _divide_totals(profit, sum_totals(totals.revenue_with_profit)),
        _divide_totals(sum_totals(totals.paid), sum_totals(totals.at_usual_price)),
        _divide_totals(sum_totals(totals.discounted), sum_totals(totals.discountable)),
        elasticities,
        is_sampled,
    )


def _divide_totals(numerators: Floats, denominators: Floats) -> Floats:
    return numerators / np.where(denominators > 0, denominators, np.nan)


def _estimate_elasticities(
    purchases: Purchases, cluster_indices: Ints, is_suppressed: Bools
) -> tuple[list[Elasticity | Omission], bool]:
    """Return each cluster's elasticity, and whether any is from a sample."""
    lines, products, k = purchases.lines, purchases.products, len(is_suppressed)
    if lines is None or products is None or purchases.usual_prices is None:
        return [Omission.NO_PRODUCTS] * k, False
    log_ratios = np.log(lines.compute_unit_prices() / purchases.usual_prices[products.codes])
    is_priced = np.abs(log_ratios) < np.log(_MAX_PRICE_RATIO)
    priced = PricedLines(products.codes, lines.customer_rows, log_ratios, lines.units)
    priced = priced.take_lines(is_priced)
    if has_quantity_discounts(priced, lines.day_numbers[is_priced]):
        return [Omission.QUANTITY_DISCOUNTS] * k, lines.is_sampled
    line_clusters = cluster_indices[priced.customers]
    selections = split_rows_by_cluster(line_clusters, k)
    draws = np.random.default_rng(0).random(len(cluster_indices))

    def estimate_cluster(index: int) -> Elasticity | Omission:
        if is_suppressed[index]:
            return Omission.SUPPRESSED
        selected = priced.take_lines(np.asarray(selections[index]))
        is_drawn = draws[selected.customers] * len(selected.units) <= _MAX_FIT_LINES
        return estimate_elasticity(selected.take_lines(is_drawn))

    with threads.limit_blas_threads():
        elasticities = threads.map_items(estimate_cluster, range(k))
    is_capped = bool((sum_by_cluster(line_clusters, k)[:-1] > _MAX_FIT_LINES).any())
    return elasticities, lines.is_sampled or is_capped
