"""The classes of all rows, from a few labeled ones.

Three models vote, by the product of their class probabilities (Hinton 2002, "Training products of
experts by minimizing contrastive divergence"). Each fails on different data:

- A Gaussian mixture with one shared covariance, fitted by EM with the known labels fixed (Nigam,
  McCallum, Thrun and Mitchell 2000, "Text classification from labeled and unlabeled documents
  using EM").
- Poisson learning on the nearest-neighbor graph (Calder, Cook, Thorpe and Slepčev 2020), which
  follows classes of any shape.
- The known labels within each cluster of an unguided clustering.

Time O(rows x columns x min(rows, columns) + rows² x components), memory linear in the rows.
"""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.distances.metric import build_space
from covey.methods.microaggregation import compute_cluster_means
from covey.neighbors.knn import find_nearest_neighbors
from covey.utils.linear_algebra import compute_principal_scores
from covey.utils.sampling import sample_rows

_PRIOR_ROW_COUNT = 6  # The evidence, in rows, that a feature is unrelated to the classes.
_PRIOR_ROW_FRACTION = 0.2  # The same, among predicted labels.
_MAX_VARIANCE_RATIO, _RELEVANCE_SAMPLE_SIZE = 4, 2000
_MAX_COMPONENTS = 40
_EM_ITERATIONS, _COVARIANCE_SHRINKAGE = 20, 0.2
_LABELED_WEIGHT_FRACTION = 0.5  # The labeled rows' least total weight, relative to all rows.
_NEIGHBOR_COUNT, _DIFFUSION_STEPS, _DIFFUSION_DECAY, _DIFFUSION_SHARPNESS = 10, 100, 0.99, 3
_PRIOR_VOTE_COUNT = 0.5
_SHARE_ITERATIONS, _UNIFORM_SHARE = 30, 0.05
_MIN_PROBABILITY = 0.02  # Keeps one confident model from overruling the other two.


def compute_relevance(features: Features, classes: Ints) -> Floats:
    """Return a weight factor for each numeric, then each categorical feature.

    The factor grows with the ratio of a feature's total to its within-class variance: first among
    the labeled rows, whose class is not -1, and then among rows labeled under those first weights.
    """
    labeled_rows = np.flatnonzero(classes >= 0)
    first_rows = labeled_rows[np.unique(classes[labeled_rows], return_index=True)[1]]
    labeled_rows = labeled_rows[:: 1 + len(labeled_rows) // _RELEVANCE_SAMPLE_SIZE]
    sampled_rows = sample_rows(len(features), None, _RELEVANCE_SAMPLE_SIZE, seed=0)
    rows = np.unique(np.concatenate([first_rows, labeled_rows, sampled_rows]))
    points, classes = features.take_rows(rows).embedded.astype(np.float64), classes[rows]
    widths = np.append(np.ones(features.numbers.shape[1], int), features.level_counts)
    sources = np.arange(len(widths)).repeat(widths)
    variances = np.bincount(sources, points.var(axis=0))

    def compute_ratios(members: Floats, labels: Ints, prior_count: float) -> Floats:
        """Both variances are shrunk toward that of all rows, by `prior_count` rows."""
        estimates = []
        for groups in (np.zeros_like(labels), labels):
            residuals = members - compute_cluster_means(members, groups)[groups]
            sums = np.bincount(sources, (residuals**2).sum(axis=0)) + prior_count * variances
            estimates.append(sums / (len(labels) - groups.max() - 1 + prior_count))
        total, within = estimates
        ratios = np.divide(total, within, out=np.ones(len(widths)), where=variances > 0)
        return ratios.clip(max=_MAX_VARIANCE_RATIO)

    factors = compute_ratios(points[classes >= 0], classes[classes >= 0], _PRIOR_ROW_COUNT) ** 2
    no_clusters, weights = np.full(len(rows), -1), np.ones(len(rows))
    labels = spread_labels(points * np.sqrt(factors[sources]), classes, no_clusters, weights)
    factors *= compute_ratios(points, labels, _PRIOR_ROW_FRACTION * len(rows))
    return factors * (variances.sum() / (factors @ variances) if variances.any() else 1)


def spread_labels(points: Floats, classes: Ints, clusters: Ints, weights: Floats) -> Ints:
    """Return each row's class. `classes` is -1 for an unlabeled row, and has each class from 0.

    `clusters` is an unguided clustering, with -1 for noise. `weights` are positive.
    """
    rows, class_count = np.flatnonzero(classes >= 0), int(classes.max()) + 1
    if class_count == 1 or len(rows) == len(classes):
        return classes.clip(0)
    scores = compute_principal_scores(points, _MAX_COMPONENTS)
    weights, memberships = weights / weights.mean(), np.eye(class_count)[classes[rows]]
    votes = np.zeros((clusters.max() + 2, class_count))
    np.add.at(votes, clusters[rows], memberships * weights[rows, None])
    shares = _estimate_class_shares(votes, np.bincount(clusters % len(votes), weights, len(votes)))
    votes[-1] = 0  # Noise.
    votes += _PRIOR_VOTE_COUNT / class_count
    probabilities = (
        _fit_shared_gaussians(scores, weights, rows, memberships, shares),
        _diffuse_labels(scores, rows, memberships * weights[rows, None]),
        (votes / votes.sum(axis=1, keepdims=True))[clusters],
    )
    log_products = np.log(np.array(probabilities) + _MIN_PROBABILITY).sum(axis=0)
    # Two models treat classes as about equally common, so the estimated sizes are a prior.
    log_products += np.log1p(np.bincount(log_products.argmax(axis=1), weights, class_count))
    return np.where(classes >= 0, classes, log_products.argmax(axis=1))


def _estimate_class_shares(votes: Floats, cluster_sizes: Floats) -> Floats:
    """Return the class shares that best explain `cluster_sizes`, given each class's `votes`.

    The numbers of labels do not tell the shares, but a class with labels in a small cluster must be
    small. This is the EM of Saerens, Latinne and Decaestecker (2002), shrunk toward equal shares.
    """
    fractions, class_count = cluster_sizes / cluster_sizes.sum(), votes.shape[1]
    likelihoods = (votes + _PRIOR_VOTE_COUNT * fractions[:, None])[fractions > 0]
    likelihoods /= likelihoods.sum(axis=0)
    shares = np.full(class_count, 1 / class_count)
    for _ in range(_SHARE_ITERATIONS):
        shares *= fractions[fractions > 0] / (likelihoods @ shares) @ likelihoods
        shares = (shares + _UNIFORM_SHARE / class_count) / (1 + _UNIFORM_SHARE)
    return shares


def _fit_shared_gaussians(
    points: Floats, row_weights: Floats, rows: Ints, memberships: Floats, shares: Floats
) -> Floats:
    """Return the class probabilities.

    The first iteration is discriminant analysis of `rows`, with the prior `shares`.
    """
    (row_count, dimension), class_count = points.shape, memberships.shape[1]
    weights = row_weights.copy()
    weights[rows] *= max(1, _LABELED_WEIGHT_FRACTION * row_count / len(rows))
    probabilities = np.zeros((row_count, class_count))
    probabilities[rows] = memberships
    shrinkage = max(_COVARIANCE_SHRINKAGE, dimension / (dimension + len(rows) - class_count))
    for _ in range(_EM_ITERATIONS):
        weighted = probabilities * weights[:, None]
        sizes = weighted.sum(axis=0)
        means = weighted.T @ points / sizes[:, None]
        scatter = (points.T * weighted.sum(axis=1)) @ points - (means.T * sizes) @ means
        ridge = shrinkage * np.trace(scatter) / dimension + 1e-6 * sizes.sum()
        covariance = ((1 - shrinkage) * scatter + ridge * np.eye(dimension)) / sizes.sum()
        slopes = np.linalg.solve(covariance, means.T)
        intercepts = np.log(shares) - (means.T * slopes).sum(axis=0) / 2
        probabilities = softmax(points @ slopes + intercepts, axis=1)
        probabilities[rows] = memberships
        shares = row_weights @ probabilities  # The labeled rows' boost would equalize them.
        shrinkage = _COVARIANCE_SHRINKAGE
    return probabilities


def _diffuse_labels(points: Floats, rows: Ints, memberships: Floats) -> Floats:
    """Return class probabilities from the graph's Poisson equation, with sources at `rows`."""
    row_count, neighbor_count = len(points), min(_NEIGHBOR_COUNT, len(points) - 1)
    neighbors, distances = find_nearest_neighbors(build_space(points), neighbor_count + 1)
    affinities = np.exp(-2 * (distances[:, 1:] / (distances[:, -1:] + 1e-12)) ** 2)
    graph = sparse.csr_array(
        (affinities.ravel(), neighbors[:, 1:].ravel(), np.arange(row_count + 1) * neighbor_count),
        (row_count, row_count),
    )
    graph = graph + graph.T
    degrees = graph.sum(axis=1)[:, None]
    sources, potentials = np.zeros((2, row_count, memberships.shape[1]))
    sources[rows] = memberships / memberships.sum(axis=0)
    sources -= sources.mean(axis=1, keepdims=True)
    for _ in range(_DIFFUSION_STEPS):
        potentials = (sources + _DIFFUSION_DECAY * (graph @ potentials)) / degrees
    scale = np.median(potentials.max(axis=1)) + 1e-30
    return softmax(_DIFFUSION_SHARPNESS * potentials / scale, axis=1)
