import numpy as np
import pytest

from covey.methods.graph import point_graph


@pytest.mark.parametrize("has_ties", [False, True])
def test_brute_force_graph_matches_tree_search(has_ties, monkeypatch):
    points = np.random.default_rng(0).normal(size=(400, 6))
    points = np.unique(points.round(), axis=0) if has_ties else points
    graph = point_graph.build_point_graph(points)
    monkeypatch.setattr(point_graph, "_MAX_BRUTE_FORCE_ROWS", 0)
    for actual, expected in zip(graph, point_graph.build_point_graph(points), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-6)
