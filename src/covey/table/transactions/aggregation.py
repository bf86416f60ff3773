"""Aggregation of a transaction table to one row per customer.

The transactions are parsed once into a `LineStore`. A first pass over it samples the purchases, to
which the pivots are fitted. A second computes the aggregates of each partition.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats
from covey.errors import InputError
from covey.io.options import TableOptions
from covey.io.raw_table import Database, RawTable
from covey.io.text_normalization import has_any_word, normalize_label
from covey.table.schema import RfmSpec, Table
from covey.table.transactions import pivot as pivots
from covey.table.transactions.customer_table import CustomerTableBuilder
from covey.table.transactions.lines import ChunkedTransactions, LineStore
from covey.table.transactions.period import resolve_period
from covey.table.transactions.plan import AggregationPlan, plan_aggregation
from covey.table.transactions.purchases import PurchaseLines, Purchases
from covey.table.transactions.queries import list_customer_columns
from covey.table.transactions.scan import LineScan, describe_aggregation, scan_lines
from covey.table.transactions.totals import TotalsAccumulator, compute_usual_prices
from covey.utils.diagnostics import Diagnostic, DiagnosticCode


class AggregatedTransactions(NamedTuple):
    raw_table: RawTable
    rfm_spec: RfmSpec
    transaction_sums: dict[str, Floats]  # Per customer, for each column aggregated by its mean.
    purchases: Purchases


def aggregate_transactions(
    transactions: Table,
    options: TableOptions,
    training_spec: RfmSpec | None,
    chunks: ChunkedTransactions | None = None,
    revealed_columns: Collection[str] = (),
) -> AggregatedTransactions:
    """Aggregate to one row per customer, in order of first appearance.

    `transactions` is the typed sample of `chunks`, if they are given.
    """
    plan = (
        AggregationPlan(training_spec) if training_spec else plan_aggregation(transactions, options)
    )
    spec, database = plan.spec, Database()
    store = LineStore(plan, transactions, chunks, options.missing)
    period = resolve_period(database, store.day_counts, spec, options)
    scan = scan_lines(store, spec, period, () if training_spec else plan.label_columns)
    if scan.customer_rows.max() < 0:
        raise InputError(
            f"Column {spec.customer_column!r} is missing in every transaction. "
            "Pass another column to --per."
        )
    diagnostics = _collect_reading_diagnostics(transactions, plan, store, chunks)
    diagnostics += describe_aggregation(spec, period, store.line_count)
    missing_tokens = frozenset(map(normalize_label, options.missing))
    purchases = Purchases()
    if scan.sample:
        purchases = _collect_purchases(store, plan, scan, missing_tokens, revealed_columns)
        spec, pivot_diagnostics = _fit_pivots(plan, purchases)
        diagnostics += pivot_diagnostics
    if not training_spec:
        spec = replace(spec, period_days=period.period_days, window_days=period.window_days)

    builder = CustomerTableBuilder(store, spec, period, scan.customer_rows, missing_tokens)
    totals = None
    if spec.has_spend and not training_spec:
        totals = TotalsAccumulator(plan, store, purchases, scan.customer_rows)
    for lines in store.iterate_partitions():
        is_scored = period.mark_scored(lines["day_number"])
        lines = lines if is_scored.all() else lines[is_scored]
        builder.add_lines(database, lines)
        if totals:
            totals.add_lines(lines)
    raw_table = builder.build_raw_table(database)
    raw_table.diagnostics = [*diagnostics, *scan.diagnostics, *raw_table.diagnostics]
    purchases = replace(
        purchases,
        totals=totals.get_totals() if totals else None,
        unseen={name: mask for name, mask in builder.unseen.items() if mask.any()},
        source_table=transactions,
    )
    return AggregatedTransactions(raw_table, spec, builder.transaction_sums, purchases)


def _collect_reading_diagnostics(
    transactions: Table, plan: AggregationPlan, store: LineStore, chunks: ChunkedTransactions | None
) -> list[Diagnostic]:
    """Return the diagnostics of the file, and of the columns that were parsed for aggregation."""
    diagnostics = list(transactions.diagnostics)
    if chunks:  # The counts of the sample are replaced by those of all rows.
        uncounted = [diagnostic for diagnostic in diagnostics if not diagnostic.has_numbers]
        diagnostics = [*chunks.sample.diagnostics, *store.chunk_diagnostics, *uncounted]
    parsed = {spec.name for spec in plan.spec.parse_specs if spec.column_type != "id"}
    parsed |= {plan.pricing_columns.profit, plan.pricing_columns.cost}
    return [
        diagnostic
        for diagnostic in dict.fromkeys(diagnostics)
        if diagnostic.column is None or parsed & {diagnostic.column, *diagnostic.other_columns}
    ]


def _collect_purchases(
    store: LineStore,
    plan: AggregationPlan,
    scan: LineScan,
    missing_tokens: frozenset[str],
    revealed_columns: Collection[str],
) -> Purchases:
    sample, product = scan.sample, plan.pricing_columns.product
    lines = PurchaseLines(
        scan.customer_rows[sample["customer"]],
        sample["day_number"],
        sample["amount" if plan.spec.has_spend else "units"],
        sample["units"],
        scan.is_sampled,
    )
    items = {}
    for name in plan.label_columns:
        raw_codes = sample[store.get_label_field(name)]
        items[name] = replace(
            pivots.build_item_column(
                name, store.list_raw_strings(name), raw_codes, lines, missing_tokens
            ),
            is_revealed=name in revealed_columns,
            names_products=bool(product) and has_any_word(name, "description item article"),
        )
    usual_prices = None
    if products := items.get(product):
        unit_prices = lines.compute_unit_prices()
        usual_prices = compute_usual_prices(products.codes, unit_prices, len(products.labels))
    return Purchases(
        lines, tuple(items[name] for name in plan.item_columns), products, usual_prices
    )


def _fit_pivots(plan: AggregationPlan, purchases: Purchases) -> tuple[RfmSpec, list[Diagnostic]]:
    spec, lines, fitted, diagnostics = plan.spec, purchases.lines, [], []
    assert lines
    measure = "spend" if spec.has_spend else "units" if spec.units_column else "rows"
    for items in purchases.items[: len(spec.pivots)]:
        pivot, pivot_diagnostics = pivots.fit_pivot(items, lines, measure)
        fitted.append(pivot)
        diagnostics += pivot_diagnostics
    diagnostics += [Diagnostic(DiagnosticCode.RFM_LAST_LABEL, n) for n in plan.profiled_columns]
    if lines.is_sampled:
        customer_count = int(np.count_nonzero(np.bincount(lines.customer_rows)))
        diagnostics.append(Diagnostic(DiagnosticCode.PURCHASES_SAMPLED, count=customer_count))
    renamed = pivots.rename_conflicting_shares(fitted, list_customer_columns(spec))
    return replace(spec, pivots=renamed), diagnostics
