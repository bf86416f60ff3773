"""The OPTICS ordering on a full distance matrix, as in the paper."""

import numpy as np


def compute_ordering(distances, min_samples, max_eps=np.inf, weights=None):
    """Return the ordering, core distances, reachabilities and predecessors."""
    row_count = len(distances)
    weights = np.ones(row_count) if weights is None else weights
    core_distances = np.array(
        [
            min(radius for radius in row if weights[row <= radius].sum() >= min_samples)
            for row in distances
        ]
    )
    core_distances[core_distances > max_eps] = np.inf
    reachabilities, predecessors = np.full(row_count, np.inf), np.full(row_count, -1)
    ordering, pending = [], list(range(row_count))
    while pending:
        source = min(pending, key=reachabilities.__getitem__)
        pending.remove(source)
        ordering.append(source)
        for row in pending:
            distance = max(core_distances[source], distances[source, row])
            if distance <= max_eps and distance < reachabilities[row]:
                reachabilities[row], predecessors[row] = distance, source
    return np.array(ordering), core_distances, reachabilities, predecessors
