import numpy as np
import pytest

import covey


@pytest.mark.parametrize("row", [100, -101])
def test_out_of_range_row_raises_input_error(row, tmp_path):
    values = np.random.default_rng(0).normal(size=(100, 2))
    np.savetxt(path := tmp_path / "t.csv", values, "%.3f", ",", header="x,y", comments="")
    result = covey.cluster(path, 2, "kmeans", memory="1MB")
    assert result.why_unusual(-1) == result.why_unusual(99)
    with pytest.raises(covey.InputError, match="from 0 to 99"):
        result.why_unusual(row)
