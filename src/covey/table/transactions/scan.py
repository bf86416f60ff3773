"""The first pass over the stored transactions: counts for diagnostics, and a sample."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from covey.compute.arrays import Ints
from covey.table.schema import RfmSpec
from covey.table.transactions.lines import LineStore
from covey.table.transactions.period import Period, format_day
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

MAX_SAMPLE_LINES = 2_000_000


class LineScan(NamedTuple):
    # By customer code: the row in the aggregated table, or -1 if no transaction is scored.
    customer_rows: Ints
    sample: dict[str, Any]  # By field: the scored transactions of the sampled customers.
    is_sampled: bool
    diagnostics: list[Diagnostic]


def scan_lines(
    store: LineStore, spec: RfmSpec, period: Period, label_columns: Sequence[str]
) -> LineScan:
    """Count the excluded and unusual transactions. Sample them if there are `label_columns`."""
    label_fields = list(map(store.get_label_field, label_columns))
    fields = ["customer", "day_number", "amount", "units", *label_fields] if label_fields else []
    code_count = len(store.customer_names)
    is_active, has_early = np.zeros((2, code_count), bool)
    ranks = np.random.default_rng(0).permutation(code_count)
    is_in_sample = ranks <= code_count * MAX_SAMPLE_LINES / store.line_count
    arrays: dict[str, list[Any]] = {name: [] for name in fields}
    counts = Counter[Diagnostic]()
    reference_date = format_day(period.reference_day)
    late = Diagnostic(DiagnosticCode.RFM_AFTER_REFERENCE_DATE, arguments=(reference_date,))
    window = (f"{spec.window_days:,}", format_day(period.first_day or 0))
    for lines in store.iterate_partitions():
        days, customers = lines["day_number"].copy(), lines["customer"].copy()
        is_early, is_scored = period.mark_early(days), period.mark_scored(days)
        is_active[customers[is_scored]] = has_early[customers[is_early]] = True
        masks = {
            late: days > period.reference_day,
            Diagnostic(DiagnosticCode.RFM_RETURNS): is_scored & (lines["returned"] > 0),
            Diagnostic(DiagnosticCode.RFM_MISSING_DATE): np.isnan(days),
            Diagnostic(DiagnosticCode.RFM_MISSING_AMOUNT): is_scored & np.isnan(lines["amount"]),
            Diagnostic(DiagnosticCode.RFM_BEFORE_WINDOW, arguments=window): is_early,
        }
        counts.update({key: int(np.count_nonzero(mask)) for key, mask in masks.items()})
        indices = np.flatnonzero(is_scored & is_in_sample[customers])
        for name in fields:
            arrays[name].append(lines[name][indices])
    customer = spec.customer_column
    counts = Counter(
        {
            Diagnostic(DiagnosticCode.RFM_MERGED_CUSTOMERS, customer): store.merged_customer_count,
            Diagnostic(DiagnosticCode.RFM_MISSING_CUSTOMER, arguments=(customer,)): (
                store.missing_customer_count
            ),
            **counts,
            Diagnostic(DiagnosticCode.RFM_INACTIVE_CUSTOMERS): int((has_early & ~is_active).sum()),
        }
    )
    return LineScan(
        np.where(is_active, is_active.cumsum() - 1, -1).astype(np.int32),
        {name: np.concatenate(arrays.pop(name)) for name in fields if is_active.any()},
        not is_in_sample.all(),
        [replace(key, count=count) for key, count in counts.items() if count],
    )


def describe_aggregation(spec: RfmSpec, period: Period, line_count: int) -> list[Diagnostic]:
    """Return the diagnostics that define the columns of the aggregated table."""
    orders = f"distinct {spec.order_column}" if spec.order_column else "days with a purchase"
    spend = spec.amount_column or " times ".join(
        filter(None, (spec.quantity_column, spec.price_column))
    )
    code = DiagnosticCode.RFM_AGGREGATED if spend else DiagnosticCode.RFM_AGGREGATED_WITHOUT_SPEND
    day = format_day(period.reference_day)
    arguments = (spec.customer_column, spec.date_column, day, orders, spend)
    diagnostics = [Diagnostic(code, count=line_count, arguments=arguments)]
    unit = "unit" if spec.units_column else "row"
    definitions = {
        "basket_size": f"{spec.units_column or 'rows'} per order",
        "average_price": f"spend per {unit}",
        "discount_share": f"the share of {'spend' if spend else f'{unit}s'} with a "
        f"{spec.discount_column}",
    }
    clauses = [f"{name} is {definitions[name]}" for name in spec.basket_measures]
    clauses += [
        f"{name} is the {'latest value' if aggregate == 'last' else aggregate}"
        for name, aggregate in spec.extra_aggregates.items()
    ]
    if clauses:
        details = (spec.customer_column, ", ".join(clauses))
        diagnostics.append(Diagnostic(DiagnosticCode.RFM_EXTRA_COLUMNS, arguments=details))
    return diagnostics
