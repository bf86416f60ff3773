"""The inputs and the fitted result of one clustering run."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.distances.features import Features
from covey.explain.outlier_analysis import OutlierAnalysis
from covey.explain.run_config import RunConfig
from covey.methods.base import FitRequest
from covey.preprocessing.empty_rows import find_empty_rows, report_empty_rows
from covey.preprocessing.fit import ColumnUsage, PreprocessedTable
from covey.selection.autocorrelation import assess_readings, find_reading_order
from covey.selection.select import Selection
from covey.selection.stability import Stability, compute_stability
from covey.selection.tendency.verdict import Verdict
from covey.table.schema import Table
from covey.utils.diagnostics import Diagnostic, DiagnosticCode


@dataclass(frozen=True, eq=False)
class ClusteringRun:
    """A fit and its inputs, with the lazy analyses that do not depend on cluster numbering."""

    table: Table  # A sample, if the table is processed out of core.
    prepared: PreprocessedTable
    request: FitRequest
    selection: Selection
    config: RunConfig
    source_name: str  # The input file's name without its directory, or "".

    @property
    def features(self) -> Features:
        return self.prepared.features

    @property
    def k(self) -> int:
        return self.selection.fit.k

    @property
    def noun(self) -> str:
        """The word for a cluster in user-facing sentences."""
        return "slice" if self.selection.verdict.kind == "none" else "group"

    @cached_property
    def is_empty(self) -> Bools:
        """Whether each row has no value in any used column."""
        return find_empty_rows(self.features)

    @cached_property
    def labels(self) -> Ints:
        """The method's labels, with -1 for each empty row."""
        labels = self.selection.fit.labels
        return np.where(self.is_empty, -1, labels) if self.is_empty.any() else labels

    @cached_property
    def confidence(self) -> Floats:
        """The bootstrap confidence, with 0 for each empty row."""
        return self.stability.confidence * ~self.is_empty

    @property
    def row_weights(self) -> Floats | None:
        """The user's row weights, which profiles apply. `request.weights` also omits empty rows."""
        return self.prepared.row_weights

    @property
    def weight_column(self) -> str | None:
        return self.config.table.row_weight

    @cached_property
    def masked_columns(self) -> tuple[str, ...]:
        """The columns all of whose features model selection left out of the fit."""
        mask, preprocessor = self.selection.column_mask, self.prepared.preprocessor
        masked_numbers, start = set(mask.numbers), 0
        names: list[str] = []
        for encoder in preprocessor.continuous_encoders:
            if masked_numbers.issuperset(range(start, start := start + encoder.feature_count)):
                names += encoder.columns
        is_kept: dict[tuple[str, ...], bool] = {}  # A multilabel column has several codes.
        for index, code_encoder in enumerate(preprocessor.categorical_encoders):
            sources = code_encoder.columns
            is_kept[sources] = is_kept.get(sources, False) or index not in mask.categories
        return (*names, *(name for sources in is_kept if not is_kept[sources] for name in sources))

    @cached_property
    def column_usage(self) -> dict[str, ColumnUsage]:
        usages = self.prepared.column_usage
        return usages | {
            name: replace(usages[name], used=False, why="unrelated to the other columns")
            for name in self.masked_columns
        }

    @cached_property
    def input_diagnostics(self) -> list[Diagnostic]:
        """The diagnostics of reading, preprocessing and column selection."""
        diagnostics, masked = list(self.table.diagnostics), self.masked_columns
        for diagnostic in self.prepared.diagnostics:
            # How a masked column was scaled or weighted has no effect.
            listed = tuple(name for name in diagnostic.listed_columns if name not in masked)
            if listed or not diagnostic.listed_columns:
                diagnostics.append(replace(diagnostic, listed_columns=listed))
        if masked:
            diagnostics.append(Diagnostic(DiagnosticCode.MASKED_COLUMNS, listed_columns=masked))
        return diagnostics + report_empty_rows(self.is_empty, self.prepared.preprocessor)

    def assess_labels(self, labels: Ints) -> Verdict:
        """Return the verdict on another clustering of the same rows."""
        order = find_reading_order(self.table, self.prepared)
        return assess_readings(self.features, self.request, labels, order)

    @cached_property
    def stability(self) -> Stability:
        return compute_stability(self.features, self.request, self.selection)

    @cached_property
    def outliers(self) -> OutlierAnalysis:
        return OutlierAnalysis(self.features, self.prepared.preprocessor, self.request.weights)
