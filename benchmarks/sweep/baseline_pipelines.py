"""The scikit-learn baseline for a method or scenario, as a function or a command.

Usage: python -m benchmarks.sweep.baseline_pipelines NAME K FILE OUT

It scales, fits and computes a silhouette score. It produces no verdict, report or model.
"""

import json
import sys

import numpy as np
import pandas as pd
from sklearn import cluster, mixture
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from benchmarks.sweep.scenarios import SCENARIOS, get_size_limits


def estimate_eps(points):
    distances = NearestNeighbors(n_neighbors=10).fit(points).kneighbors(points[:500])[0]
    return np.quantile(distances[:, -1], 0.9) or 0.1


def make_linkage_factory(linkage):
    return lambda _, k: cluster.AgglomerativeClustering(k, linkage=linkage)


ESTIMATORS = {
    "auto": lambda _, k: cluster.KMeans(k, n_init=10, random_state=0),
    "kmeans": lambda _, k: cluster.KMeans(k, n_init=10, random_state=0),
    "divisive": lambda _, k: cluster.BisectingKMeans(k, n_init=10, random_state=0),
    "gmm": lambda _, k: mixture.GaussianMixture(k, random_state=0),
    **{name: make_linkage_factory(name) for name in ("ward", "average", "complete", "single")},
    "dbscan": lambda points, _: cluster.DBSCAN(estimate_eps(points), min_samples=10),
    "hdbscan": lambda points, _: cluster.HDBSCAN(max(5, len(points) // 50), 10, copy=True),
    "optics": lambda _, k: cluster.OPTICS(min_samples=10),
    "meanshift": lambda points, _: cluster.MeanShift(
        bandwidth=cluster.estimate_bandwidth(points, n_samples=1000), bin_seeding=True
    ),
    "spectral": lambda _, k: cluster.SpectralClustering(k, affinity="nearest_neighbors"),
}


def fit_leiden(points):
    from sklearn.decomposition import PCA
    from sklearn.neighbors import kneighbors_graph

    from benchmarks.speed.graph import build_igraph_input

    if points.shape[1] > 50:
        points = PCA(min(50, len(points))).fit_transform(points)
    neighbors = kneighbors_graph(points, min(15, len(points) - 1), n_jobs=-1)
    graph, weights = build_igraph_input(neighbors + neighbors.T)
    return np.array(graph.community_leiden("modularity", weights, n_iterations=2).membership)


def fit_kmeans(points, k):
    return ESTIMATORS["kmeans"](points, k).fit_predict(points)


def fit_umap(points, k):
    from umap import UMAP

    return fit_kmeans(UMAP(n_components=5).fit_transform(points), k)


def fit_size_limited(points, k):
    from k_means_constrained import KMeansConstrained

    limits = get_size_limits(len(points), k).values()
    return KMeansConstrained(k, *limits, random_state=0).fit_predict(points)


def compute_silhouette(points, labels):
    if labels.max() < 1:
        return 0
    return silhouette_score(points, labels, sample_size=min(len(points), 10_000), random_state=0)


def encode_columns(frame):
    """Return the standardized numeric features of a scenario's frame."""
    encoded = [frame.filter(regex=r"^x\d").to_numpy()]
    if "category" in frame:
        encoded.append(pd.get_dummies(frame["category"]).to_numpy())
    if "hobbies" in frame:
        encoded.append(frame["hobbies"].str.get_dummies(", ").to_numpy())
    if "vector" in frame:
        encoded.append(np.array(list(map(json.loads, frame["vector"]))))
    if "hour" in frame:
        angles = frame[["hour"]].to_numpy() * (2 * np.pi / 24)
        encoded += [np.cos(angles), np.sin(angles)]
    return StandardScaler().fit_transform(np.hstack(encoded))


def aggregate_transactions(frame):
    """Return each customer's recency, frequency, spend and fraction of spend per product."""
    frame = frame.assign(date=pd.to_datetime(frame["date"]))
    customers = frame.groupby("customer_id").agg(
        last=("date", "max"), orders=("date", "nunique"), spend=("amount", "sum")
    )
    customers["last"] = (frame["date"].max() - customers["last"]).dt.days
    spend = frame.pivot_table("amount", "customer_id", "product", "sum", fill_value=0)
    return customers.join(spend.div(customers["spend"], axis=0))


def prepare_points(data, name):
    if name in ("series", "dtw"):
        return np.ascontiguousarray(StandardScaler().fit_transform(data.to_numpy().T).T)
    if name == "per and pivot":
        return StandardScaler().fit_transform(aggregate_transactions(data))
    return encode_columns(data) if name in SCENARIOS else StandardScaler().fit_transform(data)


def fit_labels(data, name, k):
    points = prepare_points(data, name)
    match name:
        case "k range":
            candidates = (fit_kmeans(points, candidate_k) for candidate_k in range(3, 9))
            return max(candidates, key=lambda labels: compute_silhouette(points, labels))
        case "dtw":
            from dtaidistance import dtw
            from kmedoids import fasterpam

            distances = dtw.distance_matrix_fast(points)
            labels = fasterpam(distances, k, random_state=0).labels
            silhouette_score(distances, labels, metric="precomputed")
            return labels
        case "known labels":
            centers = pd.DataFrame(points).groupby(data["label"]).mean().to_numpy()
            labels = cluster.KMeans(len(centers), init=centers).fit_predict(points)
        case "sizes":
            labels = fit_size_limited(points, k)
        case "leiden":
            labels = fit_leiden(points)
        case "embedding":
            labels = fit_umap(points, k)
        case _:
            labels = ESTIMATORS.get(name, ESTIMATORS["kmeans"])(points, k).fit_predict(points)
    compute_silhouette(points, labels)
    return labels


if __name__ == "__main__":
    table = pd.read_csv(sys.argv[3])
    labels = fit_labels(table, sys.argv[1], int(sys.argv[2]))
    # The labels of a transaction log are per customer.
    table = table if len(table) == len(labels) else pd.DataFrame()
    table.assign(cluster=labels).to_csv(sys.argv[4], index=False)
