"""Number formats: "$1,234.50", "1 234,5 €", "(12)", "45%", "<0.5", "1.2k", "70 kg"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats

# Also used in DuckDB queries, so it must be valid RE2.
CURRENCY = (
    "(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|CNY"
    "|NZD|ZAR|kr\\.?|zł|Kč|Rs\\.?)"
)
_UNIT = (
    "(?:(?:day|week|month|year|yr|hour|hr|minute|min|second|sec|mile|lb)s?|ms|h|[kcm]?m[23²³]?"
    "|[kmµμ]?g|[mcd]?[lL]|oz|ft|sq ?ft|[kKMGT]B|[kMG]?Wh?|[kMG]?Hz|mAh|kcal|mph|km/h|bpm|mmHg"
    "|(?:[mµμn]?g|[mµμ]mol|I?U)/[dm]?[lL]|°[CF]?|‰)"
)
_UNIT_ALIASES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "yr": "year"}
_UNIT_ALIASES |= {"L": "l", "mL": "ml", "mg/dl": "mg/dL", "m2": "m²", "sq ft": "sqft"}
_SUFFIX_EXPONENTS = {"k": 3, "K": 3, "M": 6, "bn": 9}
_CURRENCY_SUFFIX_EXPONENTS = _SUFFIX_EXPONENTS | {"m": 6, "B": 9}
_AFFIX = rf"(?:[\s()+<>≤≥%-]|{CURRENCY}){{0,9}}"
_CURRENCY_OR_PERCENT = re.compile(f"{CURRENCY}|%")
_ACCOUNTING_ZERO = re.compile(rf"\s*(?:{CURRENCY}\s*-|-\s*{CURRENCY})\s*")
_MAX_LENGTH = 400
# One character for one, so that offsets in the result are valid in the original text.
_TO_ASCII = {0xFEE0 + ord(letter): letter for letter in "0123456789.,-%"} | str.maketrans(
    "\u00a0\u202f\u2009\u2019\u2212\u2013", "   '--"
)


def _compile_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    indian_grouping = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}|" * (decimal == ".")
    integer_part = f"(?:{indian_grouping}[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+|[0-9]+)"
    return re.compile(
        rf"\s*+(?P<before>{_AFFIX})"
        rf"(?P<digits>{integer_part}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
        rf"(?P<exponent>[eE][-+]?[0-9]+)?(?P<cents>(?<=[.,])--?)?"
        rf"(?P<suffix>k|K|M|bn|m|B)??(?P<after>{_AFFIX})(?P<unit>{_UNIT})?[\s)+]*"
    )


_PATTERNS = {".": _compile_pattern(".", ","), ",": _compile_pattern(",", ".")}


@dataclass(frozen=True)
class NumberFormat:
    """The format of one number string, shared by all that differ only in the digits 1 to 9."""

    digit_span: slice
    replacements: dict[str, str]  # Substitutions that make the digits valid for `float`.
    sign: int
    exponent: int  # The power of ten of a suffix such as k or M.
    units: frozenset[str]
    is_censored: bool  # True for "<5" and "10+".

    def parse_values(self, texts: Sequence[str]) -> Floats:
        if not self.sign:
            return np.zeros(len(texts))
        terminator = f"e{self.exponent}" * bool(self.exponent) + "\n"
        joined = terminator.join([text[self.digit_span] for text in texts]) + terminator
        for old, new in self.replacements.items():
            joined = joined.replace(old, new)
        return self.sign * np.fromiter(map(float, joined.split()), float, len(texts))


def detect_number_format(text: str, decimal: str) -> NumberFormat | None:
    """Return the format of `text` under the separator `decimal`, or None if it is no number."""
    if not (match := _match_number(text, decimal)):
        if _ACCOUNTING_ZERO.fullmatch(text):
            return NumberFormat(slice(0), {}, 0, 0, _normalize_units(text), False)
        return None
    affixes = f"{match['before']} {match['after']}"
    suffix, unit = match["suffix"] or "", match["unit"] or ""
    is_currency = re.search(CURRENCY, affixes) is not None
    if is_currency and unit == "m":
        suffix, unit = unit, ""
    exponents = _CURRENCY_SUFFIX_EXPONENTS if is_currency else _SUFFIX_EXPONENTS
    if suffix and (suffix not in exponents or match["exponent"]):
        return None
    digit_span = slice(match.start("digits"), max(match.end("digits"), match.end("exponent")))
    canonical = dict.fromkeys("., '", "") | {decimal: "."}
    pairs = zip(text[digit_span], match.string[digit_span], strict=True)
    replacements = {
        old: canonical.get(new, new) for old, new in pairs if canonical.get(new, new) != old
    }
    return NumberFormat(
        digit_span,
        # Deletes dots before commas become dots.
        dict(sorted(replacements.items(), key=lambda item: item[1])),
        -1 if "-" in affixes or "(" in match["before"] else 1,
        exponents.get(suffix, 0),
        _normalize_units(affixes, unit),
        bool({*"<>≤≥"} & {*affixes}) or "+" in text[digit_span.stop :],
    )


def looks_like_number(text: str) -> bool:
    return bool(detect_number_format(text, ".") or detect_number_format(text, ","))


def is_measurement_unit(unit: str) -> bool:
    """Return whether `unit` is a physical unit rather than a currency or a percent sign."""
    return re.fullmatch(_UNIT, unit) is not None


def find_valid_decimal_separators(text: str) -> str:
    """Return the decimal separators under which `text` is a number: "", ".", "," or ".,"."""
    return "".join(separator for separator in ".," if _match_number(text, separator))


def _match_number(text: str, decimal: str) -> re.Match[str] | None:
    if len(text) > _MAX_LENGTH:
        return None
    return _PATTERNS[decimal].fullmatch(text if text.isascii() else text.translate(_TO_ASCII))


def _normalize_units(affixes: str, unit: str = "") -> frozenset[str]:
    names = {
        *_CURRENCY_OR_PERCENT.findall(affixes),
        unit if unit == "ms" else unit.removesuffix("s"),
    } - {""}
    return frozenset(_UNIT_ALIASES.get(name, name) for name in names)
