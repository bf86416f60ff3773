import numpy as np
import pandas as pd
import pytest

import covey
from covey.explain.cluster_names import select_name_parts
from covey.explain.summary import build_summary
from covey.report.figures.heatmap import build_heatmap_chart
from tests.explain.labelled_runs import explain_labels

SPEND_COLUMNS = ["MntWines", "MntFruits", "MntMeat"]


def make_spend_table():
    rng, is_large = np.random.default_rng(0), np.arange(200) < 70
    frame = pd.DataFrame(rng.uniform(10, 60, (200, 3)), columns=SPEND_COLUMNS).round(2)
    return frame.mul(1 + 9 * is_large, axis=0)


def test_spend_family_gets_one_total():
    frame = make_spend_table()
    frame.loc[::9, "MntWines"] = np.nan
    result = covey.cluster(frame, 2, "kmeans")
    assert result.names == ["low total spend", "high total spend"]
    derived, totals = result.summary()["derived"]["total spend"], frame.sum(axis=1)
    assert (derived["operation"], derived["columns"]) == ("sum", SPEND_COLUMNS)
    for profile, (_, values) in zip(derived["groups"], totals.groupby(result.labels), strict=True):
        assert profile["median"] == pytest.approx(values.median())
        assert profile["share_of_total"] == pytest.approx(values.sum() / totals.sum())


def test_family_member_is_named_if_it_departs_from_total():
    rng, prefers_wine = np.random.default_rng(0), np.arange(200) < 70
    frame = pd.DataFrame(rng.uniform(10, 60, (200, 3)), columns=SPEND_COLUMNS)
    frame.MntWines += 100 * prefers_wine
    frame.MntMeat += 100 * ~prefers_wine
    assert "high spend on wines" in covey.cluster(frame, 2, "kmeans").names[1]


@pytest.mark.parametrize(
    "headings",
    [
        ["spend_last_30d", "spend_last_90d", "spend_last_365d"],
        ["avg_spend_food", "avg_spend_fuel", "avg_spend_rent"],
        ["monthly_spend", "annual_spend", "lifetime_spend"],
        ["spend_food", "spend_fuel", "total_spend"],
    ],
)
def test_overlapping_amounts_are_not_summed(headings):
    frame = make_spend_table().set_axis(headings, axis=1)
    assert covey.cluster(frame, 2, "kmeans").summary()["derived"] == {}


def test_family_with_its_own_sum_is_not_summed():
    frame = make_spend_table()
    frame["MntAll"] = frame.sum(axis=1)
    assert covey.cluster(frame, 2, "kmeans").summary()["derived"] == {}


def test_lag_names_clusters_instead_of_weak_column():
    rng, labels = np.random.default_rng(0), (np.arange(600) < 200).astype(int)
    happened = rng.integers(0, 365, 600)
    reported = np.where(labels, rng.integers(0, 365, 600), happened + rng.integers(0, 4, 600))
    data = {"happened_day": happened, "reported_day": reported, "x": rng.normal(labels / 2, 1)}
    explanation = explain_labels(data, labels)
    title = "lag between happened and reported day"
    assert explanation.names == [f"short {title}", f"long {title}"]
    medians = [
        profile["median"] for profile in build_summary(explanation)["derived"][title]["groups"]
    ]
    assert medians == [np.median(np.abs(reported - happened)[labels == label]) for label in (0, 1)]


def test_ratio_names_clusters():
    rng, labels = np.random.default_rng(0), (np.arange(600) < 200).astype(int)
    income = rng.lognormal(10, 1, 600)
    debt = income * np.where(labels, 0.4, 0.2) * rng.lognormal(0, 0.1, 600)
    assert explain_labels({"income": income, "debt": debt}, labels).names == [
        "low debt to income ratio",
        "high debt to income ratio",
    ]


def test_date_difference_names_clusters():
    rng, labels = np.random.default_rng(0), (np.arange(400) < 150).astype(int)
    ordered = np.datetime64("2024-01-01") + rng.integers(0, 700, 400)
    shipped = ordered + rng.integers(1, 4, 400) + 10 * labels
    explanation = explain_labels(pd.DataFrame({"OrderDate": ordered, "ShipDate": shipped}), labels)
    assert explanation.names[1] == "long lag from order to ship date"
    assert "12 days" in explanation.highlights[1]


def test_separated_columns_get_no_pair():
    rng, labels = np.random.default_rng(0), (np.arange(400) < 150).astype(int)
    x = rng.normal(20 + 6 * labels, 1)
    assert not explain_labels(
        {"x": x, "y": x + rng.normal(size=400)}, labels
    ).description.derived_columns


def test_at_most_one_cluster_is_typical():
    rng = np.random.default_rng(0)
    names = explain_labels(rng.normal(size=(3000, 3)), np.arange(3000) % 3).names
    assert len(set(names)) == 3 and sum("typical" in name for name in names) <= 1
    labels = (np.arange(3000) < 500).astype(int)
    assert (
        sum("typical" in name for name in explain_labels(rng.normal(size=(3000, 3)), labels).names)
        == 1
    )


def test_ring_is_named_for_its_spread():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 300)
    ring = np.vstack([9 * np.c_[np.cos(angles), np.sin(angles)], rng.normal(size=(400, 2))])
    assert covey.cluster(ring, 2, "single").names[1].startswith("widely spread column")


def test_equal_names_are_told_apart_by_value():
    values = np.repeat(np.arange(1.0, 10) * 100, 30) + np.random.default_rng(0).normal(size=270)
    result = covey.cluster({"size": values}, 9, "kmeans")
    assert len(set(result.names)) == 9 and not any("(" in name for name in result.names)
    assert "size around 200" in result.names


def test_name_is_not_the_start_of_another():
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    frame = pd.DataFrame(rng.uniform(10, 20, (300, 3)), columns=SPEND_COLUMNS)
    frame += np.array([[0, 0, 0], [100, 100, -5], [70, 60, 60]])[labels]
    phrases = [set(name.split(", ")) for name in explain_labels(frame, labels).names]
    assert not any(first < second for first in phrases for second in phrases)


def test_frequency_scale_is_named_by_an_adverb():
    rng, labels = np.random.default_rng(0), (np.arange(300) < 120).astype(int)
    levels = np.array(["Never", "Rarely", "Sometimes", "Often", "Always"])
    answers = levels[rng.integers(0, 2, 300) + 3 * labels]
    explanation = explain_labels({"How often? [I buy local]": answers}, labels)
    assert explanation.names == ["rarely: I buy local", "often: I buy local"]
    assert "100% of them answer “I buy local” with high frequency" in explanation.highlights[1]


def test_rating_scale_is_named_by_a_range_of_levels():
    rng, labels = np.random.default_rng(0), (np.arange(300) < 120).astype(int)
    levels = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
    answers = np.array(levels)[rng.integers(0, 2, 300) + 3 * labels]
    heading = "How much do you agree with each statement? - I enjoy cooking"
    explanation = explain_labels(
        {heading: answers}, labels, kinds={heading: "ordinal:" + "<".join(levels)}
    )
    assert explanation.names == ["disagree: I enjoy cooking", "agree: I enjoy cooking"]


def test_heatmap_has_every_column_of_a_name():
    rng, labels = np.random.default_rng(0), np.arange(120) % 4
    values = rng.normal(size=(120, 600))
    values[:, :400] += np.eye(4)[labels].repeat(100, axis=1) * 3
    values[:, 400:404] -= np.eye(4)[labels] * 9  # Low markers, which the heat map ranks last.
    explanation = explain_labels(values, labels)
    displayed = set(build_heatmap_chart(explanation).layout["yaxis"]["ticktext"])
    named = {part.column for parts in select_name_parts(explanation.description) for part in parts}
    assert len(displayed) == 40 and len(named) >= 8 and named <= displayed
