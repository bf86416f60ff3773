"""Removal of bylines and datelines, which say where a story came from but not what it is about."""

import re
from collections.abc import Sequence

_MIN_BYLINE_FRACTION, _MAX_EXAMINED_DOCUMENTS = 0.02, 2000
_AGENCY = r"(?:AP|AFP|UPI|Reuters|Bloomberg|Xinhua|dpa|PTI|ANSA|EFE|Associated Press)"
_WORD = r"[A-Z][\w.'/&]{0,30}"
_WORDS = rf"{_WORD}(?:,? {{1,2}}{_WORD}){{0,4}}"
_SOURCE = rf"\((?:{_WORDS}|\w{{1,30}}\.(?:com|net|org)|dpa)\)"
_DASH = r" {0,3}(?:--? |--|[\u2013\u2014] ?)"
_AUTHOR = rf"By {_WORD}(?: (?:and )?{_WORD}){{1,4}}?(?:, {_WORDS})?(?:{_DASH}|[:|] | ?$| {{2,}})"
_DATELINE = rf"\b[A-Z]{{3,20}}(?:,? {_WORD}){{0,3}} {{1,2}}{_SOURCE}{_DASH}"
# A source that ends the title and is repeated before the body.
_REPEATED_SOURCE = rf"\((?P<source>[^()\n]{{2,30}})\)(?P<space>\s{{1,3}})(?P=source){_DASH}"
# Forms that are bylines in any text: "PARIS (Reuters) -", "(AP)" after a title, "By Ann Lee:".
_CERTAIN_BYLINE = re.compile(
    rf"{_REPEATED_SOURCE}|\({_AGENCY}\)|^ {{0,3}}(?:{_DATELINE}|{_AGENCY}{_DASH}|{_AUTHOR})",
    re.MULTILINE,
)
# In news, so are these. Elsewhere "Excel - sum a column" and "Sum a column (VBA)" name topics.
_BYLINE = re.compile(
    rf"^ {{0,3}}(?:{_AUTHOR}|(?:{_WORDS} ?(?:{_SOURCE})?|{_SOURCE}|\w{{1,30}}\.com){_DASH}){{1,2}}"
    rf"|{_REPEATED_SOURCE}|{_DATELINE}|\({_AGENCY}\)|{_SOURCE} *$",
    re.MULTILINE,
)


def has_bylines(documents: Sequence[str]) -> bool:
    """Return whether enough of `documents` have an unmistakable byline to be news stories."""
    examined = documents[:: len(documents) // _MAX_EXAMINED_DOCUMENTS + 1]
    count = sum(bool(_CERTAIN_BYLINE.search(document[:1000])) for document in examined)
    return count >= max(2, _MIN_BYLINE_FRACTION * len(examined))


def remove_bylines(document: str) -> str:
    """Remove sources, places and authors from the ends of lines, and from after a title."""
    return _BYLINE.sub(r"\g<space>", document).strip() or document
