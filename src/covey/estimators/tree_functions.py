"""The tree functions of `sklearn.cluster`, as calls to `AgglomerativeClustering`."""

from typing import Any

import numpy as np

from covey.estimators.agglomerative import AgglomerativeClustering


def linkage_tree(
    X: Any,
    connectivity: Any = None,
    n_clusters: int | None = None,
    linkage: str = "complete",
    affinity: Any = "euclidean",
    return_distance: bool = False,
) -> tuple[Any, ...]:
    """Build a merge tree, like `sklearn.cluster.linkage_tree`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Training data.
    connectivity : array-like or sparse matrix of shape (n_samples, n_samples), default=None
        The pairs of rows through which clusters may merge.
    n_clusters : int, default=None
        With `connectivity`, the number of clusters at which the tree stops.
    linkage : str, default="complete"
        The linkage, as for `AgglomerativeClustering`.
    affinity : str or callable, default="euclidean"
        The distance metric.
    return_distance : bool, default=False
        Whether to return the height of each merge too.

    Returns
    -------
    tuple
        `children_`, `n_connected_components_`, `n_leaves_`, each node's parent (None without
        `connectivity`) and, if requested, `distances_`.

    Examples
    --------
    >>> import covey
    >>> covey.linkage_tree([[0.0], [1.0], [5.0]], return_distance=True)[-1].tolist()
    [1.0, 5.0]
    """
    model = AgglomerativeClustering(
        n_clusters or 1, metric=affinity, connectivity=connectivity, linkage=linkage
    ).fit(X if np.ndim(X) != 1 else np.reshape(X, (-1, 1)))
    children, distances, parents = model.children_, model.distances_, None
    if connectivity is not None:
        merge_count = model.n_leaves_ - model.n_clusters_
        children, distances = children[:merge_count], distances[:merge_count]
        parents = np.arange(model.n_leaves_ + merge_count)
        parents[children] = model.n_leaves_ + np.arange(merge_count)[:, None]
    result = children, model.n_connected_components_, model.n_leaves_, parents
    return (*result, distances) if return_distance else result


def ward_tree(
    X: Any,
    *,
    connectivity: Any = None,
    n_clusters: int | None = None,
    return_distance: bool = False,
) -> tuple[Any, ...]:
    """Build Ward's merge tree, like `sklearn.cluster.ward_tree`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Training data.
    connectivity : array-like or sparse matrix of shape (n_samples, n_samples), default=None
        The pairs of rows through which clusters may merge.
    n_clusters : int, default=None
        With `connectivity`, the number of clusters at which the tree stops.
    return_distance : bool, default=False
        Whether to return the height of each merge too.

    Returns
    -------
    tuple
        As for `linkage_tree`.

    Examples
    --------
    >>> import covey
    >>> covey.ward_tree([[0.0], [1.0], [5.0]])[0].tolist()
    [[0, 1], [2, 3]]
    """
    return linkage_tree(X, connectivity, n_clusters, "ward", return_distance=return_distance)
