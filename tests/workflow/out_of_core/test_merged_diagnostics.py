import numpy as np
import pandas as pd

import covey


def test_diagnostic_of_many_columns_is_not_repeated_for_a_fully_sampled_table(tmp_path):
    levels = ["Disagree", "Neutral", "Agree", "Don't know"]
    answers = np.random.default_rng(0).choice(levels, (100, 6))
    pd.DataFrame(answers).add_prefix("Q").to_csv(path := tmp_path / "survey.csv", index=False)
    notes = covey.cluster(path, 2, "kmeans", memory="1MB").summary()["notes"]
    text = " ".join(note for note in notes if "Don't know" in note)
    assert [text.count(f"Q{index}") for index in range(6)] == [1] * 6
