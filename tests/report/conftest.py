import numpy as np
import pytest

import covey

INJECTION_TEXT = "</script><img src=x onerror=alert(1)><b>%{x}&amp;"


@pytest.fixture(scope="session")
def injection_text():
    return INJECTION_TEXT


@pytest.fixture(scope="session")
def blobs():
    def make_blobs(row_count=150, column_count=3, n_clusters=3):
        rng = np.random.default_rng(0)
        centers = rng.normal(0, 10, (n_clusters, column_count))
        return centers[np.arange(row_count) % n_clusters] + rng.normal(
            size=(row_count, column_count)
        )

    return make_blobs


@pytest.fixture(scope="session")
def full_result(blobs):
    """A result with five figures, and markup in every column name and level."""
    numbers, rng = blobs(240, 22), np.random.default_rng(1)
    labels = np.arange(240) % 3
    data = {
        f"{INJECTION_TEXT}{index}" + "_long" * 12: values for index, values in enumerate(numbers.T)
    }
    data |= {
        "lat": 50 + labels + rng.normal(0, 0.1, 240),
        "lon": labels + rng.normal(0, 0.1, 240),
        "kind": [f"{INJECTION_TEXT}{label}" for label in labels],
        INJECTION_TEXT: [f"{INJECTION_TEXT}{label % 2}" for label in labels],
    }
    kinds = dict.fromkeys(["kind", INJECTION_TEXT], "category")
    result = covey.cluster(
        data,
        k=3,
        method="ward",
        describe=[INJECTION_TEXT],
        kinds=kinds,
        reveal=list(kinds),
        reveal_rows=True,
    )
    return result.rename({0: INJECTION_TEXT, 1: "W" * 60})
