"""Candidates for many dimensions, where neighbor graphs see what density estimates cannot."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import call

import numpy as np

from covey.compute import threads
from covey.distances.features import Features
from covey.methods.base import FitRequest
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.microaggregation import compute_cluster_means
from covey.selection.candidates import DEFAULT_K_VALUES, Candidate, CandidateGenerator
from covey.selection.limits import NO_LIMITS, SearchLimits
from covey.selection.multivariate_sample import MultivariateSample
from covey.selection.sample_graphs import SampleGraphs, compute_scores

_MAX_MIN_CLUSTER_SIZE = 10  # Hundreds of clusters cannot each hold a fixed fraction of the rows.
_MAX_MIXTURE_COLUMNS = 100
_MAX_KMEANS_FEATURES = 64  # Wider rows run k-means on their principal components.
_MAX_EMBEDDING_K = 32  # Unless a larger k is requested.
# A small and diffuse cluster holds outliers. These are its limits, relative to the other clusters.
_OUTLIER_ROW_FRACTION, _OUTLIER_RELATIVE_SIZE, _OUTLIER_RELATIVE_VARIANCE = 0.025, 0.15, 1.5


class MultivariateCandidateGenerator(CandidateGenerator):
    """Adds Leiden communities, and k-means on a neighbor embedding."""

    def __init__(
        self,
        features: Features,
        request: FitRequest,
        sample: MultivariateSample,
        limits: SearchLimits = NO_LIMITS,
    ) -> None:
        super().__init__(
            features,
            request,
            sample.row_indices,
            limits,
            sample.column_mask,
            sample.duplicate_count,
        )
        self.max_k = sample.max_k
        self.scores = compute_scores(self.points, request.metric)
        self.sample_graphs = SampleGraphs(self.points, self.scores, request.seed)
        if not limits.min_size:
            self.min_cluster_size = min(self.min_cluster_size, _MAX_MIN_CLUSTER_SIZE)

    def generate_candidates(self) -> list[Candidate]:
        """Fit every method at the default k values, the requested ones, and Leiden's own."""
        k_values = sorted({*DEFAULT_K_VALUES, self.request.k or 2, *self.limits.list_k_values()})
        k_values = [k for k in k_values if 2 <= k <= len(self.sample_graphs.node_rows) // 2]
        jobs = [
            partial(self._fit_kmeans, k_values),
            partial(self._cluster_embedding, k_values),
            *(partial(self._sweep_graph, graph_index, k_values) for graph_index in (0, 1)),
        ]
        kmeans, embedding, leiden, angular_leiden = threads.map_items(call, jobs)
        finer = {
            candidate.k: candidate for candidate in leiden if candidate.k > DEFAULT_K_VALUES[-1]
        }
        refined = threads.map_items(self._refine_by_kmeans, list(finer.values()))
        mixtures = self._fit_mixtures(kmeans, embedding)
        embedding += self._cluster_embedding(
            [k for k in finer if k <= _MAX_EMBEDDING_K and k not in k_values]
        )
        # A discriminant would give all its weight to a category that nearly matches the clusters.
        if not self.sample.code_weights.any():
            embedding += threads.map_items(self._refine_by_discriminant, embedding)
        return [*kmeans, *refined, *mixtures, *leiden, *angular_leiden, *embedding]

    def filter_candidates(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Keep candidates at every k that satisfy `min_cluster_size` and isolate no outliers."""
        return [
            candidate
            for candidate in candidates
            if candidate.k > 1
            and candidate.sizes.min() >= self.min_cluster_size
            and (self.limits.min_size or not self._has_outlier_cluster(candidate))
        ]

    def _has_outlier_cluster(self, candidate: Candidate) -> bool:
        labels, sizes = candidate.labels, candidate.sizes
        max_size = min(_OUTLIER_ROW_FRACTION * len(labels), _OUTLIER_RELATIVE_SIZE * sizes.mean())
        if sizes.min() >= max_size:
            return False
        residuals = self.scores - compute_cluster_means(self.scores, labels)[labels]
        sums = np.bincount(labels, (residuals**2).sum(axis=1))
        is_diffuse = sums / sizes > _OUTLIER_RELATIVE_VARIANCE * sums.sum() / len(labels)
        return bool(is_diffuse[sizes < max_size].any())

    def _sweep_graph(self, graph_index: int, k_values: list[int]) -> list[Candidate]:
        labelings = self.sample_graphs.sweep_graph(
            graph_index, k_values, self.max_k, self.min_cluster_size
        )
        candidates = [
            Candidate("leiden", labels, graph_variant=graph_index) for labels in labelings
        ]
        return list({candidate.labels.tobytes(): candidate for candidate in candidates}.values())

    def _cluster_embedding(self, k_values: list[int]) -> list[Candidate]:
        return [
            Candidate("embedding", self.sample_graphs.cluster_embedding(k), graph_variant=0)
            for k in k_values
        ]

    def _refine_by_discriminant(self, candidate: Candidate) -> Candidate:
        labels = self.sample_graphs.refine_by_discriminant(candidate.labels)
        return Candidate("embedding", labels, graph_variant=1)

    def _fit_kmeans(self, k_values: list[int]) -> list[Candidate]:
        if self.points.shape[1] <= _MAX_KMEANS_FEATURES:
            return self.generate_kmeans_candidates(k_values)
        request, rows = replace(self.request, metric="euclidean"), np.arange(len(self.scores))
        reduced = CandidateGenerator(Features.from_numbers(self.scores), request, rows)
        reduced.min_cluster_size = self.min_cluster_size
        candidates = reduced.generate_kmeans_candidates(k_values)
        return [Candidate("kmeans", candidate.labels) for candidate in candidates]

    def _refine_by_kmeans(self, candidate: Candidate) -> Candidate:
        """At a large k, Leiden's cluster means are a better initialization than a random one."""
        centers = compute_cluster_means(self.scores, candidate.labels)
        return Candidate("kmeans", run_kmeans(self.scores, candidate.k, init=centers).labels)

    def _fit_mixtures(
        self, kmeans_candidates: list[Candidate], other_candidates: list[Candidate]
    ) -> list[Candidate]:
        column_count = self.sample.numbers.shape[1] + self.sample.codes.shape[1]
        if not self.supports_mixtures or column_count > _MAX_MIXTURE_COLUMNS:
            return []
        return self.generate_mixture_candidates(kmeans_candidates, other_candidates)
