import numpy as np
import pytest

from covey.distances.metric import Metric
from covey.errors import InputError
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor

EUCLIDEAN, POINTS, LABELS = Metric("euclidean"), np.array([[4.0], [0.0]]), np.array([1, 0])


def test_assign_uses_first_nearest_point_within_radius():
    rows = np.array([[-1.0], [-1.5], [2.0], [6.0], [6.5]])
    assert NearestNeighborPredictor(EUCLIDEAN, POINTS, LABELS).assign(rows).tolist() == [
        0,
        0,
        1,
        1,
        1,
    ]
    with_radii = NearestNeighborPredictor(EUCLIDEAN, POINTS, LABELS, np.array([2.0, 1.0]))
    assert with_radii.assign(rows).tolist() == [0, -1, 1, 1, -1]


def test_assign_handles_empty_model_and_empty_input():
    assert NearestNeighborPredictor(EUCLIDEAN, POINTS[:0], LABELS[:0]).assign(POINTS).tolist() == [
        -1,
        -1,
    ]
    assert NearestNeighborPredictor(EUCLIDEAN, POINTS, LABELS).assign(POINTS[:0]).tolist() == []


@pytest.mark.parametrize(
    "fields", [(POINTS, LABELS[:1]), (POINTS, LABELS - 2), (POINTS * np.nan, LABELS)]
)
def test_inconsistent_fields_raise_input_error(fields):
    with pytest.raises(InputError, match="model's"):
        NearestNeighborPredictor(EUCLIDEAN, *fields)
