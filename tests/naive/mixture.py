"""Reference EM, one row at a time, with each row's missing columns removed from the matrices."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, poisson


def compute_log_joint(
    numbers, counts, codes, mixing_weights, means, covariances, rates, probabilities
):
    """Return log P(row, component). `probabilities` has a (k, levels) table per code column."""
    out = np.tile(np.log(mixing_weights), (len(numbers), 1))
    for row, component in np.ndindex(out.shape):
        if (is_observed := ~np.isnan(numbers[row])).any():
            covariance = covariances[component][np.ix_(is_observed, is_observed)]
            gaussian = multivariate_normal(means[component, is_observed], covariance)
            out[row, component] += gaussian.logpdf(numbers[row, is_observed])
        out[row, component] += np.nansum(poisson.logpmf(counts[row], rates[component]))
        for code, table in zip(codes[row], probabilities, strict=True):
            out[row, component] += np.log(table[component, code]) if code >= 0 else 0
    return out


def compute_responsibilities(log_joint):
    return np.exp(log_joint - logsumexp(log_joint, axis=1, keepdims=True))


def update_gaussian(numbers, weights, mean, covariance):
    """Return one component's next mean and covariance from its weighted responsibilities."""
    imputed, conditional_scatter = numbers.copy(), np.zeros(covariance.shape)
    for row, weight in zip(imputed, weights, strict=True):
        is_missing = np.isnan(row)
        slopes = covariance[np.ix_(is_missing, ~is_missing)] @ np.linalg.inv(
            covariance[np.ix_(~is_missing, ~is_missing)]
        )
        row[is_missing] = mean[is_missing] + slopes @ (row[~is_missing] - mean[~is_missing])
        conditional_covariance = (
            covariance[np.ix_(is_missing, is_missing)]
            - slopes @ covariance[np.ix_(~is_missing, is_missing)]
        )
        conditional_scatter[np.ix_(is_missing, is_missing)] += weight * conditional_covariance
    mean = np.average(imputed, axis=0, weights=weights)
    return mean, (
        (imputed - mean).T * weights @ (imputed - mean) + conditional_scatter
    ) / weights.sum()


def compute_observed_mean(values, weights):
    return np.nansum(values.T * weights, axis=1) / (~np.isnan(values).T @ weights)


def compute_level_frequencies(codes, level_count, weights):
    level_weights = np.array([weights[codes == level].sum() for level in range(level_count)])
    return level_weights / level_weights.sum()
