"""The explanation of a clustering run, from which the summary and the report are built."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.explain.cluster_names import deduplicate_names, generate_cluster_names
from covey.explain.clustering_run import ClusteringRun
from covey.explain.column_statistics import ColumnStatistics, sum_by_cluster
from covey.explain.description import ClusterDescription
from covey.explain.disclosure import (
    get_min_disclosed_size,
    quotes_withheld_text,
    redact_diagnostics,
)
from covey.explain.distinguishing_features import DistinguishingFeature
from covey.explain.dominant_column import find_dominant_column
from covey.explain.highlights import build_highlights
from covey.explain.levels import Level, build_levels
from covey.explain.numbering import ClusterNumbering, FixedClusters
from covey.explain.outcomes import Outcome, compute_outcomes
from covey.explain.pricing import Pricing, compute_pricing
from covey.explain.profiles import CategoricalProfile
from covey.explain.rule_format import format_rule
from covey.explain.run_options import format_options
from covey.explain.surrogate_tree import Rule, extract_rules
from covey.explain.top_purchases import TopPurchase, find_top_purchases
from covey.explain.typical_titles import find_document_columns, find_typical_titles
from covey.preprocessing.fit import ColumnUsage
from covey.selection.tendency.boundaries import Boundary
from covey.utils.diagnostics import Diagnostic, DiagnosticCode


class RowCounts(NamedTuple):
    """Row counts of the full table, even if the run holds only a sample."""

    row_count: int
    cluster_sizes: Ints
    row_positions: Ints | range  # The index in the full table of each row of the run.
    weights: Floats | None  # The total row weight of each cluster, then of noise, if weighted.

    @property
    def weighted_fractions(self) -> Floats:
        """The fraction of each cluster, then of noise. Without row weights, each row counts 1."""
        sizes = np.append(self.cluster_sizes, self.noise_count)
        weights = sizes if self.weights is None else self.weights
        return weights / weights.sum()

    @property
    def noise_count(self) -> int:
        return self.row_count - int(self.cluster_sizes.sum())


@dataclass(frozen=True)
class FullTableStatistics:
    """The results of an out-of-core pass over all rows, which replace those of the sample."""

    counts: RowCounts
    column_statistics: Mapping[str, ColumnStatistics]
    missing_counts: Mapping[str, int]
    diagnostics: list[Diagnostic]


@dataclass(frozen=True)
class ClusterDetails:
    id: int
    size: int
    fraction: float
    stability: float  # The mean Jaccard index with the best-matching bootstrap cluster.
    distinguishing_features: list[DistinguishingFeature]
    key_terms: list[str]
    rules: list[tuple[str, Rule]]  # (sentence, rule), by descending `correct_count`.
    exemplar_rows: list[int]
    is_suppressed: bool  # Too small for its values to be shown.


class ClusterExplanation:
    """Combines a run with its numbering, description, names and rules.

    Everything is computed on first use. Per-cluster lists are ordered by cluster index. `names`
    and `edits` are the only attributes that callers may assign.
    """

    def __init__(
        self,
        run: ClusteringRun,
        fixed: FixedClusters | None = None,
        full_table: FullTableStatistics | None = None,
    ) -> None:
        self.run, self._full_table = run, full_table
        self.numbering = ClusterNumbering(run.labels, run.k, fixed or FixedClusters())
        self.edits = self.numbering.fixed.edits

    @cached_property
    def description(self) -> ClusterDescription:
        statistics = self._full_table.column_statistics if self._full_table else None
        fractions = self.counts.weighted_fractions[:-1]
        is_suppressed = self.counts.cluster_sizes.clip(1) < self.min_disclosed_size
        return ClusterDescription(self.run, self.numbering, statistics, fractions, is_suppressed)

    @property
    def min_disclosed_size(self) -> int:
        """The fewest rows that a profile, a rule or a mark in a figure may describe."""
        return 1 if self.run.config.reveal_rows else get_min_disclosed_size(self.counts.row_count)

    @cached_property
    def counts(self) -> RowCounts:
        if self._full_table:
            return self._full_table.counts
        run, numbering, row_count = self.run, self.numbering, len(self.run.table)
        weights = None
        if run.row_weights is not None:
            weights = sum_by_cluster(numbering.cluster_indices, run.k, run.row_weights)
        return RowCounts(row_count, numbering.sizes, range(row_count), weights)

    @property
    def column_usage(self) -> Mapping[str, ColumnUsage]:
        usages = self.run.column_usage
        if self._full_table is None:
            return usages
        missing_counts = self._full_table.missing_counts
        return {name: replace(usages[name], missing=missing_counts[name]) for name in usages}

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """What was repaired, excluded, approximated or withheld."""
        run = self.run
        diagnostics = (
            self._full_table.diagnostics
            if self._full_table
            else [*run.input_diagnostics, *run.selection.fit.diagnostics]
        )
        return redact_diagnostics(diagnostics, run.table.columns) + self._list_withheld()

    @cached_property
    def levels(self) -> list[Level]:
        return build_levels(self, self.get_cluster_ids)

    @cached_property
    def pricing(self) -> Pricing | None:
        run, indices = self.run, self.numbering.cluster_indices
        is_suppressed = self.description.is_suppressed
        return compute_pricing(run.table.purchases, indices, run.row_weights, is_suppressed)

    @cached_property
    def top_purchases(self) -> list[list[TopPurchase]] | None:
        run, indices = self.run, self.numbering.cluster_indices
        is_suppressed = self.description.is_suppressed
        return find_top_purchases(run.table.purchases, indices, run.row_weights, is_suppressed)

    def get_cluster_ids(self) -> Ints:
        """Return the cluster id of each row of the run's table."""
        return self.numbering.label_to_id[self.numbering.labels]

    @cached_property
    def boundaries(self) -> tuple[Boundary, ...]:
        """The verdict's boundaries, with cluster ids in place of labels, in order of id."""
        ids = self.numbering.label_to_id.tolist()
        renumbered = []
        for boundary in self.run.selection.verdict.boundaries:
            first, second = sorted(ids[label] for label in boundary.clusters)
            renumbered.append(boundary._replace(clusters=(first, second)))
        return tuple(sorted(renumbered))

    @cached_property
    def warnings(self) -> list[str]:
        """Warnings about a dominant column, and about columns that `--describe` cannot profile."""
        run, warnings = self.run, []
        feature_index = find_dominant_column(run.features, self.numbering.cluster_indices)
        if feature_index is not None:
            name = (*run.prepared.number_sources, *run.prepared.code_sources)[feature_index]
            # Other types have several features, and one of them does not represent the column.
            if run.table.columns[name].column_type in ("number", "date", "category", "ordinal"):
                for encoder in run.prepared.preprocessor.categorical_encoders:
                    name = ",".join(encoder.columns) if encoder.column == name else name  # One-hot.
                warnings.append(
                    f"These {run.noun}s only restate the column {name}. "
                    "To see past it, pass it to --describe."
                )
        for name in run.config.table.describe:
            if (column_type := run.table.columns[name].column_type) in ("id", "text", "constant"):
                warnings.append(f"{name} is not described, as its kind is {column_type}.")
        return warnings

    @cached_property
    def names(self) -> list[str]:
        numbering, description = self.numbering, self.description
        fixed_names = {
            int(numbering.label_to_index[label]): name
            for label, name in numbering.fixed.names.items()
            if numbering.fixed.has_trusted_names
            or not quotes_withheld_text(name, description.profiles, description.key_terms.withheld)
        }
        return deduplicate_names(generate_cluster_names(description), fixed_names)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        return compute_outcomes(self)

    @cached_property
    def highlights(self) -> list[str]:
        """A sentence on why each cluster matters, then one on noise."""
        return build_highlights(self)

    @cached_property
    def typical_titles(self) -> list[str]:
        """A document's title for each cluster, for the terminal. Empty if there is no text."""
        return find_typical_titles(self.description)

    @property
    def disclosed_titles(self) -> list[str]:
        """`typical_titles` if the user revealed both single rows and the text columns."""
        config, columns = self.run.config, find_document_columns(self.description)
        is_revealed = config.reveal_rows and all(c.name in config.reveal for c in columns)
        return self.typical_titles if is_revealed else []

    @cached_property
    def rules(self) -> list[Rule]:
        description = self.description
        if self.run.config.table.is_series and self.run.config.table.scale:
            return []  # A threshold on a column's level cannot express a shape.
        return extract_rules(
            self.run.table,
            description.profiles,
            self.numbering.cluster_indices,
            description.sample,
            description.is_suppressed,
        )

    @property
    def rule_fidelity(self) -> float:
        """The fraction of the run's rows whose cluster the rules predict."""
        return sum(rule.correct_count for rule in self.rules) / len(self.run.table)

    @cached_property
    def clusters(self) -> list[ClusterDetails]:
        run, numbering, description = self.run, self.numbering, self.description
        counts = self.counts
        profiles = {profile.column: profile for profile in description.profiles}
        rules = sorted(self.rules, key=lambda rule: -rule.correct_count)
        jaccard = run.stability.cluster_jaccard[np.argsort(numbering.label_to_index[:-1])]
        return [
            ClusterDetails(
                id=int(numbering.ids[index]),
                size=int(counts.cluster_sizes[index]),
                fraction=float(counts.cluster_sizes[index] / counts.row_count),
                stability=float(jaccard[index]),
                distinguishing_features=description.distinguishing_features[index],
                key_terms=description.key_terms.by_cluster[index],
                rules=[
                    (format_rule(rule, run.table, profiles), rule)
                    for rule in rules
                    if rule.cluster_index == index
                ],
                exemplar_rows=description.exemplar_rows[index],
                is_suppressed=bool(description.is_suppressed[index]),
            )
            for index in range(run.k)
        ]

    def _list_withheld(self) -> list[Diagnostic]:
        description = self.description
        diagnostics = [
            Diagnostic(
                DiagnosticCode.PSEUDONYMIZED_LABELS,
                profile.column,
                len(profile.pseudonyms),
                arguments=(format_options({"reveal": (profile.column,)}),),
            )
            for profile in description.profiles
            if isinstance(profile, CategoricalProfile) and profile.pseudonyms
        ]
        if description.key_terms.has_omissions:
            names = tuple(column.name for column in find_document_columns(description))
            option = format_options({"reveal": names})
            diagnostics.append(Diagnostic(DiagnosticCode.OMITTED_TERMS, arguments=(option,)))
        if count := int(description.is_suppressed.sum()):
            min_size = str(self.min_disclosed_size)
            diagnostics.append(
                Diagnostic(DiagnosticCode.SUPPRESSED_CLUSTERS, count=count, arguments=(min_size,))
            )
        return diagnostics
