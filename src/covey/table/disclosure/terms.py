"""Which words of a text column may be shown as key terms. A word in doubt is not."""

import re
import unicodedata
from collections.abc import Sequence

from covey.table.disclosure.lexicon import WordClass, classify_word, is_login

_MAX_ACRONYM_LENGTH = 4
_MIN_LOWERCASE_FRACTION = 0.2
_MIN_THING_FRACTION, _MIN_THING_COUNT, _MAX_NAME_FRACTION_OF_THING = 0.15, 4, 0.1
# "In Haskell" is said of things and places. The group is the preceding word.
_THING_INTRODUCER = re.compile(r"(\w*)\W*\b(?:in|inside) $", re.IGNORECASE)
# What precedes a person, as in "confidence in Ann", "loop in Ann" and "ask Ann".
_PERSON_INTRODUCER = re.compile(
    r"\b(?:(?:confid|trust|faith|belie|interest|disappoint|pride|hope|doubt|potential|invest).*"
    r"|(?:loop|bring|brought|call|cc|cop[yi]|pull|rope|check|sign|log|fill|sw[eo][ar]|vot)\w*) in $"
    r"|\b(?:ask(?:ed)?|tell|told|met|meet|thank|contact|(?:talk|sp[eo]a?k)\w* (?:to|with)) $",
    re.IGNORECASE,
)
_PERSONAL_PRONOUN = re.compile(r"\b(?:he|she|him|her|his|who)\b", re.IGNORECASE)
# Greetings, sign-offs and titles, which a name follows.
_NAME_INTRODUCERS = frozenset(
    re.findall(
        r"\w+",
        "hi hello hey dear thanks regards sincerely cheers signed mr mrs ms dr prof "
        "hallo herr frau liebe lieber bonjour cordialement hola saludos",
    )
)


def is_disclosable_term(term: str, documents: Sequence[str]) -> bool:
    """Test whether `term` is not a person's name, given some `documents` that contain it.

    The lexicon decides for words that it lists as names. For the others, so does their use: a name
    is capitalized, or is next to a greeting or another name. A listed name is still shown if it is
    used as the name of a thing or a place, as in "sorting in Haskell".
    """
    word_class = classify_word(term)
    pattern = re.compile(rf"(?<!\w){re.escape(term)}(?!\w)", re.IGNORECASE)
    texts = (unicodedata.normalize("NFKC", document) for document in documents)
    matches = [match for text in texts if (match := pattern.search(text))]
    if word_class.is_name or (word_class is WordClass.UNKNOWN and is_login(term)):
        return _is_used_as_thing(matches, word_class)
    if term == term.upper() or not matches:  # The script has no letter case.
        return word_class is WordClass.ORDINARY and not _is_mostly_in_names(matches, word_class)
    if _is_mostly_in_names(matches, word_class):
        return False
    if word_class is WordClass.ORDINARY or _is_used_as_thing(matches, word_class):
        return True
    if word_class is WordClass.UNKNOWN:
        # Case is evidence only in a document that uses both cases.
        matches = [m for m in matches if not (m.string.islower() or m.string.isupper())]
    common_count = sum(
        match[0].islower()
        or (word_class is WordClass.UNKNOWN and (_is_acronym(match[0]) or _is_compound(match[0])))
        for match in matches
    )
    return common_count > _MIN_LOWERCASE_FRACTION * len(matches)


def _is_used_as_thing(matches: list[re.Match[str]], word_class: WordClass) -> bool:
    """Test whether a word often follows "in", and hardly ever refers to a person.

    The preceding words must vary, since no list has every idiom that takes a person.
    """
    things = [match for match in matches if not _refers_to_person(match, word_class)]
    if len(matches) - len(things) > _MAX_NAME_FRACTION_OF_THING * len(matches):
        return False
    words = [word for match in things if (word := _find_word_before_introducer(match)) is not None]
    return len(set(words)) >= _MIN_THING_COUNT and len(words) >= _MIN_THING_FRACTION * len(matches)


def _find_word_before_introducer(match: re.Match[str]) -> str | None:
    """Return "sort" for "sort in Haskell", or None if no thing introducer precedes `match`."""
    before = _THING_INTRODUCER.search(_get_text_before(match))
    # In "in Smith trial" and "in Smith-Jones", the preposition belongs to the next word.
    is_modifier = re.match(r"[ -][^\W\d]", match.string[match.end() : match.end() + 2])
    return before[1].casefold() if before and not is_modifier else None


def _refers_to_person(match: re.Match[str], word_class: WordClass) -> bool:
    return bool(
        match.string.startswith(("'s", "\u2019s"), match.end())
        or _PERSON_INTRODUCER.search(_get_text_before(match))
        or _PERSONAL_PRONOUN.search(match.string[match.end() : match.end() + 60])
        or _is_in_name(match, word_class)
    )


def _get_text_before(match: re.Match[str]) -> str:
    return match.string[max(match.start() - 30, 0) : match.start()]


def _is_compound(word: str) -> bool:
    """Match SharePoint, but not DeShawn or MaryAnn."""
    parts = re.fullmatch(r"([A-Z][a-z]{3,})([A-Z][a-z]{3,})", word)
    return parts is not None and classify_word(parts[1]) is WordClass.ORDINARY


def _is_acronym(word: str) -> bool:
    return word.isupper() and len(word) <= _MAX_ACRONYM_LENGTH


def _is_mostly_in_names(matches: list[re.Match[str]], word_class: WordClass) -> bool:
    return 2 * sum(_is_in_name(match, word_class) for match in matches) > len(matches)


def _is_in_name(match: re.Match[str], word_class: WordClass) -> bool:
    """Test whether the adjacent words make the matched word part of a name."""
    if word_class is WordClass.ORDINARY and match[0].islower():
        return False
    before = re.search(r"(\w+)(\W{1,4})$", _get_text_before(match))
    after = re.match(r" (\w+)", match.string[match.end() : match.end() + 30])
    if before and before[2] == " ":
        previous_class = classify_word(before[1])
        if previous_class is WordClass.GIVEN_NAME or (
            previous_class is WordClass.WORD_OR_GIVEN_NAME and word_class is not WordClass.ORDINARY
        ):
            return True
    if word_class is WordClass.ORDINARY:
        return False
    return bool(
        (before and before[1].casefold() in _NAME_INTRODUCERS)
        or (after and classify_word(after[1]).is_name)
    )
