"""The gmm and latentclass methods, which select k and the covariance type unless given."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from covey.distances.features import Features
from covey.methods.base import FitDetails, FitRequest, FitResult, MixtureScore
from covey.methods.mixture import multistart
from covey.methods.mixture.missing_values import MissingIndex
from covey.methods.mixture.training_data import MixtureData
from covey.methods.mixture.yeo_johnson import get_transformed_columns
from covey.methods.registry import MethodOptions
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.validation import validate_n_clusters

LATENT_CLASS_COVARIANCE_TYPES = ("full", "tied", "diag")
MAX_COMPONENTS = 30
_MIN_ROWS_PER_COMPONENT = 5
_MAX_FULL_COVARIANCE_COLUMNS = 200
# A pattern of m missing values costs m^3 per component and iteration.
_MAX_MISSING_PATTERN_COST = 3e6


def filter_covariance_types(data: MixtureData, covariance_types: Sequence[str]) -> Sequence[str]:
    """Return `covariance_types`, or only "diag" if correlations are absent or too costly to fit."""
    column_count = data.rows.numbers.shape[1]
    if column_count < 2 or column_count > min(_MAX_FULL_COVARIANCE_COLUMNS, data.size / 2):
        return ["diag"]
    missing = MissingIndex.from_numbers(
        data.draw_sample(multistart.SAMPLE_ROWS, seed=0).rows.numbers
    )
    missing_counts = np.diff(missing.row_offsets)[
        missing.rows[missing.pattern_offsets[:-1][: len(missing.rows)]]
    ]
    return ["diag"] if (missing_counts**3).sum() > _MAX_MISSING_PATTERN_COST else covariance_types


def get_k_candidates(data: MixtureData, k: int | None) -> Sequence[int]:
    """Return the component counts to evaluate."""
    if k is not None:
        return [validate_n_clusters(k, data.size)]
    return range(1, max(1, min(MAX_COMPONENTS, data.size // _MIN_ROWS_PER_COMPONENT)) + 1)


def _select_and_fit(
    features: Features, request: FitRequest, covariance_types: Sequence[str]
) -> FitResult:
    data = MixtureData(features, request.weights)
    if "covariance" in request.options:
        covariance_types = [request.options["covariance"]]
    else:
        covariance_types = filter_covariance_types(data, covariance_types)
    k_candidates = get_k_candidates(data, request.k)
    select = partial(
        multistart.select_mixture,
        k_candidates=k_candidates,
        covariance_types=covariance_types,
        seed=request.seed,
    )
    best, candidates, sample_size = multistart.try_power_transform(data, select(data), select)

    # Drop components that are no row's most probable. This reassigns no row.
    weighted_labels = best.labels if request.weights is None else best.labels[request.weights > 0]
    used_components = np.flatnonzero(np.bincount(weighted_labels))
    model, labels = best.model, best.labels
    if len(used_components) < model.k:
        model = model.take_components(used_components)
        labels = model.assign(features)

    diagnostics = []
    is_sampled = sample_size < data.size
    if request.k is None:
        diagnostics.append(
            Diagnostic(DiagnosticCode.SAMPLED_ICL, count=sample_size)
            if is_sampled
            else Diagnostic(DiagnosticCode.K_SELECTED_BY_ICL)
        )
    elif is_sampled:
        diagnostics.append(Diagnostic(DiagnosticCode.SAMPLED_MIXTURE_INIT, count=sample_size))
    if request.k is not None and model.k < request.k:
        diagnostics.append(
            Diagnostic(DiagnosticCode.EMPTY_COMPONENTS, count=model.k, arguments=(str(request.k),))
        )
    if transformed_count := len(get_transformed_columns(model.power_transform)):
        diagnostics.append(Diagnostic(DiagnosticCode.POWER_TRANSFORM, count=transformed_count))
    if not best.converged:
        diagnostics.append(Diagnostic(DiagnosticCode.EM_NOT_CONVERGED, count=best.n_iter))
    details: FitDetails = {"log_likelihood": best.log_likelihood, "bic": best.bic, "icl": best.icl}
    scores = sorted(
        MixtureScore(fit.model.k, fit.covariance_type, fit.bic, fit.icl) for fit in candidates
    )
    settings: MethodOptions = (
        {"covariance": best.covariance_type} if features.numbers.shape[1] else {}
    )
    return FitResult(
        labels, model, settings, tuple(diagnostics), details | {"mixture_scores": scores}
    )


def fit_gaussian_mixture(features: Features, request: FitRequest) -> FitResult:
    """Fit a Gaussian mixture. Categorical columns get categorical distributions."""
    return _select_and_fit(features, request, ["full"])


def fit_latent_class(features: Features, request: FitRequest) -> FitResult:
    """Fit latent classes (Lazarsfeld and Henry, 1968), selecting the covariance type by ICL."""
    return _select_and_fit(features, request, LATENT_CLASS_COVARIANCE_TYPES)
