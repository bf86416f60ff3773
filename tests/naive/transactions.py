"""Per-customer aggregates in pandas, and a generator of transactions with planted segments."""

import numpy as np
import pandas as pd

ELASTICITIES = (-0.3, -1, -2)


def generate_transactions(seed=0, customer_count=300, product_count=30, order_count=5, loyalty=0.8):
    """Return the transactions of three segments, and each customer's segment.

    A segment draws `loyalty` of its lines from its own category, and has one of `ELASTICITIES`.
    """
    rng = np.random.default_rng(seed)
    segments = rng.integers(0, 3, customer_count)
    orders = np.repeat(np.arange(customer_count * order_count), 4)
    customers = orders // order_count
    line_count = len(orders)
    is_loyal = rng.random(line_count) < loyalty
    categories = np.where(is_loyal, segments[customers], rng.integers(0, 3, line_count))
    products = 3 * rng.integers(0, product_count // 3, line_count) + categories
    list_prices = rng.uniform(5, 20, product_count).round(2)[products]
    discounts = rng.choice([0, 0, 0.1, 0.3, 0.5], line_count)
    means = 6 * (1 - discounts) ** np.take(ELASTICITIES, segments[customers])
    quantities = np.maximum(1, np.round(means * rng.lognormal(0, 0.25, line_count))).astype(int)
    sales = (quantities * list_prices * (1 - discounts)).round(2)
    days = rng.integers(0, 365, orders[-1] + 1)[orders]
    frame = pd.DataFrame(
        {
            "customer": [f"C{index:04}" for index in customers],
            "order_id": orders + 10_000,
            "date": (np.datetime64("2024-01-01") + days).astype(str),
            "sku": [f"P{index:04}" for index in products],
            "category": np.take(["Garden", "Kitchen", "Toys"], categories),
            "quantity": quantities,
            "sales": sales,
            "discount": discounts,
            "profit": (sales - 0.6 * list_prices * quantities).round(2),
        }
    )
    return frame, segments


def aggregate_customers(frame):
    """Return the default measures and the category shares, indexed by customer."""
    frame = frame.assign(date=pd.to_datetime(frame.date))
    purchases = frame[frame.sales >= 0]
    by_customer = purchases.groupby("customer")
    orders, gross = by_customer.order_id.nunique(), by_customer.sales.sum()
    discounted = (purchases.sales * (purchases.discount > 0)).groupby(purchases.customer).sum()
    net = frame.pivot_table("sales", "customer", "category", "sum", fill_value=0).round(6).clip(0)
    measures = {
        "recency": (frame.date.max() - by_customer.date.max()).dt.days,
        "orders": orders,
        "spend": frame.groupby("customer").sales.sum(),
        "basket_size": by_customer.quantity.sum() / orders,
        "average_price": gross / by_customer.quantity.sum(),
        "discount_share": discounted / gross,
    }
    return pd.DataFrame(measures).join(net.div(net.sum(axis=1), axis=0).add_suffix(" share"))
