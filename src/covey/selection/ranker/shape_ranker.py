"""The ranking of density-guided candidates, by two networks fitted to generated data.

The quality network predicts how well a candidate matches the true clusters, if there are any. The
tendency network predicts whether there are any. Each scores every cluster, and averages the scores.
"""

from collections.abc import Sequence

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.selection.candidates import Candidate
from covey.selection.ranker.decision import Agreement, DecisionRule, ScoredCandidate
from covey.selection.ranker.mlp import MLP, load_network
from covey.selection.ranker.shape_features import FEATURE_NAMES, MetaFeatureExtractor
from covey.selection.shape_candidates import ShapeCandidateGenerator

_DECISION_RULE = DecisionRule(temperature=0.03, risk_weight=0.1)


def rank_shape_candidates(
    generator: ShapeCandidateGenerator, candidates: Sequence[Candidate]
) -> list[ScoredCandidate]:
    """Return the candidates with their scores, best first."""
    if not candidates:
        return []
    extractor = MetaFeatureExtractor(generator.density_summary, generator.sample)
    all_inputs = extractor.extract_features(candidates, generator.request.k is not None)
    qualities, tendencies = (
        np.array(
            [
                score_clusters(network, inputs, candidate.sizes)
                for candidate, inputs in zip(candidates, all_inputs, strict=True)
            ]
        )
        for network in (load_network("shape_quality"), load_network("shape_tendency"))
    )
    return _DECISION_RULE.rank(
        candidates, qualities, tendencies, Agreement.from_candidates(candidates)
    )


def score_clusters(network: MLP, inputs: Floats, sizes: Ints) -> float:
    """Score a candidate from its (k, inputs) meta-features and its k cluster sizes."""
    network.validate_feature_names(FEATURE_NAMES)
    return float(network.predict(inputs) @ compute_cluster_weights(sizes))


def compute_cluster_weights(sizes: Ints) -> Floats:
    """Return each cluster's weight in the score. The square root favors small clusters."""
    return np.sqrt(sizes) / np.sqrt(sizes).sum()
