import numpy as np
import pytest

import covey
from covey.distances import features
from covey.table.demo_data import write_customers


@pytest.mark.parametrize("method", ["kmeans", "kprototypes"])
def test_blockwise_scores_match_single_block(tmp_path, monkeypatch, method):
    write_customers(path := tmp_path / "customers.csv", 1300)
    result = covey.cluster(path, 4, method)
    single_block = result.assign(path)
    expected = single_block.confidence, single_block.unusual
    monkeypatch.setattr(features, "_ELEMENTS_IN_CACHE", 1)
    blockwise = result.assign(path)
    assert len(blockwise._prediction.features.get_block_slices()) == 3
    np.testing.assert_array_equal(blockwise.labels, result.labels)
    np.testing.assert_allclose((blockwise.confidence, blockwise.unusual), expected)
