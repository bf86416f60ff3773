import numpy as np
import pytest
from numpy.testing import assert_array_equal

from covey.methods.unique_rows import find_unique_rows


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (500, 1), (500, 3), (300, 40)])
@pytest.mark.parametrize("level_count", [1, 3, 1000])
def test_unique_rows_match_numpy_with_nan_last(shape, level_count):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, level_count + 1, shape)[rng.integers(0, shape[0], shape[0])]
    weights = rng.random(len(codes))
    _, first_indices, inverse = np.unique(codes, axis=0, return_index=True, return_inverse=True)
    result = find_unique_rows(np.where(codes == level_count, np.nan, codes), weights)
    for actual, expected in zip(
        result, (first_indices, inverse, np.bincount(inverse, weights)), strict=True
    ):
        assert_array_equal(actual, expected)
