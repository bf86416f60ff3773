"""What an aggregated table keeps of its transactions, to describe any clustering of its rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.io.text_normalization import MISSING_TOKENS, normalize_label
from covey.table.disclosure.digests import compute_digest
from covey.table.disclosure.labels import find_disclosable_labels
from covey.table.inference.pii import contains_pii
from covey.table.schema import Pivot, Table

UNSEEN = -2  # The share index of a label that did not occur in training.
_CONTEXT_LABEL_COUNT = 100  # The top labels, which show whether a column holds personal names.
_MIN_BUYER_COUNT, _MAX_EXAMPLE_CUSTOMERS = 5, 19


def get_min_buyer_count(customer_count: int) -> int:
    """Return the fewest buyers of a label that may be named. A worked example has no minimum."""
    return _MIN_BUYER_COUNT if customer_count > _MAX_EXAMPLE_CUSTOMERS else 1


@dataclass(frozen=True, eq=False)
class ItemColumn:
    """A column of labels such as products or categories, in descending order of spend."""

    column: str
    labels: tuple[str, ...]
    codes: Ints  # For each of `PurchaseLines`: the index in `labels`, or -1 if missing.
    raw_strings: tuple[str, ...]  # The distinct cells of all transactions.
    raw_codes: Ints  # For each of `raw_strings`: the index in `labels`, or -1 if missing.
    is_revealed: bool = False  # Whether the user allowed labels that may be personal names.
    names_products: bool = False  # Whether a vague header such as Description means a product.

    def find_disclosable(self, codes: Sequence[int]) -> set[int]:
        """Return those of `codes` whose label cannot identify a person."""
        if self.is_revealed or not codes:
            return set(codes)
        context = list(dict.fromkeys([*range(len(self.labels))[:_CONTEXT_LABEL_COUNT], *codes]))
        labels = [self.labels[code] for code in context]
        if contains_pii(self.column, dict.fromkeys(labels, _MIN_BUYER_COUNT)):
            return set()
        header = "product" if self.names_products else self.column
        return set(compress(context, find_disclosable_labels(header, labels))) & set(codes)

    def format_label(self, code: int, is_disclosable: bool) -> str:
        """Return the label or its pseudonym. A code such as 22386 is prefixed with its column."""
        label = self.labels[code] if is_disclosable else f"#{code + 1}"
        is_code = len(label) < 3 or not any(map(str.isalpha, label))
        return f"{self.column} {label}" if is_code else label


@dataclass(frozen=True, eq=False)
class PurchaseLines:
    """The transactions of all customers, or of a random sample of the customers."""

    customer_rows: Ints  # Into the aggregated table.
    day_numbers: Floats
    amounts: Floats  # Negative for a return. The units, if the transactions have no amounts.
    units: Floats
    is_sampled: bool

    def compute_unit_prices(self) -> Floats:
        return compute_unit_prices(self.amounts, self.units)


@dataclass(frozen=True, eq=False)
class CustomerTotals:
    """Sums over each customer's transactions. None if the transactions lack the columns."""

    revenue: Floats  # Net of returns.
    profit: Floats | None = None
    revenue_with_profit: Floats | None = None  # Of the transactions whose profit is known.
    discounted: Floats | None = None  # The amount bought on discount.
    discountable: Floats | None = None  # The amount for which a discount can be determined.
    paid: Floats | None = None  # The amount of the purchases whose product has a usual price.
    at_usual_price: Floats | None = None  # Those purchases, valued at the usual prices.


@dataclass(frozen=True, eq=False)
class Purchases:
    """The transactions behind a table with one row per customer. Independent of any clustering."""

    lines: PurchaseLines | None = None  # None if no label or product is analyzed.
    items: tuple[ItemColumn, ...] = ()  # The pivoted and the described labels.
    products: ItemColumn | None = None
    usual_prices: Floats | None = None  # By product code, then NaN for the code -1.
    totals: CustomerTotals | None = None  # None without amounts, and for a model's new rows.
    # For a model's new rows, by pivoted column: the customers who bought labels new to the model.
    unseen: dict[str, Bools] = field(default_factory=dict)
    source_table: Table | None = None  # The typed transactions, or their sample if read in chunks.

    def list_label_variants(self, pivot: Pivot) -> list[list[str]]:
        """Return, for each share of `pivot`, the raw cells of the training table that it counts."""
        items = next(items for items in self.items if items.column == pivot.column)
        variants: list[list[str]] = [[] for _ in pivot.share_columns]
        for text, index in zip(
            items.raw_strings, map_share_indices(pivot, items.raw_strings).tolist(), strict=True
        ):
            if index >= 0:
                variants[index].append(text)
        return variants


def map_share_indices(
    pivot: Pivot, raw_strings: Sequence[str], extra_missing_tokens: Collection[str] = ()
) -> Ints:
    """Return each cell's share index, -1 if no share counts it, or `UNSEEN` if it is new."""
    indices = dict(zip(pivot.label_digests, pivot.share_indices, strict=True))
    missing_tokens = MISSING_TOKENS.union(extra_missing_tokens)
    return np.array(
        [
            indices.get(compute_digest(key), -1 if key in missing_tokens else UNSEEN)
            for key in map(normalize_label, raw_strings)
        ],
        np.int32,
    )


def compute_unit_prices(amounts: Floats, units: Floats) -> Floats:
    """Return the price paid per unit, or NaN for a return, a free item or a missing value."""
    is_purchase = (amounts > 0) & (units > 0)
    return np.divide(amounts, units, out=np.full(len(amounts), np.nan), where=is_purchase)
