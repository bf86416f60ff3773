import numpy as np
import pytest

import covey


def test_view_plots_original_values_by_cluster(blobs):
    points = blobs(60, 2)
    result = covey.cluster(points, k=3, method="kmeans", reveal_rows=True)
    for cluster, trace in enumerate(covey.plot.view(result).data):
        rows = [int(line.split("<br>")[0].removeprefix("row ")) - 1 for line in trace.hovertext]
        assert rows == np.flatnonzero(result.labels == cluster).tolist()
        assert np.allclose(np.column_stack([trace.x, trace.y]), points[rows])


def test_view_preserves_distances_of_planar_data(blobs):
    planar = blobs(60, 2)
    rotated = planar @ np.linalg.qr(np.random.default_rng(0).normal(size=(15, 2)))[0].T
    trace = covey.plot.view(covey.cluster(rotated, k=1, scale=False, reveal_rows=True)).data[0]
    expected, actual = (np.linalg.norm(p - p[0], axis=1) for p in (planar, np.c_[trace.x, trace.y]))
    assert np.allclose(expected / expected.max(), actual / actual.max(), atol=0.01)


def test_view_axis_titles_name_correlated_columns():
    rng, is_premium = np.random.default_rng(0), np.arange(200) < 80
    data = {"plan": np.where(is_premium, "gold", "free"), "app": np.where(is_premium, "on", "off")}
    data["age"] = rng.normal(40, 9, 200)
    layout = covey.plot.view(covey.cluster(data, k=2, method="kmeans")).layout
    titles = layout.xaxis.title.text + layout.yaxis.title.text
    assert "plan: " in titles and "er age" in titles


def test_view_gives_fifty_clusters_distinct_styles(blobs):
    traces = covey.plot.view(covey.cluster(blobs(), k=50, method="kmeans")).data
    assert len({(trace.marker.color, trace.marker.symbol) for trace in traces}) == 50


def test_dendrogram_cut_crosses_k_branches(blobs):
    figure = covey.plot.dendrogram(covey.cluster(blobs(), k=5, method="ward"))
    cut_height = figure.layout.shapes[0].y0
    lines = [np.array(trace.y, float) for trace in figure.data if trace.mode == "lines"]
    assert sum(((y[:-1] < cut_height) & (y[1:] > cut_height)).sum() for y in lines) == 5


def test_curves_annotate_selected_k(blobs):
    result = covey.cluster(blobs(n_clusters=1) + np.tile(30 * np.eye(3), (50, 1)), method="kmeans")
    assert [(a.x, a.text) for a in covey.plot.scores(result).layout.annotations] == [
        (3, "<b>chosen</b>")
    ]
    assert [a.x for a in covey.plot.elbow(result).layout.annotations] == [3]


def test_neighbor_distances_marks_eps(blobs):
    result = covey.cluster(blobs(), method="dbscan")
    figure = covey.plot.neighbor_distances(result)
    assert figure.layout.shapes[0].y0 == pytest.approx(result.summary()["settings"]["eps"])


def test_heat_map_separates_clusters(full_result):
    ranks = np.array(covey.plot.heat_map(full_result).data[0].z)
    within = np.mean([part.std(axis=1).mean() for part in np.split(ranks, 3, axis=1)])
    assert within < ranks.std(axis=1).mean() / 2


def test_location_map_is_contiguous_across_antimeridian():
    latitudes, longitudes = np.random.default_rng(0).normal(0, 1, (2, 400))
    result = covey.cluster({"lat": latitudes, "lon": longitudes % 360 - 180}, k=2, method="kmeans")
    assert np.ptp([x for trace in covey.plot.location_map(result).data for x in trace.x]) < 10


def test_view_subtitle_mentions_sampling(blobs):
    layout = covey.plot.view(covey.cluster(blobs(4000), k=3, method="kmeans")).layout
    assert "from a sample of" in layout.title.subtitle.text


def test_inapplicable_figure_raises_with_requirement(blobs):
    with pytest.raises(covey.InputError, match="hierarchical method"):
        covey.plot.dendrogram(covey.cluster(blobs(), k=3, method="kmeans"))
