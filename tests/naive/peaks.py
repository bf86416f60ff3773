"""Reference implementations of the proximity graphs, peak prominence and the dip test."""

from itertools import combinations, product

import numpy as np
from scipy.spatial.distance import cdist


def find_relative_neighbors(centers):
    """Return the pairs with no third center nearer to both than they are to each other."""
    distances = cdist(centers, centers)
    pairs = combinations(range(len(centers)), 2)
    return {
        (a, b)
        for a, b in pairs
        if not (np.maximum(distances[a], distances[b]) < distances[a, b]).any()
    }


def find_gabriel_neighbors(centers):
    """Return the pairs whose diametral ball contains no third center."""
    distances = cdist(centers, centers, "sqeuclidean")
    pairs = combinations(range(len(centers)), 2)
    return {(a, b) for a, b in pairs if not (distances[a] + distances[b] < distances[a, b]).any()}


def compute_prominence(density, is_in_basin):
    """Return the z-score of a basin's maximum count over the maximum on its boundary."""
    endpoints_inside = is_in_basin[density.edges].sum(axis=1)
    mode_counts = np.vstack(
        [density.center_counts[is_in_basin], density.edge_counts[endpoints_inside == 2]]
    ).max(axis=0)
    boundary_counts = density.edge_counts[endpoints_inside == 1].max(axis=0)
    return max(
        0, np.sqrt(2) * (np.sqrt(mode_counts + 3 / 8) - np.sqrt(boundary_counts + 3 / 8)).max()
    )


def compute_dip_z_score(counts, widths, min_side_count, scale_penalty):
    """Return the maximum, over bin intervals, of the smaller of the two sides' z-scores."""

    def compute_side_z_score(dip_count, width, side):
        best = 0
        for side_width, start in product(widths, range(len(side))):
            side_count = side[start : start + side_width].sum()
            if start + side_width <= len(side) and side_count / side_width > dip_count / width:
                expected = (
                    (dip_count + side_count) * np.array([width, side_width]) / (width + side_width)
                )
                observed = np.array([dip_count, side_count])
                deviance = 2 * (observed * np.log(np.maximum(observed, 1) / expected)).sum()
                interval_count = counts.sum() / min(side_count, side_count * width / side_width)
                best = max(
                    best, np.sqrt(deviance) - scale_penalty * np.sqrt(2 * np.log(interval_count))
                )
        return best

    best = 0
    for width, start in product(widths, range(1, len(counts))):
        left, inside, right = np.split(counts, [start, start + width])
        if min(left.sum(), right.sum()) >= min_side_count:
            best = max(
                best, min(compute_side_z_score(inside.sum(), width, side) for side in (left, right))
            )
    return best
