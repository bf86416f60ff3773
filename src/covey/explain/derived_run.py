"""A run that reuses the analyses of another: an edit, a candidate, or a run read back from disk."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from covey.explain.clustering_run import ClusteringRun
from covey.explain.outlier_analysis import OutlierAnalysis
from covey.selection.stability import Stability, compute_stability
from covey.utils.diagnostics import Diagnostic


@dataclass(frozen=True, eq=False, kw_only=True)
class DerivedRun(ClusteringRun):
    """Outlier scores and input diagnostics do not depend on the labels, so they are shared."""

    shared_outliers: OutlierAnalysis
    shared_diagnostics: list[Diagnostic]
    known_stability: Stability | None  # None if it needs a bootstrap of its own.

    @cached_property
    def input_diagnostics(self) -> list[Diagnostic]:
        return self.shared_diagnostics

    @cached_property
    def outliers(self) -> OutlierAnalysis:
        return self.shared_outliers

    @cached_property
    def stability(self) -> Stability:
        return self.known_stability or compute_stability(
            self.features, self.request, self.selection
        )


def derive_run(run: ClusteringRun, stability: Stability | None, **changes: Any) -> DerivedRun:
    """Return `run` with `changes` to its fields, which must leave its features as they are."""
    inherited = {field.name: getattr(run, field.name) for field in fields(ClusteringRun)}
    inherited |= {"shared_outliers": run.outliers, "shared_diagnostics": run.input_diagnostics}
    return DerivedRun(**inherited | changes, known_stability=stability)
