import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from sklearn.metrics import adjusted_rand_score

import covey
from covey.io.options import TableOptions
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table
from covey.table.schema import ParseSpec, Schema
from covey.utils.diagnostics import DiagnosticCode
from tests.surveys import HOBBIES, HOBBY_QUESTION, STATEMENTS, Survey, write_rows

SURVEY = Survey()
RNG = np.random.default_rng(0)


def list_used_columns(data, **options):
    options = TableOptions(**options)
    usages = preprocess_table(load_table(data, options), options).column_usage
    return [name for name, usage in usages.items() if usage.used]


@pytest.mark.parametrize(
    ("platform", "column_count"), [("qualtrics", 12), ("surveymonkey", 12), ("google_forms", 7)]
)
def test_export_gives_the_features_of_the_clean_answers(tmp_path, platform, column_count):
    path = write_rows(tmp_path / "export.csv", getattr(SURVEY, f"build_{platform}_rows")())
    prepared = preprocess_table(load_table(path))
    assert sum(usage.used for usage in prepared.column_usage.values()) == column_count
    ratings = np.where(SURVEY.is_undecided, np.nan, SURVEY.ratings)
    clean = dict(zip("abcdef", ratings.T, strict=True))
    clean |= dict(zip(HOBBIES, SURVEY.is_ticked.T * 1, strict=True))
    expected = preprocess_table(load_table(clean)).features
    np.testing.assert_allclose(prepared.features.numbers, expected.numbers)
    assert sorted(prepared.features.codes.T.tolist()) == sorted(expected.codes.T.tolist())


def test_qualtrics_workbook_has_two_header_rows(tmp_path):
    ids, questions, _, *rows = Survey(40).build_qualtrics_rows()
    with xlsxwriter.Workbook(path := tmp_path / "export.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([ids, questions, *rows]):
            sheet.write_row(index, 0, list(map(str, row)))
    table = load_table(path)
    assert len(table) == 40
    assert table.columns["Q1_2"].title.endswith(STATEMENTS[1])
    assert table.columns["Q2_3"].title == "Chess"


def test_model_of_format_1_reads_an_export_without_header_detection(tmp_path):
    path = write_rows(tmp_path / "export.csv", Survey(40).build_qualtrics_rows())
    spec = ParseSpec("Q2_1", "category", literal_labels=None)
    column = load_table(path, schema=Schema((spec,))).columns["Q2_1"]
    assert column.missing_count and "Running" in column.levels
    table = load_table(path)
    assert len(load_table(path, schema=table.schema)) == 40
    assert not load_table(path, schema=Schema((spec,))).get_raw_table().titles


def test_hints_for_weight_and_paradata_work(tmp_path):
    path = write_rows(tmp_path / "export.csv", SURVEY.build_qualtrics_rows())
    diagnostics = {item.code: item for item in preprocess_table(load_table(path)).diagnostics}
    assert diagnostics[DiagnosticCode.ROW_WEIGHT_SUGGESTED].arguments == ("weight",)
    assert "Q4_Browser" in diagnostics[DiagnosticCode.PARADATA_COLUMNS].listed_columns
    result = covey.cluster(path, 3, "kmeans", row_weight="weight", weights={"Progress": 1})
    assert adjusted_rand_score(SURVEY.labels, result.labels) > 0.95
    assert result.summary()["columns"]["Progress"]["used"]
    assert not any("sampling weight" in note for note in result.summary()["notes"])


def test_group_that_qualtrics_derives_from_a_score_is_not_a_feature():
    scores = RNG.integers(0, 11, 100)
    groups = np.array(["Detractor", "Passive", "Promoter"])[np.digitize(scores, [7, 9])]
    data = {"ResponseId": [f"R_{index}x" for index in range(100)], "Progress": [100] * 100}
    data |= {"Finished": [True] * 100, "Q3_NPS_GROUP": groups, "Q3": scores}
    assert list_used_columns(data) == ["Q3"]


def test_lookalike_headings_outside_a_survey_are_features():
    names = ["Duration", "Click Count", "Progress", "Sample Weight", "Weight", "Q1", "Q2", "Q3"]
    data = {name: RNG.lognormal(0, 0.1, 60) for name in names}
    data |= {"Browser": ["Edge", "Chrome"] * 30, "Status": ["open", "closed", "held"] * 20}
    assert list_used_columns(data) == list(data)


def test_body_weight_and_hire_date_in_a_survey_are_features():
    data = {f"Q{index}": SURVEY.ratings[:, index] for index in range(4)}
    data |= {"Weight": RNG.normal(75, 9, 240), "Start Date": SURVEY.starts.astype("datetime64[D]")}
    assert list_used_columns(data) == list(data)


@pytest.mark.parametrize(
    ("columns", "is_checkbox"),
    [
        ({"Hobbies [Chess]": ["Chess", ""] * 20}, True),
        ({"paid": ["x", "", "", ""] * 10}, True),
        ({f"Q{i}": [str(i) * (row % i == 0) for row in range(40)] for i in (2, 3, 4)}, True),
        ({"currency": ["USD", "USD", ""] * 20}, False),
        ({f"vote{i}": ["yea" * (row != i) for row in range(40)] for i in range(4)}, False),
        ({"a": ["yes", ""] * 21, "b": ["yes", "no", ""] * 14}, False),
    ],
)
def test_checkbox_detection(columns, is_checkbox):
    first, *_ = load_table(columns).columns.values()
    assert first.parse_spec.is_checkbox == is_checkbox


def test_text_that_one_respondent_typed_is_not_a_title():
    data = {
        f"Q2_{index}": np.where(RNG.random(100) < 0.4, option, "")
        for index, option in enumerate(["Chess", "Running", "Cooking"], 1)
    }
    data["Q2_4_TEXT"] = ["my therapy group", *[""] * 99]
    titles = [column.title for column in load_table(data).columns.values()]
    assert titles == ["Chess", "Running", "Cooking", ""]


def test_assign_accepts_a_box_that_is_never_ticked(tmp_path):
    rows = SURVEY.build_surveymonkey_rows()
    result = covey.cluster(write_rows(tmp_path / "train.csv", rows), 3, "kmeans")
    result.save(tmp_path / "model.covey")
    indices = np.flatnonzero(~SURVEY.is_ticked[:, 0])
    path = write_rows(tmp_path / "new.csv", [*rows[:2], *(rows[2 + i] for i in indices)])
    assignment = covey.load(tmp_path / "model.covey").assign(path)
    assert assignment.labels.tolist() == result.labels[indices].tolist()
    assert assignment.summary()["columns"][f"{HOBBY_QUESTION} - Running"]["missing"] == 0


@pytest.mark.parametrize(
    "format_cell",
    [
        ";".join,
        " | ".join,
        str,
        lambda items: "{" + ",".join(items) + "}",
        lambda items: ",".join(str("abcd".index(item[0]) + 1) for item in items),
        list,
    ],
)
def test_multilabel_cell_formats(format_cell):
    is_listed = np.random.default_rng(0).random((100, 4)) < 0.45
    options = np.array(["apple", "berry (red, blue)", "cherry", "date"])
    column = load_table(
        pd.DataFrame({"fruit": [format_cell(options[row].tolist()) for row in is_listed]})
    ).columns["fruit"]
    masks = [column.options.match_levels(index)[column.values] for index in range(4)]
    assert len(column.options.keys) == 4
    np.testing.assert_array_equal(np.transpose(masks), is_listed)


@pytest.mark.parametrize(
    "labels",
    [
        ["Austin, TX", "Dallas, TX", "Reno, NV", "New York, NY", "Albany, NY"],
        ["Yes, often", "Yes, sometimes", "No, never", "No"],
        ["$10,000-$19,999", "$20,000-$29,999", "Under $10,000"],
        ["Finance, Insurance", "Retail", "Arts, Media", "Health"],
    ],
)
def test_labels_with_commas_are_not_multilabel(labels):
    assert load_table({"x": labels * 20}).columns["x"].column_type in ("category", "ordinal")


def test_multilabel_outputs_and_unseen_options(tmp_path):
    cells = [", ".join(filter(None, SURVEY.list_boxes(row))) for row in range(240)]
    cells[0] += ", Yodelling"
    result = covey.cluster({"hobbies": cells}, 3, "kmeans")
    cluster = result.summary()["groups"][1]
    expected = SURVEY.is_ticked[result.labels == 1].mean(axis=0)
    assert cluster["profile"]["hobbies"]["shares"] == pytest.approx(
        dict(zip(HOBBIES, expected, strict=True))
    )
    assert HOBBIES[expected.argmax()] in cluster["name"]
    assert cluster["rules"][0]["rule"].startswith("hobbies ")
    result.write(tmp_path)
    assert not any("odelling" in (tmp_path / x).read_text() for x in ("report.html", "rules.sql"))
    new_rows = {"hobbies": ["reading,CHESS", "Chess, Reading, Surfing", "Yodelling", ""]}
    assignment = covey.load(tmp_path / "model.covey").assign(new_rows)
    assert assignment.labels[0] == assignment.labels[1]
    assert assignment.unseen["hobbies"].tolist() == [False, True, False, False]


def test_options_that_are_personal_names_get_pseudonyms():
    names = np.array(["Maria Gonzalez", "Peter Schmidt", "Anna Kowalski", "James Miller"])
    cells = ["; ".join(names[row]) for row in SURVEY.is_ticked[:, :4]]
    summary = covey.cluster({"contacts": cells}, 2, "kmeans", kinds={"contacts": "multilabel"})
    assert not any(name in str(summary.summary()) for name in names)


@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_block_has_the_distances_of_its_category(drop_first):
    frame = pd.DataFrame(
        {"x": RNG.normal(SURVEY.labels), "city": np.array([*"abcd"])[SURVEY.labels]}
    )
    frame.loc[::5, "city"] = "d"
    dummies = pd.get_dummies(frame, drop_first=drop_first)
    preprocessor = covey.Preprocessor()
    points, expected = (
        preprocessor.fit_transform(dummies),
        covey.Preprocessor().fit_transform(frame),
    )
    np.testing.assert_allclose(points @ points.T, expected @ expected.T)
    assert len(preprocessor.get_feature_names_out()) == 5


def test_rare_flags_are_not_a_one_hot_block():
    data = {f"has_{index}": (np.arange(100) % 30 == index) * 1 for index in range(4)}
    assert preprocess_table(load_table(data)).features.codes.shape[1] == 4


def test_level_that_skip_logic_repeats_counts_once():
    is_online = np.arange(200) < 150
    data = {"internet": np.where(is_online, RNG.choice(["DSL", "Fiber"], 200), "No")}
    for name in ("backup", "security", "support"):
        data[name] = np.where(is_online, RNG.choice(["Yes", "No"], 200), "No internet service")
    data["router"] = np.where(is_online, RNG.choice(["own", "lent", "shared"], 200), "Not online")
    table = load_table(data)
    prepared = preprocess_table(table)
    assert prepared.features.level_counts.tolist() == [3, 3, 2, 2, 3]
    expected = [data[name] == "Yes" for name in ("security", "support")]
    np.testing.assert_array_equal(prepared.features.codes[:, 2:4].T, expected)
    np.testing.assert_array_equal(prepared.features.codes[:, 4] < 0, ~is_online)
    assert not prepared.preprocessor.find_unseen(table)
