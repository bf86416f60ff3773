"""The pipelines that practitioners run without Covey. Each maps (points, k, seed) to labels."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

_MAX_COMPONENTS, _NEIGHBOR_COUNT = 50, 15


def encode_table(data):
    """One-hot encode categories, standardize numbers, and keep at most 50 principal components."""
    frame = pd.DataFrame(data)
    numbers = frame.select_dtypes("number")
    numbers = numbers.loc[:, numbers.std() > 0]
    standardized = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    categories = frame.select_dtypes(exclude="number").astype(str)
    parts = [standardized, *([pd.get_dummies(categories)] if categories.shape[1] else [])]
    points = pd.concat(parts, axis=1).to_numpy(float)
    return PCA(min(_MAX_COMPONENTS, *points.shape), random_state=0).fit_transform(points)


def run_kmeans(points, k, seed):
    """Without k, take the best silhouette from 2 to 10 clusters."""
    labelings = [
        KMeans(count, n_init=10, random_state=seed).fit_predict(points)
        for count in ([k] if k else range(2, 11))
    ]
    return max(labelings, key=lambda labels: silhouette_score(points, labels))


def run_leiden(points, k, seed):
    import igraph

    if k:
        return None
    adjacency = kneighbors_graph(points, min(_NEIGHBOR_COUNT, len(points) - 1)).tocoo()
    graph = igraph.Graph(len(points), np.column_stack([adjacency.row, adjacency.col])).simplify()
    return np.array(graph.community_leiden("modularity", resolution=0.5).membership)


def run_umap(points, k, seed):
    """Embed in 5 dimensions, then run k-means or, without k, HDBSCAN."""
    from umap import UMAP

    embedding = UMAP(n_components=5, min_dist=0.0, random_state=seed, n_jobs=1).fit_transform(
        points
    )
    if k:
        return run_kmeans(embedding, k, seed)
    return _assign_noise(
        embedding, HDBSCAN(max(5, len(points) // 50), copy=True).fit_predict(embedding)
    )


def run_evoc(points, k, seed):
    from evoc import EVoC

    return (
        None
        if k
        else _assign_noise(points, EVoC(random_state=seed).fit_predict(points.astype(np.float32)))
    )


def _assign_noise(points, labels):
    is_noise = labels < 0
    if is_noise.any() and not is_noise.all():
        labels[is_noise] = (
            KNeighborsClassifier(1)
            .fit(points[~is_noise], labels[~is_noise])
            .predict(points[is_noise])
        )
    return labels


def get_baselines(*names):
    """Return the named baselines whose libraries are installed, and report the others."""
    known = {
        "k-means": ("sklearn", run_kmeans),
        "Leiden": ("igraph", run_leiden),
        "UMAP": ("umap", run_umap),
        "EVoC": ("evoc", run_evoc),
    }
    baselines = {name: known[name][1] for name in names if find_spec(known[name][0])}
    for name in set(names) - baselines.keys():
        print(f"Skipping the {name} baseline, which needs the `peers` dependency group.")
    return baselines
