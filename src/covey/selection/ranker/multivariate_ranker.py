"""The ranking of multivariate candidates, by two networks fitted to real and generated tasks.

The quality network predicts a candidate's adjusted Rand index with the true classes. The tendency
network predicts whether the data has classes at all.
"""

from collections.abc import Sequence

import numpy as np

from covey.compute.arrays import Floats
from covey.selection.candidates import Candidate
from covey.selection.multivariate_candidates import MultivariateCandidateGenerator
from covey.selection.ranker.decision import Agreement, DecisionRule, ScoredCandidate
from covey.selection.ranker.ensemble_features import add_comparisons, measure_candidates
from covey.selection.ranker.mlp import load_network

DECISION_RULE = DecisionRule(temperature=0.03, risk_weight=0.55, uses_median_k=True)
# Splitting one of many clusters barely changes any measure, so the simpler near copy wins a tie.
_NEAR_COPY_ARI, _EXTRA_CLUSTER_PENALTY = 0.985, 0.02
# Pairs of an adjusted Rand index and a log ratio of conductances. The second pair is reached only
# by a cut through dense rows, against a clustering that cuts almost no edge.
_WEAK_SPLIT_LIMITS = ((0.95, 2.0), (0.7, 4.0))
# Below this quality, the differences between values of k are mostly prediction error.
_CONVINCING_QUALITY, _LOG_K_PENALTY = 0.5, 0.35
# Coarser clusters crossed with a categorical column tell nothing that the column does not.
_CROSSING_PENALTY = 0.15


def rank_multivariate_candidates(
    generator: MultivariateCandidateGenerator, candidates: Sequence[Candidate]
) -> list[ScoredCandidate]:
    """Rank the candidates that have an eligible k. The others serve as context."""
    eligible = [
        index for index, candidate in enumerate(candidates) if generator.is_eligible_k(candidate.k)
    ]
    if not eligible:
        return []
    agreement = Agreement.from_candidates(candidates)
    inputs = add_comparisons(measure_candidates(generator, candidates), agreement)
    qualities = load_network("multivariate_quality").predict_by_name(inputs)
    # One tendency for the data, averaged over the plausible candidates at every k.
    probabilities = DECISION_RULE.compute_scores(qualities, agreement)[1]
    tendency = load_network("multivariate_tendency").predict_by_name(inputs) @ probabilities
    qualities -= _CROSSING_PENALTY * inputs["category_crossing"]
    agreement, qualities = agreement.take(eligible), qualities[eligible]
    qualities = cap_weak_splits(qualities, inputs["max_log_conductance"][eligible], agreement)
    ranking = DECISION_RULE.rank(
        [candidates[index] for index in eligible],
        penalize_complexity(qualities, agreement),
        np.full(len(eligible), tendency),
        agreement,
    )
    shares = dict(zip(map(id, candidates), inputs["max_single_category_share"], strict=True))
    return [
        scored._replace(category_share=float(shares[id(scored.candidate)])) for scored in ranking
    ]


def cap_weak_splits(qualities: Floats, log_conductances: Floats, agreement: Agreement) -> Floats:
    """Rank a candidate below a similar, coarser one whose weakest boundary is far stronger.

    `log_conductances` holds the graph conductance of each candidate's weakest boundary.
    """
    log_ratios = log_conductances[:, None] - log_conductances
    is_weak_split = (agreement.k_values < agreement.k_values[:, None]) & np.any(
        [
            (agreement.rand_indices > min_rand_index) & (log_ratios > min_log_ratio)
            for min_rand_index, min_log_ratio in _WEAK_SPLIT_LIMITS
        ],
        axis=0,
    )
    limits = np.where(is_weak_split, qualities - _EXTRA_CLUSTER_PENALTY, 1).min(axis=1)
    return np.minimum(qualities, limits)


def penalize_complexity(qualities: Floats, agreement: Agreement) -> Floats:
    """Penalize a near copy of a coarser candidate, and a larger k if no candidate is convincing."""
    k_values = agreement.k_values
    is_simpler_copy = (agreement.rand_indices > _NEAR_COPY_ARI) & (k_values < k_values[:, None])
    doubt = max(0.0, _CONVINCING_QUALITY - float(qualities.max()))
    return (
        qualities
        - _EXTRA_CLUSTER_PENALTY * is_simpler_copy.any(axis=1)
        - _LOG_K_PENALTY * doubt * np.log(k_values / k_values.min())
    ).clip(0)
