"""Pivots and pricing through the result, the outputs, the saved model and chunked reading."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import covey
from covey.cli.purchase_output import print_purchases
from covey.io import chunks
from covey.metrics import adjusted_rand_score
from covey.table.schema import BASKET_MEASURES
from covey.table.transactions import lines, scan
from tests.naive.transactions import ELASTICITIES, generate_transactions

OPTIONS = {"k": 3, "method": "kmeans", "per": "customer", "pivot": "category"}
CATEGORIES = ("Garden", "Kitchen", "Toys")


@pytest.fixture(scope="module")
def planted():
    frame, segments = generate_transactions(0, 300)
    return frame, segments, covey.cluster(frame, **OPTIONS, aggregate={"profit": "mean"})


def test_segments_are_named_and_priced(planted):
    _, segments, result = planted
    assert adjusted_rand_score(segments, result.labels) > 0.95
    for cluster in result.profiles:
        segment = np.bincount(segments[result.labels == cluster["id"]]).argmax()
        assert CATEGORIES[segment] in cluster["name"]
        assert [item["label"] for item in cluster["buys_more"]] == [CATEGORIES[segment]]
        assert cluster["pricing"]["elasticity"] == pytest.approx(ELASTICITIES[segment], abs=0.1)
        assert "association" in cluster["pricing"]["elasticity_note"]


def test_zero_shares_do_not_hide_the_gap_between_segments(planted):
    result = covey.cluster(planted[0], 3, "kmeans", per="customer", columns=["category"])
    assert result.verdict == "distinct"


def test_basket_size_is_described_unless_weighted(planted):
    frame, _, result = planted
    columns = result.summary()["columns"]
    assert [name for name in BASKET_MEASURES if columns[name]["described"]] == ["basket_size"]
    weighted = covey.cluster(frame, **OPTIONS, weights={"basket_size": 1})
    assert weighted.explanation.column_usage["basket_size"].used


def test_top_purchase_matches_pandas(planted):
    frame, _, result = planted
    is_member = result.labels[frame.customer.str[1:].astype(int)] == 0
    (item,) = result.profiles[0]["buys_more"]
    is_item = frame.category == item["label"]
    for key, mask in [("share", is_member), ("others_share", ~is_member)]:
        assert item[key] == pytest.approx(
            frame.sales[mask & is_item].sum() / frame.sales[mask].sum()
        )
    assert item["buyers"] == pytest.approx(is_item[is_member].groupby(frame.customer).any().mean())


def test_terminal_and_report_show_purchases_and_pricing(planted, tmp_path):
    summary = planted[2].write(tmp_path)
    console = Console(record=True, width=110, file=(tmp_path / "terminal").open("w"))
    with console.file:
        print_purchases(console, summary, "group")
    report, elasticity = (
        (tmp_path / "report.html").read_text(),
        summary["groups"][0]["pricing"]["elasticity"],
    )
    for text in (console.export_text(), report):
        assert f"{elasticity:.2f} (" in text
        assert "association" in text
        assert "Kitchen" in text
    assert "recency (days)" in report


def test_saved_model_keeps_aggregation_and_flags_unseen_labels(planted, tmp_path):
    frame, _, result = planted
    result.save(tmp_path / "model.covey")
    model = covey.load(tmp_path / "model.covey")
    np.testing.assert_array_equal(model.assign(frame).labels, result.labels)
    later = frame.drop(columns="sku").assign(category=frame.category.str.upper())
    later.loc[0, "category"] = "Books"
    assignment = model.assign(later)
    assert assignment.unseen["category"].nonzero()[0].tolist() == [0]
    np.testing.assert_array_equal(assignment.labels, result.labels)


def test_reduced_pivot_assigns_and_flags_only_mostly_new_baskets(tmp_path):
    frame, segments = generate_transactions(0, 400, product_count=900)
    result = covey.cluster(frame, **OPTIONS | {"pivot": "sku"})
    assert adjusted_rand_score(segments, result.labels) > 0.9
    model = result.save(tmp_path / "model.covey")
    frame.loc[frame[:20].sales.idxmin(), "sku"] = "new"
    frame.loc[frame.customer == "C0001", "sku"] = "new"
    assignment = model.assign(frame)
    assert assignment.unseen["sku"].nonzero()[0].tolist() == [1]
    np.testing.assert_array_equal(assignment.labels[2:], result.labels[2:])


def test_pricing_follows_a_merge(planted):
    result = planted[2]
    revenues = [cluster["pricing"]["revenue"] for cluster in result.profiles]
    merged = result.merge_clusters([1, 2]).profiles
    actual = sorted(cluster["pricing"]["revenue"] for cluster in merged)
    assert actual == pytest.approx(sorted([revenues[0], revenues[1] + revenues[2]]))
    assert sorted(len(cluster["buys_more"]) for cluster in merged) == [1, 2]


def test_like_inherits_pivot_and_aggregates(planted, tmp_path):
    frame, _, result = planted
    refit = covey.cluster(frame, like=result.save(tmp_path / "model.covey"))
    assert refit.summary()["overall"] == result.summary()["overall"]
    np.testing.assert_array_equal(refit.labels, result.labels)


def test_like_keeps_the_aggregation_of_a_format_1_model():
    directory = Path(__file__).parents[1] / "persistence" / "v1"
    model = covey.load(directory / "log.covey")
    frame = pd.read_csv(directory / "log.csv")
    frame["discount"] = np.arange(len(frame)) % 3 / 10
    usages = covey.cluster(frame, like=model).summary()["columns"]
    assert [name for name in usages if usages[name]["used"]] == model.record.column_names
    assert "discount_share" in usages


def test_personal_names_are_withheld_unless_revealed(planted, tmp_path):
    names = dict(zip(CATEGORIES, ["John Smith", "Maria Garcia", "Peter Jones"], strict=True))
    frame = planted[0].assign(advisor=planted[0].category.map(names))
    options = OPTIONS | {"pivot": "advisor"}
    result = covey.cluster(frame, **options)
    summary = result.write(tmp_path)
    texts = [json.dumps(summary), repr(covey.load(tmp_path / "model.covey").record.preprocessor)]
    texts += [(tmp_path / name).read_text() for name in ("report.html", "rules.sql")]
    assert not any("Garcia" in text for text in texts)
    assert any("--reveal advisor" in note for note in result.notes)
    assert "Maria Garcia" in str(covey.cluster(frame, **options, reveal=["advisor"]).names)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_chunked_reading_gives_the_same_result(planted, tmp_path, monkeypatch, suffix):
    frame = planted[0].sample(frac=1, random_state=0).astype({"sales": str})
    frame.iloc[-1, frame.columns.get_loc("sales")] = "broken"
    frame.iloc[-2, frame.columns.get_loc("customer")] = None
    path = tmp_path / f"log.{suffix}"
    if suffix == "csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_parquet(path, index=False, row_group_size=2000)
    options = OPTIONS | {"describe": ["sku", "profit"], "reference_date": "2024-12-01"}
    expected = covey.cluster(path, **options)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 100_000)
    monkeypatch.setattr(lines, "PARTITION_LINES", 2000)
    result = covey.cluster(path, **options, memory="1MB")
    assert result.summary() == expected.summary()
    assignment = result.assign(path, memory="1MB", reference_date="2024-12-01")
    np.testing.assert_array_equal(assignment.labels, expected.labels)
    assert pickle.loads(pickle.dumps(result)).profiles == expected.profiles


def test_sampled_purchases_are_declared_and_totals_stay_exact(planted, monkeypatch):
    frame = planted[0]
    monkeypatch.setattr(scan, "MAX_SAMPLE_LINES", 3000)
    result = covey.cluster(frame, **OPTIONS)
    pricings = pd.DataFrame(cluster["pricing"] for cluster in result.profiles)
    assert pricings.sampled.all()
    assert pricings.revenue.sum() == pytest.approx(frame.sales.sum())
    assert any("random sample" in note for note in result.notes)
