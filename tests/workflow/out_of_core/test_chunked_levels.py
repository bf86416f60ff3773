import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import covey
from tests.datasets import generate_nested_clusters


def test_chunked_table_labels_coarser_levels_only(tmp_path):
    points, truth = generate_nested_clusters(6000, 8)
    pd.DataFrame(points).add_prefix("x").to_csv(tmp_path / "rows.csv", index=False)
    result = covey.cluster(tmp_path / "rows.csv", scale=False, memory="401MB")
    assert result.explanation.counts.row_count > len(result.explanation.run.table)
    by_k = {level.k: level for level in result.levels}
    assert adjusted_rand_score(truth // 3, by_k[2].labels) == 1
    for level in result.levels:
        assert level.shares.sum() == pytest.approx(1)
        if level.k > result.k:
            with pytest.raises(covey.InputError, match=f"k={level.k}"):
                _ = level.labels
