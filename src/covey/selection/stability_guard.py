"""Rejection of a top-ranked clustering that a bootstrap does not reproduce."""

import numpy as np

from covey.errors import InputError
from covey.evaluation.label_comparison import compute_adjusted_rand_index, compute_cluster_overlaps
from covey.selection.bootstrap_refit import RefitTarget, build_refit, get_best_jaccard_indices
from covey.selection.candidates import Candidate, CandidateGenerator
from covey.selection.ranker.decision import ScoredCandidate

# Limits of the mean Jaccard index over rows. Hennig (2007) calls a cluster dissolved at 0.5.
_MAX_UNSTABLE_JACCARD, _MIN_STABLE_JACCARD = 0.55, 0.7
_MAX_CHECKED_QUALITY = 0.6  # A higher predicted quality implies agreement among the candidates.
_REPLICATE_COUNT, _MAX_ALTERNATIVES = 3, 5
_MIN_SCORE_RATIO = 0.6  # Of an alternative's score to the winner's.
_DUPLICATE_ARI = 0.8


def count_unstable_leaders(generator: CandidateGenerator, ranking: list[ScoredCandidate]) -> int:
    """Return the index of the first stable candidate if `ranking[0]` is unstable, or else 0."""
    winner = ranking[0]
    if winner.quality > _MAX_CHECKED_QUALITY or _is_reproduced(
        generator, winner.candidate, _MAX_UNSTABLE_JACCARD
    ):
        return 0
    rejected = [winner.candidate.labels]
    for index, scored in enumerate(ranking):
        if len(rejected) > _MAX_ALTERNATIVES or scored.score < _MIN_SCORE_RATIO * winner.score:
            break
        labels = scored.candidate.labels
        if all(compute_adjusted_rand_index(labels, other) < _DUPLICATE_ARI for other in rejected):
            if _is_reproduced(generator, scored.candidate, _MIN_STABLE_JACCARD):
                return index
            rejected.append(labels)
    return 0


def _is_reproduced(generator: CandidateGenerator, candidate: Candidate, min_jaccard: float) -> bool:
    """Return whether the mean Jaccard index over the replicates reaches `min_jaccard`."""
    target = RefitTarget(
        candidate.method,
        candidate.k,
        candidate.labels,
        candidate.model,
        candidate.settings,
        candidate.graph_variant,
    )
    sample = generator.get_column_mask(candidate).apply(generator.unmasked_sample)
    refit, row_count = build_refit(sample, generator.request, target), len(sample)
    rng, total = np.random.default_rng([8, generator.request.seed]), 0.0
    for replicate_count in range(1, _REPLICATE_COUNT + 1):
        weights = 1.0 * np.bincount(rng.integers(row_count, size=row_count), minlength=row_count)
        try:
            labels = refit(weights, int(rng.integers(1 << 31))).labels
        except InputError:  # The resample has fewer than k distinct rows.
            continue
        overlaps = compute_cluster_overlaps(candidate.labels, labels)
        total += (
            float(get_best_jaccard_indices(overlaps, candidate.k) @ candidate.sizes) / row_count
        )
        # One replicate far above the limit settles it.
        if total / replicate_count >= min_jaccard + 0.1 * (_REPLICATE_COUNT - replicate_count):
            return True
    return False
