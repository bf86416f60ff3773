"""Find the clusters in a table, test whether they are real, and assign new rows to them."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Names are imported lazily, so that `covey --help` loads neither Numba nor scikit-learn.
_MODULE_OF_NAME = {
    "InputError": "covey.errors",
    "cluster": "covey.workflow.run",
    "compare_clusterings": "covey.workflow.comparison",
    "load": "covey.workflow.model",
    "load_result": "covey.workflow.editing.restore",
    "KMeans": "covey.estimators.kmeans",
    "MiniBatchKMeans": "covey.estimators.minibatch_kmeans",
    "ConstrainedKMeans": "covey.estimators.constrained_kmeans",
    "KPrototypes": "covey.estimators.kprototypes",
    "KMedoids": "covey.estimators.kmedoids",
    "OptimalPartition": "covey.estimators.optimal_partition",
    "AgglomerativeClustering": "covey.estimators.agglomerative",
    "BisectingKMeans": "covey.estimators.bisecting_kmeans",
    "linkage": "covey.methods.hierarchical.linkage",
    "DBSCAN": "covey.estimators.dbscan",
    "HDBSCAN": "covey.estimators.hdbscan",
    "OPTICS": "covey.estimators.optics",
    "MeanShift": "covey.estimators.mean_shift",
    "SpectralClustering": "covey.estimators.spectral",
    "Leiden": "covey.estimators.leiden",
    "GaussianMixture": "covey.estimators.gaussian_mixture",
    "LatentClass": "covey.estimators.latent_class",
    "AutoCluster": "covey.estimators.auto_cluster",
    "Preprocessor": "covey.estimators.preprocessor",
    **dict.fromkeys(
        (
            *("k_means", "kmeans_plusplus", "dbscan", "compute_optics_graph"),
            *("mean_shift", "estimate_bandwidth", "spectral_clustering"),
        ),
        "covey.estimators.functions",
    ),
    **dict.fromkeys(("linkage_tree", "ward_tree"), "covey.estimators.tree_functions"),
    # Covey has nothing faster for these, so they are scikit-learn's own.
    **dict.fromkeys(
        (
            *("AffinityPropagation", "affinity_propagation", "Birch", "FeatureAgglomeration"),
            *("SpectralBiclustering", "SpectralCoclustering"),
            *("cluster_optics_dbscan", "cluster_optics_xi", "get_bin_seeds"),
        ),
        "sklearn.cluster",
    ),
    "BayesianGaussianMixture": "sklearn.mixture",
}
_SUBMODULES = ["metrics", "plot"]

__all__ = [*_MODULE_OF_NAME, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"covey.{name}")
    if name in _MODULE_OF_NAME:
        return getattr(import_module(_MODULE_OF_NAME[name]), name)
    raise AttributeError(f"module 'covey' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
