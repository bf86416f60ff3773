"""The report's figures as Plotly figures: `covey.plot.view(result).show()`.

Each figure has its caption as the subtitle, and in `figure.layout.meta`.
"""

from collections.abc import Callable
from textwrap import wrap
from typing import Any

import plotly.graph_objects as go

from covey.errors import InputError
from covey.explain.explanation import ClusterExplanation
from covey.report.figures.base import Chart, escape_label
from covey.report.figures.curves import build_elbow_chart, build_k_distance_chart, build_score_chart
from covey.report.figures.dendrogram import build_dendrogram_chart
from covey.report.figures.heatmap import build_heatmap_chart
from covey.report.figures.location_map import build_map_chart
from covey.report.figures.reachability import build_reachability_chart
from covey.report.figures.scatter import build_scatter_chart
from covey.report.figures.series import build_series_chart
from covey.report.palette import MAX_EXPANDED_CLUSTERS
from covey.workflow.result import Clustering

__all__ = [
    "dendrogram",
    "elbow",
    "heat_map",
    "location_map",
    "neighbor_distances",
    "reachability",
    "scores",
    "series_curves",
    "view",
]

_CAPTION_WIDTH = 100  # In characters.
_LINE_HEIGHT = 16  # In pixels.


def view(result: Clustering) -> go.Figure:
    """Plot a sample of the rows in two dimensions, colored by cluster.

    One or two numeric columns are plotted in their original units. Anything else is projected
    orthogonally onto a plane: that of the first two principal components if the verdict is "none",
    and otherwise one biased toward the cluster means. If that plane shows the clusters poorly, a
    neighbor embedding replaces it, in which only closeness has meaning. Each point is blended with
    its nearest neighbors, unless the clustering was made with `reveal_rows=True`.

    Parameters
    ----------
    result : Clustering
        A result of `covey.cluster`.

    Returns
    -------
    figure : plotly.graph_objects.Figure
        A scatter plot with one trace per cluster.

    Raises
    ------
    InputError
        If only a location was used.

    Examples
    --------
    >>> import covey, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(150, 3)) + np.repeat(10 * np.eye(3), 50, axis=0)
    >>> result = covey.cluster(X, k=3, method="kmeans")
    >>> len(covey.plot.view(result).data)
    3
    """
    requirement = "a used column other than the location. Use location_map instead"
    return _build_figure(build_scatter_chart, result, requirement)


def location_map(result: Clustering) -> go.Figure:
    """Plot the most frequent cluster in each bin of a latitude-longitude grid.

    Bins are at least 0.01 degrees wide, and those with fewer than 3 rows are omitted.

    Parameters
    ----------
    result : Clustering
        A result of `covey.cluster`.

    Returns
    -------
    figure : plotly.graph_objects.Figure
        A scatter plot with one marker per bin, sized by its row count.

    Raises
    ------
    InputError
        If no location was used or described, or every bin has fewer than 3 rows.

    Examples
    --------
    >>> import covey, numpy as np
    >>> lat, lon = np.random.default_rng(0).normal(45, 0.2, size=(2, 400))
    >>> result = covey.cluster({"lat": lat, "lon": lon}, k=2, method="kmeans")
    >>> len(covey.plot.location_map(result).data)
    2
    """
    requirement = "a latitude and a longitude, with at least 3 rows in one grid bin"
    return _build_figure(build_map_chart, result, requirement)


def heat_map(result: Clustering) -> go.Figure:
    """Plot percentile ranks in the numeric columns that best distinguish the clusters.

    It shows up to 40 columns for about 160 sampled rows, or the mean rank of each cluster if there
    are more than 12 clusters.

    Parameters
    ----------
    result : Clustering
        A result of `covey.cluster`.

    Returns
    -------
    figure : plotly.graph_objects.Figure
        A heat map with one row per column of the table.

    Raises
    ------
    InputError
        If there are fewer than 2 clusters, or fewer than 2 numeric columns were used.

    Examples
    --------
    >>> import covey, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(150, 3)) + np.repeat(10 * np.eye(3), 50, axis=0)
    >>> result = covey.cluster(X, k=3, method="kmeans")
    >>> len(covey.plot.heat_map(result).data[0].z)
    3
    """
    requirement = "k >= 2 and at least 2 used numeric columns"
    return _build_figure(build_heatmap_chart, result, requirement)


def series_curves(result: Clustering) -> go.Figure:
    """Plot each cluster's mean curve, with a band of one standard deviation.

    Under dynamic time warping, the rows are first aligned with their mean.

    Parameters
    ----------
    result : Clustering
        A result of `covey.cluster`.

    Returns
    -------
    figure : plotly.graph_objects.Figure
        One panel for each of up to 24 clusters. The trace of a mean has its cluster's name.

    Raises
    ------
    InputError
        If the rows were not clustered as series.

    Examples
    --------
    >>> import covey, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = np.repeat([[0, 1, 2, 3], [3, 2, 1, 0]], [30, 20], axis=0) + rng.normal(0, 0.1, (50, 4))
    >>> result = covey.cluster(X, k=2, method="kmeans", series=True)
    >>> [trace.name for trace in covey.plot.series_curves(result).data if trace.name]
    ['0 · rises steadily', '1 · falls steadily']
    """
    return _build_figure(build_series_chart, result, "series=True or metric='dtw'")


def dendrogram(result: Clustering) -> go.Figure:
    """Plot the top of the dendrogram, with the cut height.

    The tree is truncated to 40 leaves, or to 2 per cluster if that is more.

    Parameters
    ----------
    result : Clustering
        A result of `covey.cluster`.

    Returns
    -------
    figure : plotly.graph_objects.Figure
        The dendrogram, with branches colored by cluster.

    Raises
    ------
    InputError
        If the method is not hierarchical, or k is above 50.

    Examples
    --------
    >>> import covey, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(150, 3)) + np.repeat(10 * np.eye(3), 50, axis=0)
    >>> result = covey.cluster(X, k=3, method="ward")
    >>> covey.plot.dendrogram(result).layout.title.text
    'The tree and its cut'
    """
    requirement = "a hierarchical method, such as method='ward', and k <= 50"
    return _build_figure(build_dendrogram_chart, result, requirement)


def scores(result: Clustering) -> go.Figure:
    """Plot the model selection score against the number of clusters.

    The curve is the best candidate's score at each k, the bootstrap stability of the slices, or a
    mixture's integrated completed likelihood (ICL), depending on how k was selected.

    Parameters
    ----------
    result : Clustering
        A result of `covey.cluster`.

    Returns
    -------
    figure : plotly.graph_objects.Figure
        A line chart with the selected k annotated.

    Raises
    ------
    InputError
        If the run did not compare several values of k.

    Examples
    --------
    >>> import covey, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(150, 3)) + np.repeat(10 * np.eye(3), 50, axis=0)
    >>> result = covey.cluster(X, method="kmeans")
    >>> covey.plot.scores(result).layout.annotations[0].x
    3
    """
    requirement = "a run that compared several values of k. Leave k unset"
    return _build_figure(build_score_chart, result, requirement)


def elbow(result: Clustering) -> go.Figure:
    """Plot the mean distance to the nearest k-means center against k.

    The curve comes from short k-means runs on up to 1,000 rows. It is not used to select k.

    Parameters
    ----------
    result : Clustering
        A result of `covey.cluster`.

    Returns
    -------
    figure : plotly.graph_objects.Figure
        A line chart with the elbow and the fitted k annotated.

    Raises
    ------
    InputError
        If the method does not take k, k is above 12, or the metric is not euclidean, cosine or
        correlation.

    Examples
    --------
    >>> import covey, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(150, 3)) + np.repeat(10 * np.eye(3), 50, axis=0)
    >>> result = covey.cluster(X, k=3, method="kmeans")
    >>> covey.plot.elbow(result).layout.annotations[0].x
    3
    """
    requirement = "a method that takes k, k <= 12, and metric euclidean, cosine or correlation"
    return _build_figure(build_elbow_chart, result, requirement)


def neighbor_distances(result: Clustering) -> go.Figure:
    """Plot the sorted k-nearest-neighbor distances from which DBSCAN's `eps` was selected.

    Parameters
    ----------
    result : Clustering
        A result of `covey.cluster`.

    Returns
    -------
    figure : plotly.graph_objects.Figure
        A line chart with a dashed line at `eps`.

    Raises
    ------
    InputError
        If the method is not "dbscan", or `eps` was specified.

    Examples
    --------
    >>> import covey, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(150, 3)) + np.repeat(10 * np.eye(3), 50, axis=0)
    >>> result = covey.cluster(X, method="dbscan")
    >>> covey.plot.neighbor_distances(result).layout.title.text
    'Distance to the neighbours'
    """
    requirement = "method='dbscan' with eps unset"
    return _build_figure(build_k_distance_chart, result, requirement)


def reachability(result: Clustering) -> go.Figure:
    """Plot the distance at which OPTICS reaches each row, in its order. Valleys are clusters.

    Parameters
    ----------
    result : Clustering
        A result of `covey.cluster`.

    Returns
    -------
    figure : plotly.graph_objects.Figure
        A bar chart, colored by cluster.

    Raises
    ------
    InputError
        If the method is not "optics".

    Examples
    --------
    >>> import covey, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(150, 3)) + np.repeat(10 * np.eye(3), 50, axis=0)
    >>> covey.plot.reachability(covey.cluster(X, method="optics")).layout.title.text
    'Reachability'
    """
    return _build_figure(build_reachability_chart, result, "method='optics'")


def _build_figure(
    build_chart: Callable[[ClusterExplanation], Chart | None], result: Clustering, requirement: str
) -> go.Figure:
    if not isinstance(result, Clustering):
        raise InputError(f"Expected a result of covey.cluster, got {type(result).__name__}.")
    if (chart := build_chart(result.explanation)) is None:
        raise InputError(f"This figure requires {requirement}.")
    return go.Figure(chart.data, chart.layout | _build_standalone_layout(chart))


def _build_standalone_layout(chart: Chart) -> dict[str, Any]:
    """Return the layout of the title, caption and legend, which the report renders as HTML."""
    lines = wrap(chart.caption, _CAPTION_WIDTH)
    caption = {"text": "<br>".join(escape_label(line, _CAPTION_WIDTH) for line in lines)}
    anchor = {"x": 0.01, "xanchor": "left", "yref": "container"}
    top_margin = 76 + _LINE_HEIGHT * len(lines)
    entry_count = sum("name" in trace for trace in chart.data)
    legend_height = _LINE_HEIGHT * min(entry_count, MAX_EXPANDED_CLUSTERS)
    height = chart.layout["height"] + top_margin + legend_height
    return {
        "title": anchor | {"text": chart.title, "subtitle": caption, "y": 1 - 28 / height},
        "legend": anchor | {"y": 0, "yanchor": "bottom", "orientation": "h", "maxheight": 0.25},
        "showlegend": entry_count > 0,
        "margin": {"t": top_margin, "l": 32, "r": 16, "b": 32},
        "height": height,
        "template": "none",
        "meta": chart.caption,
    }
