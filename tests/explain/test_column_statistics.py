import numpy as np
import pytest
from scipy.stats import rankdata

from covey.distances.features import Features
from covey.explain.column_statistics import (
    QUANTILES,
    compute_exact_statistics,
    compute_fractional_ranks,
)
from covey.explain.drift import DriftBaseline


@pytest.fixture(params=range(3))
def columns(request):
    """Four columns as rows: tied, continuous, constant and complete."""
    rng = np.random.default_rng(request.param)
    values = np.array([rng.integers(5, size=90), rng.normal(size=90), np.ones(90), np.arange(90)])
    values[:3][rng.random((3, 90)) < 0.2] = np.nan
    return values


def test_weighted_ranks_equal_ranks_of_repeated_rows(columns):
    counts = np.arange(90) % 3 + 1
    repeated = columns.repeat(counts, axis=1)
    observed_counts = (~np.isnan(repeated)).sum(axis=1, keepdims=True)
    expected = (rankdata(repeated, axis=1, nan_policy="omit") - 0.5) / observed_counts
    ranks = compute_fractional_ranks(columns, counts / 7)
    np.testing.assert_allclose(ranks.repeat(counts, axis=1), np.nan_to_num(expected, nan=0.5))
    np.testing.assert_array_equal(compute_fractional_ranks(columns[1], counts / 7), ranks[1])


def test_column_without_values_has_middle_ranks():
    assert compute_fractional_ranks(np.full(3, np.nan), np.ones(3)).tolist() == [0.5] * 3


def test_exact_statistics_match_numpy(columns):
    quantiles, sums, observed, total, counts = compute_exact_statistics(columns.copy(), None)
    np.testing.assert_allclose(quantiles, np.nanquantile(columns, QUANTILES, axis=1).T)
    np.testing.assert_allclose(sums, np.nansum(columns, axis=1))
    assert observed.tolist() == counts.tolist() == (~np.isnan(columns)).sum(axis=1).tolist()
    assert total.tolist() == [90] * 4


def test_drift_histograms_match_binary_search(columns):
    baseline = DriftBaseline.fit(Features.from_numbers(columns.T), np.zeros(90, int), 1)
    rows = zip(columns, baseline.bin_edges, baseline.histograms, strict=True)
    for values, edges, histogram in rows:
        bins = np.where(np.isnan(values), 10, np.searchsorted(edges, values))
        np.testing.assert_allclose(histogram, np.bincount(bins, minlength=11) / 90)
