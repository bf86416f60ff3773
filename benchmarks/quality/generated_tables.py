"""Generated tables: some have no clusters, and some have known clusters over mixed columns."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks.quality.case import Case


def _generate_factor_model(rng, row_count, column_count):
    factors = rng.integers(1, 4)
    loadings = (
        rng.normal(size=(factors, column_count)) if factors > 1 else np.ones((1, column_count))
    )
    values = rng.normal(size=(row_count, factors)) @ loadings * rng.uniform(0.5, 2)
    values += rng.normal(size=(row_count, column_count))
    return values / values.std(axis=0)


def generate_gaussian(rng, row_count, column_count):
    return rng.normal(size=(row_count, column_count))


def _generate_any_gaussian(rng, row_count, column_count):
    return rng.choice([generate_gaussian, _generate_factor_model])(rng, row_count, column_count)


def generate_correlated(rng, row_count, column_count):
    return _generate_factor_model(rng, row_count, column_count)


def generate_uniform(rng, row_count, column_count):
    return rng.random((row_count, column_count))


def generate_log_normal(rng, row_count, column_count):
    return np.exp(rng.uniform(0.4, 1.5) * _generate_any_gaussian(rng, row_count, column_count))


def generate_heavy_tailed(rng, row_count, column_count):
    degrees_of_freedom = rng.uniform(2, 5)
    tails = rng.chisquare(degrees_of_freedom, (row_count, rng.choice([1, column_count])))
    return _generate_any_gaussian(rng, row_count, column_count) * np.sqrt(
        degrees_of_freedom / tails
    )


def generate_ratings(rng, row_count, column_count):
    level_count = rng.choice([5, 5, 7, 10])
    scores = rng.uniform(0.5, 0.8, column_count) + rng.uniform(0.15, 0.3) * _generate_any_gaussian(
        rng, row_count, column_count
    )
    return np.clip(np.round(scores * level_count), 1, level_count)


def generate_counts(rng, row_count, column_count):
    rates = rng.lognormal(1, 0.8, column_count) * np.exp(
        rng.uniform(0, 0.7) * _generate_any_gaussian(rng, row_count, column_count)
    )
    return rng.poisson(rates).astype(float)


def generate_parabola(rng, row_count, column_count):
    values = rng.normal(size=(row_count, column_count))
    positions = values[:, 0] if rng.random() < 0.6 else rng.uniform(-1.7, 1.7, row_count)
    curved_count = rng.choice([1, column_count - 1])
    values[:, 0] = positions
    values[:, 1 : 1 + curved_count] *= rng.uniform(0.15, 0.6)
    values[:, 1 : 1 + curved_count] += np.outer(positions**2, rng.uniform(0.3, 1, curved_count))
    return values


def generate_zero_spike(rng, row_count, column_count):
    amounts = 50 * generate_log_normal(rng, row_count, column_count)
    spiked = rng.integers(1, column_count + 1)
    amounts[:, :spiked] *= rng.random((row_count, spiked)) > rng.uniform(0.1, 0.7, spiked)
    return amounts


def generate_rounded(rng, row_count, column_count):
    return np.round(
        _generate_any_gaussian(rng, row_count, column_count) * rng.uniform(0.8, 4, column_count)
    )


def generate_curved_manifold(rng, row_count, column_count):
    """Each column is a smooth function of one or two latent variables."""
    latent = rng.normal(size=(row_count, rng.integers(1, 3))) * rng.uniform(0.4, 0.9)
    angles = latent @ rng.normal(size=(latent.shape[1], column_count)) + rng.uniform(
        0, 7, column_count
    )
    values = np.sin(angles) + rng.normal(0, rng.uniform(0.15, 0.5), (row_count, column_count))
    values[:, 0] = latent[:, 0]
    return values


def generate_purchases(rng, row_count, column_count):
    """A count of orders, and amounts and waiting times that follow from it."""
    order_rates = rng.lognormal(0.5, rng.uniform(0.5, 1.1), row_count)
    orders = 1.0 + rng.poisson(order_rates)
    values = orders[:, None] * rng.gamma(rng.uniform(1, 4), 20, (row_count, column_count))
    values[:, 0], values[:, 1] = orders, np.minimum(rng.exponential(200 / order_rates), 365).round()
    return values


def generate_compositions(rng, row_count, column_count):
    """Parts of a whole, or plain waiting times."""
    values = rng.gamma(rng.uniform(1, 3), size=(row_count, column_count + 1))
    return values[:, 1:] / (values.sum(axis=1, keepdims=True) if rng.random() < 0.5 else 1)


def generate_thin_curve(rng, row_count, column_count):
    """One column, or a thin curve, along which sampling noise leaves empty intervals."""
    positions = rng.choice(
        [generate_gaussian, generate_uniform, generate_uniform, generate_log_normal]
    )(rng, row_count, 1)
    positions /= positions.std()
    offsets = (
        positions
        + rng.uniform(0, 1) * positions**2
        + rng.normal(0, 10 ** rng.uniform(-2.5, -1), (row_count, 1))
    )
    return positions if column_count > 3 else np.hstack([positions, offsets])


CONTINUUM_GENERATORS = [
    *(
        generate_gaussian,
        generate_uniform,
        generate_correlated,
        generate_log_normal,
        generate_heavy_tailed,
    ),
    *(
        generate_ratings,
        generate_counts,
        generate_parabola,
        generate_zero_spike,
        generate_rounded,
        generate_curved_manifold,
        generate_purchases,
        generate_compositions,
        generate_thin_curve,
        generate_thin_curve,
    ),
]


def _build_frame(values):
    return pd.DataFrame(values).add_prefix("x")


def _to_letters(codes):
    return np.array(list("abcdefghijklmnop"))[codes]


def _add_unrelated(rng, frame, count):
    for index in range(count):
        levels = rng.integers(2, 7)
        frame[f"u{index}"] = _to_letters(
            rng.choice(levels, len(frame), p=rng.dirichlet(np.full(levels, 4.0)))
        )
    return frame


def generate_continuum(seed, categories=False):
    """A table without clusters, and with unrelated category columns if asked."""
    rng = np.random.default_rng([2, seed])
    generate = CONTINUUM_GENERATORS[seed % len(CONTINUUM_GENERATORS)]
    row_count, column_count = (
        rng.choice([150, 300, 600, 2000, 5000, 20000]),
        rng.choice([2, 2, 3, 5, 10, 20]),
    )
    frame = _build_frame(generate(rng, row_count, column_count))
    frame = _add_unrelated(rng, frame, rng.integers(1, 4) if categories else 0)
    return Case(
        f"{generate.__name__.removeprefix('generate_')}-{seed} ({row_count} x {column_count})",
        frame,
    )


def _generate_measurements(rng, labels, subclusters, count):
    """Numbers by cluster. `subclusters` differ less than the clusters do."""
    row_count, k = len(labels), labels.max() + 1
    separation = rng.uniform(2.2, 4.5) / np.sqrt(max(count, 4))
    centers = rng.normal(0, separation, (k, count))
    scales = rng.lognormal(0, rng.choice([0.1, 0.3]), (k, 1)) * rng.lognormal(0, 0.15, (k, count))
    if rng.random() < 0.25:  # Ordered stages, whose variance grows with the mean.
        stages = np.arange(k)[:, None]
        centers = 0.4 * centers + separation * rng.uniform(0.8, 1.6) * stages
        scales *= 1 + 0.15 * stages
    elif (
        k == 2 and np.bincount(labels).min() < 0.3 * row_count
    ):  # A minority out of the normal range.
        centers *= 0.6
        scales[np.bincount(labels).argmin()] *= rng.uniform(1.2, 3, count)
    within = _generate_any_gaussian(rng, row_count, count)
    if rng.random() < 0.7:  # Real clusters are seldom Gaussian.
        within = np.sinh(np.arcsinh(within) * 1.15 + rng.normal(0, 0.3, count)) / 1.2
        within *= rng.lognormal(0, rng.uniform(0, 0.3), (row_count, 1))
    if subclusters.any():  # Too close for a density dip, which would make them clusters.
        within = 0.85 * within + within[subclusters] * rng.uniform(0.8, 1.8) / np.sqrt(count)
    if k > 2 and rng.random() < 0.5:  # Two clusters are close, and the others are far.
        centers[2:] += 1.5 * (centers[2:] - centers[:2].mean(axis=0)) * rng.random()
    values = centers[labels] + scales[labels] * within
    if rng.random() < 0.3:
        lower_bounds = np.quantile(values, rng.uniform(0.1, 0.6), axis=0)
        values = np.where(rng.random(count) < 0.25, np.maximum(values, lower_bounds), values)
        values = np.where(rng.random(count) < 0.25, values.round(), values)
    return np.where(rng.random(count) < 0.4, np.exp(0.5 * values), values)


def generate_mixed_table(seed, grouped=True):
    """Clusters over skewed numbers and categories, with noise columns and missing values."""
    rng = np.random.default_rng([3, seed])
    row_count, k = rng.choice([150, 300, 600, 2000, 5000]), rng.choice([2, 2, 2, 3, 3, 4, 5, 6])
    k = k if grouped else 1
    numbers, categories = [(4, 2), (6, 3), (12, 1), (3, 6), (0, 12), (25, 0), (6, 0)][seed % 7]
    labels = rng.choice(k, row_count, p=rng.dirichlet(np.full(k, 4.0)))
    # No subclusters, a few in each cluster, or one factor that cuts across the clusters.
    nesting_mode = rng.choice(3, p=[0.4, 0.4, 0.2]) * grouped
    subclusters = [
        0 * labels,
        3 * labels + rng.integers(3, size=row_count),
        rng.integers(2, size=row_count),
    ][nesting_mode]
    frame = _build_frame(
        _generate_measurements(rng, labels, subclusters, numbers)
        if numbers
        else np.empty((row_count, 0))
    )
    sharpness, latent_weight = rng.uniform(0.25, 0.8), rng.choice([0, 0.15, 0.3])
    latent = rng.normal(size=row_count)  # Correlates a row's categories within its cluster.
    if not grouped:  # The categories then follow a number, or each other, by degrees.
        latent_weight = rng.uniform(0.1, 0.7)
        latent = ndtri(frame["x0"].rank().to_numpy() / (row_count + 1)) if numbers else latent
    for index in range(categories):
        concentrations = np.full(rng.integers(2, 6), sharpness)
        probabilities = rng.dirichlet(concentrations, k)[labels]
        if nesting_mode and rng.random() < 0.4:
            probabilities = (probabilities + rng.dirichlet(concentrations / 2, 20)[subclusters]) / 2
        draws = ndtr(
            np.sqrt(latent_weight) * latent
            + np.sqrt(1 - latent_weight) * rng.normal(size=row_count)
        )
        frame[f"c{index}"] = _to_letters(
            (probabilities.cumsum(axis=1) < draws[:, None]).sum(axis=1)
        )
    if nesting_mode == 2 and categories:
        frame["trait"] = _to_letters(subclusters)
    frame = _add_unrelated(rng, frame, rng.integers(0, 3))
    if rng.random() < 0.3:
        frame = frame.mask(rng.random(frame.shape) < 0.02)
    return Case(
        f"mixed-{seed} ({row_count} x {numbers}+{categories})", frame, (labels + 1,) * grouped
    )


def generate_factor_survey(seed):
    """A wide table without clusters: binary or ordinal items that threshold Gaussian factors."""
    rng = np.random.default_rng([5, seed])
    row_count, item_count = rng.choice([150, 300, 600, 2000, 5000]), rng.choice([8, 15, 30, 60])
    level_count, factor_count = (2, 2, 3, 2, 5, 7)[seed % 6], rng.integers(1, 5)
    loadings = rng.normal(size=(factor_count, item_count))
    if rng.random() < 0.4:  # Each item measures one factor.
        loadings = np.eye(factor_count)[:, rng.integers(factor_count, size=item_count)]
    loadings *= rng.uniform(0.7, 2) / np.sqrt((loadings**2).sum(axis=0).mean())
    latent = rng.normal(size=(row_count, factor_count)) @ loadings
    latent += rng.normal(size=latent.shape)
    latent = latent / latent.std(axis=0) + rng.normal(0, rng.choice([0, 0.4, 0.8]), item_count)
    thresholds = ndtri(np.arange(1, level_count) / level_count) * rng.uniform(0.9, 1.6)
    name = f"survey-{seed} ({row_count} x {item_count}, {level_count} levels)"
    return Case(name, _build_frame(np.searchsorted(thresholds, latent)))
