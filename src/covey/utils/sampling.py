"""Random sampling of weighted rows."""

import numpy as np

from covey.compute.arrays import Floats, Ints

_MIN_SAMPLE_ROWS = 20


def draw_priority_sample(
    weights: Floats, size: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return `size` distinct row indices drawn by weight, and their unbiased adjusted weights.

    This is priority sampling (Duffield, Lund and Thorup, 2007).
    """
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    priorities = weights / (1 - rng.random(len(weights)))
    order = np.argpartition(-priorities, size)
    rows = np.sort(order[:size])
    return rows, np.maximum(weights[rows], priorities[order[size]])


def sample_rows(row_count: int, weights: Floats | None, size: int, seed: int) -> Ints:
    """Return up to `size` distinct row indices in random order, for use without weights.

    Only the ratios of `weights` matter, so scaling them cannot inflate statistical evidence.
    """
    rng = np.random.default_rng(seed)
    if weights is None:
        return rng.choice(row_count, min(size, row_count), replace=False)
    nonzero_rows = np.flatnonzero(weights)
    relative_weights = weights[nonzero_rows] / weights.max()
    if relative_weights.min() == 1:
        return nonzero_rows[sample_rows(len(nonzero_rows), None, size, seed)]
    effective_size = round(
        float(relative_weights.sum() ** 2 / (relative_weights @ relative_weights))
    )
    size = min(size, max(effective_size, _MIN_SAMPLE_ROWS))
    return nonzero_rows[
        rng.permutation(np.argsort(rng.random(len(nonzero_rows)) / relative_weights)[:size])
    ]


def estimate_column_medians(X: Floats) -> Floats:
    """Return each column's median over a strided sample of at most 61 rows of `X`."""
    sample = np.sort(X[:: max(1, X.shape[0] // 31)], axis=0)
    return sample[len(sample) // 2].astype(X.dtype)
