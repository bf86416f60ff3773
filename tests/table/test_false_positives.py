"""Valid rows and columns that resemble totals, horizontal rules, PII or another format."""

import pytest

SIGN_ROWS = ["-,-,-,+,+", "+,-,-,-,+", *["+,-,+,-,+", "-,+,+,+,-"] * 6, "+,+,-,-,-"]
TABLES = {
    "doubling sizes": ["bytes,blocks", *(f"{512 << n},{1 << n}" for n in range(18))],
    "small counts": ["a,b", "1,1", "1,2", "2,1", "1,1", "2,2", "1,1", "8,8"],
    "a firm": ["firm,pumps,staff", "Shell,12,40", "BP,8,33", "Total,20,51", "Esso,7,29", "Jet,5,9"],
    "an operation": [
        "procedure,age,complications",
        *["Hernia repair,34,1", "Cataract,71,0", "Total knee replacement,68,1"],
        *["Hernia repair,55,0", "Cataract,80,0"],
    ],
    "test results": ["oxidase,catalase,urease,indole,motile", *SIGN_ROWS],
    "FEA1": ["FEA1,FEA2", "1,5", "2,3", "4,4"],
    "MATLAB": ["MATLAB 1,MATLAB 2", "1,5", "2,3", "4,4"],
}


@pytest.mark.parametrize("name", TABLES)
def test_data_rows_are_not_skipped(read, name):
    assert len(read("\n".join(TABLES[name]) + "\n")) == len(TABLES[name]) - 1


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("Cover_Type", ["Lodgepole Pine", "Douglas Fir", "Ponderosa Pine", "Spruce Fir"]),
        ("diagnosis", ["Wilson Disease", "Turner Syndrome", "Lung Cancer"]),
        ("pathogen", ["E. Coli", "S. Aureus", "K. Pneumoniae"]),
        ("ship", ["Queen Mary", "Queen Victoria", "Marco Polo"]),
        ("layout", ["2 Lane Road", "4 Lane Highway", "6 Lane Highway"]),
    ],
)
def test_labels_resembling_names_or_addresses_are_categories(column, name, labels):
    assert column(labels * 20, name=name).column_type == "category"


@pytest.mark.parametrize("name", ["ship_to", "ShipName", "bank_account_holder"])
def test_rare_names_are_ids_unless_header_ends_in_non_person_word(column, name):
    assert column(["Maria Quuxly", "Peter Zorn", "Anna Abb"] * 2, name=name).column_type == "id"


@pytest.mark.parametrize(
    ("first_row", "expected_row_count"),
    [
        ("S0,failed,failed,lost", 31),
        ("blank,ND,BDL,<LOD", 31),
        ("id,mg/L,µg/m3,%", 30),
    ],
)
def test_non_numeric_first_row_is_not_unit_row(read, first_row, expected_row_count):
    lines = [f"S{n},{n * 7 % 11}.5,{n * 5 % 13}.25,{n * 3 % 7}.75" for n in range(1, 31)]
    assert len(read("\n".join(["sample,lead,zinc,iron", first_row, *lines]))) == expected_row_count


def test_codes_with_unit_like_suffixes_do_not_raise(read):
    table = read(
        "part,size\n" + "".join(f"{100 + 7 * n}{'Lh'[n % 2]},{n % 9}.5\n" for n in range(60))
    )
    assert [column.parse_spec.column_type for column in table.columns.values()] == ["id", "number"]
    assert any("part: mixes" in str(diagnostic) for diagnostic in table.diagnostics)
