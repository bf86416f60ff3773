import builtins
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.cluster import MeanShift

from benchmarks.methods_figure import render_figure
from covey.learn import server, views
from covey.learn.datasets import DATASETS

BLOBS = DATASETS["blobs"].generate_points(0)


@pytest.fixture(scope="module")
def client():
    return server.create_app().test_client()


@pytest.mark.parametrize("seed", range(10))
def test_kmeans_steps_alternate_and_never_increase_cost(seed):
    # Some clusters start empty.
    initial_centers = np.random.default_rng(seed).uniform(-9, 21, (5, 2))
    steps = views.build_kmeans_view(BLOBS, initial_centers)["steps"][1:]
    assert (np.diff([move["cost"] for move in steps]) < 1e-9).all()
    for assign in steps[::2]:
        squared_distances = ((BLOBS[:, None] - assign["centers"]) ** 2).sum(axis=2)
        assert (assign["labels"] == squared_distances.argmin(axis=1)).all()
    for update in steps[1::2]:
        means = [BLOBS[update["labels"] == cluster].mean(axis=0) for cluster in range(5)]
        np.testing.assert_allclose(update["centers"], means)


def test_mean_shift_paths_follow_window_means_to_modes():
    view_data = views.build_mean_shift_view(BLOBS, 1.4)
    for path in map(np.array, view_data["paths"]):
        for position, next_position in zip(path, [*path[1:], path[-1]], strict=True):
            window = BLOBS[np.linalg.norm(BLOBS - position, axis=1) <= 1.4]
            np.testing.assert_allclose(next_position, window.mean(axis=0))
        assert np.linalg.norm(view_data["modes"] - path[-1], axis=1).min() < 1.4


@pytest.mark.parametrize("name", DATASETS)
def test_dataset_gets_intended_verdict(name):
    view_data = views.build_comparison_view(
        DATASETS[name].generate_points(0), 2, scale=True, methods=()
    )
    assert view_data["verdict"] == ("none" if name == "none" else "distinct")


def test_scaling_recovers_age_clusters():
    points = DATASETS["unscaled"].generate_points(0)
    for scale in (True, False):
        view_data = views.build_comparison_view(points, 2, scale, ["kmeans"])
        automatic, kmeans = ((t["labels"] == (points[:, 1] > 45)).all() for t in view_data["tiles"])
        assert kmeans == scale
        assert view_data["verdict"] == ("distinct" if automatic else "none")


@pytest.mark.parametrize(
    "points", [[[1, 1]], [[1, 1]] * 3, [[1, 1], [2, 2]], [[1, 1], [1, 2], [1, 3]]]
)
@pytest.mark.parametrize("view", ["kmeans", "elbow", "linkage", "dbscan", "meanshift", "compare"])
def test_tiny_inputs_return_result_or_error(client, view, points):
    settings = {"centers": [[0, 0]], "k": 1 + (view == "compare"), "linkage": "ward", "scale": True}
    body = {"points": points, "radius": 1, "min_samples": 2, "bandwidth": 1, **settings}
    response = client.post(f"/api/{view}", json=body)
    assert response.status_code == 200 or (view == "compare" and response.status_code == 400)
    assert b"NaN" not in response.data


@pytest.mark.parametrize(
    "override",
    [
        {"points": [[0, 0]] * 501},
        {"points": []},
        {"points": [[0, 0], [1]]},
        {"points": [[0, float("nan")]]},
        {"points": {"a": 1}},
        {"radius": "1"},
        {"radius": 0},
        {"min_samples": 10**400},
    ],
)
def test_invalid_parameter_is_named_in_error(client, override):
    response = client.post(
        "/api/dbscan", json={"points": [[0, 0]], "radius": 1, "min_samples": 1} | override
    )
    assert response.status_code == 400 and next(iter(override)) in response.json["error"]


def test_server_accepts_only_small_json(client):
    assert client.post("/api/setup", data="{}", content_type="text/plain").status_code == 415
    assert client.post("/api/setup", json={"padding": "x" * 70_000}).status_code == 413


def test_no_file_is_read_on_request(client, monkeypatch):
    monkeypatch.delattr(builtins, "open")
    monkeypatch.delattr("io.open")
    status_codes = [
        client.get(path).status_code for path in ("/", "/main.js", "/server.py", "/../server.py")
    ]
    monkeypatch.undo()
    assert status_codes == [200, 200, 404, 404]


@pytest.mark.parametrize("bandwidth", [0.3, 0.6, 1.4])
def test_mean_shift_keeps_every_mode(bandwidth):
    points = DATASETS["uneven"].generate_points(0)
    view_data = views.build_mean_shift_view(points, bandwidth)
    expected = MeanShift(bandwidth=bandwidth).fit(points).cluster_centers_
    assert len(view_data["modes"]) == len(expected)
    for path in view_data["paths"]:
        assert np.linalg.norm(view_data["modes"] - path[-1], axis=1).min() <= bandwidth


@pytest.mark.parametrize("linkage", ["centroid", "median", "single", "ward"])
@pytest.mark.parametrize("decimals", [0, 2])  # Rounding to integers gives ties and duplicates.
def test_cut_crosses_one_branch_per_cluster(linkage, decimals):
    points = DATASETS["rings"].generate_points(0).round(decimals)
    for k in range(1, 21):
        view_data = views.build_linkage_view(points, linkage, k, None)
        merges, cut = view_data["merges"], view_data["cut"]
        heights = np.append(np.zeros(len(points)), merges[:, 2])
        child_heights = heights[merges[:, :2].astype(int)]
        crossing_count = ((child_heights < cut) & (cut < merges[:, 2:3])).sum()
        assert k <= view_data["labels"].max() + 1 == max(crossing_count, 1)
    if decimals:
        assert bool(len(view_data["inversions"])) == (linkage in ("centroid", "median"))


def test_unscaled_comparison_reports_dominant_axis_and_scaled_result():
    view_data = views.build_comparison_view(DATASETS["unscaled"].generate_points(0), 2, False, ())
    assert view_data["scaling_effect"] == {"axis": 0, "k": 2, "verdict": "distinct"}


@pytest.mark.parametrize("points", [[[1, 1]] * 3, [[1, 1], [2, 2], [2, 2]]])
def test_comparison_messages_name_no_flag(client, points):
    response = client.post("/api/compare", json={"points": points, "k": 8, "scale": True})
    assert "different places" in response.text and "--" not in response.text


def test_figure_has_one_panel_per_method_and_dataset():
    assert len(ElementTree.fromstring(render_figure()).findall("{*}g")) == 9 * len(DATASETS)
