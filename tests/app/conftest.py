import numpy as np
import pytest

from tests.app.client import start_client


@pytest.fixture(scope="package")
def client(tmp_path_factory):
    with start_client(tmp_path_factory.mktemp("session")) as app_client:
        yield app_client


@pytest.fixture(scope="package")
def customers():
    """CSV bytes with clusters of 60, 40 and 20 rows, in that order."""
    rng = np.random.default_rng(0)
    centers = np.repeat([[30, 200], [50, 900], [70, 400]], [60, 40, 20], axis=0)
    values = rng.normal(centers, [2, 30]).round(1)
    lines = [
        f"C{1000 + row},{age},{spend},{'ab'[row % 2]}" for row, (age, spend) in enumerate(values)
    ]
    return "\n".join(["customer_id,age,spend,batch", *lines]).encode()
