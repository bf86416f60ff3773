"""Synthetic inputs with unequal cluster sizes, unequal variances and heavy tails."""

from pathlib import Path

import numpy as np

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


def generate_clusters(row_count, column_count, k, seed=0, dtype=np.float64, separation=None):
    """Return points from k clusters and their labels. Low dimensions get a larger separation."""
    rng = np.random.default_rng(seed)
    if separation is None:
        separation = {1: 12, 2: 12, 3: 8, 4: 4, 5: 4}.get(column_count, 2)
    labels = rng.choice(k, row_count, p=rng.dirichlet(np.full(k, 2.0)))
    centers = rng.normal(0, separation, (k, column_count))
    scales = 0.8 * rng.lognormal(0, 0.3, (k, column_count))
    points = centers[labels] + scales[labels] * rng.standard_t(8, (row_count, column_count))
    return points.astype(dtype), labels


def generate_embeddings(row_count, column_count, k, seed=0):
    """Return randomly rotated unit vectors with a decaying spectrum, and their labels."""
    points, labels = generate_clusters(row_count, column_count, k, seed, np.float32, separation=1)
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(column_count, column_count)))[
        0
    ]
    points = points @ (rotation / np.sqrt(np.arange(1, column_count + 1))[:, None]).astype(
        np.float32
    )
    return points / np.linalg.norm(points, axis=1, keepdims=True), labels


def generate_mixed_frame(row_count, numeric_count, category_count, k, seed=0):
    """Return a frame of numeric and categorical columns that depend on the same clusters."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    points, labels = generate_clusters(row_count, numeric_count, k, seed, separation=2)
    frame = pd.DataFrame(points).add_prefix("number")
    for column in range(category_count):
        cumulative_probabilities = rng.dirichlet(np.full(5, 0.4), k).cumsum(axis=1)[labels, :-1]
        codes = (rng.random((row_count, 1)) > cumulative_probabilities).sum(axis=1)
        frame[f"category{column}"] = np.array(["red", "green", "blue", "black", "white"])[codes]
    return frame
