import numpy as np
import pytest

import covey
from covey.preprocessing.outcome_columns import find_outcome_columns
from covey.table.load import load_table

VALUES = np.random.default_rng(0).normal(size=60)
FLAGS, WORDS = [0, 1, 1] * 20, ["oak", "elm", "ash"] * 20


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"class": WORDS}, ["class"]),
        ({"Diagnosis": WORDS, "is_churned": FLAGS}, ["Diagnosis", "is_churned"]),
        ({"Attrition_Flag": FLAGS}, ["Attrition_Flag"]),
        ({"target": VALUES}, ["target"]),
        ({"y": ["yes", "no"] * 30}, ["y"]),
        ({"y": VALUES, "response": [1, 2, 3, 4, 5] * 12}, []),
        ({"class": WORDS, "survived": FLAGS}, ["survived"]),
        ({"Class": ["Eco", "Eco Plus", "Business"] * 20}, []),
        ({"sales_target": VALUES, "asset class": WORDS, "churn": VALUES, "status": WORDS}, []),
    ],
)
def test_outcomes_are_recognized_by_name_and_values(columns, expected):
    assert find_outcome_columns(load_table({"length": VALUES, **columns})) == expected


def test_outcome_is_described_unless_requested_or_alone():
    table = {"length": VALUES, "class": WORDS}
    summary = covey.cluster(table, 2, "kmeans").summary()
    assert (summary["columns"]["class"]["used"], summary["columns"]["class"]["described"]) == (
        False,
        True,
    )
    assert any("--weight class=1" in note for note in summary["notes"])
    assert "--describe" not in summary["command"]
    for data, options in (
        (table, {"weights": {"class": 1}}),
        (table, {"columns": ["length", "class"]}),
        ({"class": WORDS}, {}),
    ):
        assert covey.cluster(data, 2, "kmeans", **options).explanation.column_usage["class"].used
