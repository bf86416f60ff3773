import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest

import covey
from benchmarks.data import generate_clusters
from covey.explain.cluster_names import deduplicate_names
from tests.tables import make_customers


@pytest.fixture(scope="module")
def result():
    return covey.cluster(make_customers()[0], 3, "kmeans", describe=["churned"])


def test_profiles_match_pandas_groupby(result):
    frame = make_customers()[0]
    for cluster, (_, rows) in zip(result.profiles, frame.groupby(result.labels), strict=True):
        age, spend = cluster["profile"]["age"], cluster["profile"]["spend"]
        assert cluster["size"] == len(rows)
        expected = [*rows.age.quantile([0.25, 0.5, 0.75]), rows.age.mean(), rows.age.isna().mean()]
        assert [age[key] for key in ("q25", "median", "q75", "mean", "missing")] == pytest.approx(
            expected
        )
        assert spend["share_of_total"] == pytest.approx(rows.spend.sum() / frame.spend.sum())
        assert "share_of_total" not in age
        fractions = rows.plan.value_counts(normalize=True).to_dict()
        assert cluster["profile"]["plan"]["shares"] == pytest.approx(fractions)
        assert set(cluster["typical_rows"]) <= set(rows.index)


def test_profiles_use_row_weights():
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5, 50.5, 60.5], "n": [1, 1, 8, 1, 3]})
    result = covey.cluster(frame, 2, "kmeans", row_weight="n")
    assert [cluster["profile"]["x"]["median"] for cluster in result.profiles] == [3.5, 60.5]


def test_names_contain_distinguishing_features(result):
    assert "low spend" in result.names[0] or "younger" in result.names[0]
    assert "low visits" in result.names[1]
    assert "high spend" in result.names[2] or "older" in result.names[2]


def test_names_are_unique_and_short():
    names = covey.cluster(generate_clusters(3000, 2, 30)[0], 30, "kmeans").names
    assert len(set(names)) == 30 and max(map(len, names)) < 60
    assert deduplicate_names(["a", "a", "b"], {2: "a"}) == ["a (2)", "a (3)", "a"]


def test_document_cluster_names_use_key_terms():
    rng = np.random.default_rng(0)
    topics = [["goal", "match", "coach", "league"], ["stock", "bank", "profit", "market"]]
    texts = [" ".join(rng.choice([*topics[n % 3 // 2], "today", "report"], 14)) for n in range(90)]
    result = covey.cluster(pd.DataFrame({"story": texts}), 2, "kmeans")
    for name, topic in zip(result.names, topics, strict=True):
        assert set(name.split(", ")) <= set(topic)


@pytest.mark.parametrize("k", [1, 3, 7])
@pytest.mark.parametrize("columns", [None, ['the "plan"', "age"]])
def test_sql_accuracy_equals_rule_fidelity(k, columns):
    frame = make_customers()[0].rename(columns={"plan": 'the "plan"'})
    frame.loc[::17, 'the "plan"'] = None
    frame["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.visits * 30, "D")
    result = covey.cluster(frame.drop(columns="visits"), k, "kmeans", columns=columns)
    result.rename({0: "Robert'); DROP TABLE t;--"})
    names, query = np.array(result.names)[result.labels], f"SELECT {result.sql()} FROM t"
    database = sqlite3.connect(":memory:")
    frame.to_sql("t", database)
    for engine in (database, duckdb.connect().register("t", frame)):
        predictions = [name for (name,) in engine.execute(query).fetchall()]
        assert (predictions == names).mean() == pytest.approx(result.summary()["rule_fidelity"])
    assert result.summary()["rule_fidelity"] > 0.85


def test_rules_cover_largest_clusters_when_k_exceeds_rule_limit():
    values = np.repeat(np.arange(150.0), [200] * 3 + [2] * 147)
    result = covey.cluster({"x": values}, 150, "kmeans", scale=False)
    assert [cluster["rules"][0]["covers"] for cluster in result.profiles[:3]] == [1, 1, 1]
    assert not any(cluster["rules"] for cluster in result.profiles[120:])


def test_cluster_rejects_non_string_method():
    with pytest.raises(covey.InputError, match="method must be a name"):
        covey.cluster([[1.0], [2.0]], method=5)


def test_rules_use_ranges_with_round_thresholds():
    values = np.concatenate([np.linspace(a, a + 7.3, 60 - a // 2) for a in (1, 22, 43)])
    result = covey.cluster(pd.DataFrame({"size": values}), 3, "kmeans")
    rules = [cluster["rules"] for cluster in result.profiles]
    assert [rule["rule"] for (rule,) in rules] == [
        "size is under 20",
        "size is from 20 to under 40",
        "size is at least 40",
    ]
    assert all(rule["covers"] == rule["precision"] == 1 for (rule,) in rules)


@pytest.mark.parametrize("method", ["auto", "kmeans", "gmm", "ward", "single", "hdbscan"])
def test_injected_outliers_rank_in_top_percent(method):
    points = generate_clusters(3000, 8, 4, seed=2)[0]
    points[:, 7] = points[:, 6] + np.random.default_rng(0).normal(0, 0.2, 3000)
    points[0, 2] += 25  # One extreme value.
    points[1] += 8  # Shifted in every column.
    points[2:4] = points[2] - 30  # A duplicate pair, which may form its own cluster.
    points[4, 6:] = np.quantile(points[:, 6], [0.05, 0.95])  # Outlying only jointly.
    result = covey.cluster(points, None if method in ("auto", "hdbscan") else 4, method)
    assert set(range(5)) <= set(np.argsort(-result.unusual)[:30])
    assert result.why_unusual(0) == ["column3"]
    assert set(result.why_unusual(4)) == {"column7", "column8"}
    assert 0 <= result.unusual.min() < result.unusual.max() <= 1


def test_missing_value_does_not_raise_outlier_score():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2000, 1)) + rng.normal(0, 0.1, (2000, 4))
    points[::20, 0] = np.nan
    assert np.mean(covey.cluster(points, 3, "kmeans").unusual[::20] > 0.95) <= 0.05


def test_location_cluster_names_use_rounded_coordinates():
    rng = np.random.default_rng(0)
    cities = np.array([[35.68, 139.69], [-33.45, -70.67], [51.51, -0.13], [40.71, -74.01]])
    coordinates = cities.repeat([90, 80, 70, 60], axis=0) + rng.normal(0, 0.01, (300, 2))
    result = covey.cluster(pd.DataFrame(coordinates, columns=["lat", "lon"]), 4, "kmeans")
    assert result.names[:2] == ["near 35.68°N 139.69°E", "near 33.45°S 70.67°W"]


def test_dominant_column_produces_warning():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=400), "b": rng.normal(size=400)})
    frame["b"] += 20 * (np.arange(400) % 2)
    assert "only restate the column b" in covey.cluster(frame, 2, "kmeans").notes[0]


def test_dominant_coordinate_produces_no_warning():
    rng = np.random.default_rng(0)
    longitudes = rng.normal(0, 0.1, 400) + 3 * (np.arange(400) % 2)
    result = covey.cluster({"lat": rng.normal(50, 0.1, 400), "lon": longitudes}, 2, "kmeans")
    assert result.summary()["warnings"] == []


def test_background_cluster_is_named_scattered():
    rng = np.random.default_rng(0)
    compact = rng.normal(0, 0.3, (900, 6)) + 3 * np.eye(6)[np.arange(900) % 3]
    result = covey.cluster(np.vstack([compact, rng.normal(1, 4, (60, 6))]), 4, "gmm")
    assert [name.startswith("scattered") for name in result.names] == [False, False, False, True]


def test_ring_and_split_gaussian_are_not_named_scattered():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 200)
    ring = np.vstack([9 * np.c_[np.cos(angles), np.sin(angles)], rng.normal(size=(300, 2))])
    cloud = rng.normal(size=(500, 60))
    names = covey.cluster(ring, 2, "single").names + covey.cluster(cloud, 2, "kmeans").names
    assert "scattered" not in " ".join(names)


def test_majority_cluster_is_named_typical():
    points = np.random.default_rng(0).normal(size=(500, 3)) + 9 * (np.arange(500) < 50)[:, None]
    assert covey.cluster(points, 2, "kmeans").names[0] == "typical"


def test_median_column_is_not_additive():
    frame = make_customers()[0].assign(median_value=lambda f: f.spend, value=lambda f: f.spend)
    profile = covey.cluster(frame, 3, "kmeans", describe=["median_value", "value"]).profiles[0]
    assert "share_of_total" in profile["profile"]["value"]
    assert "share_of_total" not in profile["profile"]["median_value"]


def test_top_outliers_are_sorted_by_distance(result):
    run = result.explanation.run
    distances = run.outliers.model.compute_distances(run.features, run.prepared.preprocessor)
    rows = [outlier["row"] for outlier in result.summary()["unusual_rows"]]
    assert rows == np.argsort(-distances)[:10].tolist()


def test_names_omit_redundant_features():
    rng, online = np.random.default_rng(0), np.arange(400) < 280
    data = {
        extra: np.where(online, rng.choice(["Yes", "No"], 400), "No internet service")
        for extra in ("backup", "security", "support")
    }
    data["internet"] = np.where(online, rng.choice(["fibre", "cable"], 400), "No")
    assert covey.cluster(data, 2, "kmeans").names[1] == "no internet"
