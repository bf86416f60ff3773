"""The table with one row per customer, filled by running the queries on each partition."""

from typing import Any

import numpy as np

from covey.compute import memory
from covey.compute.arrays import Bools, Floats, Ints
from covey.io.raw_table import Database, RawTable
from covey.table.schema import RfmSpec
from covey.table.transactions.lines import LineStore
from covey.table.transactions.period import Period
from covey.table.transactions.purchases import UNSEEN, map_share_indices
from covey.table.transactions.queries import (
    build_customer_query,
    list_customer_columns,
    list_line_fields,
)
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

# Among thousands of products a few are always new, so only this fraction of spend flags a customer.
_MIN_UNSEEN_FRACTION = 0.2


class CustomerTableBuilder:
    def __init__(
        self,
        store: LineStore,
        spec: RfmSpec,
        period: Period,
        customer_rows: Ints,
        missing_tokens: frozenset[str],
    ) -> None:
        self._store, self._spec, self._customer_rows = store, spec, customer_rows
        self._names = list_customer_columns(spec)
        self._fields = [field for field in list_line_fields(spec) if field.alias != "customer"]
        self.row_count = int(customer_rows.max()) + 1
        memory.check_allocation(
            24 * self.row_count * len(self._names),
            f"A table of {self.row_count:,} customers and {len(self._names)} columns",
            "Pivot fewer columns.",
        )
        self._values = {name: np.full(self.row_count, np.nan) for name in self._names[1:]}
        self._share_indices = {
            pivot.column: map_share_indices(
                pivot, store.list_raw_strings(pivot.column), missing_tokens
            )
            for pivot in spec.pivots
        }
        self._unseen_counts = dict.fromkeys(self._share_indices, 0)
        self.unseen: dict[str, Bools] = {
            name: np.zeros(self.row_count, bool) for name in self._share_indices
        }
        self._summed_fields = {
            name: f"extra{index}"
            for index, (name, aggregate) in enumerate(spec.extra_aggregates.items())
            if aggregate == "mean"
        }
        self.transaction_sums: dict[str, Floats] = {
            name: np.zeros(self.row_count) for name in self._summed_fields
        }
        self._query = build_customer_query(spec, "lines", f"({period.reference_day})")

    def add_lines(self, database: Database, lines: Any) -> None:
        """Aggregate the records `lines`, which are all the scored ones of their customers."""
        if not len(lines):
            return
        rows = self._customer_rows[lines["customer"]]
        arrays = {"customer": rows, "line_number": np.arange(len(rows))}
        arrays |= {name: lines[name].copy() for name in ("returned", "amount", "units")}
        # DECIMAL sums are exact, so they do not depend on row order or thread count.
        casts = dict.fromkeys(("amount", "units"), "{}::DECIMAL(38, 8)")
        for alias, name, field_type in self._fields:
            if field_type == "share_index":
                codes = lines[self._store.get_label_field(name)]
                arrays[alias] = self._share_indices[name][codes]
                self._flag_unseen(name, arrays[alias] == UNSEEN, rows, lines)
            elif field_type == "label":
                arrays[alias] = lines[self._store.get_label_field(name)].copy()
            elif alias in lines.dtype.names:
                arrays[alias] = lines[alias].copy()
            if field_type in ("key", "label"):
                casts[alias] = "nullif({}, 0)"
            elif field_type == "number" and alias.startswith("extra"):
                casts[alias] = casts["amount"]
        replacements = ", ".join(
            f"{cast.format(alias)} AS {alias}" for alias, cast in casts.items()
        )
        outputs = "c0, coalesce(COLUMNS(* EXCLUDE c0)::DOUBLE, 'nan')"
        with database.register_view("records", arrays):
            result = database.execute_sql(
                f"WITH lines AS (SELECT * REPLACE ({replacements}) FROM records) "
                f"SELECT {outputs} FROM ({self._query})"
            ).fetchnumpy()
        result_rows, *columns = result.values()
        for values, column in zip(self._values.values(), columns, strict=True):
            values[result_rows] = column
        for name, alias in self._summed_fields.items():
            np.add.at(self.transaction_sums[name], rows, np.nan_to_num(arrays[alias]))

    def build_raw_table(self, database: Database) -> RawTable:
        """Move the columns into `database`. The result has this aggregation's diagnostics."""
        spec, arrays = self._spec, dict[str, Any](self._values)
        names = np.array(self._store.customer_names, object)[self._customer_rows >= 0]
        counted = (name for name, value in spec.extra_aggregates.items() if value == "count")
        casts = dict.fromkeys(("recency", "orders", *counted), "{}::BIGINT")
        casts |= {spec.customer_column: "{}::VARCHAR", "spend": "round({}, 6)"}
        declared_types = dict.fromkeys(arrays, "number") | {spec.customer_column: "id"}
        for _, name, field_type in self._fields:
            if field_type == "label":
                texts = np.array(self._store.list_raw_strings(name), object)
                arrays[name] = texts[np.nan_to_num(arrays[name]).astype(np.int64)]
                casts[name] = "nullif({}::VARCHAR, '')"
                del declared_types[name]
        diagnostics = [
            *(
                Diagnostic(DiagnosticCode.PIVOT_UNSEEN, name, count)
                for name, count in self._unseen_counts.items()
            ),
            Diagnostic(DiagnosticCode.RFM_RETURNS_ONLY, count=int((arrays["orders"] == 0).sum())),
        ]
        self._values = {}
        view = {f"c{index}": values for index, values in enumerate([names, *arrays.values()])}
        expressions = (
            casts.get(name, "{}").format(alias)
            for name, alias in zip(self._names, view, strict=True)
        )
        with database.register_view("customers", view):
            query = f"SELECT {', '.join(expressions)} FROM customers"
            raw_table = RawTable.from_query(database, query, self._names)
        raw_table.diagnostics = [diagnostic for diagnostic in diagnostics if diagnostic.count]
        raw_table.declared_types = declared_types
        return raw_table

    def _flag_unseen(self, name: str, is_unseen: Bools, rows: Ints, lines: Any) -> None:
        pivot = next(pivot for pivot in self._spec.pivots if pivot.column == name)
        if not (is_unseen.any() and pivot.share_columns):
            return
        self._unseen_counts[name] += int(np.count_nonzero(is_unseen))
        if not pivot.is_reduced:
            self.unseen[name][rows[is_unseen]] = True
            return
        weights = np.nan_to_num(lines["amount" if self._spec.has_spend else "units"]).clip(0)
        unique_rows, indices = np.unique_inverse(rows)
        unseen, total = np.bincount(indices, weights * is_unseen), np.bincount(indices, weights)
        self.unseen[name][unique_rows] = unseen > _MIN_UNSEEN_FRACTION * total
