"""The order of the answers on a rating scale, and the answers that are not on it.

An answer is scored from its parts, so that "eher nicht wichtig" needs no entry of its own: a stem
gives the sign, an adverb the strength, and a negation reverses the sign.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from covey.io.text_normalization import fold_accents
from covey.table.inference import rating_vocabulary as vocabulary

_MAX_ANSWER_LENGTH, _MAX_PHRASE_WORDS, _MAX_SCALE_POINTS = 80, 4, 15
_STEM_STRENGTH, _MAX_STRENGTH = 2, 4
_WORD = re.compile(r"[^\W\d_]+")
_PARENTHESIS = re.compile(r"\([^()]*\)")
# "3", "1 - Not at all", "10 (Extremely likely)" or "Agree (4)".
_NUMBERED_ANSWER = re.compile(
    r"\(?(?P<leading>[-+]?\d\d?)\)?(?:(?P<mark>\s*[-=:.(\u2013]\s*)|\s+|$)(?P<after>\D*)"
    r"|(?P<before>\D+?)[\s(]+(?P<trailing>\d\d?)\)?"
)
_RATE = re.compile(
    r"(?P<bound>less than |more than )?(?:about |around |at least )?"
    r"(?:(?P<count>once|twice|a few|a couple(?: of)?|several|multiple|many|\d+)"
    r"(?: ?(?:-|\u2013|to|or) ?(?:\d+|twice|more)|\+)?(?: times?| days?)? (?:a|per|every|each)"
    r"|every|almost every) (?P<span>few |two |other |\d )?(?P<unit>day|week|month|year)s?"
    r"(?: or (?:more|less)(?: often)?)?"
)
_UNITS_PER_YEAR = {"day": 365, "week": 52, "month": 12, "year": 1}
_COUNTS = {"once": 1, "twice": 2, "two": 2, "other": 2, "a couple": 2, "a couple of": 2}
_VAGUE_COUNTS = {"a few": 3, "few": 3, "several": 3.5, "multiple": 3.5, "many": 3.8}


class _Role(Enum):
    STEM = auto()
    DEGREE = auto()
    NEGATION = auto()
    FULL_NEGATION = auto()
    WEAK_NEGATION = auto()
    MIDPOINT = auto()
    FILLER = auto()
    FREQUENCY = auto()
    ALMOST = auto()


class _Term(NamedTuple):
    role: _Role
    value: float = 0
    topic: str = ""


class _Lexicon:
    """Terms by phrase. An earlier entry for a phrase takes precedence."""

    def __init__(self, entries: Sequence[tuple[str, _Term]]) -> None:
        self._terms = {
            phrase: term for phrases, term in reversed(entries) for phrase in phrases.split()
        }
        self._prefixes = tuple(phrase[:-1] for phrase in self._terms if phrase.endswith("*"))

    def parse_terms(self, answer: str) -> list[_Term] | None:
        """Return the terms of `answer` without fillers, or None if it has an unknown word."""
        words, terms = _split_words(answer), []
        while words:
            for length in range(min(len(words), _MAX_PHRASE_WORDS), 0, -1):
                if term := self._terms.get("_".join(words[:length])):
                    break
            else:
                if not words[0].startswith(self._prefixes):
                    return None
                term = self._terms[next(filter(words[0].startswith, self._prefixes)) + "*"]
            words = words[length:]
            terms += [term] * (term.role is not _Role.FILLER)
        return terms


def sort_rating_scale(answers: Sequence[str]) -> list[str] | None:
    """Return `answers` in ascending order, or None if they do not all lie on one scale."""
    if len(answers) > _MAX_SCALE_POINTS or any(len(a) > _MAX_ANSWER_LENGTH for a in answers):
        return None
    scores = _score_numbered_answers(answers) or _score_worded_answers(answers)
    return [answer for _, answer in sorted(zip(scores, answers, strict=True))] if scores else None


def is_nonresponse(answer: str) -> bool:
    """Test for an answer such as "Don't know", "9 - Refused" or "Keine Angabe / weiß nicht"."""
    if len(answer) > _MAX_ANSWER_LENGTH:
        return False
    if answer.strip() == "-99":  # Qualtrics' code for a question that was seen but not answered.
        return True
    parts = (answer, re.split(r"/| - |,| or ", answer.lstrip("0123456789-=:. "))[0])
    phrases = ("_".join(_split_words(part)) for part in parts)
    return any(re.sub("^(i_[dm]|i|ich|je|ik)_", "", p) in _load_nonresponses() for p in phrases)


def has_anchored_numbers(cells: Sequence[str]) -> bool:
    """Test for a numeric scale in which some points also have a label: "1 - Poor", "2", "3"."""
    distinct = set(cells)
    if len(distinct) > _MAX_SCALE_POINTS or not _WORD.search("".join(distinct)):
        return False
    answers = [cell.strip() for cell in distinct if not is_nonresponse(cell)]
    return any(map(_WORD.search, answers)) and bool(_score_numbered_answers(answers))


def _split_words(answer: str) -> list[str]:
    return _WORD.findall(fold_accents(_PARENTHESIS.sub(" ", answer)))


def _score_numbered_answers(answers: Sequence[str]) -> list[float] | None:
    matches = [match for answer in answers if (match := _NUMBERED_ANSWER.fullmatch(answer))]
    numbers = [float(match["leading"] or match["trailing"]) for match in matches]
    if len({*numbers}) < len(answers):
        return None
    labeled = [match for match in matches if match["after"] or match["before"]]
    labels = [(match["after"] or match["before"]).strip(" )") for match in labeled]
    # Codes of categories are all labeled too, and "2 rooms" is a quantity.
    are_anchors = len(labeled) < len(answers) and all(match["mark"] for match in labeled)
    return numbers if labels and (are_anchors or _score_worded_answers(labels)) else None


def _score_worded_answers(answers: Sequence[str]) -> list[float] | None:
    scorers: list[Callable[[str], tuple[float, str] | None]]
    scorers = [_score_frequency, _score_rate, _score_opinion]
    for score_answer in scorers:
        results = []
        for answer in answers:
            if not (result := score_answer(answer) or score_answer(answer.partition("/")[0])):
                break
            results.append(result)
        else:
            scores, topics = [score for score, _ in results], {topic for _, topic in results}
            if len(topics - {""}) <= 1:
                # "Slightly important" is below a midpoint, whereas "slightly agree" is above it.
                is_unipolar = "importance" in topics
                return [s - 1 if is_unipolar and 0 < s < 1 else s for s in scores]
    return None


def _score_opinion(answer: str) -> tuple[float, str] | None:
    """Return the score from -4 to 4 and the topic of an answer such as "not very likely"."""
    if not (terms := _load_opinion_lexicon().parse_terms(answer)):
        return None
    roles = [term.role for term in terms]
    stems = [term for term in terms if term.role is _Role.STEM]
    degrees = [term.value for term in terms if term.role is _Role.DEGREE]
    topic = stems[0].topic if stems else ""
    if _Role.MIDPOINT in roles or len(stems) > 1:
        return 0, topic
    if _Role.FULL_NEGATION in roles:
        return -_MAX_STRENGTH, topic
    if roles == [_Role.NEGATION]:
        return None
    sign = stems[0].value if stems else 1
    strength = max(degrees, key=lambda degree: abs(degree - _STEM_STRENGTH), default=_STEM_STRENGTH)
    if _Role.WEAK_NEGATION in roles:
        return -0.75 * sign * strength, topic
    if _Role.NEGATION not in roles:
        return sign * strength, topic
    is_understatement = roles[roles.index(_Role.NEGATION) + 1 :][:1] == [_Role.DEGREE]
    return -sign * (1 if is_understatement else strength), topic


def _score_frequency(answer: str) -> tuple[float, str] | None:
    terms = _load_frequency_lexicon().parse_terms(answer)
    if not terms or terms[-1].role is not _Role.FREQUENCY:
        return None
    score = terms[-1].value
    for role, value, _ in terms[:-1]:
        score *= {_Role.ALMOST: 0.9, _Role.DEGREE: 0.5 + value / 4, _Role.NEGATION: -0.6}.get(
            role, 1
        )
    return score, ""


def _score_rate(answer: str) -> tuple[float, str] | None:
    """Return the occurrences per year of an answer such as "weekly" or "2-3 times a month"."""
    text = " ".join(answer.casefold().split())
    if match := _RATE.fullmatch(text):
        count, span = (_parse_count(match[name] or "once") for name in ("count", "span"))
        factor = {"less than ": 0.7, "more than ": 1.3}.get(match["bound"], 1)
        factor *= 0.9 if text.startswith("almost") else 1
        return factor * count / span * _UNITS_PER_YEAR[match["unit"]], ""
    if text in ("less often", "less frequently", "seltener", "moins souvent"):
        return 0.1, ""
    if (frequency := _score_frequency(answer)) and frequency[0] < -1:  # Never, or rarely.
        return (frequency[0] + _MAX_STRENGTH) / 10, ""
    rate = _load_rates().get("_".join(_split_words(answer)))
    return (rate, "") if rate else None


def _parse_count(text: str) -> float:
    text = text.strip()
    return max(float(text), 0.01) if text.isdigit() else (_COUNTS | _VAGUE_COUNTS)[text]


def _list_entries(role: _Role, phrases: Mapping[float, str]) -> list[tuple[str, _Term]]:
    return [(text, _Term(role, value)) for value, text in phrases.items()]


@cache
def _load_opinion_lexicon() -> _Lexicon:
    stems = [
        (phrases, _Term(_Role.STEM, sign, topic))
        for topic, sides in vocabulary.STEMS.items()
        for sign, phrases in zip((1, -1), sides, strict=True)
    ]
    return _Lexicon(
        [
            *stems,
            *_list_entries(_Role.DEGREE, vocabulary.DEGREES),
            (vocabulary.NEGATIONS, _Term(_Role.NEGATION)),
            (vocabulary.FULL_NEGATIONS, _Term(_Role.FULL_NEGATION)),
            (vocabulary.WEAK_NEGATIONS, _Term(_Role.WEAK_NEGATION)),
            (vocabulary.MIDPOINTS, _Term(_Role.MIDPOINT)),
            (vocabulary.FILLERS, _Term(_Role.FILLER)),
        ]
    )


@cache
def _load_frequency_lexicon() -> _Lexicon:
    return _Lexicon(
        [
            *_list_entries(_Role.FREQUENCY, vocabulary.FREQUENCIES),
            *_list_entries(_Role.DEGREE, vocabulary.DEGREES),
            (vocabulary.ALMOST, _Term(_Role.ALMOST)),
            (vocabulary.NEGATIONS, _Term(_Role.NEGATION)),
        ]
    )


@cache
def _load_rates() -> dict[str, float]:
    return {phrase: rate for rate, text in vocabulary.RATES.items() for phrase in text.split()}


@cache
def _load_nonresponses() -> frozenset[str]:
    return frozenset(vocabulary.NONRESPONSES.split())
