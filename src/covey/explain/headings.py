"""A column heading as a noun phrase: "NumWebVisitsMonth" is "web visits per month"."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from covey.explain.survey_questions import lowercase_first_word, shorten_question
from covey.table.disclosure.lexicon import WordClass, classify_word

MAX_TITLE_LENGTH = 44
_MAX_ACRONYM_LENGTH, _MIN_SENTENCE_WORDS = 4, 4
_MAX_EXAMINED_WORDS, _MIN_DICTIONARY_FRACTION = 40, 0.6
_UNIT_SUFFIX = re.compile(
    r"(?<=[\w)])\s*[(\[]([^()\[\]]*)[)\]]$|_([mck]m|k?g|usd|eur|gbp)$", re.IGNORECASE
)
_UNIT = re.compile(
    r"[mckµu]?(?:m|g|l|mol|s)[23²³]?(?:/\w+)?|k?[$€£]|%|°[cf]|usd|eur|gbp|lbs?|mph|km/h|kwh|mmhg"
    r"|bpm|ppm|i?u/l|(?:year|month|week|day|hour|minute|second|mile|dollar|euro|pound)s",
    re.IGNORECASE,
)
# Underscores, dots between words, and camel case. A word must precede or follow a capital, which
# keeps pH, eGFR, NOx and HbA1c whole.
_WORD_BOUNDARY = re.compile(
    r"[\s_]+|(?<=[^\W\d]{2})\.(?=[^\W\d]{2})|(?<=[a-z]{2})(?=[A-Z][A-Za-z])"
    r"|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|(?<=[A-Z][a-z])(?<!Mc)(?=[A-Z][a-z]{2})"
)
_ABBREVIATIONS = dict(
    pair.split("=")
    for pair in (  # noqa: SIM905
        "acct=account amt=amount avg=average bal=balance cmp=campaign cnt=count cust=customer "
        "dept=department dist=distance dt=date freq=frequency hrs=hours idx=index mins=minutes "
        "mnth=month mth=month pct=percent prods=products pymt=payment qty=quantity tot=total "
        "trx=transactions txn=transaction txns=transactions wk=week wks=weeks yr=year yrs=years"
    ).split()
)
_COUNT_PREFIXES = {"n", "num", "nb", "nbr", "nr", "number", "count", "#"}
_COUNTED_NOUNS = {
    *("households", "rooms", "bedrooms", "bathrooms", "floors", "children", "employees"),
    *("orders", "purchases", "transactions", "calls", "sessions", "logins", "clicks"),
}
_STATISTICS = {"mean", "median", "average", "min", "max", "worst", "total"}
_PERIODS = {"hour", "day", "week", "month", "quarter", "year"}
_PREPOSITIONS = {"per", "a", "each", "last", "this", "past", "first", "of", "in", "by", "the"}


class Title(NamedTuple):
    text: str
    unit: str = ""
    is_count: bool = False  # Whether `text` is what the column counts, as in "web visits".
    is_spend_share: bool = False  # A fraction of a customer's spend, from `pivot`.


def tidy_heading(heading: str, lowercases_single_word: bool = True) -> Title:
    """Split `heading` into lower-case words, expand abbreviations and remove the unit.

    Acronyms and identifiers, such as BMI and Cd8a, are unchanged.
    """
    text, unit = _split_unit(shorten_question(heading))
    if len(text.split()) >= _MIN_SENTENCE_WORDS and not text.istitle() and not text.isupper():
        return _build_title(lowercase_first_word(text).split(), unit)
    if re.fullmatch(r"[A-Za-z]?\d+(?:_\d+)+", text):  # A code such as Q5_1.
        return Title(text, unit)
    words = [word for word in _WORD_BOUNDARY.split(text) if word]
    if len(words) < 2:
        word = words[0] if words else heading
        word = _lowercase_word(word, False) if lowercases_single_word else word
        return Title(word, unit, is_count=word in _COUNTED_NOUNS)
    is_uppercase = text.isupper()
    words = [_expand_abbreviation(word) or _lowercase_word(word, is_uppercase) for word in words]
    return _build_title(_reorder_words(words), unit)


def tidy_label(label: str) -> Title:
    """Return the title for a data dictionary's `label`, whose words are kept as they are."""
    text, unit = _split_unit(shorten_question(label))
    return _build_title(lowercase_first_word(text).split(), unit)


def shorten_heading(heading: str) -> str:
    """Return `heading`, or its title if it is too long for a list, as a survey question is."""
    if len(heading) <= MAX_TITLE_LENGTH and not ("?" in heading and len(heading.split()) > 3):
        return heading
    return truncate_words(tidy_heading(heading).text, MAX_TITLE_LENGTH)


def are_dictionary_words(headings: Sequence[str]) -> bool:
    """Return whether the capitalized one-word headings are words, unlike gene symbols."""
    words = [heading for heading in headings if heading.istitle() and heading.isalpha()]
    words = words[:: len(words) // _MAX_EXAMINED_WORDS + 1]
    return sum(map(is_dictionary_word, words)) >= _MIN_DICTIONARY_FRACTION * len(words)


def truncate_words(text: str, max_length: int) -> str:
    """Cut `text` to `max_length` characters, between words if it has several."""
    if len(text) <= max_length:
        return text
    prefix = text[:max_length].rpartition(" ")[0]
    return (prefix if len(prefix) > max_length // 2 else text[: max_length - 1]).rstrip(" ,") + "…"


def _split_unit(heading: str) -> tuple[str, str]:
    """Remove a parenthesized suffix, and return it too if it is a unit."""
    text, unit = heading, ""
    if match := _UNIT_SUFFIX.search(heading):
        text, unit = heading[: match.start()], (match[1] or match[2] or "").strip()
    if re.fullmatch(r"\([^()]+\)", text):
        text = text[1:-1]
    return text, unit if _UNIT.fullmatch(unit) else ""


def is_dictionary_word(word: str) -> bool:
    word_class = classify_word(word)
    return word_class is WordClass.ORDINARY or word_class.is_ambiguous


def _expand_abbreviation(word: str) -> str:
    """Return "campaign 3" for "Cmp3", or "" if `word` is not a known abbreviation."""
    letters = word.rstrip("0123456789")
    expansion = _ABBREVIATIONS.get(letters.lower(), "")
    return expansion and f"{expansion} {word[len(letters) :]}".rstrip()


def _lowercase_word(word: str, is_uppercase_heading: bool) -> str:
    if word.isupper():
        min_length = 2 if is_uppercase_heading else _MAX_ACRONYM_LENGTH + 1
        is_word = word.isalpha() and len(word) >= min_length and is_dictionary_word(word)
        return word.lower() if is_word else word
    is_capitalized = word.istitle() and not any(map(str.isdigit, word))
    return word.lower() if is_capitalized else word


def _reorder_words(words: list[str]) -> list[str]:
    first, *rest = words
    if first.lower() == "mnt":
        return ["total", "spend"] if rest == ["total"] else ["spend", "on", *rest]
    if first in ("year", "date") and rest in (["birth"], ["of", "birth"]):
        return ["birth", first]
    if words[:2] == ["no", "of"]:
        return ["number", *rest]
    if first == "date" and len(rest) == 1 and not rest[0].endswith(("ed", "built", "sold")):
        return [*rest, first]
    if words[-1] in _STATISTICS and first not in _STATISTICS:
        return [words[-1], *words[:-1]]
    if first in _COUNT_PREFIXES and len(rest) > 1 and rest[-1] in _PERIODS:
        return words if rest[-2] in _PREPOSITIONS else [*words[:-1], "per", words[-1]]
    return words


def _build_title(words: list[str], unit: str) -> Title:
    has_count_prefix = len(words) > 1 and words[0].lower() in _COUNT_PREFIXES
    counted = words[2 if words[1:2] == ["of"] and len(words) > 2 else 1 :]
    # "Few" and "many" require a plural.
    if has_count_prefix and any(re.search(r"[^s]s$|children|people", word) for word in counted):
        return Title(" ".join(counted), unit, is_count=True)
    if has_count_prefix and words[0] in ("num", "nb", "nbr", "nr"):
        words = ["number", *words[1:]]
    return Title(" ".join(words), unit)
