"""Multi-start EM and model selection: short runs on a sample, then the best run on all rows.

Short runs follow Biernacki, Celeux and Govaert (2003), and ICL follows their paper of 2000.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.errors import InputError
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.mixture.column_blocks import MixtureInput
from covey.methods.mixture.em import EMResult
from covey.methods.mixture.model import Mixture
from covey.methods.mixture.training_data import MixtureData
from covey.methods.mixture.yeo_johnson import (
    fit_power_transform,
    get_transformed_columns,
    transform_rows,
)
from covey.utils.validation import validate_n_clusters

SAMPLE_ROWS = 5000
N_INIT = 8
TOLERANCE = 1e-4
MAX_ITER = 300
_OUTLIER_FRACTION = 0.15
_MAX_QUICK_KMEANS_K = 6
_SHORT_RUN_TOLERANCE, _SHORT_RUN_MAX_ITER = 1e-3, 20
_SHORT_RUNS_PER_FULL_RUN = 4
_MIN_PARALLEL_WORK = 500_000
_MAX_K_WITHOUT_IMPROVEMENT = 3  # Values of k evaluated beyond the best so far.


def compute_initial_labels(mixture_data: MixtureData, k: int, seed: int, run_index: int) -> Ints:
    """Return initial labels for one run. The strategy varies because EM finds a local optimum.

    Run 0 uses k-means. Run 1 reserves a component for outliers. Later runs are random.
    """
    points, weights = mixture_data.points, mixture_data.weights
    if run_index == 0:
        # With many clusters, k-means++ seeding alone nearly always misses one.
        if k > _MAX_QUICK_KMEANS_K:
            return run_kmeans(points, k, weights, seed).labels
        return run_kmeans(points, k, weights, seed, init="k-means++", n_init=2, max_iter=20).labels
    # A mixture is invariant to column scale, so most initializations should be too.
    points = mixture_data.standardized_points
    if run_index > 1:
        run_seed = int(np.random.SeedSequence([seed, run_index]).generate_state(1)[0])
        init = "random" if run_index % 2 else "k-means++"
        return run_kmeans(points, k, weights, run_seed, init=init, max_iter=2).labels
    core = run_kmeans(points, k - 1, weights, seed, init="k-means++", max_iter=10)
    squared_distances = ((points - core.centers[core.labels]) ** 2).sum(axis=1)
    threshold = np.quantile(
        squared_distances, 1 - _OUTLIER_FRACTION, method="inverted_cdf", weights=weights
    )
    return np.where(squared_distances > threshold, k - 1, core.labels)


@dataclass(frozen=True)
class MixtureFit:
    """A fitted mixture. Lower BIC and ICL are better. Both normalize weights to a mean of 1."""

    model: Mixture
    covariance_type: str
    labels: Ints  # Omits any component that is no row's most probable.
    log_likelihood: float
    bic: float
    icl: float
    n_iter: int
    converged: bool


def fit_mixture(
    data: MixtureInput | MixtureData,
    k: int,
    covariance_type: str = "full",
    weights: Floats | None = None,
    seed: int = 0,
    labels: Ints | None = None,
    n_init: int = N_INIT,
    tolerance: float = TOLERANCE,
    max_iter: int = MAX_ITER,
) -> MixtureFit:
    """Fit `k` components from initial `labels` (-1 is unassigned), or from `n_init` runs.

    To fit many mixtures to the same rows, pass one `MixtureData(data, weights)` as `data`.
    """
    mixture_data = data if isinstance(data, MixtureData) else MixtureData(data, weights)
    template = mixture_data.build_template(
        validate_n_clusters(k, mixture_data.size), covariance_type
    )
    if labels is None and k > 1:
        run = _run_multistart(mixture_data, template, seed, n_init, tolerance, max_iter)
        return _evaluate_run(mixture_data, run, covariance_type)
    labels = np.zeros(len(mixture_data.rows), np.int64) if labels is None else labels
    if labels.shape != (len(mixture_data.rows),) or not 0 <= labels.max() < k:
        raise InputError(f"labels must have one entry per row, with values below k={k}.")
    run = mixture_data.run_em(
        mixture_data.initialize_mixture(template, labels), tolerance, max_iter
    )
    return _evaluate_run(mixture_data, run, covariance_type)


class MixtureSelection(NamedTuple):
    best: MixtureFit  # On all rows.
    candidates: list[MixtureFit]  # On the sample.
    sample_size: int


def select_mixture(
    mixture_data: MixtureData,
    k_candidates: Sequence[int],
    covariance_types: Sequence[str],
    seed: int = 0,
    n_init: int = N_INIT,
    tolerance: float = TOLERANCE,
    max_iter: int = MAX_ITER,
) -> MixtureSelection:
    """Select the mixture with the lowest ICL. The sweep stops once a larger k stops improving."""
    sample = _draw_selection_sample(mixture_data, k_candidates[0], seed)
    # In a sweep, each k gets half of the runs and only the best is fully converged.
    sweep_tolerance = tolerance if len(k_candidates) == 1 else max(tolerance, TOLERANCE)
    run_options = n_init if len(k_candidates) == 1 else -(-n_init // 2), sweep_tolerance, max_iter
    candidates: list[MixtureFit] = []
    for covariance_type in covariance_types:
        fits: list[MixtureFit] = []
        for k in k_candidates:
            fits.append(fit_mixture(sample, k, covariance_type, None, seed, None, *run_options))
            if k >= min(fits, key=lambda fit: fit.icl).model.k + _MAX_K_WITHOUT_IMPROVEMENT:
                break
        candidates += fits
    # For a requested k, prefer fits in which every component is some row's most probable.
    best = min(
        candidates,
        key=lambda fit: (len(k_candidates) == 1 and not _uses_all_components(fit), fit.icl),
    )
    if sample is not mixture_data or sweep_tolerance > tolerance:
        best = _evaluate_run(
            mixture_data, mixture_data.run_em(best.model, tolerance, max_iter), best.covariance_type
        )
    return MixtureSelection(best, candidates, sample.size)


def try_power_transform(
    mixture_data: MixtureData,
    baseline: MixtureSelection,
    search: Callable[[MixtureData], MixtureSelection],
) -> MixtureSelection:
    """Rerun `search` with skewed columns transformed; return `baseline` unless ICL improves."""
    sample = mixture_data.draw_sample(SAMPLE_ROWS, seed=0)
    responsibilities = baseline.best.model.compute_responsibilities(sample.rows)
    if sample.weights is not None:
        responsibilities *= sample.weights[:, None]
    power_transform = fit_power_transform(
        sample.rows.numbers, responsibilities, sample.regularizer.constant
    )
    if not len(get_transformed_columns(power_transform)):
        return baseline
    transformed = search(
        MixtureData(transform_rows(mixture_data.rows, power_transform)[0], mixture_data.weights)
    )
    transformed_fit = transformed.best
    run = EMResult(
        replace(transformed_fit.model, power_transform=power_transform),
        (),
        transformed_fit.converged,
    )
    best = replace(
        _evaluate_run(mixture_data, run, transformed_fit.covariance_type),
        n_iter=transformed_fit.n_iter,
    )
    loses_component = _uses_all_components(baseline.best) and not _uses_all_components(best)
    is_better = best.icl < baseline.best.icl and not loses_component
    return transformed._replace(best=best) if is_better else baseline


def _uses_all_components(fit: MixtureFit) -> bool:
    return np.count_nonzero(np.bincount(fit.labels)) == fit.model.k


def _evaluate_run(mixture_data: MixtureData, run: EMResult, covariance_type: str) -> MixtureFit:
    scores = run.model.score_rows(mixture_data.rows)
    log_likelihood, entropy = scores.compute_totals(mixture_data.weights)
    bic = run.model.compute_bic(log_likelihood, mixture_data.size)
    icl = bic + 2 * entropy
    n_iter = len(run.log_likelihoods)
    return MixtureFit(
        run.model, covariance_type, scores.labels, log_likelihood, bic, icl, n_iter, run.converged
    )


def _draw_selection_sample(mixture_data: MixtureData, k: int, seed: int) -> MixtureData:
    """Return a sample that is large enough to rank initializations."""
    return mixture_data.draw_sample(
        max(SAMPLE_ROWS, k * max(100, 10 * mixture_data.rows.numbers.shape[1])), seed
    )


def _run_multistart(
    mixture_data: MixtureData,
    template: Mixture,
    seed: int,
    n_init: int,
    tolerance: float,
    max_iter: int,
) -> EMResult:
    sample = _draw_selection_sample(mixture_data, template.k, seed)

    def run_short_em(run_index: int) -> EMResult:
        start = sample.initialize_mixture(
            template, compute_initial_labels(sample, template.k, seed, run_index)
        )
        return sample.run_em(start, _SHORT_RUN_TOLERANCE, min(_SHORT_RUN_MAX_ITER, max_iter))

    # Short kernel calls on several threads would only contend for the GIL.
    map_runs: Any = (
        threads.map_items if sample.size * template.parameter_count > _MIN_PARALLEL_WORK else map
    )
    runs = sorted(map_runs(run_short_em, range(n_init)), key=lambda run: -run.log_likelihoods[-1])
    best_runs = runs[: -(-n_init // _SHORT_RUNS_PER_FULL_RUN)]
    runs = list(map_runs(lambda run: sample.run_em(run.model, tolerance, max_iter), best_runs))
    best = max(runs, key=lambda run: run.log_likelihoods[-1])
    return best if sample is mixture_data else mixture_data.run_em(best.model, tolerance, max_iter)
