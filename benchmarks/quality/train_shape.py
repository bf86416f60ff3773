"""Training of the networks that rank density-guided candidates, on generated data only."""

from typing import NamedTuple

import numpy as np

from benchmarks.quality.generated_shapes import generate_families, generate_shape_case
from benchmarks.quality.generated_tables import generate_continuum, generate_mixed_table
from benchmarks.quality.network_training import RankingBatch, TrainingConfig, fit_network
from benchmarks.quality.tasks import FIRST_SEED
from covey.evaluation.label_comparison import build_contingency_table, compute_adjusted_rand_index
from covey.methods.base import FitRequest
from covey.selection.column_mask import ColumnMask
from covey.selection.ranker.shape_features import FEATURE_NAMES, MetaFeatureExtractor
from covey.selection.ranker.shape_ranker import compute_cluster_weights, score_clusters
from covey.selection.shape_candidates import ShapeCandidateGenerator
from covey.selection.tendency.density_summary import build_density_summary

_GENERATORS = {
    "shape": (generate_shape_case, 900),
    "family": (lambda seed: generate_shape_case(seed, generate_families), 150),
    "table": (generate_mixed_table, 900),
    "continuum": (lambda seed: generate_continuum(seed, categories=seed // 2 % 2), 600),
    "mixed-continuum": (lambda seed: generate_mixed_table(seed, grouped=False), 300),
}
_QUALITY_CONFIG, _TENDENCY_CONFIG = (
    TrainingConfig(3, 24, 0.1, 0.03, 60),
    TrainingConfig(2, 10, 0.3, 0.1, 30),
)


class Example(NamedTuple):
    """The candidates for one request, and their true quality."""

    has_clusters: bool
    is_unconstrained: bool  # Neither k nor the method was requested.
    inputs: list[np.ndarray]
    sizes: list[np.ndarray]
    qualities: np.ndarray
    overlaps: list[np.ndarray]  # For each cluster, its best Jaccard index with a true one.

    def to_batch(self):
        return RankingBatch(
            np.vstack(self.inputs),
            np.concatenate([compute_cluster_weights(sizes) for sizes in self.sizes]),
            np.concatenate(self.overlaps),
            self.qualities,
            np.array([len(sizes) for sizes in self.sizes]),
            np.array([len(self.sizes)]),
        )


def train_shape_networks(memoize):
    """Return the quality and tendency networks. `memoize(key, function)` may cache on disk."""
    examples = [
        example
        for kind, (generate, count) in _GENERATORS.items()
        for seed in range(FIRST_SEED, FIRST_SEED + count)
        for example in memoize(
            f"{kind}-{seed}", lambda generate=generate, seed=seed: _collect_examples(generate(seed))
        )
    ]
    lists = [example.to_batch() for example in examples if example.has_clusters]
    quality_network = fit_network(lists, FEATURE_NAMES, _QUALITY_CONFIG)
    lists = [
        batch
        for example in examples
        if example.is_unconstrained
        for batch in _build_tendency_lists(example, quality_network)
    ]
    return quality_network, fit_network(lists, FEATURE_NAMES, _TENDENCY_CONFIG)


def _collect_examples(case):
    features = case.build_features()
    summary = build_density_summary(features, FitRequest())
    row_indices = summary.projection.row_indices
    truth = case.references[0][row_indices] if case.references else None
    mask = ColumnMask.from_dependence(summary.projection.is_dependent)

    def generate_candidates(k):
        generator = ShapeCandidateGenerator(summary, features, FitRequest(k), column_mask=mask)
        return generator.filter_candidates(generator.generate_candidates())

    pools = {"unconstrained": generate_candidates(None)}
    if truth is not None:
        method = ["kmeans", "kmeans", "genie", None, None][sum(case.name.encode()) % 5]
        pools["method"] = [
            candidate for candidate in pools["unconstrained"] if candidate.method == method
        ]
        pools["k"] = generate_candidates(max(2, len(np.unique(truth[truth > 0]))))
    extractor, examples = (
        MetaFeatureExtractor(summary, mask.apply(features.take_rows(row_indices))),
        [],
    )
    for setting, candidates in pools.items():
        if candidates:
            qualities, overlaps = zip(
                *(_compute_quality(candidate, truth) for candidate in candidates), strict=True
            )
            inputs = [
                rows.astype(np.float32)
                for rows in extractor.extract_features(candidates, setting == "k")
            ]
            sizes = [candidate.sizes for candidate in candidates]
            examples.append(
                Example(
                    truth is not None,
                    setting == "unconstrained",
                    inputs,
                    sizes,
                    np.array(qualities),
                    overlaps,
                )
            )
    return examples


def _compute_quality(candidate, truth):
    """Blend the adjusted Rand index with how well each cluster matches, however small it is."""
    if truth is None:
        return 0.0, np.zeros(candidate.k)
    labels, classes = candidate.labels[truth > 0], truth[truth > 0] - 1
    table = build_contingency_table(labels, classes)
    jaccard = table / np.maximum(1, table.sum(axis=0) + table.sum(axis=1)[:, None] - table)
    overlaps = np.pad(jaccard.max(axis=1), (0, candidate.k - len(table)))
    rand_index = max(0, compute_adjusted_rand_index(labels, classes))
    mean_overlap = min(jaccard.max(axis=0).mean(), overlaps.mean(), 2 * rand_index)
    return 0.75 * rand_index + 0.25 * mean_overlap, np.minimum(overlaps, 0.3 + 2 * rand_index)


def _build_tendency_lists(example, quality_network):
    """Yield the best candidates of one data set, each labeled by whether it has clusters."""
    scores = [
        score_clusters(quality_network, *pair)
        for pair in zip(example.inputs, example.sizes, strict=True)
    ]
    order, target = np.argsort(np.negative(scores)), float(example.has_clusters)
    if example.has_clusters and example.qualities[order[0]] < 0.3:
        return  # The clusters were missed, so there is nothing to recognize.
    for index in order[: 2 if example.has_clusters else 4]:
        sizes = example.sizes[index]
        yield example._replace(
            inputs=[example.inputs[index]],
            sizes=[sizes],
            qualities=np.array([target]),
            overlaps=[np.full(len(sizes), target)],
        ).to_batch()
