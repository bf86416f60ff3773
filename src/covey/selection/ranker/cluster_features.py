"""How each cluster of a candidate compares with the clusters of all other candidates.

A true cluster recurs across methods and values of k, and is better separated than its own parts.
For m candidates with c clusters in all, time is O(m² x rows) and memory is O(c x m).
"""

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.compute.jit import inline_kernel, kernel
from covey.selection.ranker.decision import Agreement

_PRIOR_WEIGHT = 0.3  # Of the default value, in a mean over few candidates.
_NEAR_LOG_K, _FAR_LOG_K = 0.4, 0.7  # Widths of the kernels that weight the other candidates.


def compare_clusters(
    measures: dict[str, Floats], families: Floats, agreement: Agreement
) -> dict[str, Floats]:
    """Return further measures, in the order of `measures`: by candidate, and then by cluster."""
    k_values = agreement.k_values
    owners = np.arange(len(k_values)).repeat(k_values)
    separations = {
        "cut": -(measures["log_conductance"] + measures["angular_log_conductance"]) / 2,
        "distance": measures["log_mahalanobis"],
    }
    # The last column yields the weight of each part.
    values = np.column_stack([*separations.values(), np.ones(len(owners))]).clip(0)
    jaccard, part_values = _match_clusters(
        agreement.labelings, np.append(0, k_values.cumsum()), values
    )

    weights = agreement.prior * (owners[:, None] != np.arange(len(k_values)))
    steps = np.log(k_values / k_values[owners, None])
    near, far = (weights * np.exp(-((steps / width) ** 2)) for width in (_NEAR_LOG_K, _FAR_LOG_K))

    def average_over(similarities: Floats, weights: Floats, default: float) -> Floats:
        total = (similarities * weights).sum(axis=1) + default * _PRIOR_WEIGHT
        return total / (weights.sum(axis=1) + _PRIOR_WEIGHT)

    squares, is_other_family = jaccard**2, families != families[owners, None]
    recurrences = squares**2
    comparisons = {
        "recurrence": average_over(recurrences, weights, 0.3),
        "near_recurrence": average_over(recurrences, near, 0.3),
        "other_family_recurrence": average_over(squares, near * is_other_family, 0.4),
        "finer_recurrence": average_over(recurrences, far * (steps > 0), 0.2),
        "coarser_recurrence": average_over(recurrences, far * (steps < 0), 0.2),
        "family_jaccard": np.mean(
            [jaccard[:, families == family].max(axis=1) for family in np.unique(families)], axis=0
        ),
    }
    part_sums = np.einsum("cm,cmv->vc", weights, part_values)
    for index, name in enumerate(separations):
        comparisons[f"part_{name}"] = part_sums[index] / (part_sums[-1] + 1)
        comparisons[f"{name}_margin"] = values[:, index] - comparisons[f"part_{name}"]
    return comparisons


@kernel
def _match_clusters(labelings: Ints, starts: Ints, values: Floats) -> tuple[Floats, Floats]:
    """Compare each cluster with each labeling, whose clusters begin at its element of `starts`.

    Return the best Jaccard index, and the highest of each column of `values` among the cluster's
    parts in that labeling.
    """
    count, row_count = labelings.shape
    sizes, stride = np.zeros(len(values)), 1
    for index in range(count):
        stride = max(stride, starts[index + 1] - starts[index])
        for row in range(row_count):
            sizes[starts[index] + labelings[index, row]] += 1
    jaccard = np.zeros((len(values), count))
    part_values = np.zeros((len(values), count, values.shape[1]))
    table = np.zeros(stride * stride)
    for a in range(count):
        for b in range(count):
            for row in range(row_count):
                table[labelings[a, row] * stride + labelings[b, row]] += 1
            for row in range(row_count):
                element = labelings[a, row] * stride + labelings[b, row]
                shared = table[element]
                if shared > 0:
                    table[element] = 0
                    cluster, part = starts[a] + labelings[a, row], starts[b] + labelings[b, row]
                    union = sizes[cluster] + sizes[part] - shared
                    jaccard[cluster, b] = max(jaccard[cluster, b], shared / union)
                    weight = _compute_part_weight(shared / sizes[part], shared / sizes[cluster])
                    for column in range(values.shape[1]):
                        value = weight * values[part, column]
                        if value > part_values[cluster, b, column]:
                            part_values[cluster, b, column] = value
    return jaccard, part_values


@inline_kernel
def _compute_part_weight(inside_fraction: float, cluster_fraction: float) -> float:
    """Return 1 for a part that lies in a cluster, and is neither a sliver nor nearly all of it."""
    nesting = (inside_fraction - 0.7) / 0.2
    balance = min((cluster_fraction - 0.08) / 0.12, (0.85 - cluster_fraction) / 0.1)
    return min(1.0, max(0.0, nesting)) * min(1.0, max(0.0, balance))
