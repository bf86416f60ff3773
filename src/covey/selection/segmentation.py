"""The number of segments for data without cluster structure: few, and stable under resampling."""

from collections.abc import Sequence

import numpy as np

from covey.compute import threads
from covey.evaluation.label_comparison import compute_adjusted_rand_index
from covey.selection.bootstrap_refit import refit_kmeans
from covey.selection.candidates import Candidate, CandidateGenerator
from covey.selection.ranker.decision import ScoredCandidate
from covey.selection.tendency.projection import SPHERICAL_METRICS

SEGMENT_COUNTS, PREFERRED_SEGMENT_COUNTS = range(2, 8), range(3, 7)
_MIN_SEGMENT_FRACTION = 0.03
_TEMPERATURE = 0.05  # The difference in stability that makes a k e times less probable.
_BOOTSTRAP_COUNT = 5
_BOOTSTRAP_SAMPLE_SIZE = 2000
_BONUS_PER_SEGMENT = 0.02  # Offsets the higher stability of fewer, less informative segments.


def rank_by_stability(
    generator: CandidateGenerator, candidates: Sequence[Candidate]
) -> list[ScoredCandidate]:
    """Rank segmentations by their bootstrap stability, best first.

    Those with `PREFERRED_SEGMENT_COUNTS` segments, none of them tiny, precede all others.
    """

    def score_candidate(candidate: Candidate) -> ScoredCandidate:
        return ScoredCandidate(candidate, _compute_bootstrap_ari(generator, candidate))

    ranking = sorted(
        threads.map_items(score_candidate, candidates), key=_get_sort_key, reverse=True
    )
    is_preferred, values = np.array([_get_sort_key(scored) for scored in ranking]).T
    odds = np.exp((values - values[0]) / _TEMPERATURE) * (is_preferred == is_preferred[0])
    return [
        scored._replace(probability=float(odd / odds.sum()))
        for scored, odd in zip(ranking, odds, strict=True)
    ]


def _get_sort_key(scored: ScoredCandidate) -> tuple[bool, float]:
    k, sizes = scored.candidate.k, scored.candidate.sizes
    is_balanced = bool(sizes.min() >= _MIN_SEGMENT_FRACTION * sizes.sum())
    is_preferred = k in PREFERRED_SEGMENT_COUNTS and is_balanced
    return is_preferred, scored.score + _BONUS_PER_SEGMENT * k * is_preferred


def _compute_bootstrap_ari(generator: CandidateGenerator, candidate: Candidate) -> float:
    """Compute the mean adjusted Rand index between `candidate` and bootstrap k-means refits."""
    rng = np.random.default_rng([3, generator.request.seed])
    labels = np.unique(candidate.labels[:_BOOTSTRAP_SAMPLE_SIZE], return_inverse=True)[1]
    points = generator.points[:_BOOTSTRAP_SAMPLE_SIZE]
    spherical = generator.request.metric in SPHERICAL_METRICS
    ari_scores = []
    for _ in range(_BOOTSTRAP_COUNT):
        weights = rng.multinomial(len(labels), np.full(len(labels), 1 / len(labels))) * 1.0
        if np.count_nonzero(weights) >= candidate.k:
            refitted = refit_kmeans(points, labels, weights, int(rng.integers(1 << 31)), spherical)
            ari_scores.append(compute_adjusted_rand_index(labels, refitted.labels))
    return max(0.0, float(np.mean(ari_scores))) if ari_scores else 0.0
