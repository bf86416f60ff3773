"""Profiles of missing values, losses, pooled levels, longitudes and columns left out of the fit."""

import re

import numpy as np
import pandas as pd
import pytest

import covey
from covey.cli.summary_output import print_summary
from covey.report.render import render_report

TRUTH = np.repeat([0, 1, 2], [200, 150, 100])


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(10 * TRUTH[:, None], 1, (len(TRUTH), 2)), columns=["x", "y"])


def format_terminal_output(result, directory, capsys):
    print_summary(result.summary(), directory)
    return " ".join(capsys.readouterr().out.partition("Wrote")[0].split())


def test_terminal_shows_missing_values_and_mixed_sign_totals(frame, tmp_path, capsys):
    frame["renewed"] = np.array(["yes", "no", None])[TRUTH]
    frame["profit"] = np.array([-10, 14, np.nan])[TRUTH] + np.resize([0.25, -0.25], len(TRUTH))
    result = covey.cluster(frame, 3, "kmeans", describe=["renewed", "profit"])
    output = format_terminal_output(result, tmp_path, capsys)
    assert "total profit" in output and "share of profit" not in output
    assert "-2,000" in output and "2,100" in output
    assert output.count("missing") == 3  # renewed, the median profit and the total profit
    assert "nan%" not in render_report(result.explanation).partition("<main")[2].split("</main")[0]


def test_terminal_labels_weighted_and_unweighted_sizes(frame, tmp_path, capsys):
    frame["w"] = np.array([1, 1, 96.5])[TRUTH]
    result = covey.cluster(frame, 3, "kmeans", row_weight="w")
    output = format_terminal_output(result, tmp_path, capsys)
    assert "share of rows weighted by w" in output and "typical 100 22% 96%" in output
    assert result.profiles[2]["traits"][0] == "typical: 96% of all rows, weighted by w"


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_real_level_named_other_is_not_pooled(frame, tmp_path, memory):
    frame["channel"] = np.array(["web", "shop", "(other)"])[TRUTH]
    frame.loc[:2, "channel"] = "fax"
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    summary = covey.cluster(path, 3, "kmeans", columns=["channel"], memory=memory).summary()
    fractions = summary["overall"]["channel"]["shares"]
    assert fractions["(other)"] == pytest.approx(100 / 450)
    assert fractions["(other, rare)"] == pytest.approx(3 / 450)
    assert summary["groups"][2]["name"] == "(other)"


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize("west_edge", [-180, 0])
def test_location_is_inside_cluster_across_wrap_meridian(west_edge, memory, tmp_path):
    rng = np.random.default_rng(0)
    centers = np.array([[-17.0, 179.9], [51.5, -0.1], [40.7, -74.0], [35.7, 135.2]])
    points = centers.repeat([230, 220, 210, 200], axis=0) + rng.normal(0, 1, (860, 2))
    points[:, 1] = (points[:, 1] - west_edge) % 360 + west_edge
    pd.DataFrame(points, columns=["lat", "lon"]).to_csv(path := tmp_path / "t.csv", index=False)
    result = covey.cluster(path, 4, "kmeans", memory=memory)
    for cluster, (latitude, longitude) in zip(result.profiles, centers, strict=True):
        match = re.fullmatch(r"near (.+)°([NS]) (.+)°([EW])", cluster["name"])
        signs = {"N": 1, "E": 1, "S": -1, "W": -1}
        assert float(match[1]) * signs[match[2]] == pytest.approx(latitude, abs=0.6)
        profile = cluster["profile"]["lon"]
        reported = [float(match[3]) * signs[match[4]], profile["median"], profile["mean"]]
        reported += [profile["q25"] + 0.67, profile["q75"] - 0.67]
        assert np.abs((np.array(reported) - longitude + 180) % 360 - 180).max() < 0.6
        assert west_edge <= profile["q25"] <= west_edge + 360


def test_masked_column_is_named_and_not_listed_as_used(frame, tmp_path, capsys):
    frame["colour"] = np.random.default_rng(1).choice(["red", "green", "blue"], len(frame))
    result = covey.cluster(frame)
    column = result.summary()["columns"]["colour"]
    assert (column["used"], column["why"]) == (False, "unrelated to the other columns")
    assert [note for note in result.notes if "colour" in note] == [
        "Unrelated to the other columns, so not used: colour."
    ]
    assert "colour" not in result.sql()
    assert "Left out: colour" in format_terminal_output(result, tmp_path, capsys)
    page = render_report(result.explanation)
    assert "2 columns used" in page and "Left out: 1 column" in page
