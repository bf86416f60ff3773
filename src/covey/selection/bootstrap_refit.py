"""Fast refits of a clustering on a bootstrap resample.

For k-means and mixtures, a warm start alone would stay in its local optimum even when the resample
has a better one, so it competes with random initializations.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import Metric, build_space
from covey.distances.pairwise import find_nearest
from covey.evaluation.label_comparison import ClusterOverlaps
from covey.methods.base import FitRequest, FitResult, Predictor
from covey.methods.density import density_peaks as peaks
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.lloyd import KMeansResult
from covey.methods.kmeans.predict import NearestCenterPredictor, get_points
from covey.methods.microaggregation import compute_cluster_means
from covey.methods.mixture.model import Mixture
from covey.methods.mixture.multistart import MixtureFit, compute_initial_labels
from covey.methods.mixture.training_data import MixtureData
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.registry import METHODS, MethodOptions
from covey.selection.candidates import GRAPH_METHODS, fit_short_em
from covey.selection.sample_graphs import SampleGraphs, compute_scores
from covey.selection.tendency.projection import SPHERICAL_METRICS
from covey.utils.linear_algebra import has_small_row_span, project_onto_row_span

_RANDOM_INIT_COUNT = 3
_SINGLE_INIT_WORK = 10**8  # From this rows x features x k, use one random initialization.
_MIN_CLUSTER_SIZE_RATIO = 0.1  # Relative to the smallest cluster of the original labels.


type Refit = Callable[[Floats, int], FitResult]  # Takes the bootstrap weights and a seed.


class RefitTarget(NamedTuple):
    """The clustering that each replicate must find again."""

    method: str
    k: int
    labels: Ints  # Per row of the sample.
    model: Predictor | None
    settings: MethodOptions
    graph_variant: int | None  # See `Candidate.graph_variant`.


def build_refit(sample: Features, request: FitRequest, target: RefitTarget) -> Refit:
    """Return a function that refits the method and k of `target` to `sample`."""
    if target.method in GRAPH_METHODS and target.graph_variant is not None:
        return _build_graph_refit(sample, request.metric, target, target.graph_variant)
    if target.method == "kmeans":
        return _build_kmeans_refit(sample, Metric(request.metric), target.labels)
    method_name, k = target.method, target.k
    options = request.options.copy()
    options.pop("height", None)
    if "resolution" in target.settings:
        options["resolution"] = target.settings["resolution"]

    def refit_sample(weights: Floats, seed: int) -> FitResult:
        if isinstance(target.model, Mixture):
            covariance_type = target.settings.get("covariance", "diag")
            mixture = refit_mixture(sample, target.labels, weights, seed, covariance_type)
            return FitResult(mixture.labels, mixture.model)
        refit_request = FitRequest(k, request.metric, weights, seed, options)
        if method_name == "peaks":  # A row drawn twice would create a spurious density peak.
            return peaks.fit(sample, replace(refit_request, weights=np.sign(weights)))
        if method_name == "optimal":  # Branch and bound is too slow to run for each replicate.
            proxy_method = "kmeans" if options.get("objective") == "kmeans" else "kmedoids"
            return METHODS[proxy_method].fit(sample, replace(refit_request, options={}))
        method = METHODS[method_name]
        return method.fit(
            sample, replace(refit_request, k=None) if not method.accepts_k else refit_request
        )

    return refit_sample


def _build_kmeans_refit(sample: Features, metric: Metric, labels: Ints) -> Refit:
    """With more columns than rows, the replicates share a basis of the rows' span."""
    points, is_spherical = get_points(sample, metric), metric.name in SPHERICAL_METRICS
    if is_projected := not is_spherical and has_small_row_span(points):
        points, basis, mean = project_onto_row_span(points)

    def refit_sample(weights: Floats, seed: int) -> FitResult:
        fit = refit_kmeans(points, labels, weights, seed, is_spherical)
        layout, offsets = fit.layout, fit.offsets
        if is_projected:
            layout, offsets = FeatureLayout(mean), fit.centers @ basis.T
        return FitResult(fit.labels, NearestCenterPredictor(metric, layout, offsets))

    return refit_sample


def _build_graph_refit(sample: Features, metric: str, target: RefitTarget, variant: int) -> Refit:
    """Repeat the search's own pipeline. The replicates share the principal components."""
    space = build_space(sample, metric)
    scores = build_space(compute_scores(space.points, metric))

    def refit_sample(weights: Floats, seed: int) -> FitResult:
        is_drawn = weights > 0
        drawn = scores.take_rows(is_drawn)
        graphs = SampleGraphs(space.points[is_drawn], drawn.points, seed, weights[is_drawn])
        labels = np.empty(len(weights), np.int64)
        labels[is_drawn] = graphs.fit_variant(target.method, variant, target.k)
        labels[~is_drawn] = labels[is_drawn][find_nearest(scores.take_rows(~is_drawn), drawn)[0]]
        return FitResult(labels, NearestNeighborPredictor(space.metric, space.points, labels))

    return refit_sample


def get_best_jaccard_indices(overlaps: ClusterOverlaps, k: int) -> Floats:
    """Return the Jaccard index of each of the first labeling's `k` clusters with its best match."""
    best_jaccard = np.zeros(k)
    np.maximum.at(best_jaccard, overlaps.clusters_a, overlaps.jaccard_indices)
    return best_jaccard


def refit_kmeans(
    points: Floats, labels: Ints, weights: Floats, seed: int, spherical: bool
) -> KMeansResult:
    """Refit k-means under bootstrap `weights`. No cluster of `labels` may be empty."""
    initial_centers = compute_cluster_means(points, labels)
    warm_fit = run_kmeans(
        points, len(initial_centers), weights, init=initial_centers, spherical=spherical
    )
    random_fit = run_kmeans(
        points,
        len(initial_centers),
        weights,
        seed,
        init="k-means++",
        n_init=_RANDOM_INIT_COUNT if points.size * len(initial_centers) < _SINGLE_INIT_WORK else 1,
        spherical=spherical,
    )
    has_no_tiny_cluster = (
        np.bincount(random_fit.labels).min() >= _MIN_CLUSTER_SIZE_RATIO * np.bincount(labels).min()
    )
    return random_fit if has_no_tiny_cluster and random_fit.cost < warm_fit.cost else warm_fit


def refit_mixture(
    sample: Features, labels: Ints, weights: Floats, seed: int, covariance: str
) -> MixtureFit:
    """Refit a mixture under bootstrap `weights`, and return the run with the lowest BIC."""
    training_data, k = MixtureData(sample, weights), int(labels.max()) + 1
    initial_labelings = labels, compute_initial_labels(training_data, k, seed, run_index=2)
    fits = (
        fit_short_em(training_data, initial_labels, k, covariance)
        for initial_labels in initial_labelings
    )
    return min(fits, key=lambda fit: fit.bic)
