"""Small synthetic data sets for the files and variables that the examples refer to."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import covey
from covey.table.demo_data import write_customers

_TOPICS = [
    ["goal", "match", "coach", "league", "striker"],
    ["stock", "bank", "profit", "market", "shares"],
    ["rocket", "orbit", "moon", "launch", "probe"],
    ["doctor", "vaccine", "ward", "nurse", "fever"],
]


def build_variables():
    """Return the variables that a page's Python blocks may use without defining them."""
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 3
    X = rng.normal(size=(30, 2)) + 8 * np.eye(3)[labels, :2]
    frame = pd.DataFrame(
        {
            "spend": X[:, 0],
            "visits": rng.poisson(1 + 4 * labels),
            "plan": np.array([*"abc"])[labels],
        }
    )
    tables = {"X": X, "new_rows": X[:5] + 0.1, "frame": frame, "data": frame, "table": frame}
    return {"covey": covey, "np": np, "pd": pd, "labels": labels, "weights": 1.0 + labels} | tables


def write_files(directory: Path):
    rng = np.random.default_rng(0)
    write_customers(directory / "customers.csv", 300)
    for name in ("patients.csv", "january.csv"):
        shutil.copy(directory / "customers.csv", directory / name)
    for seed, name in enumerate(["next-month.csv", "february.csv", "march.csv", "june.csv"], 1):
        write_customers(directory / name, 300, seed)

    points = pd.DataFrame(build_variables()["X"], columns=["x", "y"])
    for name in ("points.csv", "sites.csv"):
        points[:15].to_csv(directory / name, index=False)
    shops = rng.normal(0, 0.3, (300, 2)) + 4 * np.eye(3)[np.arange(300) % 3, :2]
    pd.DataFrame(shops, columns=["x", "y"]).to_csv(directory / "shops.csv", index=False)

    sales = {
        "CustomerID": rng.integers(1000, 1100, 600),
        "InvoiceDate": np.datetime64("2024-01-01") + rng.integers(0, 365, 600),
        "Amount": rng.lognormal(3, 1, 600).round(2),
        "Category": np.resize(["Garden", "Kitchen", "Toys"], 600),
    }
    pd.DataFrame(sales).to_csv(directory / "sales.csv", index=False)

    texts = [
        " ".join(rng.choice([*_TOPICS[index % 4], "today", "report"], 14)) for index in range(80)
    ]
    pd.DataFrame({"story": texts}).to_csv(directory / "stories.csv", index=False)
    survey = {"age": rng.integers(18, 80, 80), "comment": texts}
    pd.DataFrame(survey).to_csv(directory / "survey.csv", index=False)
    (directory / "letters").mkdir()
    for index, text in enumerate(texts):
        (directory / "letters" / f"{index}.txt").write_text(text)

    events = pd.read_csv(directory / "customers.csv")
    events.to_parquet(directory / "events.parquet")
    (directory / "events").mkdir()
    for index in range(2):
        events[index::2].to_parquet(directory / "events" / f"{index}.parquet")
    covey.cluster(events, 3, "kmeans").save(directory / "model.covey")
