"""Internal validity measures of one clustering of a multivariate sample.

They cover compactness, cuts of the neighbor graphs, and the likelihood of Gaussians with one
covariance. None uses random numbers, so they vary smoothly with the rows.
"""

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.methods.graph.affinity import Graph
from covey.methods.graph.merging import sum_weights_between
from covey.selection.multivariate_candidates import MultivariateCandidateGenerator
from covey.selection.ranker.column_features import ColumnMeasurer, Measures

_SILHOUETTE_ROWS, _MAX_SILHOUETTE_ROWS, _ROWS_PER_SILHOUETTE_CLUSTER = 600, 2000, 8
_GAUSSIAN_ROWS = 1500
_MAX_GAUSSIAN_COMPONENTS, _ROWS_PER_COMPONENT = 16, 12


class PartitionMeasurer:
    """Measures labelings of the sample of one generator."""

    def __init__(self, generator: MultivariateCandidateGenerator) -> None:
        self._generator, scores, sample = generator, generator.scores, generator.sample
        row_count = max(_SILHOUETTE_ROWS, _ROWS_PER_SILHOUETTE_CLUSTER * generator.max_k)
        head = scores[: min(row_count, _MAX_SILHOUETTE_ROWS)].astype(np.float32)
        self._distances = _compute_distances(head)
        component_count = min(_MAX_GAUSSIAN_COMPONENTS, max(4, len(scores) // _ROWS_PER_COMPONENT))
        self._points = scores[:, :component_count] - scores[:, :component_count].mean(axis=0)
        covariance = self._points.T @ self._points / len(scores)
        ridge = 1e-4 * np.trace(covariance) / len(covariance)
        self._covariance = covariance + ridge * np.eye(len(covariance))
        self._log_determinant = np.linalg.slogdet(self._covariance)[1]
        self._column_measurer = ColumnMeasurer(sample)

    def measure(self, labels: Ints) -> Measures:
        """Return the named measures of `labels`, which has at least two clusters, none empty."""
        sizes = np.bincount(labels)
        k, fractions = len(sizes), sizes / len(labels)
        entropy = float(-fractions @ np.log(fractions))
        membership = np.zeros((len(labels), k), np.float32)
        membership[np.arange(len(labels)), labels] = 1
        silhouettes = _compute_silhouettes(self._distances, labels, membership)
        measures: Measures = {
            "log_k": np.log(k),
            "is_two_clusters": k == 2,
            "size_balance": entropy / np.log(k),
            "log_min_relative_size": np.log(fractions.min() * k),
            "log_min_size": np.log(min(int(sizes.min()), 100)),
            "silhouette": float(silhouettes.mean()),
            "negative_silhouette_fraction": (silhouettes < 0).mean(),
            "fraction": fractions,
            "log_size": np.log(np.minimum(sizes, 200)),
            "cluster_silhouette": _average_by_cluster(silhouettes, labels, k),
            **self._measure_gaussians(labels, membership, sizes, entropy),
            **self._column_measurer.measure(membership, sizes, entropy),
        }
        node_labels = labels[self._generator.sample_graphs.node_rows]
        for prefix, graph in zip(
            ("", "angular_"), self._generator.sample_graphs.graphs, strict=True
        ):
            cuts = _measure_cuts(graph, node_labels, fractions)
            measures |= {prefix + name: value for name, value in cuts.items()}
        return measures

    def _measure_gaussians(
        self, labels: Ints, membership: Floats, sizes: Ints, entropy: float
    ) -> Measures:
        """Likelihoods are per row, relative to one Gaussian, less one nat per parameter."""
        points, (row_count, dimensions) = self._points, self._points.shape
        k, fractions = len(sizes), sizes / row_count
        means = membership.T @ points / sizes[:, None]
        pooled = self._covariance - (means.T * fractions) @ means
        discriminants = np.linalg.solve(pooled, means.T).T
        products = discriminants @ means.T
        # Clusters are the first axis, since NumPy reduces a short last axis slowly.
        scores = discriminants @ points[:_GAUSSIAN_ROWS].T
        scores += (np.log(fractions) - products.diagonal() / 2)[:, None]
        scores -= scores.max(axis=0)
        own_scores = scores[labels[:_GAUSSIAN_ROWS], np.arange(scores.shape[1])]
        losses = np.log(np.exp(scores, dtype=np.float32).sum(axis=0)) - own_scores
        cross_entropy = losses.mean()
        gain = (self._log_determinant - np.linalg.slogdet(pooled)[1]) / 2 - entropy
        gain -= (k - 1) * (dimensions + 1) / row_count
        squares = np.maximum(
            products.diagonal()[:, None] + products.diagonal() - 2 * products, 1e-6
        )
        np.fill_diagonal(squares, np.inf)
        log_separations = np.log(squares.min(axis=1)) / 2
        return {
            "log_mahalanobis": log_separations,
            "log_cluster_loss": np.log(_average_by_cluster(losses, labels, k) + 0.01),
            "explained_variance": 1 - np.trace(pooled) / np.trace(self._covariance),
            "log_discriminant_loss": np.log(cross_entropy / entropy + 0.01),
            "tied_likelihood": np.arcsinh(gain),
            "tied_mixture_likelihood": np.arcsinh(gain + cross_entropy),
            "log_min_mahalanobis": log_separations.min(),
        }


def _average_by_cluster(values: Floats, labels: Ints, k: int) -> Floats:
    """Average the `values` of the leading rows. A cluster without such rows gets 0."""
    labels = labels[: len(values)]
    return np.bincount(labels, values, k) / (np.bincount(labels, minlength=k) + 0.5)


def _compute_distances(points: Floats) -> Floats:
    norms = (points**2).sum(axis=1)
    return np.sqrt(np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0))


def _compute_silhouettes(distances: Floats, labels: Ints, membership: Floats) -> Floats:
    """Return the silhouettes of the leading rows, which are those that `distances` covers."""
    rows = np.arange(len(distances))
    labels, counts = labels[rows], membership[rows].sum(axis=0)
    sums = distances @ membership[rows]
    within = sums[rows, labels] / np.maximum(counts[labels] - 1, 1)
    means = np.where(counts > 0, sums / np.maximum(counts, 1), 1e9)
    means[rows, labels] = 1e9
    nearest = means.min(axis=1)
    return (nearest - within) / np.maximum(np.maximum(nearest, within), 1e-9)


def _measure_cuts(graph: Graph, node_labels: Ints, fractions: Floats) -> Measures:
    links = sum_weights_between(graph, node_labels, len(fractions))
    links /= links.sum()
    volumes = links.sum(axis=1) + 1e-9
    cut, expected_cut = 1 - np.trace(links), 1 - volumes @ volumes
    np.fill_diagonal(links, 0)
    log_conductances = np.log((links / np.minimum.outer(volumes, volumes)).max(axis=1) + 0.005)
    relative_cuts = links.sum(axis=1) / np.maximum(volumes * (1 - volumes), 1e-9)
    return {
        "log_conductance": log_conductances,
        "log_cluster_cut": np.log(relative_cuts + 0.01),
        "modularity": expected_cut - cut,
        "log_relative_cut": np.log(max(float(cut), 0) / max(float(expected_cut), 1e-6) + 0.01),
        "max_log_conductance": log_conductances.max(),
    }
