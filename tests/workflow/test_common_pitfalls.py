"""Common inputs that could leak personal data, overwrite a file or silently mislabel rows."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import covey
from covey.table.load import load_table
from tests.tables import make_customers

PEOPLE = [f"{first} {last}" for first in ("Ann", "Bo", "Cy") for last in ("Quuxly", "Zorn")]


def write_csv(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path


@pytest.mark.parametrize(
    ("name", "values", "expected_type"),
    [
        ("patient", PEOPLE, "id"),
        ("sales_rep", [f"rep{letter}" for letter in "abcdefghij"], "id"),
        ("surname", ["Quuxly", "Zorn", "Abb"], "id"),
        ("host", [f"192.0.2.{n}" for n in range(12)], "id"),
        ("MRN", [403_311, 918_202, 125_009, 771_450], "id"),
        ("code", 2**60 + 5 * np.arange(120), "id"),
        ("customer", ["new", "returning", "lapsed"], "category"),
        ("email", ["yes", "no"], "category"),
        ("spend_per_customer", 1000 + 7 * np.arange(60), "number"),
    ],
)
def test_repeated_personal_identifiers_are_typed_as_id(name, values, expected_type):
    frame = pd.DataFrame({"x": np.linspace(0, 1, 120), name: np.resize(values, 120)})
    assert load_table(frame).columns[name].column_type == expected_type


@pytest.mark.parametrize("common_values", [["a"], ["a", "b"]])
def test_model_omits_rare_category(common_values, tmp_path):
    frame = make_customers()[0].assign(
        illness=["ZEBRAPOX"] * 4 + common_values * (596 // len(common_values))
    )
    covey.cluster(frame, 3, "kmeans").save(tmp_path / "model.covey")
    assert b"zebrapox" not in zipfile.ZipFile(tmp_path / "model.covey").read("model.json").lower()


def test_write_never_overwrites_input_or_model(tmp_path):
    path = write_csv(make_customers()[0], tmp_path / "people.csv")
    result, before = covey.cluster(path, 3, "kmeans"), path.read_bytes()
    result.write(tmp_path / "run")
    for write in (result.report, result.save):
        with pytest.raises(covey.InputError, match="would replace"):
            write(path)
    with pytest.raises(covey.InputError, match=r"model\.covey"):
        result.assign(path).write(tmp_path / "run", overwrite=True)
    assert path.read_bytes() == before and (tmp_path / "run/model.covey").exists()


def test_output_columns_and_files_are_excluded_from_input(tmp_path):
    result = covey.cluster(make_customers()[0], 3, "kmeans")
    result.write(tmp_path / "run")
    columns = covey.cluster(tmp_path / "run/labels.csv", 3, "kmeans").summary()["columns"]
    assert not any(columns[name]["used"] for name in ("cluster", "cluster_name", "unusual"))
    (tmp_path / "story.txt").write_text("One story.")
    assert len(load_table(tmp_path)) == 1


def test_outlier_date_does_not_extend_transaction_period():
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(3650) // 10, "D")
    transactions = pd.DataFrame(
        {"buyer": np.arange(3650) % 97, "date": days, "amount": np.arange(3650) % 41}
    )
    with pytest.raises(covey.InputError, match="allow-short-log"):
        covey.cluster(transactions, 3, "kmeans", per="buyer").assign(
            pd.concat([transactions[:1], transactions[-300:]])
        )


def test_assign_redetects_decimal_separator_for_new_dialect(tmp_path):
    frame = pd.DataFrame({"spend": [1200.5, 1300.25, 9100.5, 9300.75], "n": [1, 2, 3, 5]})
    result = covey.cluster(write_csv(frame, tmp_path / "a.csv", sep=";", decimal=","), 2, "kmeans")
    (new_path := tmp_path / "b.csv").write_text('spend,n\n"1,250",1\n"9,200",4\n')
    assert list(result.assign(new_path).labels) == list(result.labels[[0, 2]])


@pytest.mark.parametrize(
    ("training_template", "new_template"),
    [("{} days", "{} hours"), ("${}", "€{}"), ("{}%", "0.{}")],
)
def test_assign_rejects_different_unit(training_template, new_template):
    result = covey.cluster(
        {"x": [training_template.format(n) for n in (11, 13, 71, 75)]}, 2, "kmeans"
    )
    with pytest.raises(covey.InputError, match="was trained on"):
        result.assign({"x": [new_template.format(n) for n in (12, 72)]})


@pytest.mark.parametrize("values", [[1, 0], ["Yes", "no"]])
def test_assign_accepts_boolean_aliases(values):
    result = covey.cluster({"member": [True] * 20 + [False] * 10}, 2, "kmeans")
    assigned = result.assign({"member": values})
    assert (list(assigned.labels), assigned.unseen) == ([0, 1], {})


def test_assign_rejects_unexpected_header(tmp_path):
    frame = make_customers()[0][["spend", "visits"]]
    result = covey.cluster(write_csv(frame, tmp_path / "a.csv", header=False), 3, "kmeans")
    with pytest.raises(covey.InputError, match="--skip-rows 1"):
        result.assign(write_csv(frame, tmp_path / "b.csv"))
    np.testing.assert_array_equal(
        result.assign(tmp_path / "b.csv", skip_rows=1).labels, result.labels
    )


def test_assign_handles_single_document_and_flags_unknown_terms(tmp_path):
    topics, rng = (
        [["goal", "match", "coach"], ["stock", "bank", "profit"]],
        np.random.default_rng(0),
    )
    texts = [" ".join(rng.choice(topics[n % 3 // 2], 12)) for n in range(60)]
    result = covey.cluster({"text": texts}, 2, "kmeans")
    (tmp_path / "one.txt").write_text("The bank made a profit.")
    assert list(result.assign(tmp_path / "one.txt").labels) == [1]
    result.assign(["a goal in the match", "zzzz qqqq"]).write(tmp_path / "out")
    written = pd.read_csv(tmp_path / "out/labels.csv")
    assert (written.cluster[0], written.confidence[1], written["flags"][1]) == (0, 0, "no values")


def test_explicit_options_override_inherited_options(tmp_path):
    frame, model = make_customers()[0], tmp_path / "model.covey"
    covey.cluster(frame, 3, "ward", scale=False, seed=5, ignore=["age"]).save(model)
    refit = covey.cluster(frame, None, "auto", True, 0, like=model, columns=["age", "spend"])
    assert refit.explanation.run.config.to_keywords().keys() == {"k", "columns", "like"}
    assert covey.cluster(frame, like=model, height=1e9).k == 1


def test_string_index_becomes_column():
    frame = pd.DataFrame({"x": [1.5, 2.5]}, index=["a", "b"])
    assert load_table(frame).columns["index"].get_texts() == ["a", "b"]
