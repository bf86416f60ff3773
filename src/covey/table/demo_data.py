"""Synthetic tables of customers and of purchases, with realistic missing values and skew."""

from pathlib import Path

import numpy as np

from covey.io.raw_table import Database

# Per segment: fraction, age, income, orders per year, basket size, recency in days, tenure in years
# and churn probability.
_SEGMENTS = np.array(
    [
        [0.34, 41, 52_000, 9, 48, 24, 3.5, 0.10],
        [0.24, 24, 23_000, 3, 19, 45, 0.8, 0.30],
        [0.19, 63, 37_000, 1.5, 42, 290, 6.0, 0.62],
        [0.15, 34, 41_000, 34, 21, 5, 2.0, 0.05],
        [0.08, 51, 135_000, 15, 210, 15, 6.5, 0.03],
    ]
)
_CHANNELS = ["web", "app", "store"]
_CHANNEL_PROBABILITIES = [
    [0.7, 0.1, 0.2],
    [0.2, 0.75, 0.05],
    [0.15, 0.02, 0.83],
    [0.1, 0.85, 0.05],
    [0.45, 0.1, 0.45],
]
_PLANS = ["free", "plus", "premium"]
_PLAN_PROBABILITIES = [
    [0.5, 0.45, 0.05],
    [0.93, 0.06, 0.01],
    [0.9, 0.08, 0.02],
    [0.1, 0.75, 0.15],
    [0.03, 0.12, 0.85],
]
_REGIONS = ["north", "east", "south", "west"]
# Per buyer type: fraction, orders per year, basket size, and the fraction of the year still active.
_BUYER_TYPES = np.array([[0.4, 5, 45, 1], [0.3, 3, 35, 0.35], [0.2, 26, 20, 1], [0.1, 14, 240, 1]])
_DEPARTMENTS = ["groceries", "home", "clothing", "electronics"]


def write_customers(path: Path, rows: int, seed: int = 0) -> np.ndarray:
    """Write the table as CSV, and return the true segment of each row."""
    rng = np.random.default_rng(seed)
    segments = rng.choice(len(_SEGMENTS), rows, p=_SEGMENTS[:, 0])
    _, age, income, orders, basket, recency, tenure, churn = _SEGMENTS[segments].T

    def draw_lognormal(median: np.ndarray, sigma: float) -> np.ndarray:
        return median * rng.lognormal(0, sigma, rows)

    def draw_categories(probabilities: list[list[float]]) -> np.ndarray:
        return (rng.random((rows, 1)) > np.cumsum(probabilities, axis=1)[segments, :-1]).sum(axis=1)

    columns = {
        "id": rng.permutation(rows) + 100_001,
        "age": draw_lognormal(age, 0.14).clip(18, 95).round(),
        "income": np.where(rng.random(rows) < 0.02, 0, draw_lognormal(income, 0.25).round(-2)),
        "orders": 1 + rng.poisson(draw_lognormal(orders - 1, 0.2)),
        "basket": draw_lognormal(basket, 0.28).round(2),
        "recency": draw_lognormal(recency, 0.5).round(),
        "tenure": draw_lognormal(tenure * 12, 0.35).round(),
        "channel": draw_categories(_CHANNEL_PROBABILITIES),
        "plan": draw_categories(_PLAN_PROBABILITIES),
        "region": rng.integers(0, len(_REGIONS), rows),
        "churned": rng.random(rows) < churn,
    }
    query = f"""SELECT 'C' || id AS customer_id, age::INT AS age,
        nullif(income, 0)::INT AS income, orders, basket AS basket_size,
        recency::INT AS recency, tenure::INT AS tenure_months,
        {_CHANNELS}[channel + 1] AS channel, {_PLANS}[plan + 1] AS plan,
        {_REGIONS}[region + 1] AS region, if(churned, 'yes', 'no') AS churned
    FROM generated"""
    with (database := Database()).register_view("generated", columns):
        database.export_query(query, path, "FORMAT csv")
    return segments


def write_purchases(path: Path, customer_count: int, seed: int = 0) -> None:
    """Write a year of orders as CSV, in order of date."""
    rng = np.random.default_rng(seed)
    types = rng.choice(len(_BUYER_TYPES), customer_count, p=_BUYER_TYPES[:, 0])
    customers = np.repeat(np.arange(customer_count), 1 + rng.poisson(_BUYER_TYPES[types, 1]))
    _, _, basket, active_fraction = _BUYER_TYPES[types[customers]].T
    columns = {
        "customer": customers + 100_001,
        "days": (rng.random(len(customers)) * active_fraction * 365).astype(np.int32),
        "department": rng.binomial(len(_DEPARTMENTS) - 1, basket / (basket + 60)),
        "amount": (basket * rng.lognormal(0, 0.35, len(customers))).round(2),
    }
    query = f"""SELECT 'A' || 500000 + row_number() OVER (ORDER BY days, customer) AS order_id,
        'C' || customer AS customer_id, DATE '2025-01-01' + days AS order_date,
        {_DEPARTMENTS}[department + 1] AS department, amount
    FROM generated ORDER BY order_id"""
    with (database := Database()).register_view("generated", columns):
        database.export_query(query, path, "FORMAT csv")
