"""Bias and interval coverage of the price elasticity: `python -m benchmarks.elasticity`."""

import sys
from functools import partial

import numpy as np

from covey.explain.elasticity import Elasticity, PricedLines, estimate_elasticity

ELASTICITIES = (-0.3, -1, -2)
# Each takes the generator and the expected units, and returns the units.
QUANTITY_MODELS = {
    "continuous": lambda rng, means: means * rng.lognormal(0, 0.4, len(means)),
    "rounded, about 8": lambda rng, means: np.round(8 * means * rng.lognormal(0, 0.3, len(means))),
    "Poisson, about 2": lambda rng, means: rng.poisson(2 * means).astype(float),
    "overdispersed, about 10": lambda rng, means: rng.poisson(rng.gamma(4, 2.5 * means)) * 1.0,
}


def generate_lines(rng, elasticity, draw_units, customer_count=200, lines_per_customer=20):
    """Generate purchases in which customers who buy more also pay less. None has 0 units."""
    customers = np.repeat(np.arange(customer_count), lines_per_customer)
    products = rng.integers(0, 40, len(customers))
    customer_effects = rng.normal(0, 0.3, customer_count)[customers]
    log_prices = rng.normal(0, 0.2, len(customers)) - 0.2 * customer_effects
    log_means = rng.normal(0, 0.3, 40)[products] + customer_effects + elasticity * log_prices
    units = draw_units(rng, np.exp(log_means))
    return PricedLines(products, customers, log_prices, units).take_lines(units > 0)


def select_top_spenders(lines):
    """Keep the third of the customers with the highest spend times average price."""
    spend = np.bincount(lines.customers, lines.units * np.exp(lines.log_prices))
    scores = spend**2 / np.bincount(lines.customers, lines.units)
    return lines.take_lines((scores > np.quantile(scores, 2 / 3))[lines.customers])


def measure_accuracy(generate, elasticity, repeat_count):
    rng = np.random.default_rng(0)
    results = [estimate_elasticity(generate(rng, elasticity)) for _ in range(repeat_count)]
    assert all(isinstance(result, Elasticity) for result in results)
    low, high = np.array([result.interval for result in results]).T
    coverage = np.mean((low <= elasticity) & (elasticity <= high))
    return f"{np.mean([result.estimate for result in results]):.2f}, {coverage:.0%}"


def main(repeat_count=200):
    generators = {
        name: partial(generate_lines, draw_units=draw_units)
        for name, draw_units in QUANTITY_MODELS.items()
    }
    generators["continuous; a cluster chosen by spend and average price"] = lambda rng, value: (
        select_top_spenders(generate_lines(rng, value, QUANTITY_MODELS["continuous"], 600))
    )
    print("| quantities |", " | ".join(map(str, ELASTICITIES)), "|\n|---|---|---|---|")
    for name, generate in generators.items():
        cells = (measure_accuracy(generate, value, repeat_count) for value in ELASTICITIES)
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
