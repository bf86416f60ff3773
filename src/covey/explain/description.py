"""Statistical descriptions of the clusters, each computed on first use."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from covey.compute.arrays import Bools, Floats
from covey.explain.clustering_run import ClusteringRun
from covey.explain.column_statistics import ColumnStatistics
from covey.explain.column_titles import ColumnTitles
from covey.explain.derived_columns import DerivedColumn
from covey.explain.disclosure import (
    get_min_disclosed_size,
    pseudonymize_levels,
    suppress_sparse_statistics,
)
from covey.explain.distinguishing_features import (
    DistinguishingFeature,
    FeatureAnalysis,
    analyze_features,
)
from covey.explain.exemplars import ClusterDispersion, compute_dispersion
from covey.explain.key_phrases import KeyTerms, find_key_terms
from covey.explain.numbering import ClusterNumbering
from covey.explain.profile_builder import compute_profiles
from covey.explain.profiles import Profile, replace_statistics
from covey.explain.series_curves import SeriesCurves, compute_series_curves
from covey.explain.series_shapes import describe_shapes
from covey.explain.stratified_sample import StratifiedSample, draw_stratified_sample
from covey.explain.typical_titles import find_document_columns, read_documents
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.preprocessing.text_lsa import TextEncoder

_EXEMPLAR_COUNT = 3


@dataclass(frozen=True, eq=False)
class ClusterDescription:
    """What characterizes each cluster. Per-cluster lists are ordered by cluster index."""

    run: ClusteringRun
    numbering: ClusterNumbering
    full_statistics: Mapping[str, ColumnStatistics] | None  # By column, if `run` is of a sample.
    weighted_fractions: Floats  # Each cluster's fraction of the full table's weight.
    is_suppressed: Bools  # Whether each cluster is too small for its values to be shown.

    @cached_property
    def sample(self) -> StratifiedSample:
        run = self.run
        return draw_stratified_sample(self.numbering.cluster_indices, run.k, run.row_weights)

    @cached_property
    def profiles(self) -> list[Profile]:
        """The profiles of the used, masked and described columns, by descending importance."""
        run = self.run
        used = {name for name, usage in run.column_usage.items() if usage.used}
        profiled = {*used, *run.masked_columns, *run.config.table.describe}
        columns = [column for name, column in run.table.columns.items() if name in profiled]
        profiles = compute_profiles(
            columns, used, self.numbering.cluster_indices, run.row_weights, self.sample
        )
        profiles = [
            p if p.column in run.config.reveal else pseudonymize_levels(p) for p in profiles
        ]
        if self.full_statistics is not None:
            profiles = [replace_statistics(p, self.full_statistics[p.column]) for p in profiles]
        return list(map(self.suppress_sparse_statistics, profiles))

    def suppress_sparse_statistics(self, profile: Profile) -> Profile:
        return suppress_sparse_statistics(profile, self._min_disclosed_size, self.is_suppressed)

    @property
    def _min_disclosed_size(self) -> int:
        return 1 if self.run.config.reveal_rows else get_min_disclosed_size(len(self.run.table))

    @cached_property
    def dispersion(self) -> ClusterDispersion:
        allows_nonconvex = isinstance(self.run.selection.fit.model, NearestNeighborPredictor)
        return compute_dispersion(self.run.features, self.sample, allows_nonconvex)

    @cached_property
    def series_curves(self) -> SeriesCurves | None:
        return compute_series_curves(self.run, self.sample, self._min_disclosed_size)

    @cached_property
    def distinguishing_features(self) -> list[list[DistinguishingFeature]]:
        if self.series_curves:  # Column levels say nothing about a shape.
            return self._clear_suppressed(describe_shapes(self.series_curves))
        return self._clear_suppressed(self._feature_analysis.by_cluster)

    @property
    def derived_columns(self) -> list[DerivedColumn]:
        return self._feature_analysis.derived_columns

    @cached_property
    def _feature_analysis(self) -> FeatureAnalysis:
        return analyze_features(self)

    @cached_property
    def titles(self) -> ColumnTitles:
        return ColumnTitles(self.run.table, self.run.config.dictionary_entries)

    @cached_property
    def profile_by_column(self) -> dict[str, Profile]:
        """The profiles of the table's columns and of the derived ones."""
        derived = [column.profile for column in self.derived_columns]
        return {profile.column: profile for profile in (*self.profiles, *derived)}

    @cached_property
    def key_terms(self) -> KeyTerms:
        """Empty lists unless a text column was used."""
        run = self.run
        if not (columns := find_document_columns(self)):
            return KeyTerms([[] for _ in range(run.k)])
        reveal_names = {column.name for column in columns} <= {*run.config.reveal}
        terms = find_key_terms(partial(read_documents, self, columns), self.sample, reveal_names)
        return terms._replace(by_cluster=self._clear_suppressed(terms.by_cluster))

    @cached_property
    def text_encoder(self) -> TextEncoder | None:
        encoders = self.run.prepared.preprocessor.continuous_encoders
        return next((encoder for encoder in encoders if isinstance(encoder, TextEncoder)), None)

    @cached_property
    def exemplar_rows(self) -> list[list[int]]:
        """The medoid, if there is one, then the sampled rows nearest to the cluster mean."""
        medoids = self.run.selection.fit.details.get("medoids", ())
        medoid_rows = {self.numbering.cluster_indices[row]: [int(row)] for row in medoids}
        candidates = (
            medoid_rows.get(index, []) + rows[:_EXEMPLAR_COUNT].tolist()
            for index, rows in enumerate(self.dispersion.central_rows)
        )
        return [list(dict.fromkeys(rows))[:_EXEMPLAR_COUNT] for rows in candidates]

    def _clear_suppressed[T](self, items_by_cluster: list[list[T]]) -> list[list[T]]:
        pairs = zip(items_by_cluster, self.is_suppressed.tolist(), strict=True)
        return [[] if is_suppressed else items for items, is_suppressed in pairs]
