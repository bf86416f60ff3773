"""Four clusters of news articles, scored by agreement with their topic labels."""

import csv
from functools import partial
from importlib import import_module

from benchmarks.data import SHARED_DATA
from benchmarks.harness import Benchmark

K = 4


def load_articles(size, seed, row_count=7599):
    with (SHARED_DATA / "tables" / "ag_news_test.csv").open(newline="", encoding="utf-8") as file:
        records = list(csv.reader(file))
    records = records[:: max(1, round(len(records) / (row_count * size)))]
    return [f"{title} {body}" for _, title, body in records], [row[0] for row in records], seed


def run_covey(data, text_encoder=None):
    from covey import KMeans
    from covey.io.options import TableOptions
    from covey.preprocessing.fit import preprocess_table
    from covey.table.load import load_table

    if text_encoder:
        import_module("onnxruntime")  # Raises ImportError if the extra is not installed.
    texts, _, seed = data
    points = preprocess_table(
        load_table(texts), TableOptions(text_encoder=text_encoder)
    ).features.embedded
    return KMeans(K, random_state=seed).fit_predict(points)


def run_sklearn(data):
    from sklearn.cluster import KMeans
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import Normalizer

    texts, _, seed = data
    return make_pipeline(
        TfidfVectorizer(max_df=0.5, min_df=5, stop_words="english"),
        TruncatedSVD(100, random_state=seed),
        Normalizer(),
        KMeans(K, n_init=10, random_state=seed),
    ).fit_predict(texts)


def format_agreement(data, labels):
    from sklearn.metrics import adjusted_rand_score

    return f"adjusted Rand index {adjusted_rand_score(data[1], labels):.3f}"


PIPELINES = {"covey": run_covey, "scikit-learn": run_sklearn}
WITH_ENCODER = {**PIPELINES, "covey minilm": partial(run_covey, text_encoder="minilm")}

BENCHMARKS = [
    Benchmark("documents", load_articles, PIPELINES, format_agreement),
    Benchmark(
        "few-texts",
        partial(load_articles, row_count=500),
        WITH_ENCODER,
        format_agreement,
        warm_up_size=0.5,
    ),
]
