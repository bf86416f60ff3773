"""The inputs of the multivariate ranker: each candidate's measures, and how it compares.

True clusters recur across methods, survive within finer candidates, and have a weakest boundary
that is stronger than that of any finer candidate.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats
from covey.selection.candidates import Candidate
from covey.selection.multivariate_candidates import MultivariateCandidateGenerator
from covey.selection.ranker.cluster_features import compare_clusters
from covey.selection.ranker.decision import Agreement
from covey.selection.ranker.partition_features import PartitionMeasurer

_FAMILIES = {"kmeans": 0, "gmm": 1, "latentclass": 1, "leiden": 2, "embedding": 3}
_PRIOR_WEIGHT = 0.3  # Of the default value, in a mean over few candidates.
_SIMILAR_LOG_K, _TYPICAL_LOG_K = 0.1, 1.3
_TYPICAL_CONTEXT = {"log_effective_dimensions": 2, "log_row_count": 6, "category_fraction": 0.3}
_SHORTFALL_MEASURES = (
    *("silhouette", "modularity", "angular_modularity", "mean_log_mahalanobis"),
    *("tied_likelihood", "tied_mixture_likelihood", "category_likelihood", "diagonal_likelihood"),
)
_LOSS_MEASURES = ("log_relative_cut", "angular_log_relative_cut", "log_discriminant_loss")
_SAME_K_MEASURES = ("silhouette", "modularity", "tied_likelihood")
_CUT_MEASURES = ("max_log_conductance", "angular_max_log_conductance", "mean_log_conductance")
_SEPARATION_MEASURES = ("log_min_mahalanobis", "silhouette")
_WEAKEST_CLUSTER_MEASURES = (
    *("recurrence", "near_recurrence", "other_family_recurrence", "finer_recurrence"),
    *("family_jaccard", "cut_margin", "distance_margin", "cluster_silhouette"),
)


class CandidateMeasures(NamedTuple):
    by_candidate: dict[str, Floats]
    by_cluster: dict[str, Floats]  # The clusters of all candidates, in the candidates' order.


def measure_candidates(
    generator: MultivariateCandidateGenerator, candidates: Sequence[Candidate]
) -> CandidateMeasures:
    """Return each measure of the candidates, of their clusters and of the sample."""
    distinct = {candidate.labels.tobytes(): candidate.labels for candidate in candidates}
    with threads.limit_blas_threads():
        measurer = PartitionMeasurer(generator)
        measures = dict(
            zip(distinct, threads.map_items(measurer.measure, list(distinct.values())), strict=True)
        )
    variances = generator.scores.var(axis=0) / generator.scores.var(axis=0).sum()
    category_count = np.count_nonzero(generator.sample.code_weights)
    shared = {
        "log_row_count": np.log(len(generator.scores)),
        "log_effective_dimensions": -np.log(variances @ variances),
        "category_fraction": category_count / (category_count + generator.sample.numbers.shape[1]),
    }
    rows = [
        measures[candidate.labels.tobytes()]
        | shared
        | {
            "family": _FAMILIES[candidate.method],
            "is_angular": candidate.method == "leiden" and candidate.graph_variant == 1,
            "is_refined": candidate.method == "embedding" and candidate.graph_variant == 1,
            "is_diagonal": candidate.settings.get("covariance") == "diag",
            "is_tied": candidate.settings.get("covariance") == "tied",
        }
        for candidate in candidates
    ]
    result = CandidateMeasures({}, {})
    for name, value in rows[0].items():
        target = result.by_cluster if np.ndim(value) else result.by_candidate
        target[name] = np.hstack([row[name] for row in rows], dtype=np.float64)
    return result


def add_comparisons(measures: CandidateMeasures, agreement: Agreement) -> dict[str, Floats]:
    """Return the ranker's named inputs, from the result of `measure_candidates`."""
    inputs = dict(measures.by_candidate)
    families, log_k = inputs.pop("family"), inputs["log_k"]
    inputs |= _summarize_clusters(measures.by_cluster, families, agreement)
    is_other, is_finer = ~np.eye(len(log_k), dtype=np.bool_), log_k > log_k[:, None]
    is_similar_k = np.abs(log_k - log_k[:, None]) < _SIMILAR_LOG_K
    is_next_k = is_finer & (np.exp(log_k) <= 1.2 * np.exp(log_k)[:, None] + 1)
    rand_indices, nesting, prior = agreement.rand_indices, agreement.nesting, agreement.prior

    def average_over(values: Floats, is_included: Bools, default: float) -> Floats:
        weights = is_included * prior
        return ((values * weights).sum(axis=1) + default * _PRIOR_WEIGHT) / (
            weights.sum(axis=1) + _PRIOR_WEIGHT
        )

    best_by_family = [rand_indices[:, families == family].max(axis=1) for family in set(families)]
    inputs |= {
        "agreement": average_over(rand_indices, is_other, 0.5),
        "same_k_agreement": average_over(rand_indices, is_other & is_similar_k, 0.5),
        "same_k_recurrence": average_over(rand_indices.clip(0) ** 4, is_other & is_similar_k, 0.2),
        "next_k_agreement": average_over(rand_indices, is_next_k, 0.6),
        "family_agreement": np.mean(best_by_family, axis=0),
        "finer_nesting": average_over(nesting.T, is_finer, 0.7),
        "coarser_nesting": average_over(nesting, is_finer.T, 0.7),
    }
    for method in ("kmeans", "gmm", "leiden", "embedding"):
        inputs[f"is_{method}"] = 1.0 * (families == _FAMILIES[method])
    for name in _SHORTFALL_MEASURES:
        inputs[f"{name}_shortfall"] = np.arcsinh(5 * (inputs[name].max() - inputs[name]))
    for name in _LOSS_MEASURES:
        inputs[f"{name}_excess"] = inputs[name] - inputs[name].min()
    for name in _SAME_K_MEASURES:
        best = np.where(is_similar_k, inputs[name], -np.inf).max(axis=1)
        inputs[f"{name}_same_k_shortfall"] = np.arcsinh(10 * (best - inputs[name]))
    for name in (*_CUT_MEASURES, *_SEPARATION_MEASURES):
        values = -inputs[name] if name in _CUT_MEASURES else inputs[name]
        inputs[f"{name}_finer_gain"] = np.where(is_finer, values, 0).max(axis=1) - values
    # Only in a mixed table does this add to the Gaussian and the category likelihoods.
    is_mixed = (inputs["category_fraction"] > 0) & (inputs["category_fraction"] < 1)
    likelihood = inputs.pop("latent_class_likelihood") * is_mixed
    best_coarser = np.where(is_finer.T, likelihood, 0).max(axis=1)
    inputs["latent_class_shortfall"] = np.arcsinh(5 * (likelihood.max() - likelihood))
    inputs["latent_class_coarser_gain"] = np.arcsinh(10 * (likelihood - best_coarser))
    # Which k is plausible depends on the table, and a small network learns products poorly.
    for name, typical_value in _TYPICAL_CONTEXT.items():
        inputs[f"log_k_by_{name}"] = (log_k - _TYPICAL_LOG_K) * (inputs[name] - typical_value)
    return dict(sorted(inputs.items()))


def _summarize_clusters(
    measures: dict[str, Floats], families: Floats, agreement: Agreement
) -> dict[str, Floats]:
    """Return each candidate's mean over rows, and its minimum, of the measures of its clusters."""
    measures = measures | compare_clusters(measures, families, agreement)
    fractions, starts = measures.pop("fraction"), agreement.k_values.cumsum() - agreement.k_values
    means = {
        f"mean_{name}": np.add.reduceat(values * fractions, starts)
        for name, values in measures.items()
    }
    return means | {
        f"min_{name}": np.minimum.reduceat(measures[name], starts)
        for name in _WEAKEST_CLUSTER_MEASURES
    }
