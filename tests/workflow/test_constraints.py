import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import covey
from covey.methods.constrained.label_spreading import spread_labels
from covey.methods.registry import METHODS

CLASSES = np.repeat([0, 1, 2], [150, 60, 30])
CLASS_NAMES = np.array(["flu", "cold", "asthma"])


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(240, 2)) + np.array([[0, 0], [9, 0], [0, 9]])[CLASSES]
    return pd.DataFrame(points, columns=["a", "b"])


@pytest.fixture
def houses():
    rng = np.random.default_rng(0)
    latitudes, longitudes = rng.uniform(50, 51, 400), rng.uniform(4, 5, 400)
    bands = np.digitize(longitudes, [4.3, 4.6])
    values = 300 + 100 * (bands == 1) + rng.normal(0, 10, 400)
    return pd.DataFrame({"latitude": latitudes, "longitude": longitudes, "value": values}), bands


def count_sizes(result):
    return sorted(np.bincount(result.labels[result.labels >= 0]).tolist())


def add_labels(table, classes=(0, 1, 2)):
    rows = np.concatenate([np.flatnonzero(index == CLASSES)[:5] for index in classes])
    return table.assign(case=np.where(np.isin(range(240), rows), CLASS_NAMES[CLASSES], None))


@pytest.mark.parametrize("method", ["auto", *(name for name in METHODS if name != "optimal")])
def test_limits_hold_and_are_predicted_under_every_method(table, method):
    k = 3 if method == "auto" or METHODS[method].accepts_k else None
    result = covey.cluster(table, k, method, min_size=50, max_size=100)
    sizes, fit = count_sizes(result), result.explanation.run.selection.fit
    assert 50 <= sizes[0] <= sizes[-1] <= 100
    assert result.k == (k or result.k) == len(sizes)
    assert np.array_equal(fit.model.assign(result.explanation.run.features), fit.labels)


def test_free_k_splits_the_oversized_cluster_only(table):
    result = covey.cluster(table, method="kmeans", max_size=80)
    assert result.k == 4
    assert count_sizes(result)[:2] == [30, 60]
    assert [level.k for level in result.levels] == [4]
    assert not result.alternatives


def test_repair_keeps_nonconvex_shapes():
    points, classes = make_moons((210, 190), noise=0.04, random_state=0)
    result = covey.cluster(points, 2, "single", max_size=200)
    assert count_sizes(result) == [200, 200]
    assert adjusted_rand_score(classes, result.labels) > 0.9


def test_limits_count_written_rows_despite_weights_duplicates_and_empty_rows(table, tmp_path):
    table = table.round().assign(w=np.arange(240) % 3)
    table.loc[:11, ["a", "b"]] = np.nan
    result = covey.cluster(table, 3, "kmeans", min_size=76, max_size=76, row_weight="w")
    assert count_sizes(result) == [76] * 3
    assert (result.labels[:12] == -1).all()
    model = result.save(tmp_path / "model.covey")
    mismatch_count = np.count_nonzero(model.assign(table).labels != result.labels)
    assert model.agreement == pytest.approx(1 - mismatch_count / 228)


def test_stability_and_refit_apply_the_limits(table, tmp_path):
    result = covey.cluster(table[60:], 2, "kmeans", min_size=90, max_size=90)
    summary = result.write(tmp_path / "run")
    assert min(cluster["stability"] for cluster in summary["groups"]) > 0.85
    assert "--min-size 90 --max-size 90" in summary["command"]
    refit = covey.cluster(table[60:], method="ward", like=tmp_path / "run" / "model.covey")
    assert count_sizes(refit) == [90, 90]


def test_balance_by_evens_totals_without_clustering_on_the_column(table):
    revenue = np.random.default_rng(1).gamma(4, 1 + CLASSES) - 1.5  # A few are refunds.
    result = covey.cluster(table.assign(revenue=revenue), 4, "kmeans", balance_by="revenue")
    assert np.bincount(result.labels, revenue) == pytest.approx(revenue.sum() / 4, rel=0.05)
    assert np.array_equal(result.assign(table).labels, result.labels)
    assert result.summary()["command"].endswith("--balance-by revenue")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"k": 3, "min_size": 81}, "3 x 81 = 243 rows, but there are 240"),
        ({"k": "2-3", "max_size": 50}, "3 x 50 = 150"),
        ({"min_size": 121}, "2 x 121 = 242"),
        ({"max_size": 0}, "max_size must be an integer >= 1"),
        ({"balance_by": "a"}, "in 'a' they cancel"),
        ({"balance_by": "missing"}, "--balance-by"),
        ({"k": 3, "method": "kmeans", "balance_by": "big"}, "row 1 alone has 80.7%"),
        ({"known_labels": "missing"}, "--known-labels"),
        ({"balance_by": "missing", "kinds": {"missing": "number"}}, "--kind"),
        ({"contiguous": True}, "requires latitude and longitude"),
        ({"known_labels": "case", "k": 2}, "k must be at least 3"),
        ({"known_labels": "case", "columns": ["a", "case"]}, "cannot be in both"),
    ],
)
def test_invalid_constraints_are_rejected(table, options, expected):
    with pytest.raises(covey.InputError, match=expected):
        covey.cluster(add_labels(table).assign(big=[1000] + [1] * 239), **options)


def test_chunked_table_rejects_limits_that_it_cannot_guarantee(table, tmp_path):
    table.to_csv(path := tmp_path / "table.csv", index=False)
    with pytest.raises(covey.InputError, match="--max-size 100 requires all rows in memory"):
        covey.cluster(path, 3, "kmeans", max_size=100, memory="1MB")
    with pytest.raises(covey.InputError, match="has 30 rows, fewer than min_size=50"):
        _ = covey.cluster(path, 3, "kmeans", min_size=50, memory="1MB").labels


def test_districts_separate_equal_values_and_are_saved_without_locations(houses, tmp_path):
    table, bands = houses
    table.loc[0, "latitude"] = np.nan
    result = covey.cluster(table, contiguous=True, columns=["value"])
    assert result.labels[0] == -1
    assert adjusted_rand_score(bands[1:], result.labels[1:]) > 0.95
    assert np.array_equal(result.assign(table).labels, result.labels)
    assert min(cluster["stability"] for cluster in result.profiles) > 0.8
    result.save(tmp_path / "model.covey")
    model = covey.load(tmp_path / "model.covey")
    assert np.mean(model.assign(table.assign(value=0.5)).labels == result.labels) > 0.97
    exact_points = result.explanation.run.selection.fit.model.nearest.points
    assert not np.isin(model.record.predictor.nearest.points, exact_points).any()


def test_districts_of_planar_coordinates_satisfy_limits(houses):
    table = houses[0].set_axis(["y", "x", "value"], axis=1) * 1000
    assert count_sizes(covey.cluster(table, 4, contiguous=True, max_size=100)) == [100] * 4


def test_known_labels_are_kept_and_name_their_clusters(table):
    table = add_labels(table)
    table.loc[100, "case"] = "Asthma "  # Among the flu cases, and spelled differently.
    result = covey.cluster(table, method="kmeans", known_labels="case")
    expected = CLASS_NAMES[np.where(np.arange(240) == 100, 2, CLASSES)]
    names = np.array(result.names)[result.labels]
    assert names[100] == "asthma"
    assert np.mean(names == expected) > 0.98
    assert np.array_equal(result.assign(table[["a", "b"]]).labels, result.labels)
    assert result.confidence[100] == 1


@pytest.mark.parametrize("k", [None, 3])
def test_unlabeled_class_forms_a_new_cluster(table, k):
    result = covey.cluster(add_labels(table, (0, 2)), k, "kmeans", known_labels="case")
    assert adjusted_rand_score(CLASSES, result.labels) == 1
    assert [result.names[0], result.names[2]] == ["flu", "asthma"]


def test_single_label_among_blanks_is_one_class(table):
    result = covey.cluster(add_labels(table, (1,)), method="kmeans", known_labels="case")
    assert adjusted_rand_score(CLASSES, result.labels) == 1
    assert result.names[1] == "cold"


def test_known_labels_weight_the_informative_column():
    rng = np.random.default_rng(0)
    classes = np.arange(200) % 2
    table = pd.DataFrame(rng.normal(size=(200, 12))).add_prefix("c")
    table["c0"] += 5 * classes
    table["known"] = np.where(np.arange(200) < 10, classes, -1)
    result = covey.cluster(table, 2, "kmeans", known_labels="known")
    assert result.explanation.run.prepared.preprocessor.number_weights.argmax() == 0
    assert adjusted_rand_score(classes, result.labels) > 0.85


@pytest.mark.parametrize("seed", range(5))
def test_rare_class_that_overlaps_a_common_one_stays_rare(seed):
    rng = np.random.default_rng(seed)
    points = np.vstack([rng.normal(size=(500, 6)), rng.normal(0.8, 1.5, (30, 6))])
    clusters, classes = (np.linalg.norm(points, axis=1) > 4).astype(int), np.full(530, -1)
    classes[:5], classes[-5:] = 0, 1
    assert 15 <= spread_labels(points, classes, clusters, np.ones(530)).sum() <= 60


def test_known_labels_survive_size_limits(table):
    table = add_labels(table)
    result = covey.cluster(table, 3, "kmeans", known_labels="case", min_size=80)
    assert count_sizes(result) == [80] * 3
    is_labeled = table.case.notna()
    assert (np.array(result.names)[result.labels][is_labeled] == table.case[is_labeled]).all()
    assert result.confidence.mean() > 0.7


def test_personal_names_as_known_labels_are_withheld_until_revealed(table):
    people = dict(zip(CLASS_NAMES, ["Maria Garcia", "John Smith", "Anna Jones"], strict=True))
    table = add_labels(table).replace({"case": people})
    assert "John Smith" not in str(covey.cluster(table, 3, "kmeans", known_labels="case").summary())
    assert (
        "John Smith" in covey.cluster(table, 3, "kmeans", known_labels="case", reveal="case").names
    )
