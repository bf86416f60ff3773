import numpy as np
import pandas as pd
import pytest

from benchmarks.data import generate_mixed_frame
from covey.io import chunks
from covey.workflow.out_of_core import dataset


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch, tmp_path):
    """Shrink the chunk and sample sizes, so that a few thousand rows exceed both."""
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 60_000)
    monkeypatch.setattr(dataset, "SAMPLE_ROWS", 1500)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    frame = generate_mixed_frame(6000, 3, 1, 3, seed=1).round(3)
    frame.loc[rng.random(6000) < 0.03, "number1"] = np.nan
    frame["count"] = rng.integers(1, 4, 6000)
    frame["note"] = pd.Series(["plain", 'two\nlines, "quoted"', "5 inch"] * 2000)
    return frame
