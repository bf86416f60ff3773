"""edit-state.npz: what `covey edit` needs besides the labels file and the model.

It holds each row's label and confidence. If it also needs values from the table, such as purchases
or row weights, it is encrypted with the labels file as the key, so it discloses nothing without it.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, cast

import numpy as np

from covey import __version__
from covey.compute.arrays import Ints
from covey.explain.clustering_run import ClusteringRun
from covey.explain.disclosure import redact_diagnostics
from covey.explain.explanation import ClusterExplanation
from covey.explain.transitions import EarlierLabels
from covey.methods.hierarchical.dendrogram import Dendrogram
from covey.persistence.model_record import ModelRecord
from covey.preprocessing.fit import PreprocessedTable
from covey.table.schema import Table
from covey.utils.diagnostics import Diagnostic
from covey.workflow.editing.history import StoredFit
from covey.workflow.out_of_core.dataset import ChunkedTable

STATE_FILENAME = "edit-state.npz"
# No output shows these, and they have several values per row.
_OMITTED_DETAILS = ("trace", "strengths", "outlier_scores", "model_rows")
_FIT_FIELDS = ("table", "prepared", "request", "selection", "config")
_OMITTED = cast(Any, None)


@dataclass(frozen=True)
class SourceFormat:
    """The attributes of the input's `RawTable` on which type inference and SQL depend."""

    names: list[str]  # The exact headings.
    attributes: dict[str, Any]
    diagnostics: list[Diagnostic]


@dataclass(frozen=True)
class RunState:
    version: str
    label_format: str
    keep_rows: bool
    source_format: SourceFormat
    table: Table  # Without columns.
    # By column, the fields of `Column` that inference from the labels file may not restore.
    column_fields: dict[str, dict[str, Any]]
    prepared: PreprocessedTable  # Without features and preprocessor.
    run_fields: dict[str, Any]  # The other fields of `ClusteringRun`.
    input_diagnostics: list[Diagnostic]
    row_count: int
    sample_indices: Ints | None  # For a table that is read in chunks.
    memory_budget: int
    fit: StoredFit
    candidates: tuple[StoredFit, ...]
    earlier_labels: EarlierLabels | None

    @property
    def has_table_values(self) -> bool:
        attributes = self.source_format.attributes
        has_labels = attributes.get("value_labels") or attributes.get("declared_orders")
        return bool(has_labels or self.table.purchases or self.prepared.row_weights is not None)


def build_stored_fit(explanation: ClusterExplanation, record: ModelRecord | None) -> StoredFit:
    """Return the clustering of `explanation` without its predictors, which may hold rows."""
    run, selection = explanation.run, explanation.run.selection
    details: Any = {
        name: Dendrogram(value.matrix) if isinstance(value, Dendrogram) else value
        for name, value in selection.fit.details.items()
        if name not in _OMITTED_DETAILS
    }
    ranking = selection.ranking if len(explanation.levels) > 1 else selection.ranking[:1]
    selection = replace(
        selection,
        fit=replace(selection.fit, model=_OMITTED, details=details),
        ranking=tuple(
            scored._replace(candidate=replace(scored.candidate, model=None)) for scored in ranking
        ),
    )
    confidence = np.rint(run.stability.confidence * 1000).astype(np.int16)
    stability = replace(run.stability, confidence=_OMITTED)
    return StoredFit(run.config, run.request, selection, stability, confidence, record)


def build_run_state(
    explanation: ClusterExplanation,
    dataset: ChunkedTable | None,
    label_format: str,
    keep_rows: bool,
    candidates: tuple[StoredFit, ...],
    earlier_labels: EarlierLabels | None,
) -> RunState:
    run, table = explanation.run, explanation.run.table
    purchases = table.purchases and replace(table.purchases, source_table=_OMITTED)
    return RunState(
        version=__version__,
        label_format=label_format,
        keep_rows=keep_rows,
        source_format=_describe_source(table),
        table=replace(table, columns={}, diagnostics=(), matrix=None, purchases=purchases),
        column_fields=_list_column_fields(table),
        prepared=replace(run.prepared, features=_OMITTED, preprocessor=_OMITTED),
        run_fields={
            field.name: getattr(run, field.name)
            for field in fields(ClusteringRun)
            if field.name not in _FIT_FIELDS
        },
        input_diagnostics=redact_diagnostics(run.input_diagnostics, table.columns),
        row_count=explanation.counts.row_count,
        sample_indices=dataset.sample_indices if dataset else None,
        memory_budget=dataset.memory_budget if dataset else 0,
        fit=build_stored_fit(explanation, None),
        candidates=candidates,
        earlier_labels=earlier_labels,
    )


def _list_column_fields(table: Table) -> dict[str, dict[str, Any]]:
    if not table.schema.rfm_spec:
        return {}
    names = ("parse_spec", "type_reason", "title", "transaction_sums")
    return {
        column.name: {name: getattr(column, name) for name in names}
        for column in table.columns.values()
    }


def _describe_source(table: Table) -> SourceFormat:
    if table.matrix is not None:
        declared_types = dict.fromkeys(table.columns, "number")
        attributes = {"has_header": False, "decimal": ".", "declared_types": declared_types}
        return SourceFormat(list(table.columns), attributes, [])
    raw_table = table.get_raw_table()
    attributes = {
        field.name: getattr(raw_table, field.name)
        for field in fields(raw_table)
        if field.name not in ("storage", "names", "diagnostics", "may_have_totals")
    }
    return SourceFormat(raw_table.source_names, attributes, raw_table.diagnostics)
