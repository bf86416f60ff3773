"""Small synthetic data sets with known cluster labels."""

import numpy as np

from covey.distances.features import Features


def generate_blobs(sizes=(150, 100, 60), feature_count=2, separation=12.0, seed=0):
    """Return unit-variance Gaussian clusters centered on a grid, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    points = rng.normal(size=(len(labels), feature_count))
    grid_size = int(np.ceil(np.sqrt(len(sizes)))) if feature_count > 1 else len(sizes)
    points[:, :2] += (
        separation * np.column_stack([labels % grid_size, labels // grid_size])[:, :feature_count]
    )
    return points, labels


def generate_rings(row_count=900, seed=0):
    """Return two noisy concentric rings, and their labels."""
    rng = np.random.default_rng(seed)
    labels, angles = rng.integers(2, size=row_count), rng.uniform(0, 2 * np.pi, row_count)
    points = (1 + labels[:, None]) * np.column_stack([np.cos(angles), np.sin(angles)])
    return points + rng.normal(0, 0.06, points.shape), labels


def build_mixed_features(numbers, codes, weight=2.0):
    """Build features from numeric columns and categorical codes (-1 is missing)."""
    codes = np.ascontiguousarray(codes, np.int32)
    levels = codes.max(axis=0).astype(np.int64) + 1
    level_fractions = np.concatenate(
        [np.bincount(column[column >= 0]) / (column >= 0).sum() for column in codes.T]
    )
    ones = np.ones(numbers.shape[1])
    return Features(
        numbers, codes, levels, np.full(len(levels), weight), ones, 0 * ones, level_fractions
    )


def generate_survey_answers(row_count=500, question_count=12, k=2, noise_rate=0.1, seed=0):
    """Return categorical features and labels. Each cluster has its own answer, plus noise."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=row_count)
    codes = np.where(
        rng.random((row_count, question_count)) < noise_rate,
        rng.integers(k, size=(row_count, question_count)),
        labels[:, None],
    )
    return build_mixed_features(np.empty((row_count, 0)), codes), labels


def generate_nested_clusters(row_count, feature_count):
    """Return two distant families of three clusters each, and the fine labels."""
    rng = np.random.default_rng(0)
    labels = rng.integers(6, size=row_count)
    points = rng.normal(size=(row_count, feature_count))
    points[:, 0] += 25 * (labels // 3)
    points[:, 1:3] += 9 * np.eye(3)[labels % 3, :2]
    return points @ np.linalg.qr(rng.normal(size=(feature_count,) * 2))[0], labels
