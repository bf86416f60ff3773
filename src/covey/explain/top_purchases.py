"""The products or categories on which each cluster spends a larger share than other customers."""

from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.explain.column_statistics import split_rows_by_cluster
from covey.table.transactions.purchases import (
    ItemColumn,
    PurchaseLines,
    Purchases,
    get_min_buyer_count,
)

_MAX_ITEMS, _MAX_CANDIDATES = 5, 30
_MIN_LIFT = 1.1
_MIN_Z_SCORE = 3


@dataclass(frozen=True)
class TopPurchase:
    column: str
    label: str  # To display: a pseudonym if the real one may identify a person.
    fraction: float  # Of the cluster's spend.
    other_fraction: float  # Of the spend of all other customers.
    buyer_fraction: float  # Of the cluster's customers.


def find_top_purchases(
    purchases: Purchases | None, cluster_indices: Ints, weights: Floats | None, is_suppressed: Bools
) -> list[list[TopPurchase]] | None:
    """Return each cluster's over-represented labels, by column and descending excess of spend.

    Return None unless a label of the transactions is pivoted or described.
    """
    if purchases is None or purchases.lines is None or not purchases.items:
        return None
    by_cluster: list[list[TopPurchase]] = [[] for _ in is_suppressed]
    for items in purchases.items:
        comparison = _SpendComparison(items, purchases.lines, weights, len(cluster_indices))
        members = split_rows_by_cluster(cluster_indices[comparison.has_spend], len(is_suppressed))
        for index in np.flatnonzero(~is_suppressed).tolist():
            by_cluster[index] += comparison.find_top_items(np.asarray(members[index]))
    return by_cluster


class _SpendComparison:
    """The sparse matrix of net spend by customer and label, and its column sums."""

    def __init__(
        self, items: ItemColumn, lines: PurchaseLines, weights: Floats | None, row_count: int
    ) -> None:
        from scipy.sparse import csr_array

        is_counted = (items.codes >= 0) & ~np.isnan(lines.amounts)
        rows, amounts = lines.customer_rows[is_counted], lines.amounts[is_counted]
        spend = csr_array(
            (
                amounts if weights is None else amounts * weights[rows],
                (rows, items.codes[is_counted]),
            ),
            (row_count, len(items.labels)),
        )
        spend.data[spend.data < 1e-9] = 0  # Returns cancel purchases, but no more.
        spend.eliminate_zeros()
        self.has_spend = np.diff(spend.indptr) > 0  # The matrices have only these rows.
        self._items, self._spend = items, spend[self.has_spend]
        self._totals = self._spend.sum(axis=0)
        shares = self._spend / self._spend.sum(axis=1)[:, None]
        self._shares = shares.tocsr()
        count = max(self._spend.shape[0], 1)
        self._mean_shares = self._shares.sum(axis=0) / count
        self._share_variances = self._shares.power(2).sum(axis=0) / count - self._mean_shares**2
        self._min_buyer_count = get_min_buyer_count(row_count)

    def find_top_items(self, members: Ints) -> list[TopPurchase]:
        size, count = len(members), self._spend.shape[0]
        if size in (0, count):
            return []
        spend = self._spend[members]
        totals, buyer_counts = spend.sum(axis=0), np.bincount(spend.indices, None, spend.shape[1])
        other_totals = (self._totals - totals).clip(0)
        fractions, other_fractions = totals / totals.sum(), other_totals / (other_totals.sum() or 1)
        # Among many labels, some have a large excess by chance or through one customer. So the
        # customers' mean share must also exceed that of a random set of customers.
        excess = self._shares[members].sum(axis=0) / size - self._mean_shares
        errors = np.sqrt(self._share_variances.clip(0) / size * (count - size) / (count - 1))
        min_z_score = _MIN_Z_SCORE * (self._min_buyer_count > 1)
        candidates = np.flatnonzero(
            (buyer_counts >= self._min_buyer_count)
            & (fractions > _MIN_LIFT * other_fractions)
            & (excess > min_z_score * errors)
        )
        order = np.argsort((other_fractions - fractions)[candidates], kind="stable")
        codes = candidates[order[:_MAX_CANDIDATES]].tolist()
        disclosable = self._items.find_disclosable(codes)
        # A pseudonym says little, so it is listed only if there is room.
        selected = set(sorted(codes, key=lambda code: code not in disclosable)[:_MAX_ITEMS])
        return [
            TopPurchase(
                self._items.column,
                self._items.format_label(code, code in disclosable),
                float(fractions[code]),
                float(other_fractions[code]),
                float(buyer_counts[code] / size),
            )
            for code in codes
            if code in selected
        ]
