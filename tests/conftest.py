from pathlib import Path

import pytest

from covey.io.options import TableOptions
from covey.table.load import load_table

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real data sets, which is not part of the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real data sets in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def read(tmp_path):
    """A function that saves text or bytes to a file and loads it as a table."""

    def read_table(content, name="table.csv", schema=None, **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_table(path, TableOptions(**options), schema)

    return read_table


@pytest.fixture
def column(read):
    """A function that loads the given cells as the second column of a table and returns it."""

    def read_column(cells, separator="\t", name="x", **options):
        lines = [f"other{separator}{name}"]
        lines += [f"{'ab'[row % 2]}{separator}{cell}" for row, cell in enumerate(cells)]
        return read("\n".join(lines), **options).columns[name]

    return read_column
