"""The labelled collection of real tables and texts, read in place."""

from dataclasses import replace

import pandas as pd

from benchmarks.data import SHARED_DATA
from benchmarks.quality.case import Case
from covey.preprocessing.text_embedding import embed_documents, resolve_encoder

_DIRECTORY = SHARED_DATA / "labelled"
_NEWS_ROW_COUNT = 2000


def _read_cases(is_text):
    sources = pd.read_csv(_DIRECTORY / "SOURCES.tsv", sep="\t")
    for name, kind in zip(sources["name"], sources["kind"], strict=True):
        if (kind == "text") == is_text:
            frame = pd.read_csv(_DIRECTORY / f"{name}.csv")
            classes = pd.factorize(frame.iloc[:, -1], use_na_sentinel=False)[0] + 1
            yield Case(name, frame.iloc[:, :-1], (classes,), kind=kind)


def read_labelled_tables():
    return _read_cases(is_text=False)


def read_labelled_texts():
    yield from _read_cases(is_text=True)
    news = pd.read_csv(SHARED_DATA / "tables" / "ag_news_test.csv", header=None)[:_NEWS_ROW_COUNT]
    texts = pd.DataFrame({"title": news[1], "text": news[2]})
    yield Case("ag-news", texts, (news[0].to_numpy(),), kind="text")


def embed_texts(case):
    """Return the case with its texts as MiniLM vectors, under the cosine metric."""
    documents = list(case.data.agg("\n".join, axis=1))
    return replace(
        case, data=embed_documents(documents, resolve_encoder("minilm")), metric="cosine"
    )
