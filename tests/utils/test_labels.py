import numpy as np
import pytest

from covey.utils.labels import renumber_by_first_occurrence


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([2, 0, 2, 1], [0, 1, 0, 2]), ([-1, 7, 3, -1, 7], [-1, 0, 1, -1, 0]), ([-1, -1], [-1, -1])],
)
def test_renumbering_follows_first_occurrence_and_preserves_noise(labels, expected):
    assert renumber_by_first_occurrence(np.array(labels)).tolist() == expected
