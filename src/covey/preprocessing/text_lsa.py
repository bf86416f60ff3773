"""Encoding of text as dense vectors.

The default is latent semantic analysis (Deerwester et al., 1990): TF-IDF, then a truncated SVD.
Time and memory are linear in the number of words.
"""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from covey.compute.arrays import Floats
from covey.errors import InputError
from covey.preprocessing.bylines import has_bylines, remove_bylines
from covey.preprocessing.stop_words import load_stop_words
from covey.preprocessing.text_embedding import (
    POOLING_FUNCTIONS,
    EncoderSpec,
    embed_documents,
    resolve_encoder,
)
from covey.table.disclosure.digests import compute_digest
from covey.table.schema import Column
from covey.utils.formatting import format_list
from covey.utils.linear_algebra import normalize_rows

_INITIAL_DIMENSIONS = 100
_OUTPUT_DIMENSIONS = 32
_MAX_TERMS = 30_000
_MAX_FIT_DOCUMENTS = 50_000  # Larger collections are subsampled with a stride.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"
_COMBINING_MARKS = "\u0900-\u0dff"  # Indic vowel signs, which \w does not match.
_WORD = re.compile(rf"(?<![\w])[^\W\d_][\w{_COMBINING_MARKS}]+")
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_MARKUP_PATTERN = re.compile(
    r"</?[a-z][^<>]{0,300}>|https?://\S+|www\.\S+|(?<!\S)[^\s@]+@\S+|\b(?:quot|amp|lt|gt);",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TextEncoder:
    """Encodes one or more text columns, concatenated to one document per row."""

    columns: tuple[str, ...]
    embedding_model: str  # The `EncoderSpec.source` of a sentence encoder, or "" for TF-IDF.
    terms: tuple[str, ...]  # Only words that occur in several documents.
    idf: Floats  # (terms,) inverse document frequency.
    projection: Floats  # (term count or embedding size, feature_count)
    center: Floats  # (feature_count,)
    embedding_revision: str = ""
    embedding_digest: str = ""
    pooling: tuple[str, ...] = ("mean",)
    is_hashed: bool = False  # Whether `terms` holds digests instead of words.
    ignores_bylines: bool = False

    def __post_init__(self) -> None:
        shaped = self.projection.ndim == 2 and self.center.shape == self.projection.shape[1:]
        sized = self.embedding_model or len(self.projection) == len(self.terms)
        if not (shaped and sized and self.idf.shape == (len(self.terms),)):
            raise ValueError("The text encoder's terms, idf, projection and center differ in size.")
        if not self.pooling or not POOLING_FUNCTIONS.keys() >= set(self.pooling):
            raise ValueError(f"The text encoder has an unknown pooling={self.pooling}.")

    @property
    def encoder_spec(self) -> EncoderSpec:
        return EncoderSpec(
            self.embedding_model, self.embedding_revision, self.embedding_digest, self.pooling
        )

    def relocate_encoder(self, name: str) -> TextEncoder:
        """Return a copy that loads its sentence encoder from `name`, with the same digest."""
        spec = resolve_encoder(name)
        return replace(self, embedding_model=spec.source, embedding_revision=spec.revision)

    @property
    def feature_count(self) -> int:
        return self.projection.shape[1]

    def hash_labels(self) -> TextEncoder:
        """Return an equivalent encoder that stores only digests of the terms."""
        if self.is_hashed:
            return self
        return replace(self, terms=tuple(map(compute_digest, self.terms)), is_hashed=True)

    def transform(self, columns: list[Column]) -> Floats:
        """Return directions from the mean document, or NaN for a document with no known term."""
        documents = join_documents(columns)
        if self.ignores_bylines:
            documents = list(map(remove_bylines, documents))
        vectors = _vectorize_documents(
            documents, self.encoder_spec, self.terms, self.idf, self.is_hashed
        )
        if vectors.shape[1] != len(self.projection):
            raise InputError(
                f"Text encoder {self.embedding_model} returned {vectors.shape[1]} dimensions, but "
                f"the model was trained on {len(self.projection)}. Use the original encoder."
            )
        points = normalize_rows((vectors @ self.projection).astype(np.float64))
        # With this norm, text has the variance of two numeric columns.
        directions = normalize_rows(points - self.center) * np.sqrt(2)
        return np.where(points.any(axis=1, keepdims=True), directions, np.nan)


def fit_text_encoder(columns: list[Column], embedding_model: str | None) -> TextEncoder:
    from sklearn.utils.extmath import randomized_svd

    names = tuple(column.name for column in columns)
    # Duplicates must not inflate document frequencies.
    documents = sorted(set(join_documents(columns)) - {""})
    documents = documents[:: len(documents) // _MAX_FIT_DOCUMENTS + 1]
    if ignores_bylines := has_bylines(documents):
        documents = sorted(set(map(remove_bylines, documents)))
    terms, idf = _build_vocabulary(documents)
    if len(terms) < 2 and not embedding_model:
        raise InputError(
            f"The texts in {format_list(names)} share too few words to be compared. "
            "Use more documents, or pass --text-encoder minilm."
        )
    spec = resolve_encoder(embedding_model) if embedding_model else EncoderSpec("")
    vectors = _vectorize_documents(documents, spec, terms, idf)
    max_rank = max(3, len(documents) // 3)

    def compute_components(matrix: Any, count: int) -> Floats:
        count = min(count, max_rank, *matrix.shape)
        return randomized_svd(matrix, count, n_iter=4, random_state=0)[2].T

    projection = compute_components(vectors, _INITIAL_DIMENSIONS)
    if not embedding_model:
        # Represent each term by the mean of its documents. Terms of one topic then align even if
        # they never co-occur, which separates topics from individual documents.
        embeddings = normalize_rows(vectors @ projection)
        projection = normalize_rows(
            vectors.T @ normalize_rows(embeddings - embeddings.mean(axis=0))
        )
    projection = (
        projection @ compute_components(normalize_rows(vectors @ projection), _OUTPUT_DIMENSIONS)
    ).astype(np.float32)
    center = normalize_rows(vectors @ projection).mean(axis=0)
    return TextEncoder(
        columns=names,
        embedding_model=spec.source,
        terms=terms,
        idf=idf,
        projection=projection,
        center=center,
        embedding_revision=spec.revision,
        embedding_digest=spec.digest,
        pooling=spec.pooling,
        ignores_bylines=ignores_bylines,
    )


def join_documents(columns: Sequence[Column]) -> list[str]:
    parts = zip(*(column.get_texts() for column in columns), strict=True)
    return ["\n".join(part).strip() for part in parts]


def clean_document(document: str) -> str:
    """Return `document` in NFKC form, without tags, links and e-mail addresses."""
    return _MARKUP_PATTERN.sub(" ", html.unescape(unicodedata.normalize("NFKC", document)))


def _tokenize_document(document: str) -> list[str]:
    words, bigrams = split_words(clean_document(document).casefold())
    return words + bigrams


def split_words(text: str) -> tuple[list[str], list[str]]:
    """Return the words of `text`, and the character bigrams of its scripts that have no spaces."""
    if text.isascii():
        return _WORD.findall(text), []
    runs = _UNSPACED_RUN.findall(text)
    bigrams = [run[index : index + 2] for run in runs for index in range(max(len(run) - 1, 1))]
    return _WORD.findall(_UNSPACED_RUN.sub(" ", text)), bigrams


def _build_vocabulary(documents: list[str]) -> tuple[tuple[str, ...], Floats]:
    document_count, stop_words = len(documents), load_stop_words()
    counts = Counter(word for document in documents for word in set(_tokenize_document(document)))
    min_frequency = 2 if document_count < 40 else 3 if document_count < 400 else 5
    common = [
        word
        for word, count in counts.items()
        if min_frequency <= count <= max(0.7 * document_count, 5)
        and word not in stop_words
        and word.isalpha() | (not word.isascii())
    ]
    terms = sorted(sorted(common, key=lambda word: (-counts[word], word))[:_MAX_TERMS])
    idf = np.log((1 + document_count) / (1 + np.array([counts[term] for term in terms]))) + 1
    return tuple(terms), idf.astype(np.float32)


def _vectorize_documents(
    documents: list[str],
    encoder: EncoderSpec,
    terms: Sequence[str],
    idf: Floats,
    is_hashed: bool = False,
) -> Any:
    if encoder.source:
        return embed_documents(documents, encoder)
    from scipy.sparse import csr_array

    index_by_term = {term: index for index, term in enumerate(terms)}
    find_index = cache(lambda word: index_by_term.get(compute_digest(word) if is_hashed else word))
    term_indices = [
        [index for index in map(find_index, _tokenize_document(document)) if index is not None]
        for document in documents
    ]
    ends = np.cumsum([0, *map(len, term_indices)])
    indices = np.fromiter((index for row in term_indices for index in row), np.int32, ends[-1])
    matrix = csr_array(
        (np.ones(len(indices), np.float32), indices, ends), (len(term_indices), len(terms))
    )
    matrix.sum_duplicates()
    matrix.data = (1 + np.log(matrix.data)) * idf[matrix.indices]
    norms = np.sqrt(matrix.power(2).sum(axis=1))
    matrix.data /= np.repeat(norms, np.diff(matrix.indptr))
    return matrix
