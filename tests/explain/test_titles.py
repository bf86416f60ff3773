import numpy as np
import pandas as pd
import pytest

import covey
from covey.explain.data_dictionary import read_dictionary
from covey.explain.headings import tidy_heading, truncate_words


@pytest.mark.parametrize(
    ("heading", "expected"),
    [
        ("MntWines", "spend on wines"),
        ("NumWebVisitsMonth", "web visits per month"),
        ("NumOfProducts", "products"),
        ("no_of_employees", "employees"),
        ("yr_built", "year built"),
        ("Year_Birth", "birth year"),
        ("AcceptedCmp3", "accepted campaign 3"),
        ("CASH_ADVANCE_TRX", "cash advance transactions"),
        ("cons.price.idx", "cons price index"),
        ("radius_mean", "mean radius"),
        ("StreamingTV", "streaming TV"),
        ("(age)", "age"),
        ("Award?", "award"),
        ("Q4. How satisfied are you with the delivery time?", "satisfaction with delivery time"),
        ("How important are these when you choose a bank? [Low fees]", "importance of low fees"),
        ("How much do you agree with each statement? - I enjoy cooking.", "I enjoy cooking"),
        ("How likely are you to recommend us to a friend?", "likelihood to recommend us"),
        ("Which of these brands have you bought? (Select all that apply)", "brands"),
        ("What is your age?", "age"),
    ],
)
def test_heading_becomes_noun_phrase(heading, expected):
    assert tidy_heading(heading).text == expected


@pytest.mark.parametrize(
    "heading", ["pH", "eGFR", "HbA1c", "NOx", "TP53", "Cd8a", "Q5_1", "_", "?"]
)
def test_identifier_heading_is_unchanged(heading):
    assert tidy_heading(heading).text == heading


def test_unit_is_separated_from_title():
    assert tidy_heading("Body Mass (g)")[:2] == ("body mass", "g")
    assert tidy_heading("bill_length_mm")[:2] == ("bill length", "mm")
    assert tidy_heading("Spending Score (1-100)")[:2] == ("spending score", "")


def test_truncation_keeps_whole_words():
    assert truncate_words("plans ahead for every purchase", 20) == "plans ahead for…"
    assert truncate_words("x" * 30, 10) == "x" * 9 + "…"


def cluster_two_levels(headings, **options):
    rng = np.random.default_rng(0)
    values = rng.normal(50, 1, (100, len(headings))) + 20 * (np.arange(100) < 40)[:, None]
    return covey.cluster(pd.DataFrame(values, columns=headings), 2, "kmeans", **options)


def test_equal_titles_fall_back_to_headings():
    titles = cluster_two_levels(
        ["size (cm)", "size (kg)", "NumPets"]
    ).explanation.description.titles
    assert [titles[name] for name in ("size (cm)", "size (kg)", "NumPets")] == [
        "size (cm)",
        "size (kg)",
        "pets",
    ]


def test_long_questions_with_same_start_get_distinct_short_titles():
    stem = "Thinking about the last time that you visited one of our shops the "
    headings = [stem + "staff were kind", stem + "queue was short"]
    titles = cluster_two_levels(headings).explanation.description.titles
    assert titles[headings[0]].endswith("staff were kind") and len(titles[headings[0]]) < 50
    assert titles[headings[1]].endswith("queue was short")


def test_gene_symbols_keep_their_case():
    genes = ["Actb", "Gapdh", "Fos", "Kit", "Mnt", "Ptprc", "Itgam"]
    titles = cluster_two_levels(genes).explanation.description.titles
    assert [titles[gene] for gene in genes] == genes


def test_year_and_count_columns_get_their_own_adjectives():
    rng, is_new = np.random.default_rng(0), np.arange(100) < 40
    data = {
        "yr_built": rng.integers(1900, 1930, 100) + 80 * is_new,
        "NumWebVisitsMonth": rng.integers(0, 30, 100) + 90 * is_new,
    }
    assert [set(name.split(", ")) for name in covey.cluster(data, 2, "kmeans").names] == [
        {"built early", "few web visits per month"},
        {"built late", "many web visits per month"},
    ]


def test_dictionary_file_supplies_labels_units_and_codes(tmp_path):
    rng, is_retail = np.random.default_rng(0), np.arange(100) < 40
    data = {"CH": 1 + is_retail, "V2": rng.normal(50, 1, 100) + 20 * is_retail}
    path = tmp_path / "private" / "codebook.csv"
    path.parent.mkdir()
    path.write_text(
        "Type,Variable,Description,Unit,Values\n"
        'code,ch,Sales channel,,"1=Hotel, 2=Retail"\n'
        "number,V2,Delivery distance,km,\n"
        "number,V9,Of another table,,\n"
    )
    result = covey.cluster(data, 2, "kmeans", dictionary=path, kinds={"CH": "category"})
    summary = result.summary()
    assert set(result.names[1].split(", ")) == {"Retail", "high delivery distance"}
    assert summary["columns"]["V2"]["unit"] == "km"
    assert summary["columns"]["CH"]["labels"] == {"1": "Hotel", "2": "Retail"}
    assert "--dictionary codebook.csv" in summary["command"]
    result.save(tmp_path / "model.covey")
    assert "private" not in covey.load(tmp_path / "model.covey").record.settings
    refit = covey.cluster(data, like=tmp_path / "model.covey")
    assert refit.names == result.names


def test_dictionary_mapping_is_not_stored():
    result = cluster_two_levels(["a"], dictionary={"a": "Number of <b>visits</b> or calls"})
    assert result.names == ["few <b>visits</b> or calls", "many <b>visits</b> or calls"]
    assert "<b>visits" not in result._repr_html_()
    assert "dictionary" not in result.summary()["command"]


@pytest.mark.parametrize(
    ("filename", "text"),
    [
        ("plain.csv", "a,First label\nb,Second label\n"),
        ("titled.csv", "Codebook,,\n,,\nc,type,label\na,text,First label\nb,text,Second label\n"),
        ("reversed.tsv", "label\tcolumn\nFirst label\ta\nSecond label\tb\n"),
        (
            "rows.jsonl",
            '{"name": "a", "label": "First label"}\n{"name": "b", "label": "Second label"}\n',
        ),
        ("object.json", '{"a": "First label", "b": "Second label"}'),
    ],
)
def test_dictionary_layouts_give_same_labels(tmp_path, filename, text):
    (tmp_path / filename).write_text(text)
    entries = read_dictionary(tmp_path / filename, ["a", "b", "c"])
    assert {name: entry.label for name, entry in entries.items()} == {
        "a": "First label",
        "b": "Second label",
    }


@pytest.mark.parametrize(
    ("dictionary", "message"),
    [
        ({"z": "Other"}, "no row with a heading of the table"),
        ({"a": 1}, "must be a string"),
        (5, "must be a path or a dict"),
        ("absent.csv", "does not exist"),
    ],
)
def test_invalid_dictionary_is_rejected(dictionary, message):
    with pytest.raises(covey.InputError, match=message):
        cluster_two_levels(["a"], dictionary=dictionary)
