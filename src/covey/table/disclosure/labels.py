"""Which labels of a categorical column may be shown. A label in doubt is not."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from covey.io.text_normalization import FALSE_TOKENS, TRUE_TOKENS, normalize_label
from covey.table.disclosure.lexicon import WORD_PATTERN, WordClass, classify_word, is_login
from covey.table.inference.pii import is_non_person_header, may_be_person_header

_MAX_CODE_LENGTH, _MAX_ACRONYM_LENGTH = 3, 5
_MIN_NAME_FRACTION = 0.6  # Of the labels, to overrule a header such as `region`.
_MIN_ORDINARY_FRACTION = 0.2  # Of the labels, to read ambiguous ones as words.
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_HAN_NAME = re.compile(r"[\u3400-\u9fff\uac00-\ud7a3]{2,4}")
_TITLES = frozenset({"mr", "mrs", "ms", "miss", "dr", "prof", "herr", "frau", "mme"})
_NON_NAME_CLASSES = (WordClass.ORDINARY, WordClass.UNKNOWN)


class _LabelClass(Enum):
    ORDINARY = auto()
    CODE = auto()  # B2, EU: or initials, under a header that denotes a person.
    AMBIGUOUS = auto()  # Rose, Mark Brown
    UNKNOWN = auto()
    NAME = auto()
    FULL_NAME = auto()


def find_disclosable_labels(column_name: str, labels: Sequence[str]) -> list[bool]:
    """Return whether each label is recognized as something other than a person's name."""
    classes = [_classify_label(label) for label in labels]

    def get_fraction(*selected: _LabelClass) -> float:
        return sum(label_class in selected for label_class in classes) / max(len(classes), 1)

    name_fraction = get_fraction(_LabelClass.NAME, _LabelClass.FULL_NAME)
    if is_non_person_header(column_name) and name_fraction < _MIN_NAME_FRACTION:
        return [label_class is not _LabelClass.FULL_NAME for label_class in classes]
    doubtful_fraction = name_fraction + get_fraction(_LabelClass.UNKNOWN)
    disclosable = {_LabelClass.ORDINARY, _LabelClass.CODE}
    if may_be_person_header(column_name):
        disclosable = {_LabelClass.ORDINARY}
    elif name_fraction < _MIN_ORDINARY_FRACTION <= get_fraction(*disclosable):
        disclosable.add(_LabelClass.AMBIGUOUS)
    if doubtful_fraction > 0.5:  # Among names, Sunny or Tiger is one too.
        disclosable = set()
    return [label_class in disclosable for label_class in classes]


def _classify_label(label: str) -> _LabelClass:
    words = WORD_PATTERN.findall(_CAMEL_CASE_BOUNDARY.sub(" ", label))
    if not words or normalize_label(label) in TRUE_TOKENS | FALSE_TOKENS:
        return _LabelClass.ORDINARY
    if all(len(word) == 1 and word.isascii() for word in words):
        return _LabelClass.CODE
    if len(words) > 1 and classify_word(label) is WordClass.ORDINARY:
        return _LabelClass.ORDINARY  # A place, such as Sri Lanka.
    if len(words) > 1 and _is_full_name(words):
        return _LabelClass.FULL_NAME
    classes = set(map(_classify_label_word, words))
    for label_class in (_LabelClass.FULL_NAME, _LabelClass.NAME, _LabelClass.UNKNOWN):
        if label_class in classes:
            return label_class
    if label.isupper() and any(map(str.isdigit, label)):
        return _LabelClass.CODE
    if _LabelClass.AMBIGUOUS in classes and (
        _LabelClass.ORDINARY not in classes
        or (label.istitle() and classify_word(words[0]) is WordClass.WORD_OR_GIVEN_NAME)
    ):
        return _LabelClass.AMBIGUOUS
    return _LabelClass.ORDINARY if _LabelClass.ORDINARY in classes else _LabelClass.CODE


def _is_full_name(words: list[str]) -> bool:
    """Match John Smith, Smith John and Dr Zorn, but not Douglas Fir or San Antonio."""
    classes = list(map(classify_word, words))
    if words[0].casefold() in _TITLES:
        return True
    return (
        WordClass.ORDINARY not in (classes[0], classes[-1])
        and not classes[0].is_ambiguous
        and WordClass.GIVEN_NAME in classes
    )


def _classify_label_word(word: str) -> _LabelClass:
    word_class = classify_word(word)
    if word.isascii() and len(word) <= 2:
        is_name = word.istitle() and len(word) == 2 and word_class.is_name  # Li, Wu
        return _LabelClass.AMBIGUOUS if is_name else _LabelClass.CODE
    if word_class.is_name:
        return _LabelClass.NAME
    if word_class is not WordClass.UNKNOWN:
        return _LabelClass.AMBIGUOUS if word_class.is_ambiguous else _LabelClass.ORDINARY
    if _HAN_NAME.fullmatch(word):  # Written without a space after the family name.
        if len(word) == 4 and {classify_word(word[:2]), classify_word(word[2:])} == {
            WordClass.ORDINARY
        }:
            return _LabelClass.ORDINARY
        if any(classify_word(word[:stop]) not in _NON_NAME_CLASSES for stop in (1, 2)):
            return _LabelClass.NAME
    if is_login(word):
        return _LabelClass.NAME
    max_length = _MAX_ACRONYM_LENGTH if word.isupper() else _MAX_CODE_LENGTH * (not word.istitle())
    return _LabelClass.CODE if word.isascii() and len(word) <= max_length else _LabelClass.UNKNOWN
