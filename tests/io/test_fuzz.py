import pytest

from tests.fuzz.tables import check_irregular_cells, check_round_trip


@pytest.mark.parametrize("seed", [*range(20), 46, 3004])
def test_generated_table_round_trips_and_tolerates_corruption(seed, tmp_path):
    check_round_trip(seed, tmp_path)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", [*range(20), 58, 106, 141, 172, 1522, *range(9828, 9831)])
def test_irregular_cells_are_rejected_or_preprocessed(seed, tmp_path):
    check_irregular_cells(seed, tmp_path)
