"""The words and phrases that are characteristic of each cluster of documents.

A term of one to three words scores the fraction of the cluster's documents that have it, times the
logarithm of how much more frequent it is there than elsewhere. Time and memory are linear in the
words of a sample of the documents.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from covey.compute.arrays import Bools, Floats, Ints
from covey.explain.headings import is_dictionary_word
from covey.explain.profiles import get_disclosure_threshold
from covey.explain.stratified_sample import StratifiedSample
from covey.preprocessing.stop_words import load_stop_words
from covey.preprocessing.text_lsa import clean_document, split_words
from covey.table.disclosure.terms import is_disclosable_term

_MAX_TERMS, _MAX_CANDIDATE_TERMS, _MAX_NAME_TERMS = 10, 60, 3
_SAMPLE_DOCUMENTS, _MIN_DOCUMENTS_PER_CLUSTER, _MAX_CHARACTERS = 8000, 150, 3000
_MAX_CONTEXT_DOCUMENTS = 150  # Examined per term, to tell a name from a word.
_PHRASE_BONUS = 2.5
# Fractions of a word's documents: with a phrase that is listed, with the two phrases that replace
# the word, and with one phrase that replaces it alone.
_MIN_PHRASE_FRACTION, _MIN_PHRASE_COVERAGE, _MIN_SOLE_COVERAGE = 0.02, 0.2, 0.3
_MIN_COLLOCATION_RATIO = 2.5  # Of a word pair's count to that expected if its words are unrelated.
_MIN_NAME_SCORE = 0.12  # Relative to the best term.
# Punctuation, line ends, numbers and codes, suffixes such as 's, and letters other than "a".
_SEGMENT_BOUNDARY = re.compile(
    r"['\u2019]\w*|[^\w \u0900-\u0dff-]| - |--|\b[a-z_]*[\d_]\w*|\b[b-z]\b"
)
_DETERMINERS = ("a", "an", "the", "my", "your", "our")  # Skipped, as in "verify my identity".
_PARTICLES = frozenset({"up", "out", "off"})  # Stop words that may end a phrase.
_CONNECTORS = frozenset({"of", "to"})  # Those that may be inside one.
# Words that name no topic, although they may indicate one.
_FILLER_WORDS = frozenset(
    re.findall(
        r"\w+",
        "said say says told use used uses using does did doing done don doesn didn isn won wasn "
        "hasn haven couldn wouldn ve ll just want wants wanted need needs needed know like way "
        "make makes making getting got try tried trying tell able possible really thanks thank hi "
        "hello dear regards today yesterday tomorrow monday tuesday wednesday thursday friday "
        "saturday sunday vs inc corp ltd co quot lt gt help going ago ups",
    )
)
_ADJECTIVES = frozenset({"new", "long", "best", "good", "old", "big"})  # These may not end a term.
# Words that name a topic only in a phrase.
_WEAK_WORDS = frozenset(
    re.findall(
        r"\w+",
        "people year years week weeks day days night time percent "
        "million billion problem question thing things work working",
    )
)

type _Term = tuple[str, ...]


class KeyTerms(NamedTuple):
    by_cluster: list[list[str]]
    name_lengths: Sequence[int] = ()  # How many leading terms are strong enough for the name.
    # Each cluster's best term before any expansion, and the fraction of its documents with it.
    leading_terms: Sequence[tuple[str, float]] = ()
    has_omissions: bool = False  # Whether a term was omitted because it may be a name.
    withheld: frozenset[str] = frozenset()  # The case-folded words of those terms.


def find_key_terms(
    get_documents: Callable[[list[int]], list[str]], sample: StratifiedSample, reveal_names: bool
) -> KeyTerms:
    """Return each cluster's best terms, without those that repeat the words of a better one."""
    min_count = get_disclosure_threshold(len(sample.rows))
    sample = sample.draw_subsample(_SAMPLE_DOCUMENTS, _MIN_DOCUMENTS_PER_CLUSTER)
    texts = [clean_document(text[:_MAX_CHARACTERS]) for text in get_documents(sample.rows.tolist())]
    index = _TermIndex(texts, min_count, reveal_names)
    overall = sample.weights @ index.occurrences
    by_cluster, name_lengths, leading_terms = [], [], []
    for cluster in range(sample.k):
        rows = np.flatnonzero(sample.labels == cluster)
        members, fraction = index.occurrences[rows], sample.weights[rows].sum()
        counts, within = members.sum(axis=0), sample.weights[rows] @ members
        inside = (within / max(fraction, 1e-300)).round(12)
        scores = _score_terms(inside, (overall - within) / max(1 - fraction, 1e-9))
        scores *= index.preferences * (counts >= min_count) * index.is_collocation(rows)
        selected = _select_terms(index, scores, counts)
        by_cluster.append([index.format_term(term) for term in selected])
        sources = list(selected.values())[:_MAX_NAME_TERMS]
        name_lengths.append(int((scores[sources] >= _MIN_NAME_SCORE * scores[sources[:1]]).sum()))
        leading_terms.append(
            (index.format_term(sources[0]), float(inside[sources[0]])) if sources else ("", 0.0)
        )
    withheld = frozenset(index.withheld)
    return KeyTerms(by_cluster, name_lengths, leading_terms, bool(withheld), withheld)


class _TermIndex:
    """The terms of a collection, which are identified by their positions in `terms`."""

    def __init__(self, texts: Sequence[str], min_count: int, reveal_names: bool) -> None:
        self._texts, self._reveal_names = texts, reveal_names
        self.terms, self._frequencies = _index_terms(texts, min_count)
        self.occurrences = self._frequencies.sign()
        self._by_term = self.occurrences.tocsc()
        positions = {term: position for position, term in enumerate(self.terms)}
        self._end_words = np.array(
            [
                [positions.get(term[:1], position), positions.get(term[-1:], position)]
                for position, term in enumerate(self.terms)
            ],
            int,
        ).reshape(-1, 2)
        self.is_phrase = np.array([len(term) > 1 for term in self.terms], bool)
        is_usable = [
            term[-1] not in _ADJECTIVES and (len(term) > 1 or term[0] not in _WEAK_WORDS)
            for term in self.terms
        ]
        self.preferences = np.where(self.is_phrase, _PHRASE_BONUS, 1) * is_usable
        self.withheld: set[str] = set()
        self.is_disclosable = cache(self._is_disclosable)
        self.format_term = cache(
            lambda term: _restore_case(self.terms[term], self._get_contexts(term))
        )

    def is_collocation(self, rows: Ints) -> Bools:
        """Return whether each term is a word, or is commoner in `rows` than its words imply."""
        counts = self._frequencies[rows].sum(axis=0)
        word_count = sum(self._texts[row].count(" ") + 1 for row in rows.tolist())
        expected_counts = counts[self._end_words].prod(axis=1) / max(word_count, 1)
        return ~self.is_phrase | (counts >= _MIN_COLLOCATION_RATIO * expected_counts)

    def find_phrases(self, word: int) -> Ints:
        """Return the phrases that start or end with `word`."""
        return np.flatnonzero(self.is_phrase & (self._end_words == word).any(axis=1))

    def get_stems(self, term: int) -> set[str]:
        return {_stem_word(word) for word in self.terms[term] if word not in load_stop_words()}

    def are_variants(self, phrase: int, other: int) -> bool:
        """Return whether two phrases share two words, or are parts of one longer phrase."""
        fraction = np.isin(self._get_rows(phrase), self._get_rows(other)).mean()
        return len(self.get_stems(phrase) & self.get_stems(other)) > 1 or bool(fraction > 0.6)

    def _get_rows(self, term: int) -> Ints:
        return self._by_term.indices[self._by_term.indptr[term] : self._by_term.indptr[term + 1]]

    def _get_contexts(self, term: int) -> list[str]:
        rows = self._get_rows(term)
        return [self._texts[row] for row in rows[:: len(rows) // _MAX_CONTEXT_DOCUMENTS + 1]]

    def _is_disclosable(self, term: int) -> bool:
        words = (word for word in self.terms[term] if word not in load_stop_words())
        contexts = self._get_contexts(term)
        # In "Mark Brown" each word alone is ordinary, so a phrase is judged where it occurs.
        names = (
            [] if self._reveal_names else [w for w in words if not is_disclosable_term(w, contexts)]
        )
        self.withheld.update(names)
        return not names


def _select_terms(index: _TermIndex, scores: Floats, counts: Floats) -> dict[int, int]:
    """Return the best terms, each mapped to itself or to the word that it is an expansion of."""
    selected: dict[int, int] = {}
    used_stems: set[str] = set()

    def is_new(term: int) -> bool:
        return used_stems.isdisjoint(index.get_stems(term)) and index.is_disclosable(term)

    def list_phrases(word: int) -> list[int]:
        candidates = index.find_phrases(word)
        is_frequent = counts[candidates] >= _MIN_PHRASE_FRACTION * counts[word]
        candidates = candidates[is_frequent & (scores[candidates] > 0)]
        phrases: list[int] = []
        for phrase in candidates[np.argsort(-scores[candidates], kind="stable")].tolist():
            is_repeat = any(index.are_variants(phrase, other) for other in phrases)
            if len(phrases) < 2 and not is_repeat and is_new(phrase):
                phrases.append(phrase)
        return phrases

    def expand_word(word: int) -> list[int]:
        phrases, text = list_phrases(word), index.format_term(word)
        is_common = text.islower() or (text.isupper() and is_dictionary_word(text))
        coverages = np.cumsum(counts[phrases]) / counts[word]
        if not is_common:  # A proper noun is a topic by itself.
            return phrases[:1] if phrases and coverages[0] >= _MIN_SOLE_COVERAGE else [word]
        if phrases and coverages[-1] >= _MIN_PHRASE_COVERAGE:
            return phrases[: 1 if coverages[0] >= _MIN_SOLE_COVERAGE else 2]
        return [word]

    for term in np.argsort(-scores, kind="stable")[:_MAX_CANDIDATE_TERMS].tolist():
        if scores[term] <= 0 or len(selected) >= _MAX_TERMS:
            break
        if is_new(term):
            terms = [term] if index.is_phrase[term] else expand_word(term)
            selected |= dict.fromkeys(terms, term)
            used_stems.update(*map(index.get_stems, terms))
    items = list(selected.items())
    strong = [
        term for term, source in items if scores[source] >= _MIN_NAME_SCORE * scores[items[0][1]]
    ]
    if len(strong) == 1 and index.format_term(strong[0]).islower():
        # One common word is a poor name, so the phrases that it forms follow it.
        used_stems.clear()
        phrases = list_phrases(strong[0])
        used_stems.update(*map(index.get_stems, phrases))
        others = [item for item in items[1:] if is_new(item[0])]
        items[1:] = [(phrase, strong[0]) for phrase in phrases] + others
    return dict(items[:_MAX_TERMS])


def _score_terms(inside: Floats, outside: Floats) -> Floats:
    smoothing = 0.01  # A term that is rare everywhere must not have a large ratio.
    return inside * np.log((inside + smoothing) / (outside.clip(0) + smoothing))


def _index_terms(texts: Sequence[str], min_count: int) -> tuple[list[_Term], Any]:
    """Return the terms in `min_count` texts or more, and the count of each in each text."""
    from scipy.sparse import csr_array

    excluded = load_stop_words() | _FILLER_WORDS
    terms_by_text = [list(_generate_terms(text, excluded)) for text in texts]
    counts = Counter(chain.from_iterable(map(set, terms_by_text)))
    terms = sorted(term for term, count in counts.items() if count >= min_count)
    index_by_term = {term: index for index, term in enumerate(terms)}
    rows = [[index_by_term[t] for t in items if t in index_by_term] for items in terms_by_text]
    indices = np.array([index for row in rows for index in row], np.int32)
    ends = np.cumsum([0, *map(len, rows)])
    frequencies = csr_array((np.ones(len(indices)), indices, ends), (len(texts), len(terms)))
    frequencies.sum_duplicates()
    return terms, frequencies


def _generate_terms(text: str, excluded: frozenset[str]) -> Iterator[_Term]:
    """Yield the words of `text` and its runs of two or three that do not cross punctuation."""
    for segment in _SEGMENT_BOUNDARY.split(text.casefold()):
        words, bigrams = split_words(segment)
        words = [word for word in words if word not in _DETERMINERS]
        yield from ((bigram,) for bigram in bigrams)
        for index, word in enumerate(words):
            if word in excluded:
                continue
            yield (word,)
            second, third = (*words[index + 1 : index + 3], "", "")[:2]
            is_second_allowed = second and (second not in excluded or second in _PARTICLES)
            if is_second_allowed:
                yield word, second
            if third and third not in excluded and (is_second_allowed or second in _CONNECTORS):
                yield word, second, third


def _stem_word(word: str) -> str:
    """Return a key that most inflections share. Long words are compared by their start."""
    stem = re.sub(r"(?:ing|ed|es|s|e|y|ies|ied)$", "", word) if len(word) > 3 else word
    return (stem if len(stem) > 2 else word)[:6]


def _is_headline(line: str) -> bool:
    """Return whether most words are capitalized, so that a capital does not mark a name."""
    words = line.split()
    return sum(word[0].isupper() for word in words) > 0.6 * len(words)


def _restore_case(term: _Term, contexts: Sequence[str]) -> str:
    """Return the term as the documents write it: in lower case, unless they seldom do."""
    separator = rf"[ -]+(?:(?:{'|'.join(_DETERMINERS)}) +)?"
    pattern = re.compile(rf"(?<!\w){separator.join(map(re.escape, term))}(?!\w)", re.IGNORECASE)
    lines = (line for text in contexts for line in text.splitlines())
    matches = [
        match for line in lines if not _is_headline(line) for match in pattern.finditer(line)
    ]
    # A capital at the start of a sentence says nothing about the word.
    forms = Counter(
        " ".join(match[0].split())
        for match in matches
        if match[0] != match[0].capitalize()
        or re.search(r"[a-z,] $", match.string[: match.start()][-2:])
    )
    lowercase_forms = [form for form, _ in forms.most_common() if form == form.lower()]
    # Hurried writers do not capitalize product names.
    min_fraction = 0.6 if all(map(is_dictionary_word, term)) else 0.8
    if sum(forms[form] for form in lowercase_forms) >= min_fraction * forms.total():
        return lowercase_forms[0] if lowercase_forms else " ".join(term)
    return next(form for form, _ in forms.most_common() if form != form.lower())
