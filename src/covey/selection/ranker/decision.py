"""The order of scored candidates, by minimum Bayes risk under the adjusted Rand index.

Predicted qualities are noisy, so their maximum changes from one sample to the next. They are read
instead as a distribution over the true clustering, and a candidate is penalized by its expected
disagreement with that distribution. A clustering that many good candidates share then wins a tie.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.evaluation.label_comparison import compute_pairwise_rand_indices
from covey.selection.candidates import Candidate

_COMPARED_ROWS, _COMPARED_ROWS_PER_CLUSTER = 1500, 10
_KMEANS_BONUS = 0.007  # k-means is the easiest to explain and to reuse, so it wins a near tie.


class ScoredCandidate(NamedTuple):
    candidate: Candidate
    score: float  # From 0 to 1. Orders the ranking.
    quality: float = 0.0  # The predicted agreement with the true clusters.
    tendency_score: float = 0.0  # The probability of clusters, if this candidate is the best.
    probability: float = 0.0  # That this candidate is the best of its ranking.
    # The most that one categorical column contributes to the distance between neighboring clusters.
    category_share: float = 0.0


class Agreement(NamedTuple):
    """How m candidates relate to each other."""

    rand_indices: Floats  # (m, m)
    nesting: Floats  # (m, m). [a, b] is 1 if every cluster of a lies within a cluster of b.
    prior: Floats  # (m,). The variants of one method at one k share a weight of 1.
    labelings: Ints  # (m, rows). The leading rows of the sample.
    k_values: Ints  # (m,)

    @classmethod
    def from_candidates(cls, candidates: Sequence[Candidate]) -> Agreement:
        max_k = max(candidate.k for candidate in candidates)
        row_count = max(_COMPARED_ROWS, _COMPARED_ROWS_PER_CLUSTER * max_k)
        labelings = np.array([candidate.labels[:row_count] for candidate in candidates], np.int32)
        keys = [(candidate.method, candidate.k) for candidate in candidates]
        counts = Counter(keys)
        prior, k_values = (
            np.array([1 / counts[key] for key in keys]),
            np.array([k for _, k in keys]),
        )
        return cls(*compute_pairwise_rand_indices(labelings), prior, labelings, k_values)

    def take(self, indices: Sequence[int]) -> Agreement:
        pairs, rows = np.ix_(indices, indices), list(indices)
        return Agreement(
            self.rand_indices[pairs],
            self.nesting[pairs],
            self.prior[rows],
            self.labelings[rows],
            self.k_values[rows],
        )


class DecisionRule(NamedTuple):
    temperature: float  # The difference in quality that makes a candidate e times less probable.
    risk_weight: float
    # Whether k is the distribution's median, which one noisy quality moves less than the maximum.
    uses_median_k: bool = False

    def compute_scores(self, qualities: Floats, agreement: Agreement) -> tuple[Floats, Floats]:
        """Return each candidate's score and probability."""
        probabilities = agreement.prior * np.exp((qualities - qualities.max()) / self.temperature)
        probabilities /= probabilities.sum()
        expected_agreement = agreement.rand_indices @ probabilities
        utilities = qualities + self.risk_weight * expected_agreement
        # The best candidate's score is its quality, and the others fall off on the same scale.
        regrets = (utilities.max() - utilities) / (1 + self.risk_weight)
        return qualities[utilities.argmax()] - regrets, probabilities

    def rank(
        self,
        candidates: Sequence[Candidate],
        qualities: Floats,
        tendencies: Floats,
        agreement: Agreement,
    ) -> list[ScoredCandidate]:
        """Return the candidates with their scores, best first."""
        scores, probabilities = self.compute_scores(qualities, agreement)
        scores -= _KMEANS_BONUS * np.array(
            [candidate.method != "kmeans" for candidate in candidates]
        )
        order = np.argsort(-scores, kind="stable")
        if self.uses_median_k:
            median_k = np.searchsorted(np.bincount(agreement.k_values, probabilities).cumsum(), 0.5)
            winner = order[agreement.k_values[order] == median_k][0]
            # The candidates that it passes are then ties.
            order = np.append(winner, order[order != winner])
            scores = np.minimum(scores, scores[winner])
        return [
            ScoredCandidate(
                candidates[index],
                max(0.0, float(scores[index])),
                float(qualities[index]),
                float(tendencies[index]),
                float(probabilities[index]),
            )
            for index in order
        ]
