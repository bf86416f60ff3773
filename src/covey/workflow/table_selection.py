"""Model selection for a table, which may hold timestamped readings or series."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from covey.compute.arrays import Floats
from covey.explain.numbering import FixedClusters
from covey.explain.run_config import RunConfig
from covey.methods.base import FitRequest
from covey.preprocessing.fit import PreprocessedTable
from covey.preprocessing.series import compute_row_moments, stack_columns
from covey.selection.autocorrelation import find_reading_order, revise_verdict, select_for_readings
from covey.selection.select import Selection, select_clustering
from covey.selection.series_slices import select_for_series
from covey.table.schema import Table


class TableSelection(NamedTuple):
    selection: Selection
    prepared: PreprocessedTable  # With the feature weights that known labels give.
    names: Mapping[int, str]  # The known labels, by cluster label.

    def apply_names(self, fixed: FixedClusters) -> FixedClusters:
        """Return `fixed` with the known labels in place of any inherited names."""
        kept = {key: name for key, name in fixed.names.items() if name not in self.names.values()}
        return replace(fixed, names={**kept, **self.names})


def select_for_table(
    table: Table,
    prepared: PreprocessedTable,
    request: FitRequest,
    config: RunConfig,
    full_row_count: int | None = None,
) -> TableSelection:
    """Select a clustering under `config`, allowing for what the table says about its rows.

    `full_row_count` is set if `table` is a sample.
    """
    constrained = None
    if config.has_constraints:
        from covey.workflow.constraints import select_with_constraints

        constrained = select_with_constraints(table, prepared, request, config, full_row_count)
        prepared = constrained.prepared
    features, order = prepared.features, find_reading_order(table, prepared)

    def get_row_scales() -> Floats:
        columns = [table.columns[name] for name in prepared.number_sources]
        return compute_row_moments(stack_columns(columns, slice(None)))[1]

    def revise_for_series(
        selection: Selection, request: FitRequest, is_automatic: bool
    ) -> Selection:
        if not config.table.is_series:
            return selection
        get_scales = get_row_scales if config.table.scale else None
        return select_for_series(selection, features, request, is_automatic, get_scales)

    def run_selection(request: FitRequest, method: str, k_range: range | None) -> Selection:
        selection = select_clustering(features, request, method, k_range=k_range)
        is_automatic = method.lower() == "auto" and request.k is None and not k_range
        return revise_for_series(selection, request, is_automatic)

    if constrained:  # Other labels could violate the constraints, so only the verdict is revised.
        selection = revise_for_series(constrained.selection, request, is_automatic=False)
        verdict = revise_verdict(selection.verdict, features, request, selection.fit.labels, order)
        return constrained._replace(selection=replace(selection, verdict=verdict))
    method, k_range = config.method, config.k_range
    selection = select_for_readings(run_selection, features, request, method, k_range, order)
    return TableSelection(selection, prepared, {})
