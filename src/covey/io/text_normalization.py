"""Missing-value tokens, and the normalization of labels and column names."""

import re
import unicodedata
from collections.abc import Collection
from difflib import get_close_matches
from functools import lru_cache
from math import isfinite, nan
from string import ascii_lowercase

from covey.errors import MissingColumnError
from covey.utils.formatting import format_list

# Missing values in any column, in the form that `normalize_label` returns.
MISSING_TOKENS = frozenset(
    {"", "?", "-", "--", "\u2013", "\u2014", ".", "..", "...", "na", "n/a", "n.a", "nan", "nat"}
    | {"null", "\\n", "<na>", "(null)", "(blank)", "missing", "unknown", "not available"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
# Missing values in number and date columns. In a categorical column, "none" is a valid label.
NUMERIC_MISSING_TOKENS = (
    MISSING_TOKENS
    | {"none", "nil", "n.d", "nd", "undefined", "not applicable", "*", ":"}
    | {"0000-00-00", "0000-00-00 00:00:00", *(f".{letter}" for letter in ascii_lowercase)}
)

TRUE_TOKENS, FALSE_TOKENS = (
    frozenset({"yes", "y", "true", "t", "1"}),
    frozenset({"no", "n", "false", "f", "0"}),
)

WHITESPACE = " \t\r\n\u00a0\u202f\u2009"

_ASCII_PUNCTUATION = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----", "\u200b\ufeff"
)
_ACCENT = re.compile("[\u0300-\u036f]")
_INTEGRAL_DECIMAL = re.compile(r"(-?\d+)[.,]0{1,2}")
_NAME_WORDS = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[^\W\d_][^\W\dA-Z_]*|\d+|#")


def normalize_text(text: str) -> str:
    """Apply NFC normalization, remove NUL characters and collapse whitespace."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def normalize_label(text: str, cased: bool = False) -> str:
    """Return the key that variants of a label share: "Web", " web." and "WEB"; "2" and "2.0"."""
    if text.isascii() and text.isalnum():
        return text if cased else text.lower()
    key = normalize_text(unicodedata.normalize("NFKC", text))
    key = key if cased else key.casefold()
    key = key if key.isascii() else key.translate(_ASCII_PUNCTUATION)
    if integer_match := _INTEGRAL_DECIMAL.fullmatch(key):
        return integer_match[1]
    return key.removesuffix(".") if key[-2:-1].isalpha() else key


def fold_accents(text: str) -> str:
    """Return `text` case-folded and without accents."""
    text = text.casefold()
    return text if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", text))


@lru_cache(maxsize=64)
def tokenize_name(name: str) -> tuple[str, ...]:
    """Split a column name into lowercase words: "CustomerID" gives ("customer", "id")."""
    return tuple(map(str.lower, _NAME_WORDS.findall(name)))


def has_any_word(name: str, words: str) -> bool:
    """Return whether the column `name` contains any of the space-separated `words`."""
    return not _split_words(words).isdisjoint(tokenize_name(name))


@lru_cache(maxsize=256)
def _split_words(words: str) -> frozenset[str]:
    return frozenset(words.split())


def find_name(requested: str, names: Collection[str]) -> str | None:
    """Return the exact match, or the only match that ignores case, spaces and underscores."""
    if requested in names:
        return requested
    for normalize in (normalize_label, lambda name: re.sub(r"[\s_]", "", normalize_label(name))):
        key = normalize(requested)
        if len(matches := [name for name in names if normalize(name) == key]) == 1:
            return matches[0]
    return None


def require_name(requested: str, names: Collection[str], required_by: str) -> str:
    """Return the result of `find_name`, or raise `InputError` with a suggestion."""
    if (name := find_name(str(requested), names)) is not None:
        return name
    suggestions = get_close_matches(str(requested), names, 1)
    hint = (
        f"Did you mean {suggestions[0]!r}?"
        if suggestions
        else f"The columns are {format_list(names, 30)}."
    )
    raise MissingColumnError(
        f"The table has no column {requested!r}, which {required_by} needs. {hint}"
    )


def parse_finite_float(text: str) -> float:
    """Parse `text` with `float`. Return NaN if it is invalid or infinite."""
    try:
        return number if isfinite(number := float(text)) else nan
    except ValueError:
        return nan
