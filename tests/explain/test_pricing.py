"""Pricing figures against pandas, and the elasticity against planted values and its confounders."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.elasticity import QUANTITY_MODELS, generate_lines
from covey.explain.elasticity import Omission, estimate_elasticity
from covey.explain.pricing import compute_pricing
from covey.io.options import TableOptions
from covey.table.load import load_table
from tests.naive.transactions import ELASTICITIES, generate_transactions


@pytest.fixture(scope="module")
def planted():
    return generate_transactions(0, 300)


def price_segments(frame, segments, weights=None, **options):
    table = load_table(frame, TableOptions(per="customer", **options))
    return compute_pricing(table.purchases, segments, weights, np.zeros(segments.max() + 1, bool))


def replace_prices(frame, quantities, price_factors):
    """Return `frame` with new quantities, and prices that are multiples of a list price."""
    prices = (5 + frame.sku.str[1:].astype(int)) * price_factors
    frame = frame.drop(columns=["discount", "profit"])
    return frame.assign(quantity=quantities, sales=(prices * quantities).round(2))


def test_figures_match_pandas_with_returns_and_weights(planted):
    frame, segments = planted
    returns = frame.sample(300, random_state=0)
    returns[["quantity", "sales", "profit"]] *= -1
    frame = pd.concat([frame, returns], ignore_index=True)
    weights = 1.0 + np.arange(len(segments)) % 4
    pricing = price_segments(frame, segments, weights)
    customers, is_purchase = frame.customer.str[1:].astype(int), frame.sales > 0
    usual = (frame.sales / frame.quantity)[is_purchase].groupby(frame.sku).transform("median")

    def sum_segments(values):
        return (values * weights[customers]).groupby(segments[customers]).sum()

    revenue, gross = sum_segments(frame.sales), sum_segments(frame.sales * is_purchase)
    for actual, expected in [
        (pricing.revenue, revenue),
        (pricing.revenue_fractions, revenue / revenue.sum()),
        (pricing.margins, sum_segments(frame.profit) / revenue),
        (pricing.price_indices, gross / sum_segments(usual * frame.quantity)),
        (
            pricing.discount_fractions,
            sum_segments(frame.sales.clip(0) * (frame.discount > 0)) / gross,
        ),
    ]:
        np.testing.assert_allclose(actual[:-1], expected)
    estimates = [elasticity.estimate for elasticity in pricing.elasticities]
    np.testing.assert_allclose(estimates, ELASTICITIES, atol=0.1)


@pytest.mark.parametrize("is_unit_cost", [False, True])
def test_margin_from_unit_cost_or_line_cost(planted, is_unit_cost):
    frame, segments = planted
    costs = (frame.sales - frame.profit) / (frame.quantity if is_unit_cost else 1)
    pricing = price_segments(frame.drop(columns="profit").assign(cost=costs), segments)
    assert pricing.margins[-1] == pytest.approx(frame.profit.sum() / frame.sales.sum())


def test_discounts_are_inferred_from_usual_price(planted):
    frame, segments = planted
    is_discounted = np.arange(len(frame)) % 5 == 0
    frame = replace_prices(frame, frame.quantity, np.where(is_discounted, 0.8, 1))
    expected = frame.sales[is_discounted].sum() / frame.sales.sum()
    assert price_segments(frame, segments).discount_fractions[-1] == pytest.approx(expected)


@pytest.mark.parametrize("quantity_model", QUANTITY_MODELS)
def test_interval_covers_planted_elasticity(quantity_model):
    rng, draw_units = np.random.default_rng(0), QUANTITY_MODELS[quantity_model]
    planted_values = np.tile(ELASTICITIES, 20)
    results = [estimate_elasticity(generate_lines(rng, e, draw_units, 100)) for e in planted_values]
    errors = np.array([result.estimate for result in results]) - planted_values
    low, high = np.array([result.interval for result in results]).T
    assert np.abs(errors.reshape(20, 3).mean(axis=0)).max() < 0.06
    assert np.mean((low <= planted_values) & (planted_values <= high)) >= 0.88
    assert np.mean(high - low) < 6 * errors.std()


def test_rounded_amounts_and_customer_prices_are_no_price_variation(planted):
    frame, segments = planted
    for factors in (1 / 3, 1 - frame.customer.str[1:].astype(int) % 3 / 10):
        pricing = price_segments(replace_prices(frame, frame.quantity, factors), segments)
        assert pricing.elasticities == [Omission.CONSTANT_PRICES] * 3


def test_single_units_give_no_elasticity(planted):
    frame, segments = planted
    frame = replace_prices(frame, 1, 1 - frame.discount)
    assert price_segments(frame, segments).elasticities == [Omission.CONSTANT_QUANTITIES] * 3


@pytest.mark.parametrize("scheme", ["one tier", "deep tier", "smooth", "with promotions"])
def test_quantity_discounts_give_no_elasticity(planted, scheme):
    frame, segments = planted
    quantities = np.random.default_rng(0).integers(1, 21, len(frame))
    promotions = np.where(pd.to_datetime(frame.date).dt.month % 3, 1, 0.7)
    factors = {
        "one tier": np.where(quantities >= 10, 0.9, 1),
        "deep tier": np.where(quantities >= 10, 0.6, 1),
        "smooth": quantities**-0.1,
        "with promotions": np.where(quantities >= 10, 0.85, 1) * promotions,
    }[scheme]
    pricing = price_segments(replace_prices(frame, quantities, factors), segments)
    assert pricing.elasticities == [Omission.QUANTITY_DISCOUNTS] * 3


@pytest.mark.parametrize("noise", [0.02, 0.1, 0.2, 0.4])
def test_strong_response_to_coupons_is_no_quantity_discount(planted, noise):
    frame, segments = planted
    rng = np.random.default_rng(0)
    factors = rng.choice([1, 1, 0.7], len(frame))
    quantities = np.round(20 * factors**-2 * rng.lognormal(0, noise, len(frame)))
    for elasticity in price_segments(
        replace_prices(frame, quantities, factors), segments
    ).elasticities:
        assert elasticity.estimate == pytest.approx(-2, abs=0.15)
