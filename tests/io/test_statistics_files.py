import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from covey.errors import InputError
from covey.table.load import load_table

FRAME = pd.DataFrame(
    {
        "edu": [1.0, 2, 3, 4, 8, 7] * 10,
        "region": [1.0, 2, 3] * 20,
        "trust": [1.0, 2, 3, 4, 5, 6] * 10,
        "income": [*np.linspace(900.5, 5000, 59), 1234],
    }
)
VALUE_LABELS = {
    "edu": {1: "<High school", 2: "School", 3: "College", 4: "Doctorate", 7: "Lost", 8: "Refused"},
    "region": {1: "North", 2: "Coast", 3: "Süd"},
    "trust": {1: "None", 5: "Complete", 6: "Don't know"},
}


def test_spss_labels_order_and_missing_values(tmp_path):
    pyreadstat.write_sav(
        FRAME,
        path := tmp_path / "survey",
        column_labels={"edu": "Highest degree"},
        variable_value_labels=VALUE_LABELS,
        variable_measure={"edu": "ordinal", "region": "nominal", "trust": "ordinal"},
        missing_ranges={"edu": [7], "income": [1234]},
    )
    edu, region, trust, income = load_table(path).columns.values()
    assert edu.levels == ("<High school", "School", "College", "Doctorate")
    assert (edu.column_type, edu.title, edu.missing_count) == ("ordinal", "Highest degree", 20)
    assert (region.column_type, region.levels) == ("category", ("Coast", "North", "Süd"))
    assert (trust.levels, trust.missing_count, income.missing_count) == (tuple("12345"), 10, 1)


def test_stata_labels_and_extended_missing_values(tmp_path):
    frame = FRAME.astype({"region": int, "income": object})
    frame.loc[0, "income"] = "a"
    pyreadstat.write_dta(
        frame,
        path := tmp_path / "survey",
        variable_value_labels={"region": VALUE_LABELS["region"]},
        missing_user_values={"income": ["a"]},
    )
    columns = load_table(path).columns
    assert columns["region"].get_texts()[:3] == ["North", "Coast", "Süd"]
    assert (columns["income"].column_type, columns["income"].missing_count) == ("number", 1)


@pytest.mark.parametrize("writer_name", ["write_xport", "write_por"])
def test_transport_formats(tmp_path, writer_name):
    getattr(pyreadstat, writer_name)(FRAME, path := tmp_path / "survey")
    *_, income = load_table(path).columns.values()
    np.testing.assert_allclose(income.values, FRAME["income"])


def test_truncated_file_and_missing_extra(tmp_path, monkeypatch):
    pyreadstat.write_sav(FRAME, path := tmp_path / "survey")
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match="cannot be read as SPSS"):
        load_table(path)
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"covey\[stats\]"):
        load_table(path)


@pytest.mark.parametrize(
    "rows",
    [
        "1.5,3,'Zoë, Inc',2024-01-31\n?,1,b,2024-02-01\n0,2,b,2024-02-01",
        "{0 1.5,1 3,2 'Zoë, Inc',3 2024-01-31}\n{0 ?,2 b,3 2024-02-01}\n{1 2,2 b,3 2024-02-01}",
    ],
)
def test_dense_and_sparse_arff(tmp_path, rows):
    header = (
        "% A comment\n@RELATION firms\n@attribute 'net size' numeric\n@attribute grade {1,2,3}\n"
        '@attribute firm string\n@attribute day DATE "yyyy-MM-dd"\n@data\n'
    )
    (path := tmp_path / "firms").write_text(header + rows, "utf-8")
    size, grade, firm, day = load_table(path).columns.values()
    np.testing.assert_array_equal(size.values, [1.5, np.nan, 0])
    assert (grade.column_type, grade.values.tolist()) == ("category", [2, 0, 1])
    assert (firm.get_texts()[0], day.column_type) == ("Zoë, Inc", "date")
    path.write_text(header + "1,2", "utf-8")
    with pytest.raises(InputError, match="not valid ARFF"):
        load_table(path)
