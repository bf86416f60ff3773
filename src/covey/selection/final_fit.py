"""Extension of the winning candidate from the sample to the full data set."""

import math
from dataclasses import replace

import numpy as np

from covey.compute.arrays import Floats
from covey.distances.features import Features
from covey.methods.base import FitResult, Predictor
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.kmeans.predict import NearestCenterPredictor, get_points
from covey.methods.microaggregation import compute_cluster_means
from covey.methods.mixture import multistart
from covey.methods.mixture.model import Mixture
from covey.methods.mixture.training_data import MixtureData
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.registry import METHODS
from covey.selection.candidates import GRAPH_METHODS, Candidate, CandidateGenerator
from covey.selection.tendency.projection import find_first_occurrences
from covey.utils.diagnostics import Diagnostic, DiagnosticCode

_MIXTURE_SAMPLE_SIZE = 50_000
_MAX_ASSIGNMENT_WORK = 4e9  # Rows x prototypes x features.
_MIN_PROTOTYPES_PER_CLUSTER = 4


def fit_full_data(generator: CandidateGenerator, winner: Candidate) -> FitResult:
    """Refit `winner` to all rows.

    If the refit is expensive or leaves an undersized cluster, the sample's model assigns the rows.
    """
    features, model = generator.get_column_mask(winner).apply(generator.features), winner.model
    is_full_sample = len(generator.sample) == len(features)
    fit = None
    if winner.method == "kmeans":
        fit = _refit_centers(generator, features, winner)
    elif isinstance(model, Mixture):
        fit = _refit_mixture(generator, features, model)
    elif winner.method not in (*GRAPH_METHODS, "peaks") and (model is None or is_full_sample):
        return METHODS[winner.method].fit(features, replace(generator.request, k=winner.k))
    if fit:
        sizes = np.bincount(fit.labels[generator.row_indices], minlength=winner.k)
        if len(sizes) == winner.k and sizes.min() >= min(
            generator.min_cluster_size, float(winner.sizes.min())
        ):
            return replace(fit, settings=winner.settings)
    model = model or _build_prototype_model(generator, winner)
    diagnostic = Diagnostic(DiagnosticCode.SAMPLED_FIT, count=len(generator.sample))
    return FitResult(
        model.assign(features), model, winner.settings, () if is_full_sample else (diagnostic,)
    )


def _refit_centers(
    generator: CandidateGenerator, features: Features, winner: Candidate
) -> FitResult:
    initial_centers: Floats
    if isinstance(winner.model, NearestCenterPredictor):
        initial_centers = winner.model.offsets + winner.model.layout.origin
    else:
        initial_centers = compute_cluster_means(generator.points, winner.labels)
    metric = generator.space.metric
    kmeans_fit = run_kmeans(
        get_points(features, metric),
        len(initial_centers),
        generator.request.weights,
        init=initial_centers,
        spherical=metric.name != "euclidean",
    )
    model = NearestCenterPredictor(metric, kmeans_fit.layout, kmeans_fit.offsets)
    return FitResult(kmeans_fit.labels, model, details={"cost": kmeans_fit.cost})


def _refit_mixture(
    generator: CandidateGenerator, features: Features, initial_model: Mixture
) -> FitResult:
    full_data = MixtureData(features, generator.request.weights)
    training_data = full_data.draw_sample(_MIXTURE_SAMPLE_SIZE, generator.request.seed)
    model = training_data.run_em(initial_model, multistart.TOLERANCE, multistart.MAX_ITER).model
    diagnostic = Diagnostic(DiagnosticCode.SAMPLED_MIXTURE, count=training_data.size)
    diagnostics = () if training_data is full_data else (diagnostic,)
    return FitResult(model.assign(features), model, diagnostics=diagnostics)


def _build_prototype_model(generator: CandidateGenerator, winner: Candidate) -> Predictor:
    """Label by the nearest sampled row, or by fewer k-means prototypes if the table is large."""
    points, metric = generator.points, generator.space.metric
    fraction = _MAX_ASSIGNMENT_WORK / (len(generator.features) * points.size)
    if fraction >= 1 or len(generator.features) <= 2 * len(points):
        return NearestNeighborPredictor(metric, points, winner.labels)
    prototypes = []
    for cluster in range(winner.k):
        members = points[winner.labels == cluster]
        count = max(_MIN_PROTOTYPES_PER_CLUSTER, math.ceil(fraction * len(members)))
        count = min(count, len(find_first_occurrences(members)))
        spherical, seed = metric.name != "euclidean", generator.request.seed
        prototypes.append(
            run_kmeans(members, count, seed=seed, init="k-means++", spherical=spherical).centers
        )
    labels = np.arange(winner.k).repeat([len(centers) for centers in prototypes])
    return NearestNeighborPredictor(metric, np.vstack(prototypes), labels)
