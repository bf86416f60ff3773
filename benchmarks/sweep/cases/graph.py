"""Leiden on a given graph and from rows."""

from dataclasses import replace

import numpy as np

from benchmarks.speed.graph import build_adjacency, build_igraph_input
from benchmarks.sweep.case import Case, wrap_estimator


def prepare_covey_graph(table):
    adjacency = build_adjacency(np.unique(np.asarray(table.rows), axis=0))
    prepare_steps = wrap_estimator(
        "covey:Leiden", lambda _: {"resolution": 1, "affinity": "precomputed", "random_state": 0}
    )
    return prepare_steps(replace(table, rows=adjacency))


def prepare_igraph_graph(table):
    graph, weights = build_igraph_input(build_adjacency(np.unique(np.asarray(table.rows), axis=0)))
    return {"fit": lambda: graph.community_leiden("modularity", weights, n_iterations=2)}


def prepare_igraph_pipeline(table):
    import igraph  # noqa: F401  A missing baseline is reported before any step is timed.

    from benchmarks.sweep.baseline_pipelines import fit_leiden

    return {"fit": lambda: fit_leiden(table.rows)}


CASES = [
    Case(
        "Leiden, given graph",
        {"covey": prepare_covey_graph, "igraph": prepare_igraph_graph},
        10_000,
        100_000,
    ),
    Case(
        "Leiden, from rows",
        {
            "covey": wrap_estimator("covey:Leiden", lambda _: {"resolution": 1, "random_state": 0}),
            "scikit-learn with igraph": prepare_igraph_pipeline,
        },
        8000,
        50_000,
    ),
]
