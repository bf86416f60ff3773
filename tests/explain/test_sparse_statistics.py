import numpy as np
import pandas as pd
import pytest

import covey
from covey.explain.outcomes import NOISE_INDEX, compute_outcomes


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_value_observed_in_few_rows_of_a_large_cluster_is_withheld(tmp_path, memory):
    rng, labels = np.random.default_rng(0), np.arange(100) // 60
    sales = np.where(labels, np.nan, rng.normal(500, 20, 100).round())
    sales[-1] = 731
    frame = pd.DataFrame({"x": rng.normal(20 * labels), "sales": sales})
    frame.to_csv(path := tmp_path / "table.csv", index=False)
    options = {"describe": ["sales"], "memory": memory}
    result = covey.cluster(path, 2, "kmeans", **options)
    dense, sparse = (cluster["profile"]["sales"] for cluster in result.summary()["groups"])
    assert dense["mean"] == pytest.approx(sales[:60].mean())
    assert {key for key, value in sparse.items() if value is not None} == {"missing"}
    result.write(tmp_path / "run")
    assert ">731<" not in (tmp_path / "run/report.html").read_text()
    revealed = covey.cluster(path, 2, "kmeans", reveal_rows=True, **options)
    assert revealed.summary()["groups"][1]["profile"]["sales"]["mean"] == 731


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize("row_weight", [None, "w"])
def test_label_observed_in_few_rows_of_a_large_cluster_is_withheld(tmp_path, memory, row_weight):
    rng, labels = np.random.default_rng(0), np.arange(100) // 60
    plans = np.where(labels, "", rng.choice(["gold", "silver", "tin"], 100))
    plans[-1] = "tin"
    frame = pd.DataFrame({"x": rng.normal(20 * labels), "plan": plans, "w": rng.uniform(8, 9, 100)})
    frame.drop(columns=[] if row_weight else "w").to_csv(path := tmp_path / "a.csv", index=False)
    options = {"describe": ["plan"], "memory": memory, "row_weight": row_weight}
    result = covey.cluster(path, 2, "kmeans", **options)
    dense, sparse = (cluster["profile"]["plan"] for cluster in result.summary()["groups"])
    assert sum(dense["shares"].values()) == pytest.approx(1)
    assert set(sparse["shares"].values()) == {None}
    assert sparse["missing"] == pytest.approx(39 / 40, abs=0.01)
    assert "tin" not in result.summary()["groups"][1]["highlight"]
    result.write(tmp_path / "run")


def test_derived_total_of_few_rows_is_withheld_and_not_attributed_to_noise():
    rng, labels = np.random.default_rng(0), np.arange(100) // 60
    amounts = np.where(labels[:, None], np.nan, rng.uniform(10, 90, (100, 3)))
    amounts[-1] = 700
    columns = dict(zip(("wine spend", "fish spend", "meat spend"), amounts.T, strict=True))
    result = covey.cluster(
        {"x": rng.normal(20 * labels), **columns}, 2, "kmeans", describe=[*columns]
    )
    dense, sparse = result.summary()["derived"]["total spend"]["groups"]
    assert dense["total"] == pytest.approx(amounts[:60].sum())
    assert {key for key, value in sparse.items() if value is not None} == {"missing"}
    total = compute_outcomes(result.explanation)[-1]
    assert np.isnan(total.values[[1, NOISE_INDEX]]).all()
