import sqlite3

import numpy as np
import pandas as pd
import pytest

import covey
from covey.preprocessing.fit import preprocess_table


@pytest.mark.parametrize(
    "labels",
    [
        *("AA,Aa,aa", "RR,Rr,rr", "Tt,tt", "RR,rr", "A/A,A/a,a/a", "AABB,AaBb,Aabb,aabb"),
        *("Aabb,aabb", "XBXB,XBXb,XbXb,XBY,XbY", "K,k", "MMSS,MMSs,MNSs,MNss"),
        *("CcDEe,CCDee,ccDEE,Ccddee,ccddee", "mW,MW", "mW,W,kW,MW", "mPa,MPa", "mM,mm"),
    ],
)
def test_case_is_preserved_in_notation(column, labels):
    result = column([*labels.split(","), "NA", "na"] * 10)
    assert (result.column_type, result.parse_spec.case_sensitive, result.missing_count) == (
        "category",
        True,
        20,
    )
    assert sorted(result.levels) == sorted(labels.split(","))


@pytest.mark.parametrize(
    "labels",
    [
        *("Yes,yes,YES,No,no", "London,london,Paris", "London,london", "M,m,F,f", "x,X", "Y,y"),
        *("US,us,Us,EE,ee,Ee,DE,de,De", "AA,aa,AG,ag,GG", "A,a,B,b,AB,ab,Ab,O,o", "ok,OK,Ok"),
        *("Aachen,aachen,Eel,eel", "PayPal,paypal,PAYPAL,iOS,IOS", "PhD,PHD,phd", "kW,KW,MW"),
        *("ml,mL,ML", "de-DE,de-de,fr-FR,fr-fr", "Not In Use,not in use", "Aa,Aa.,Bb"),
    ],
)
def test_case_is_ignored_in_words(column, labels):
    result = column(labels.split(",") * 10, header=True)
    assert not result.parse_spec.case_sensitive
    assert len(result.levels) == len({label.lower().strip(".") for label in labels.split(",")})


@pytest.mark.parametrize("order", ["aa<Aa<AA", "b<B<a<A"])
def test_explicit_order_enables_case_sensitivity(column, order):
    levels = order.split("<")
    result = column(levels[::-1] * 5, kinds={"x": f"ordinal:{order}"})
    assert result.levels == tuple(levels)
    assert result.values[: len(levels)].tolist() == list(range(len(levels)))[::-1]


def test_new_rows_use_training_case_sensitivity(read):
    preprocessor = preprocess_table(read("gene\n" + "AA\nAa\naa\n" * 10)).preprocessor
    new_table = read("gene\naa\nAA\n AA.\naA\n", schema=preprocessor.schema)
    assert preprocessor.transform(new_table).codes[:, 0].tolist() == [2, 0, 0, -1]
    assert preprocessor.find_unseen(new_table)["gene"].tolist() == [False, False, False, True]

    preprocessor = preprocess_table(read("size\n" + "AA\n9V\n" * 10)).preprocessor
    new_table = read("size\nAa\naa\nAA\n", schema=preprocessor.schema)
    assert preprocessor.transform(new_table).codes[:, 0].tolist() == [1, 1, 1]


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_model_rules_and_profiles_distinguish_genotypes(tmp_path, memory):
    # Most chunks contain one label.
    genes = np.repeat(["AA", "Aa", "aa"], [15_000, 9000, 6000])
    frame = pd.DataFrame({"gene": genes, "lot": "first"})
    frame.to_csv(path := tmp_path / "genes.csv", index=False)
    result = covey.cluster(path, 3, "kmeans", memory=memory)
    summary, expected = result.write(tmp_path / "out"), np.unique(genes, return_inverse=True)[1]
    assert ("sample_rows" in summary) == bool(memory)
    np.testing.assert_array_equal(result.labels, expected)
    for cluster, gene in zip(summary["groups"], ["AA", "Aa", "aa"], strict=True):
        assert gene in cluster["name"]
        assert cluster["profile"]["gene"]["shares"][gene] == 1

    model = covey.load(tmp_path / "out/model.covey")
    np.testing.assert_array_equal(model.assign(path, memory=memory).labels, expected)
    assert model.assign({"gene": ["aa"]}).labels.tolist() == [2]
    frame.to_sql("genes", database := sqlite3.connect(":memory:"))
    rows = database.execute(f"SELECT {result.sql()} FROM genes").fetchall()
    assert [name for (name,) in rows] == [result.names[label] for label in expected]
