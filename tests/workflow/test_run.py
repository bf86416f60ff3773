import os
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score

import covey
from tests.tables import make_customers


@pytest.fixture(scope="module")
def result():
    return covey.cluster(make_customers()[0], describe=["churned"])


def test_clusters_are_numbered_by_decreasing_size(result):
    assert (result.k, result.verdict) == (3, "distinct")
    assert (result.labels == make_customers()[1]).mean() > 0.99


def test_labels_are_independent_of_input_type(result, tmp_path):
    frame = make_customers()[0]
    frame.to_csv(path := tmp_path / "customers.csv", index=False)
    for data in (path, str(path), pl.from_pandas(frame), pa.Table.from_pandas(frame)):
        np.testing.assert_array_equal(covey.cluster(data, describe="churned").labels, result.labels)


def test_described_columns_do_not_affect_labels(result):
    reduced = covey.cluster(make_customers()[0].drop(columns="churned"))
    np.testing.assert_array_equal(reduced.labels, result.labels)
    assert result.profiles[2]["profile"]["churned"]["shares"]["yes"] < 0.02


def test_unscaled_kmeans_uses_initial_centers():
    values = np.array([2.0, 4, 6, 20, 22, 24, 40, 44])
    local_optimum = covey.cluster(values, method="kmeans", scale=False, start=[2, 4, 6])
    assert local_optimum.explanation.run.selection.fit.details["cost"] == 498
    best = covey.cluster(values, 3, "kmeans", scale=False)
    assert list(best.labels) == [0, 0, 0, 1, 1, 1, 2, 2]


def test_mutating_input_does_not_change_explanation():
    values = np.array([1.0, 2, 3, 50, 60])
    result = covey.cluster(values, 2, "kmeans")
    values[:] = 0
    assert [profile["profile"]["column1"]["median"] for profile in result.profiles] == [2, 55]


def test_large_column_weight_determines_automatic_clusters():
    frame = make_customers()[0].assign(side=np.where(np.arange(600) % 2, "left", "right"))
    assert adjusted_rand_score(covey.cluster(frame, 2).labels, frame.side) < 0.1
    assert (
        adjusted_rand_score(covey.cluster(frame, 2, weights={"side": 500}).labels, frame.side) == 1
    )


def test_cut_matches_refit():
    frame = make_customers()[0]
    result = covey.cluster(frame, 3, "ward")
    np.testing.assert_array_equal(result.cut(k=5).labels, covey.cluster(frame, 5, "ward").labels)
    assert result.cut(height=1e9).k == 1
    with pytest.raises(covey.InputError, match="hierarchical"):
        covey.cluster(frame, 3, "kmeans").cut(k=2)


def test_refit_keeps_ids_and_names_of_persisting_clusters(tmp_path):
    first = covey.cluster(make_customers()[0], describe=["churned"]).rename(
        ["Young", "Middle", "Rich"]
    )
    first.save(tmp_path / "model.covey")
    new_frame, true_labels = make_customers(seed=1, fractions=(0, 0.3, 0.7))
    new_rows = new_frame[:150].assign(
        age=90.0 + np.arange(150) % 5, visits=60.0 + np.arange(150) % 4
    )
    refit = covey.cluster(pd.concat([new_frame[150:], new_rows]), 3, like=tmp_path / "model.covey")
    assert refit.names[:3] == ["", "Middle", "Rich"]
    assert (refit.labels[:450] == true_labels[150:]).mean() > 0.99
    assert set(refit.labels[450:]) == {3}
    assert not refit.summary()["columns"]["churned"]["used"]


def test_column_error_names_inherited_options():
    fixture_directory = Path(__file__).parents[1] / "persistence" / "v1"
    customers, model = make_customers()[0], covey.load(fixture_directory / "log.covey")
    for table in (customers, customers.rename(columns={"customer_id": "buyer"})):
        with pytest.raises(
            covey.InputError, match=r"transaction.*buyer, date.*--like.*--per buyer"
        ):
            covey.cluster(table, like=model)
        with pytest.raises(covey.InputError, match=r"transaction.*buyer, date"):
            model.assign(table)


def test_refit_rejects_different_per_column(tmp_path):
    transactions = Path(__file__).parents[1] / "persistence/v1/log.csv"
    model = covey.cluster(transactions, 2, "kmeans").save(tmp_path / "model.covey")
    with pytest.raises(covey.InputError, match="--per differs"):
        covey.cluster(transactions, like=model, per="buyer")


def test_refit_reads_pipe_once(result, tmp_path):
    model, text = result.save(tmp_path / "model.covey"), make_customers()[0].to_csv(index=False)
    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=pipe.write_text, args=[text], daemon=True).start()
    np.testing.assert_array_equal(covey.cluster(pipe, like=model).labels, result.labels)


def test_repr_lists_cluster_names(result, tmp_path):
    model = result.save(tmp_path / "model.covey")
    for text in map(repr, (result, model, model.assign(make_customers()[0]))):
        lines = text.splitlines()[1:]
        assert all(line.endswith(name) for line, name in zip(lines, result.names, strict=True))


def test_moves_reports_cluster_transitions(result):
    frame = make_customers()[0]
    earlier = frame.assign(cluster=result.labels)[10:]
    earlier.iloc[:4, -1] = 7
    transitions = result.moves(earlier[::-1], "customer_id")
    assert transitions.movers == [
        (frame.customer_id[row], 7, result.labels[row]) for row in range(10, 14)
    ]
    assert (transitions.arrived, transitions.left, sum(transitions.counts.values())) == (10, 0, 590)
    with pytest.raises(covey.InputError, match="has duplicates"):
        result.moves(earlier, "plan")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "integer >= 1"),
        ({"k": 601}, "n_samples=600"),
        ({"method": "magic"}, "magic"),
        ({"colums": ["age"]}, "colums"),
        ({"ignore": ["agee"]}, "Did you mean 'age'"),
        ({"method": "kmeans", "eps": 1}, "no option 'eps'"),
        ({"method": "kmeans", "metric": "manhattan"}, "manhattan"),
        ({"method": "gmm", "weights": {"age": 2}}, "--weight"),
        ({"seed": -1}, "seed"),
    ],
)
def test_invalid_option_error_names_cause(options, message):
    with pytest.raises(covey.InputError, match=message):
        covey.cluster(make_customers()[0], **options)


def test_cluster_handles_real_tables(shared_data):
    tables = shared_data / "tables"
    result = covey.cluster(tables / "wholesale_customers.csv", 2, describe=["Channel", "Region"])
    channel = pd.read_csv(tables / "wholesale_customers.csv")["Channel"]
    assert adjusted_rand_score(result.labels, channel) > 0.45
    assert len(covey.cluster(tables / "california_housing.csv", 5, "kmeans").labels) == 20_640
