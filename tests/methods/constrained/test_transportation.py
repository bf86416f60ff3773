import numpy as np
import pytest

from covey.errors import InputError
from covey.methods.constrained.assignment import assign_within_limits, finalize_assignment
from covey.methods.constrained.size_limits import SizeLimits
from covey.methods.constrained.transportation import solve_transportation
from tests.naive.constrained import compute_min_transport_cost


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("has_unit_loads", [False, True])
def test_plan_matches_linear_program_from_any_penalties(has_ties, has_unit_loads):
    rng = np.random.default_rng(0)
    for trial in range(25):
        row_count, k = rng.integers(1, 80), rng.integers(1, 8)
        costs = rng.integers(0, 3, (row_count, k)) * 1.0 if has_ties else rng.random((row_count, k))
        loads = np.ones(row_count, np.int64) if has_unit_loads else rng.integers(0, 20, row_count)
        sizes = rng.multinomial(loads.sum(), rng.dirichlet(np.ones(k)))
        lower, upper = (sizes - rng.integers(0, 3, k)).clip(0), sizes + rng.integers(0, 3, k)
        plan = solve_transportation(costs, loads, lower, upper, rng.normal(size=k) * (trial % 2))
        totals, penalized = plan.flows.sum(axis=0), costs + plan.penalties
        assert ((lower <= totals) & (totals <= upper)).all()
        assert (plan.flows.sum(axis=1) == loads).all()
        expected = compute_min_transport_cost(costs, loads, lower, upper)
        assert (plan.flows * costs).sum() == pytest.approx(expected, abs=1e-7)
        assert (penalized - penalized.min(axis=1, keepdims=True))[plan.flows > 0].sum() < 1e-9


def test_heaps_are_rebuilt_when_many_rows_move():
    positions, k = np.random.default_rng(0).random(30_000), 6
    costs = (positions[:, None] - np.arange(k) - 1) ** 2  # Cluster 0 is nearest to every row.
    bounds = np.full(k, 5000)
    plan = solve_transportation(costs, np.ones(30_000, np.int64), bounds, bounds, np.zeros(k))
    assert np.array_equal(plan.labels[np.argsort(positions)], np.arange(k).repeat(5000))


@pytest.mark.parametrize(("min_size", "max_size", "is_parted"), [(27, 40, False), (33, 33, True)])
def test_identical_rows_are_parted_only_if_limits_require(min_size, max_size, is_parted):
    positions = np.linspace(0, 1, 11).repeat(9)
    costs, limits = (positions[:, None] - [0, 0.1, 0.3]) ** 2, SizeLimits(min_size, max_size)
    labels, penalties = finalize_assignment(costs, limits, assign_within_limits(costs, limits))
    assert limits.allows_sizes(np.bincount(labels))
    assert ((costs + penalties).argmin(axis=1) != labels).any() == is_parted


@pytest.mark.parametrize(
    ("limits", "k", "expected"),
    [
        (
            SizeLimits(30),
            4,
            "4 x 30 = 120 rows, but there are 100 to cluster. Decrease min_size to 25",
        ),
        (
            SizeLimits(None, 30),
            3,
            "3 x 30 = 90 rows, but there are 100 to cluster. Increase max_size to 34",
        ),
        (SizeLimits(40, 45), None, "2 x 45 = 90 is too few, and 3 x 40 = 120 is too many"),
        (SizeLimits(101), None, "exceeds the 100 rows"),
    ],
)
def test_impossible_limits_are_rejected_with_arithmetic(limits, k, expected):
    with pytest.raises(InputError, match=expected):
        limits.validate_k(k, 100) if k else limits.find_feasible_k(100)
