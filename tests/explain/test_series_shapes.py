import numpy as np
import pytest

from covey.explain.series_curves import SeriesCurves
from covey.explain.series_shapes import describe_shapes
from covey.preprocessing.series import SeriesEncoder, normalize_series

YEARS = np.arange(2000, 2021)


def name_curves(means, columns, deviation=0.1):
    means = np.array(means, float)
    encoder = SeriesEncoder(tuple(map(str, columns)), True, np.zeros((1, len(columns))), 0.0)
    deviations, row_counts = np.full(means.shape, deviation), np.full(len(means), 100)
    curves = SeriesCurves(
        encoder, normalize_series(means), deviations, row_counts, [None] * len(means), 0
    )
    return [features[0].phrase for features in describe_shapes(curves)]


@pytest.mark.parametrize(
    ("vertices", "expected"),
    [
        ({2000: 0, 2020: 1}, "rises steadily"),
        ({2000: 0, 2008: 1, 2020: 0.3}, "rises to 2008, then falls"),
        ({2000: 0, 2012: 1, 2020: 0.8}, "rises to 2012, then falls slightly"),
        ({2000: 1, 2008: 0, 2020: 0.5}, "falls to 2008, then partly recovers"),
        ({2000: 0, 2010: 1, 2020: 1}, "rises to 2010, then levels off"),
        ({2000: 1, 2012: 1, 2020: 0}, "level to 2012, then falls"),
        ({2000: 0, 2009: 0, 2011: 1, 2020: 1}, "steps up from 2009 to 2011"),
        ({2000: 0, 2014: 0.25, 2020: 1}, "rises slowly to 2014, then fast"),
        ({2000: 0, 2010: 0.33, 2020: 1}, "rises ever faster"),
        ({2000: 0, 2008: 0, 2010: -1, 2012: 0, 2020: 0}, "dips at 2010"),
        ({2000: 0, 2005: 1, 2012: 0, 2020: 1}, "rises to 2005, falls to 2012, then rises"),
        ({2000: 0, 2005: 1, 2010: 0, 2015: 1, 2020: 0}, "peaks at 2005, 2015"),
        ({year: year // 2 % 2 for year in YEARS[::2]}, "peaks 5 times, first at 2002"),
    ],
)
def test_phrase_describes_curve(vertices, expected):
    assert name_curves([np.interp(YEARS, [*vertices], [*vertices.values()])], YEARS) == [expected]


def test_unordered_conditions_are_named_by_extremes():
    names = name_curves([[3, 0, 0, 0], [1, 0, 1, 1], [1, 2, 0, 1]], ["heat", "cold", "salt", "dry"])
    assert names == ["high in heat", "low in cold", "high in cold, low in salt"]


def test_similar_curves_get_different_names():
    line = np.linspace(0, 1, len(YEARS))
    assert name_curves([line, line + 0.02 * (YEARS == 2013)], YEARS) == [
        "rises steadily; lower at 2013",
        "rises steadily; higher at 2013",
    ]


def test_mean_of_unrelated_rows_is_not_a_shape():
    assert name_curves([YEARS], YEARS, deviation=5) == ["no common shape"]
