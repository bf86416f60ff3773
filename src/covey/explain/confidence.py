"""Confidence of new rows: the mean confidence of training rows with a similar margin."""

from dataclasses import dataclass

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import Metric
from covey.explain.stratified_sample import StratifiedSample
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.predict import NearestCenterPredictor
from covey.methods.microaggregation import compute_cluster_means
from covey.selection.label_voting import compute_margin_distances

# The margin is 0 halfway between the assigned mean and the nearest other, and 1 at the former.
_MARGIN_BIN_EDGES = np.array([-0.2, -0.05, 0, 0.01, 0.02, 0.04, 0.07, 0.11, 0.17, 0.25, 0.4])
_BIN_COUNT = len(_MARGIN_BIN_EDGES) + 1
_ELEMENTS_PER_BLOCK, _MIN_BLOCK_ROWS = 1 << 18, 256


@dataclass(frozen=True)
class ConfidenceModel:
    """A lookup table of confidence by cluster and margin bin."""

    means: Floats  # (k, feature_count)
    confidence: Floats  # (k + 1, bin_count); the last row is noise.

    def __post_init__(self) -> None:
        if self.means.ndim != 2 or self.confidence.shape != (len(self.means) + 1, _BIN_COUNT):
            raise ValueError(
                f"confidence.shape={self.confidence.shape} does not match "
                f"means.shape={self.means.shape}."
            )

    @classmethod
    def fit(
        cls, features: Features, confidence: Floats, sample: StratifiedSample
    ) -> ConfidenceModel:
        sampled, k = features.take_rows(sample.rows), sample.k
        means = compute_cluster_means(sampled.embedded, sample.labels, sample.weights, k + 1)[:k]
        flat_bins = sample.labels * _BIN_COUNT + _compute_margin_bins(means, sampled, sample.labels)
        counts, confidence_sums = (
            np.bincount(flat_bins, values, (k + 1) * _BIN_COUNT).reshape(k + 1, -1)
            for values in (None, confidence[sample.rows])
        )
        # Each bin is shrunk toward the same bin of all clusters, and that toward a prior of 0.5 at
        # the boundary.
        prior = np.append(
            np.where(_MARGIN_BIN_EDGES <= 0.02, 0.5, confidence.mean()), confidence.mean()
        )
        overall = (confidence_sums.sum(axis=0) + prior) / (counts.sum(axis=0) + 1)
        return cls(means, (confidence_sums + 3 * overall) / (counts + 3))

    def predict_confidence(self, features: Features, labels: Ints) -> Floats:
        return self.confidence[labels, _compute_margin_bins(self.means, features, labels)]


def _compute_margin_bins(means: Floats, features: Features, labels: Ints) -> Ints:
    if len(means) < 2:
        return np.full(len(labels), len(_MARGIN_BIN_EDGES))
    model = NearestCenterPredictor(Metric("euclidean"), FeatureLayout(means[0]), means - means[0])

    def compute_block_bins(start: int, stop: int) -> Ints:
        points = features.take_rows(slice(start, stop)).embedded
        clusters = labels[start:stop].clip(0, len(means) - 1)
        assigned, other = compute_margin_distances(model, points, clusters)
        bins = np.searchsorted(_MARGIN_BIN_EDGES, (other - assigned) / (other + assigned + 1e-300))
        return np.where(clusters == labels[start:stop], bins, 0)

    block_size = max(_MIN_BLOCK_ROWS, _ELEMENTS_PER_BLOCK // sum(means.shape))
    return np.concatenate(threads.map_spans(compute_block_bins, len(labels), block_size))
