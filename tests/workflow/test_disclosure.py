"""The report, summary, SQL and model hold no personal name and no value of a tiny cluster."""

import io
import json
import sqlite3
import zipfile

import numpy as np
import pandas as pd
import pytest

import covey
from covey.errors import InputError

ROW_COUNT = 240
CLUSTERS = np.arange(ROW_COUNT) % 3


def make_table(**columns):
    x, y = np.random.default_rng(0).normal(9 * CLUSTERS, size=(2, ROW_COUNT)).round(3)
    return {"x": x, "y": y, **columns}


def read_outputs(result, directory):
    """Write `result`, and return the case-folded text of every file except the labels."""
    summary = result.write(directory, overwrite=True)
    model = json.loads(zipfile.ZipFile(directory / "model.covey").read("model.json"))
    texts = [
        json.dumps([summary, model], ensure_ascii=False),
        (directory / "report.html").read_text().split("\n<script>")[0],
        *(path.read_text() for path in directory.glob("*.sql")),
    ]
    return "\n".join(texts).casefold()


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Branch Officer", ["Peter Zornby", "Ilka Quuxly", "Oyelaran Abb"]),
        ("Name", ["Анна Смирнова", "李秀英", "فاطمة حسن"]),
        ("Assigned To", ["pzornby", "iquuxly", "oabbington"]),
    ],
)
def test_names_shape_clusters_under_pseudonyms(tmp_path, header, names):
    table = make_table(**{header: np.array(names)[CLUSTERS]})
    result = covey.cluster(table, 3, "kmeans")
    text = read_outputs(result, tmp_path)
    assert [name for name in names if name.casefold() in text] == []
    assert result.summary()["columns"][header]["used"]
    assert all(f"{header} #" in name for name in result.names)
    new_rows = {"x": [9.0] * 4, "y": [9.0] * 4, header: [*names, "Nobody"]}
    assert covey.load(tmp_path / "model.covey").assign(new_rows).summary()["unseen"] == {header: 1}
    assert (covey.load(tmp_path / "model.covey").assign(table).labels == result.labels).all()

    text = read_outputs(covey.cluster(table, 3, "kmeans", reveal=header.lower()), tmp_path)
    assert all(name.casefold() in text for name in names)


def test_chunked_table_has_the_same_pseudonyms(tmp_path):
    rng = np.random.default_rng(0)
    clusters = rng.choice(3, 60_000, p=[0.2, 0.3, 0.5])
    names = np.array(["Ilka Quuxly", "Peter Zornby", "Zed Abb"])[clusters]
    table = pd.DataFrame({"x": rng.normal(9 * clusters), "handled": names})
    table.to_csv(path := tmp_path / "large.csv", index=False)
    summary = covey.cluster(path, 3, "kmeans", memory="8MB").summary()
    assert "sample_rows" in summary
    expected = {
        label: pytest.approx((clusters == cluster).mean())
        for label, cluster in (("handled #1", 2), ("handled #2", 1), ("handled #3", 0))
    }
    assert summary["overall"]["handled"]["shares"] == expected


def test_reveal_rejects_an_id():
    table = make_table(email=[f"user{index}@example.org" for index in range(ROW_COUNT)])
    with pytest.raises(InputError, match="email=category"):
        covey.cluster(table, 3, "kmeans", reveal=["email"])


def test_signed_texts_are_named_by_topic(tmp_path):
    rng = np.random.default_rng(0)
    topics = ["parcel late courier lost", "refund invoice charged twice", "password reset locked"]
    signatures = ["Peter Zornby", "Иван Квуксов", "Oyelaran Brown"]
    texts = [
        f"My {' '.join(rng.choice(topics[cluster].split(), 8))}. {signatures[cluster]}"
        for cluster in CLUSTERS
    ]
    result = covey.cluster({"text": texts}, 3, "kmeans")
    text = read_outputs(result, tmp_path)
    assert [word for word in " ".join(signatures).casefold().split() if word in text] == []
    assert all(word in text for word in ("courier", "invoice", "password"))
    assert (covey.load(tmp_path / "model.covey").assign(texts).labels == result.labels).all()
    assert "Zornby" in str(covey.cluster({"text": texts}, 3, "kmeans", reveal="text").profiles)


def test_sql_does_not_quote_text_in_a_numeric_column(tmp_path):
    x = [f"{value:.2f}" for value in make_table()["x"]]
    x[:3] = ["ask Peter Zornby"] * 3
    result = covey.cluster({"x": x}, 3, "kmeans", kinds={"x": "number"})
    assert "Zornby" not in result.sql()
    with sqlite3.connect(":memory:") as database:
        pd.DataFrame({"x": x}).to_sql("rows", database)
        names = [row[0] for row in database.execute(f"SELECT {result.sql()} FROM rows")]
    database.close()
    assert names[3:] == [result.names[label] for label in result.labels[3:]]


@pytest.mark.parametrize("method", ["average", "kmeans", "gmm"])
def test_one_row_cluster_shows_no_value(tmp_path, method):
    table = make_table(bonus=np.full(ROW_COUNT, 100.0) + CLUSTERS)
    table["x"][7], table["y"][7], table["bonus"][7] = 91.7351, -63.2179, 86_431
    options = {"scale": False, "describe": ["bonus"]}
    result = covey.cluster(table, 4, method, **options)
    smallest = result.profiles[-1]
    assert (smallest["size"], smallest["suppressed"]) == (1, True)
    assert smallest["profile"]["x"]["median"] is None and not smallest["traits"] + smallest["rules"]
    text = read_outputs(result, tmp_path)
    assert [value for value in ("91.7", "-63.2", "86431", "86,431") if value in text] == []

    archive = zipfile.ZipFile(tmp_path / "model.covey")
    arrays = [np.load(io.BytesIO(archive.read(n))) for n in archive.namelist() if n[-3:] == "npy"]
    assert not any(np.isclose(array, 91.7351, rtol=1e-4).any() for array in arrays)
    model = covey.load(tmp_path / "model.covey")
    assert model.agreement == 1 and (model.assign(table).labels == result.labels).all()

    revealed = covey.cluster(table, 4, method, reveal_rows=True, **options)
    assert revealed.profiles[-1]["profile"]["x"]["median"] == 91.7351


@pytest.mark.parametrize("reveal", [["officer"], []])
def test_reference_model_passes_on_no_name_or_pseudonym(tmp_path, reveal):
    names = np.array(["Peter Zornby", "Ilka Quuxly", "Oyelaran Abb"])
    table = pd.DataFrame(make_table(officer=names[CLUSTERS]))
    covey.cluster(table.iloc[(CLUSTERS > 0) | (table.index < 90)], 3, "kmeans", reveal=reveal).save(
        tmp_path / "m.covey"
    )
    result = covey.cluster(
        table.iloc[(CLUSTERS < 2) | (table.index < 90)], like=tmp_path / "m.covey"
    )
    assert "zornby" not in read_outputs(result, tmp_path / "out")
    assert sorted(result.names) == sorted(
        covey.cluster(table.iloc[(CLUSTERS < 2) | (table.index < 90)], 3, "kmeans").names
    )


def test_pseudonym_does_not_repeat_short_header():
    names = np.array(["Peter Zornby", "Ilka Quuxly", "Oyelaran Abb"])
    result = covey.cluster(make_table(CSM=names[CLUSTERS]), 3, "kmeans")
    assert "CSM #1" in " ".join(result.names) and "CSM CSM" not in " ".join(result.names)
