"""Candidate clusterings for model selection, fitted to a sample by complementary methods."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import MetricSpace, build_space
from covey.evaluation.label_comparison import compute_adjusted_rand_index
from covey.methods.base import FitRequest, Predictor
from covey.methods.density.density_peaks import (
    get_min_cluster_size,
)
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.lloyd import KMeansResult
from covey.methods.kmeans.predict import NearestCenterPredictor
from covey.methods.mixture.fit import filter_covariance_types
from covey.methods.mixture.model import Mixture
from covey.methods.mixture.multistart import MixtureFit, compute_initial_labels, fit_mixture
from covey.methods.mixture.training_data import MixtureData
from covey.methods.registry import MethodOptions
from covey.selection.column_mask import NO_MASK, ColumnMask
from covey.selection.limits import NO_LIMITS, SearchLimits
from covey.selection.tendency.projection import (
    SPHERICAL_METRICS,
    find_first_occurrences,
)
from covey.utils.labels import renumber_by_first_occurrence

DEFAULT_K_VALUES = range(2, 8)
GRAPH_METHODS = ("leiden", "embedding")
MAX_CLUSTERS = 120
_MIN_ROWS_PER_CLUSTER = 2
_MIXTURE_SAMPLE_SIZE = 2000
_MAX_FULL_COVARIANCE_FEATURES = 40
_DUPLICATE_ARI = 0.95
_MAX_TRIM_ITERATIONS, _MAX_TRIMMED_FRACTION = 4, 0.03


@dataclass(frozen=True)
class Candidate:
    """A clustering of the sample. `model` is None when only a refit can label other rows."""

    method: str
    labels: Ints  # One per sampled row. No cluster is empty.
    model: Predictor | None = None
    settings: MethodOptions = field(default_factory=MethodOptions)
    # Only for a fit to `SampleGraphs`. For Leiden, the index of the graph. For the embedding, 1 if
    # a linear discriminant refined the clusters, or else 0.
    graph_variant: int | None = None

    def __post_init__(self) -> None:
        # Number clusters by first row, so that equal partitions have equal labels.
        object.__setattr__(self, "labels", renumber_by_first_occurrence(self.labels))

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.labels)

    @property
    def k(self) -> int:
        return len(self.sizes)


class CandidateGenerator:
    """Fits k-means and mixture candidates to the rows of `features` at `row_indices`."""

    def __init__(
        self,
        features: Features,
        request: FitRequest,
        row_indices: Ints,
        limits: SearchLimits = NO_LIMITS,
        column_mask: ColumnMask = NO_MASK,
        duplicate_count: int = 0,
    ) -> None:
        """`duplicate_count` is the number of drawn rows that were dropped from `row_indices`."""
        self._drawn_count = len(row_indices) + duplicate_count
        self.features, self.request, self.row_indices = features, request, row_indices
        self.limits = limits
        self.column_mask, self.unmasked_sample = column_mask, features.take_rows(row_indices)
        self.sample = column_mask.apply(self.unmasked_sample)
        # A mixture estimates each column's scale, which would cancel the column weights.
        self.supports_mixtures = request.metric == "euclidean" and not request.has_column_weights
        self.supports_means = request.metric in ("euclidean", *SPHERICAL_METRICS)
        sample_size = len(self.sample)
        self.min_k = request.k or (limits.k_range or [1])[0]
        # In rows of the sample.
        self.min_cluster_size = max(
            1, min(get_min_cluster_size(sample_size), sample_size // (5 * self.min_k))
        )
        if limits.min_size:
            self.min_cluster_size = math.ceil(limits.min_size * sample_size / len(features))

    @cached_property
    def space(self) -> MetricSpace:
        if self.request.metric == "precomputed":
            return build_space(self.features, "precomputed").take_rows(self.row_indices)
        return build_space(self.sample, self.request.metric)

    @property
    def is_subsample(self) -> bool:
        """Whether rows other than duplicates were left out of the sample."""
        weights = self.request.weights
        row_count = len(self.features) if weights is None else np.count_nonzero(weights)
        return bool(self._drawn_count < row_count)

    def get_column_mask(self, candidate: Candidate) -> ColumnMask:
        """Return the columns that `candidate` was fitted without."""
        mask = self.column_mask
        return mask.without_numbers() if isinstance(candidate.model, Mixture) else mask

    @property
    def points(self) -> Floats:
        """The sample in coordinates where cluster means are meaningful."""
        return self.space.points

    @cached_property
    def unique_row_count(self) -> int:
        """The number of distinct rows in the sample."""
        return len(
            find_first_occurrences(
                self.space.points if self.supports_means else self.sample.embedded
            )
        )

    def filter_candidates(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Keep candidates with an eligible k that satisfy `min_cluster_size`."""
        return [
            candidate
            for candidate in candidates
            if self.is_eligible_k(candidate.k) and candidate.sizes.min() >= self.min_cluster_size
        ]

    def is_eligible_k(self, k: int) -> bool:
        """Return whether k is the requested one or, without one, at least 2 and in `k_range`."""
        return k == (self.request.k or max(2, k)) and self.limits.allows_k(k)

    def get_k_values(self) -> list[int]:
        """Return the feasible k values: the requested k, or else the suggested ones."""
        max_k = min(
            (self.limits.k_range or [MAX_CLUSTERS])[-1],
            max(2, len(self.sample) // max(_MIN_ROWS_PER_CLUSTER, self.min_cluster_size)),
        )
        k_values = [self.request.k] if self.request.k else self._suggest_k_values()
        return [
            k
            for k in sorted({*k_values, *self.limits.list_k_values()})
            if self.is_eligible_k(k) and 2 <= k <= min(max_k, self.unique_row_count)
        ]

    def _suggest_k_values(self) -> list[int]:
        return list(DEFAULT_K_VALUES)

    def generate_kmeans_candidates(self, k_values: Sequence[int]) -> list[Candidate]:
        """Fit k-means at each k. It is a proxy for k-medoids under metrics without means."""

        def fit_candidate(k: int) -> Candidate:
            kmeans_fit = self._fit_trimmed_kmeans(k)
            if not self.supports_means:
                return Candidate("kmedoids", kmeans_fit.labels)
            model = NearestCenterPredictor(self.space.metric, kmeans_fit.layout, kmeans_fit.offsets)
            return Candidate("kmeans", kmeans_fit.labels, model)

        return [
            candidate
            for k, candidate in zip(
                k_values, threads.map_items(fit_candidate, k_values), strict=True
            )
            if candidate.k == k
        ]

    def _fit_trimmed_kmeans(self, k: int) -> KMeansResult:
        """Fit k-means, trimming undersized clusters so that outliers get no center."""
        weights, spherical = np.ones(len(self.sample)), self.request.metric in SPHERICAL_METRICS
        for _ in range(_MAX_TRIM_ITERATIONS):
            kmeans_fit = run_kmeans(self.points, k, weights, self.request.seed, spherical=spherical)
            is_undersized = np.bincount(kmeans_fit.labels, weights) < self.min_cluster_size
            is_outlier = is_undersized[kmeans_fit.labels] & (weights > 0)
            weights = weights * ~is_outlier
            if (
                not 0 < is_outlier.sum() < _MAX_TRIMMED_FRACTION * len(is_outlier)
                or np.count_nonzero(weights) < k
            ):
                break
        return kmeans_fit

    def generate_mixture_candidates(
        self,
        kmeans_candidates: list[Candidate],
        other_candidates: list[Candidate],
    ) -> list[Candidate]:
        """Fit mixtures for each k and covariance type, from a few dissimilar initializations."""
        sample = self.column_mask.without_numbers().apply(self.unmasked_sample)
        sample_size = max(
            _MIXTURE_SAMPLE_SIZE,
            60 * max((seed_candidate.k for seed_candidate in kmeans_candidates), default=0),
        )
        training_data = MixtureData(sample.take_rows(slice(sample_size)))
        numeric_feature_count, seed = self.sample.numbers.shape[1], self.request.seed
        covariance_types = ["full"] if numeric_feature_count <= 2 else ["full", "tied", "diag"]
        covariance_types = (
            ["diag"]
            if numeric_feature_count > _MAX_FULL_COVARIANCE_FEATURES
            else list(filter_covariance_types(training_data, covariance_types))
        )

        def build_candidate(fit: MixtureFit) -> Candidate:
            method_name = "latentclass" if len(self.sample.level_counts) else "gmm"
            labels = fit.labels if sample_size >= len(self.sample) else fit.model.assign(sample)
            return Candidate(
                method_name,
                labels,
                fit.model,
                {"covariance": fit.covariance_type} if numeric_feature_count else {},
            )

        def fit_candidates(seed_candidate: Candidate) -> list[Candidate]:
            k, initial_labels = seed_candidate.k, seed_candidate.labels[:sample_size]
            alternative_labels = [
                other_candidate.labels[:sample_size]
                for other_candidate in other_candidates
                if other_candidate.k == k
            ]
            alternative_labels = [
                labels
                for labels in alternative_labels
                if compute_adjusted_rand_index(labels, initial_labels) < _DUPLICATE_ARI
            ]
            if k <= 3 or k == self.request.k:
                alternative_labels += [
                    compute_initial_labels(training_data, k, seed, init_index)
                    for init_index in (1, 2)
                ]
            fits = [
                fit_short_em(training_data, initial_labels, k, covariance_type)
                for covariance_type in covariance_types
            ]
            if alternative_labels:
                alternative_fit = min(
                    (
                        fit_short_em(training_data, labels, k, covariance_types[0])
                        for labels in alternative_labels
                    ),
                    key=lambda run: run.bic,
                )
                if (
                    compute_adjusted_rand_index(alternative_fit.labels, fits[0].labels)
                    < _DUPLICATE_ARI
                ):
                    fits += [
                        alternative_fit,
                        *(
                            fit_short_em(training_data, alternative_fit.labels, k, covariance_type)
                            for covariance_type in covariance_types[1:]
                        ),
                    ]
            candidates = [build_candidate(fit) for fit in fits]
            # A component may be empty.
            return [candidate for candidate in candidates if candidate.k == k]

        return list(chain.from_iterable(threads.map_items(fit_candidates, kmeans_candidates)))


def fit_short_em(
    training_data: MixtureData, initial_labels: Ints, k: int, covariance: str
) -> MixtureFit:
    """Run a few EM iterations from `initial_labels`: enough to rank the result."""
    return fit_mixture(
        training_data, k, covariance, labels=initial_labels, tolerance=1e-3, max_iter=30
    )
