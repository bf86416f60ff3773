"""Small generated tables for end-to-end tests."""

import numpy as np
import pandas as pd


def make_customers(row_count=600, seed=0, fractions=(0.5, 0.3, 0.2)):
    """Return a customer table with three well-separated clusters, and the true labels."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, row_count, p=fractions)
    plans = np.array(["basic", "O'Neil's plus", "premium"])
    frame = pd.DataFrame(
        {
            "customer_id": [f"C{number:05}" for number in rng.permutation(row_count)],
            "age": rng.normal(np.array([25, 45, 65])[labels], 3).round(),
            "spend": (np.array([40, 400, 4000])[labels] * rng.lognormal(0, 0.25, row_count)).round(
                2
            ),
            "visits": rng.normal(np.array([30, 10, 20])[labels], 2).round(),
            "plan": plans[
                np.where(rng.random(row_count) < 0.85, labels, rng.integers(0, 3, row_count))
            ],
            "churned": np.where(
                rng.random(row_count) < np.array([0.6, 0.2, 0.0])[labels], "yes", "no"
            ),
        }
    )
    frame.loc[rng.random(row_count) < 0.03, "age"] = np.nan
    return frame, labels
