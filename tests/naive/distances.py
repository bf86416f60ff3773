import numpy as np


def compute_gower_matrix(numbers, codes, weights):
    ranges = np.nanmax(numbers, axis=0) - np.nanmin(numbers, axis=0)
    out = np.ones((len(numbers), len(numbers)))
    for i in range(len(numbers)):
        for j in range(len(numbers)):
            unequal = np.where((codes[i] < 0) | (codes[j] < 0), np.nan, codes[i] != codes[j])
            differences = np.concatenate([abs(numbers[i] - numbers[j]) / ranges, unequal])
            is_observed = ~np.isnan(differences)
            if is_observed.any():
                out[i, j] = np.average(differences[is_observed], weights=weights[is_observed])
    return out


def compute_dtw_matrix(rows, others, window=None):
    """Fill the whole cost matrix of every pair, vectorized over the pairs."""
    length = rows.shape[1]
    costs = np.full((length + 1, length + 1, len(rows), len(others)), np.inf)
    costs[0, 0] = 0
    for i in range(length):
        for j in range(length):
            if window is None or abs(i - j) <= window:
                best = np.minimum.reduce([costs[i, j], costs[i, j + 1], costs[i + 1, j]])
                costs[i + 1, j + 1] = best + np.subtract.outer(rows[:, i], others[:, j]) ** 2
    return np.sqrt(costs[-1, -1])
