"""Heuristics that infer a column's type from its name and values."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from covey.compute.arrays import Floats
from covey.io.text_normalization import has_any_word, tokenize_name
from covey.table.inference.pii import contains_pii, is_contact_header, is_person_header

MAX_CATEGORY_CODES = 30  # Integer codes with more distinct values are ids, not categories.
_CODE_WORDS = (
    "category cat class type kind group segment cluster channel region zone district "
    "state country city store branch department dept sex gender race ethnicity marital status "
    "color colour brand plan method mode source occupation job language origin code label"
)
_AMOUNT_WORDS = "count num n total amount size visits purchases years days age rate score per of"
_ORDINAL_WORDS = "rating level grade rank tier stage satisfaction stars priority severity education"
_KEY_WORDS = "id uuid guid key sku isbn zip zipcode postcode postal fips index idx unnamed"
_KEY_SUFFIXES = ("no", "nr", "number", "num", "code", "ref", "#")
_CONCATENATED_KEY_NAME = re.compile(
    r"(customer|cust|user|client|order|invoice|product|item|account|member|patient|store|session"
    r"|transaction|employee|student|row|stock)(id|no|code|number)"
)
# Words that end in "id" without naming one, unlike PID or objectid.
_NON_IDENTIFIER_WORD = re.compile(
    r"\w*(aid|acid|lipid|valid|solid|fluid|liquid|grid|[a-z]{3}oid|heid|[es]tid)|(hu)?mid|[bkt]id|covid"
)
_SERIAL_WORDS = "parcel apn serial barcode ean upc gtin imei ssn"
_ROW_NUMBER_WORDS = "row rownames rownum obs case record seq n no nr # x"
_VERSION_WORDS = "version ver release firmware revision"
_DOTTED_VERSION = re.compile(r"\d+\.(0|[1-9]\d*)")
_EXPONENT_CODE = re.compile(r"(\d+)E\d+")
_COMMENT_WORDS = "comment comments note notes remark remarks feedback review description text"
_ZERO_PADDED = re.compile(r"^ *0[0-9]+ *$", re.MULTILINE)
_SHORT_TEXT_WORDS = "query queries search message title headline subject utterance tweet sentence"
_MIN_SHORT_TEXTS, _MIN_SHORT_TEXT_WORDS, _MAX_INSPECTED_TEXTS = 8, 2.5, 2000
_UNSPACED_LETTER = re.compile("[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]")


def is_key_name(name: str) -> bool:
    """Test for an identifier header such as CustomerID, zip or InvoiceNo."""
    words = tokenize_name(name)
    if not words or _CONCATENATED_KEY_NAME.fullmatch("".join(words)):
        return bool(words)
    if words[-1] in ("index", "idx", "key") and len(words) > 1:
        return words[0] in ("row", "customer", "order", "product")  # Not a price index.
    return has_any_word(name, _KEY_WORDS) and not has_any_word(name, "count of")


def has_key_suffix(name: str) -> bool:
    return (tokenize_name(name) or ("",))[-1] in _KEY_SUFFIXES


def is_code_name(name: str) -> bool:
    """Test for a header such as Region, under which integers are labels."""
    words = [word for word in tokenize_name(name) if not word.isdigit()]
    return bool(words) and words[-1] in _CODE_WORDS.split()


def detect_integer_id(
    name: str,
    values: Floats,
    distinct: Floats,
    sample: Sequence[str],
    is_unnamed: bool,
    population_size: int,
) -> str:
    """Return the reason to treat an integer column as an id, or "".

    `is_unnamed` marks a first column without a header. `population_size` is the row count of the
    full table if `values` is a sample of it, and otherwise 0.
    """
    row_count, distinct_count = len(values), len(distinct)
    span = distinct[-1] - distinct[0] + 1
    is_contiguous = distinct_count == row_count and (
        0.99 * population_size <= span <= population_size if population_size else span == row_count
    )
    is_key = is_key_name(name)
    if (
        is_contiguous
        and (is_key or is_unnamed or has_key_suffix(name) or row_count >= 20)
        and row_count > 2
    ):
        return "a row number" if (np.diff(values) > 0).all() else "an id"
    last_word = (tokenize_name(name) or ("",))[-1]
    if distinct_count == row_count >= 20:
        if last_word in _ROW_NUMBER_WORDS.split() and distinct[0] >= 0 and _is_counter(values):
            return "a row number"  # Of a subset of the rows.
        if last_word in _SERIAL_WORDS.split() and distinct[0] >= 1000:
            return "an id"
    if (distinct[0] >= 2**53 and distinct[-1] < 2**64) or (
        is_person_header(name) and distinct[0] >= 1000
    ):
        return "an id"
    if distinct[0] >= 1e7 and _are_phone_numbers(name, distinct, sample):
        return "an id"
    if distinct_count <= min(MAX_CATEGORY_CODES, row_count // 2):
        return ""
    is_key = is_key or (
        last_word.endswith("id")
        and not _NON_IDENTIFIER_WORD.fullmatch(last_word)
        and distinct[0] >= 0
        and (len(last_word) <= 4 or distinct_count == row_count)
    )
    is_zero_padded = _are_zero_padded(distinct, sample)
    long_codes = distinct[0] >= 1000 and (
        has_key_suffix(name) or (is_unnamed and distinct_count == row_count)
    )
    is_unique = has_key_suffix(name) and distinct_count > 0.9 * row_count >= 18
    is_phone = is_contact_header(name) and distinct[0] >= 1e6
    digit_counts = {len(f"{value:.0f}") for value in distinct[[0, -1]]}
    is_account = (
        distinct[0] >= 1e9 and len(digit_counts) == 1 and distinct_count > 0.9 * row_count >= 18
    )
    return (
        "an id"
        if is_key or is_zero_padded or long_codes or is_unique or is_phone or is_account
        else ""
    )


def _is_counter(values: Floats) -> bool:
    """Test for strictly increasing integers that mostly step by 1."""
    steps = np.diff(values)
    return bool((steps > 0).all() and np.median(steps) == 1)


def are_numeric_codes(name: str, sample: Sequence[str]) -> bool:
    """Test for labels that parse as numbers but change by it: version 1.10, or plate well 2E3."""
    texts = {text.strip() for text in sample}
    if all(map(_EXPONENT_CODE.fullmatch, texts)):
        return len({text.partition("E")[0] for text in texts}) > 1  # Not powers of ten.
    if not all(map(_DOTTED_VERSION.fullmatch, texts)):
        return False
    if (tokenize_name(name) or ("",))[-1] in _VERSION_WORDS.split():
        return any(len(text.partition(".")[2]) > 1 for text in texts)
    # A minor version counts 1.9, 1.10, 1.11 and is never padded like 1.05.
    return any(
        text.endswith(".10") and {text[:-2] + "9", text[:-2] + "11"} <= texts for text in texts
    )


def _are_phone_numbers(name: str, distinct: Floats, sample: Sequence[str]) -> bool:
    """Test for long, rarely round numbers that start with + or 0 or have equal length."""
    if (distinct % 100 == 0).mean() > 0.3:
        return False
    has_dial_prefix = sum(text.lstrip().startswith(("+", "0")) for text in sample) > len(sample) / 2
    has_equal_length = distinct[0] >= 1e9 and int(np.log10(distinct[0])) == int(
        np.log10(distinct[-1])
    )
    return (
        has_dial_prefix
        or is_contact_header(name)
        or (has_equal_length and not has_any_word(name, _AMOUNT_WORDS))
    )


def _are_zero_padded(distinct: Floats, sample: Sequence[str]) -> bool:
    """Test for codes with leading zeros, such as 02134, but not for months such as 02."""
    return distinct[-1] >= 100 and bool(_ZERO_PADDED.search("\n".join(sample)))


def infer_integer_type(name: str, distinct: Floats, row_count: int, sample: Sequence[str]) -> str:
    """Classify an integer column as "number", "category" or "ordinal"."""
    distinct_count = len(distinct)
    if distinct_count > min(MAX_CATEGORY_CODES, max(row_count // 2, 2)):
        return "number"
    if is_key_name(name) or (
        distinct_count == 2 and (row_count >= 20 or distinct.tolist() == [0, 1])
    ):
        return "category"
    if has_any_word(name, _AMOUNT_WORDS):
        return "number"
    if _are_zero_padded(distinct, sample):
        return "category"
    if has_any_word(name, _ORDINAL_WORDS) and distinct_count <= 11:
        return "ordinal"
    if is_code_name(name):
        return "category"
    starts_at_one = distinct[0] == 1 and distinct[-1] <= 7
    return "ordinal" if starts_at_one and row_count >= 30 else "number"


def compute_mean_word_count(texts: Sequence[str]) -> float:
    """Return the mean word count. In scripts without spaces, two characters count as a word."""
    joined = " ".join(text[:2000] for text in texts)
    return (len(joined.split()) + len(_UNSPACED_LETTER.findall(joined)) / 2) / max(len(texts), 1)


def are_short_texts(labels: Sequence[str], is_expected: bool) -> bool:
    """Test whether distinct `labels` are phrases that share their words, however often each recurs.

    Unless text `is_expected`, there must be many of them, and they must not be in title case.
    """
    labels = labels[:: len(labels) // _MAX_INSPECTED_TEXTS + 1]
    min_count = _MIN_SHORT_TEXTS if is_expected else MAX_CATEGORY_CODES + 1
    min_word_count = 2 if is_expected else _MIN_SHORT_TEXT_WORDS
    if len(labels) < min_count or compute_mean_word_count(labels) < min_word_count:
        return False
    word_lists = [re.findall(r"[^\W\d_]{2,}", label) for label in labels]
    counts = Counter(word for words in word_lists for word in {*map(str.lower, words)})
    shared_count = sum(count for count in counts.values() if count > 1)
    is_prose = sum(any(map(str.islower, words[1:])) for words in word_lists) > 0.7 * len(labels)
    has_vocabulary = len(counts) >= _MIN_SHORT_TEXTS and shared_count >= 0.25 * counts.total()
    return has_vocabulary and (is_prose or (is_expected and len(labels) > MAX_CATEGORY_CODES))


def infer_string_type(
    name: str, sample: Sequence[str], counts: Mapping[str, int], row_count: int
) -> str:
    """Classify strings as "category", "id" or "text". Empty `counts` means all are distinct."""
    distinct_count, non_missing_count = len(counts) or row_count, sum(counts.values()) or row_count
    mean_word_count = compute_mean_word_count(sample)
    is_unique = (
        distinct_count > 0.6 * non_missing_count and non_missing_count >= 8
    ) or distinct_count == non_missing_count > 3
    has_high_cardinality = is_unique or distinct_count > MAX_CATEGORY_CODES
    if contains_pii(name, counts or dict.fromkeys(map(str.strip, sample), 1)):
        return "id"
    if mean_word_count >= 3 and has_any_word(name, _COMMENT_WORDS):
        return "text"
    if (
        mean_word_count >= 3.5
        and (has_high_cardinality or distinct_count == non_missing_count)
        and not is_key_name(name)
    ):
        return "text"
    is_key = is_key_name(name) or has_key_suffix(name) or name.casefold() == "name"
    is_text_heading = has_any_word(name, f"{_SHORT_TEXT_WORDS} {_COMMENT_WORDS}")
    if not (is_key or is_code_name(name)) and are_short_texts([*counts] or sample, is_text_heading):
        return "text"
    if is_unique or (is_key and (has_high_cardinality or distinct_count == non_missing_count)):
        return "text" if has_any_word(name, _COMMENT_WORDS) else "id"
    return "category"
