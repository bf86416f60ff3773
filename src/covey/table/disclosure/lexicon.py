"""A multilingual lexicon that tells ordinary words from personal names.

A list of names cannot be complete, so callers show only what is listed as ordinary: a frequent name
is listed as a name, and a rare one is not listed at all. NOTICE credits the sources.
"""

import gzip
import re
from bisect import bisect_left
from enum import Enum
from functools import cache, lru_cache
from pathlib import Path

from covey.io.text_normalization import fold_accents

LEXICON_PATH = Path(__file__).with_name("lexicon.txt.gz")  # Sorted lines of key, tab and class.
# Letters, and the Latin, Arabic, Indic and Thai combining marks, which \w does not match.
WORD_PATTERN = re.compile(r"(?:[^\W\d_]|[\u0300-\u036f\u064b-\u065f\u0900-\u0e4e])+")
_MIN_LOGIN_NAME_LENGTH = 4


class WordClass(Enum):
    """What a word can denote. The value is its code in the lexicon file."""

    ORDINARY = "o"  # A dictionary word or a place.
    WORD_OR_GIVEN_NAME = "a"  # Mark, Rose
    WORD_OR_FAMILY_NAME = "b"  # Brown, West
    GIVEN_NAME = "g"
    FAMILY_NAME = "f"
    UNKNOWN = ""

    @property
    def is_name(self) -> bool:
        return self in (WordClass.GIVEN_NAME, WordClass.FAMILY_NAME)

    @property
    def is_ambiguous(self) -> bool:
        return self in (WordClass.WORD_OR_GIVEN_NAME, WordClass.WORD_OR_FAMILY_NAME)


def build_key(text: str) -> str:
    """Return the words of `text`, case-folded, without accents, and separated by spaces."""
    return " ".join(WORD_PATTERN.findall(fold_accents(text)))


@lru_cache(maxsize=4096)
def classify_word(text: str) -> WordClass:
    """Look up a word or a place name, by binary search over byte offsets."""
    data, prefix = _load_lexicon(), build_key(text).encode() + b"\t"

    def get_line(offset: int) -> bytes:
        return data[data.rfind(b"\n", 0, offset) + 1 : data.index(b"\n", offset)]

    line = get_line(bisect_left(range(len(data) - 1), prefix, key=get_line))
    return WordClass(line.removeprefix(prefix).decode() if line.startswith(prefix) else "")


def is_login(word: str) -> bool:
    """Test an unknown word for a name joined to an initial or a name: jsmith, annasmith."""

    def is_name(part: str) -> bool:
        return len(part) >= _MIN_LOGIN_NAME_LENGTH and classify_word(part).is_name

    if len(word) > _MIN_LOGIN_NAME_LENGTH and classify_word(word[1:]).is_ambiguous:
        return True
    return (
        is_name(word[1:])
        or is_name(word[:-1])
        or any(is_name(word[:index]) and is_name(word[index:]) for index in range(len(word[:20])))
    )


@cache
def _load_lexicon() -> bytes:
    """Return the file unparsed: building a set of its entries would take ten times as long."""
    return gzip.decompress(LEXICON_PATH.read_bytes())
