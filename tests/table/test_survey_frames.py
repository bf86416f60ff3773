import numpy as np
import pandas as pd
import polars as pl
import pytest

import covey
from covey.io.options import TableOptions
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table
from covey.table.schema import ParseSpec, Schema
from tests.surveys import Survey, write_rows

SURVEY = Survey(60)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("platform", ["qualtrics", "surveymonkey"])
def test_frame_with_header_rows_gives_the_features_of_its_file(tmp_path, platform, library):
    path = write_rows(tmp_path / "export.csv", getattr(SURVEY, f"build_{platform}_rows")())
    actual, expected = load_table(library.read_csv(path)), load_table(path)
    titles = [{name: c.title for name, c in table.columns.items()} for table in (actual, expected)]
    assert titles[0] == titles[1]
    features = [preprocess_table(table).features.embedded for table in (actual, expected)]
    np.testing.assert_allclose(*features)


def test_labels_keep_the_index_of_the_responses(tmp_path):
    frame = pd.read_csv(write_rows(tmp_path / "export.csv", SURVEY.build_qualtrics_rows()))
    result = covey.cluster(frame, 2, "kmeans")
    for labeled in (result.to_frame(), result.assign(frame).to_frame()):
        assert labeled.index.tolist() == list(range(2, 62))
        np.testing.assert_array_equal(labeled["cluster"], result.labels)
    assert len(load_table(frame, TableOptions(survey_header=False))) == 62
    assert len(load_table(frame.iloc[2:])) == 60


def test_model_of_format_1_keeps_the_text_of_nested_cells():
    frame = pd.DataFrame({"size": [np.array([1, 2]), np.array([3, 4])], "pair": [(1, 2), (3, 4)]})
    schema = Schema(tuple(ParseSpec(name, "category") for name in frame))
    columns = load_table(frame, schema=schema).columns
    assert columns["size"].levels == ("[1 2]", "[3 4]")
    assert columns["pair"].levels == ("(1, 2)", "(3, 4)")
