"""The least-cost assignment of rows to clusters under size limits, and penalties that predict it.

Totals are balanced first, by the plan that minimizes the amount-weighted cost. The bounds on row
counts are then enforced on the penalized costs. Both steps add one penalty per cluster, so the
result is a power diagram (Aurenhammer, Hoffmann and Aronov 1998, "Minkowski-type theorems and
least-squares clustering"), and a new row needs no amount to be assigned.
"""

from typing import NamedTuple

import numpy as np

from covey.compute import memory
from covey.compute.arrays import Floats, Ints
from covey.methods.constrained.size_limits import SizeLimits
from covey.methods.constrained.transportation import solve_transportation

_TOTAL_LOAD = 1 << 40  # Amounts are rounded to integers with this sum.
_BYTES_PER_COST = 32
_MAX_TIGHTENINGS = 12


class SizedAssignment(NamedTuple):
    labels: Ints
    dual_variables: Floats  # (2, k): the penalties for the totals, then for the row counts.

    @property
    def penalties(self) -> Floats:
        return self.dual_variables.sum(axis=0)


def check_cost_allocation(row_count: int, k: int) -> None:
    memory.check_allocation(
        _BYTES_PER_COST * row_count * k,
        f"Limiting the sizes of k={k:,} clusters of {row_count:,} rows",
        "Use fewer clusters or rows.",
    )


def assign_within_limits(
    costs: Floats, limits: SizeLimits, initial_duals: Floats | None = None
) -> SizedAssignment:
    """Assign the rows of the (rows, k) `costs`. Identical rows may get different labels."""
    row_count, k = costs.shape
    duals = np.zeros((2, k)) if initial_duals is None else initial_duals.copy()
    if limits.amounts is not None and limits.amounts.any():
        loads = np.rint(limits.amounts / limits.amounts.sum() * _TOTAL_LOAD).astype(np.int64)
        even_loads = np.full(k, loads.sum() // k)
        plan = solve_transportation(costs, loads, even_loads, even_loads + 1, duals[0])
        duals[0] = plan.penalties
        costs = costs + duals[0]
        # Rows without an amount follow the penalties. A split row joins its largest part.
        labels = np.where(loads > 0, plan.flows.argmax(axis=1), costs.argmin(axis=1))
        if limits.allows_sizes(np.bincount(labels, minlength=k)):
            duals[1] = 0
            return SizedAssignment(labels, duals)
    lower, upper = (np.full(k, size) for size in limits.get_bounds(row_count))
    plan = solve_transportation(costs, np.ones(row_count, np.int64), lower, upper, duals[1])
    duals[1] = plan.penalties
    return SizedAssignment(plan.labels, duals)


def finalize_assignment(
    costs: Floats, limits: SizeLimits, assignment: SizedAssignment
) -> tuple[Ints, Floats]:
    """Return labels, and penalties under which each row's label has the strictly lowest cost.

    Rows with identical costs that `assignment` separates are reunited if the limits allow it: the
    bounds that this would violate are tightened until it violates none. Otherwise their labels
    stay different, and the penalties predict only one of them.
    """
    row_count, k = costs.shape
    penalties = _center_penalties(costs, assignment.labels, assignment.penalties)
    labels = (costs + penalties).argmin(axis=1)
    if np.array_equal(labels, assignment.labels):
        return assignment.labels, penalties
    min_size, max_size = limits.get_bounds(row_count)
    lower, upper = np.full(k, min_size), np.full(k, max_size)
    balanced_costs, duals = costs + assignment.dual_variables[0], assignment.dual_variables.copy()
    for _ in range(_MAX_TIGHTENINGS):
        if limits.allows_sizes(sizes := np.bincount(labels, minlength=k)):
            return labels, _center_penalties(costs, labels, duals.sum(axis=0))
        lower += np.maximum(min_size - sizes, 0)
        upper -= np.maximum(sizes - max_size, 0)
        if (lower > upper).any() or not lower.sum() <= row_count <= upper.sum():
            break
        loads = np.ones(row_count, np.int64)
        plan = solve_transportation(balanced_costs, loads, lower, upper, duals[1])
        duals[1] = plan.penalties
        labels = (costs + _center_penalties(costs, plan.labels, duals.sum(axis=0))).argmin(axis=1)
    return assignment.labels, penalties


def _center_penalties(costs: Floats, labels: Ints, penalties: Floats) -> Floats:
    """Move `penalties` to the interior of the set that gives `labels`, so that no row is tied.

    The shortest distances from any one cluster are a vertex of that set, and their mean is inside.
    """
    k = len(penalties)
    distances = np.full((k, k), np.inf)
    for cluster in range(k):
        member_costs = costs[labels == cluster] + penalties
        distances[cluster] = (member_costs - member_costs[:, cluster, None]).min(axis=0)
    np.maximum(distances, 0, out=distances)
    for cluster in range(k):  # Floyd-Warshall.
        np.minimum(distances, distances[:, cluster, None] + distances[cluster], out=distances)
    centered = penalties - distances.mean(axis=0)
    return centered - centered.min()
