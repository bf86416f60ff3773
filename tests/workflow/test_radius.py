import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import covey
from covey import InputError
from covey.utils.diagnostics import DiagnosticCode

SITES = np.arange(120) % 3
METERS_PER_DEGREE = 111_195


@pytest.fixture(scope="module")
def frame():
    """Return three sites at 60°N. The second is 2 km east of the first, and the third 20 km."""
    east, north = np.random.default_rng(0).normal(0, 40, (2, 120))
    east += np.array([0, 2000, 20_000])[SITES]
    return pd.DataFrame(
        {"lat": 60 + north / METERS_PER_DEGREE, "lon": 10 + 2 * east / METERS_PER_DEGREE}
    )


@pytest.mark.parametrize(
    ("method", "name"), [("dbscan", "eps"), ("meanshift", "bandwidth"), ("complete", "height")]
)
def test_length_is_measured_on_the_ground(frame, method, name):
    result = covey.cluster(frame, method=method, **{name: "500m"})
    assert adjusted_rand_score(SITES, result.labels) == 1
    assert f"--{name} 500m" in result.summary()["command"]
    assert covey.cluster(frame, method=method, **{name: "2.5 km"}).k == 2


@pytest.mark.parametrize(
    ("options", "unit"),
    [
        ({"metric": "great-circle", "eps": "0.0001"}, "radians"),
        ({"metric": "great-circle"}, "radians"),
        ({"eps": 0.1}, "scaled units"),
        ({"scale": False, "eps": 0.005}, "degrees"),
    ],
)
def test_bare_number_is_reported_with_an_equivalent_length(frame, options, unit):
    result = covey.cluster(frame, method="dbscan", **options)
    (arguments,) = (
        diagnostic.arguments
        for diagnostic in result.explanation.diagnostics
        if diagnostic.code is DiagnosticCode.RADIUS_UNIT
    )
    assert arguments[2] == unit
    repeated = covey.cluster(frame, method="dbscan", eps=arguments[3])
    assert adjusted_rand_score(result.labels, repeated.labels) > 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "great-circle", "eps": 500}, "--eps 500m or --eps 500km"),
        ({"metric": "euclidean", "eps": "500m"}, "Use --metric great-circle"),
        ({"eps": "5 leagues"}, "such as 500m"),
        ({"eps": "0m"}, "above 0"),
    ],
)
def test_invalid_radius_is_rejected(frame, options, message):
    with pytest.raises(InputError, match=message):
        covey.cluster(frame, method="dbscan", **options)
