"""The neighbor graphs of a multivariate sample, and the clusterings fitted to them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.methods.graph.affinity import Graph, add_graphs
from covey.methods.graph.label_smoothing import smooth_labels
from covey.methods.graph.neighbor_embedding import EMBEDDING_DIMENSIONS, EPOCH_COUNT, embed_graph
from covey.methods.graph.point_graph import MAX_COMPONENTS, build_point_graph, reduce_dimensions
from covey.methods.graph.resolution_sweep import partition_graph, sweep_resolutions
from covey.methods.kmeans.fit import run_kmeans
from covey.methods.unique_rows import find_unique_rows, validate_cluster_count
from covey.utils.linear_algebra import normalize_rows

_EMBEDDING_INIT_COUNT = 4
_ROWS_PER_COMPONENT = 10
_DISCRIMINANT_ITERATIONS, _COVARIANCE_SHRINKAGE = 12, 0.1


def compute_scores(points: Floats, metric: str) -> Floats:
    """Return the principal component scores in which neighbors are searched."""
    scores = reduce_dimensions(points, MAX_COMPONENTS)
    return scores if metric == "euclidean" else normalize_rows(scores)


class SampleGraphs:
    """Two graphs on the distinct rows of `points`, and their sum.

    Graph 0 is that of the principal component `scores`. Graph 1 is that of their directions after
    partial whitening, in which a dominant size factor counts for less.
    """

    def __init__(
        self, points: Floats, scores: Floats, seed: int, weights: Floats | None = None
    ) -> None:
        # Duplicate rows share a node, so that they cannot use up each other's neighbors.
        self.node_rows, self.row_nodes, self.node_sizes = find_unique_rows(points, weights)
        self._seed = seed
        self._leading_scores = leading = scores[:, : max(3, len(scores) // _ROWS_PER_COMPONENT)]
        directions = normalize_rows(leading / np.sqrt(leading.std(axis=0) + 1e-12))
        self.node_coordinates = [scores[self.node_rows], directions[self.node_rows]]
        self.graphs: list[Graph] = [
            graph.apply_node_weights(self.node_sizes)
            for graph in threads.map_items(build_point_graph, self.node_coordinates)
        ]
        self._joint_graph = add_graphs(*self.graphs)

    def fit_variant(self, method: str, variant: int, k: int) -> Ints:
        """Return the row labels of one kind of graph candidate, at exactly `k` clusters."""
        validate_cluster_count(len(self.node_rows), k)
        if method == "embedding":
            labels = self.cluster_embedding(k)
            return self.refine_by_discriminant(labels) if variant else labels
        graph, points = self.graphs[variant], self.node_coordinates[variant]
        return self._label_rows(
            partition_graph(graph, points, self.node_sizes, k, None, self._seed)[0], graph
        )

    def sweep_graph(
        self, graph_index: int, k_values: list[int], max_k: int, min_size: int
    ) -> Iterator[Ints]:
        """Yield Leiden's row labels at each resolution, and a finer partition merged to each k."""
        graph, points = self.graphs[graph_index], self.node_coordinates[graph_index]
        rng, seen = np.random.default_rng([5, self._seed, graph_index]), set()
        for level in sweep_resolutions(graph, points, self.node_sizes, min_size, rng):
            for k in (level.k, *k_values):
                if 1 < k <= level.k and (labels := level.get_labels(k)).tobytes() not in seen:
                    seen.add(labels.tobytes())
                    yield self._label_rows(labels, graph)
            k_values = [k for k in k_values if k > level.k]
            if level.k >= max_k and not k_values:
                break

    def cluster_embedding(self, k: int) -> Ints:
        """Return the row labels of k-means on the neighbor embedding of the joint graph."""
        fit = run_kmeans(
            self.embedding,
            k,
            self.node_sizes,
            self._seed,
            init="k-means++",
            n_init=_EMBEDDING_INIT_COUNT,
        )
        return self._label_rows(fit.labels, self._joint_graph)

    @cached_property
    def embedding(self) -> Floats:
        initial_points = self.node_coordinates[0][:, :EMBEDDING_DIMENSIONS]
        rng = np.random.default_rng([6, self._seed])
        return embed_graph(self._joint_graph, initial_points, rng, EPOCH_COUNT)

    def _label_rows(self, node_labels: Ints, source_graph: Graph) -> Ints:
        """Return each row's label, after smoothing `node_labels` on the joint graph."""
        return smooth_labels(self._joint_graph, node_labels, source_graph)[self.row_nodes]

    def refine_by_discriminant(self, labels: Ints) -> Ints:
        """Move the boundaries of `labels` by EM, with one shrunken covariance for all clusters.

        A graph finds the clusters but follows local noise at their boundaries. A linear
        discriminant pools the evidence of all rows.
        """
        points = self._leading_scores - self._leading_scores.mean(axis=0)
        row_count, width = points.shape
        total = points.T @ points / row_count
        responsibilities = np.eye(labels.max() + 1)[labels]
        for _ in range(_DISCRIMINANT_ITERATIONS):
            sizes = responsibilities.sum(axis=0) + 1e-9
            means = responsibilities.T @ points / sizes[:, None]
            pooled = total - (means.T * sizes / row_count) @ means
            ridge = _COVARIANCE_SHRINKAGE * np.trace(pooled) + 1e-6 * np.trace(total)
            coefficients = np.linalg.solve(pooled + ridge / width * np.eye(width), means.T)
            intercepts = np.log(sizes) - (means * coefficients.T).sum(axis=1) / 2
            logits = points @ coefficients + intercepts
            responsibilities = np.exp(logits - logits.max(axis=1, keepdims=True))
            responsibilities /= responsibilities.sum(axis=1, keepdims=True)
        return responsibilities.argmax(axis=1)
