import numpy as np

from covey.distances.features import Features
from covey.explain.dominant_column import find_dominant_column
from tests.datasets import build_mixed_features

NUMBERS = np.random.default_rng(0).normal(size=(400, 3))
CODES = np.random.default_rng(1).integers(4, size=(400, 2))


def test_dominant_column_detects_binned_numeric_feature():
    labels = np.array([2, 0, 1])[np.digitize(NUMBERS[:, 1], [-0.5, 1])]
    assert find_dominant_column(build_mixed_features(NUMBERS, CODES), labels) == 1


def test_dominant_column_detects_merged_levels_with_noise():
    labels = np.minimum(CODES[:, 1], 2)
    labels[:30] = -1
    assert find_dominant_column(build_mixed_features(NUMBERS, CODES), labels) == 4


def test_dominant_column_is_none_for_joint_or_redundant_features():
    labels = (NUMBERS[:, 0] + NUMBERS[:, 1] > 0).astype(int)
    assert find_dominant_column(build_mixed_features(NUMBERS, CODES), labels) is None
    assert (
        find_dominant_column(Features.from_numbers(NUMBERS + 20 * labels[:, None]), labels) is None
    )


def test_dominant_column_is_none_for_degenerate_input():
    assert find_dominant_column(build_mixed_features(NUMBERS, CODES), np.zeros(400, int)) is None
    assert find_dominant_column(build_mixed_features(NUMBERS, CODES), np.full(400, -1)) is None
    assert (
        find_dominant_column(Features.from_numbers(NUMBERS[:, :1]), 1 * (NUMBERS[:, 0] > 0)) is None
    )


def test_dominant_column_is_found_in_a_wide_table():
    numbers = np.random.default_rng(2).normal(size=(400, 300))
    labels = np.digitize(numbers[:, 217], [-0.5, 1])
    assert find_dominant_column(Features.from_numbers(numbers), labels) == 217
    numbers[:, 5] = -numbers[:, 217]
    assert find_dominant_column(Features.from_numbers(numbers), labels) is None
