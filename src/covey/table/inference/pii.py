"""Detection of columns that identify people, which are ids and do not shape the clusters.

Only clear cases are detected. `covey.table.disclosure` decides which other labels are shown.
"""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from covey.io.text_normalization import fold_accents, has_any_word, tokenize_name

_CONTACT_HEADER = re.compile(
    r"(.* )?(e ?mail|phone|telephone|mobile|fax|address|street|ssn|iban|passport|surname|username"
    r"|(first|last|full|given|family|customer|client|user|patient|contact|employee) ?name)"
    r"( (no|number|address|line|\d))*"
)
_PERSON_WORDS = (
    "patient customer client employee doctor physician nurse owner rep salesperson agent manager "
    "author user login member student teacher driver person participant buyer seller contact "
    "assignee reviewer donor tenant mrn ip nachname vorname nom prenom nombre apellido"
)
# Words that suggest a person in any position of a header, but are no evidence alone.
_PERSON_HINT_WORDS = (
    "name names by to who officer assigned initials approver operator technician staff holder"
)
# Matched only as the last word of a header: ship_to and branch_officer hold people.
_NON_PERSON_WORDS = (
    "city town county state province region country district borough neighborhood neighbourhood "
    "location place station airport island school store branch brand make manufacturer company "
    "designer label product model species breed variety cultivar ship vessel bank supplier "
    "diagnosis disease pathogen organism drug grade type category class segment plan tier channel "
    "source status color colour race ethnicity language nationality religion currency department "
    "industry sector genre platform browser device phone mobile street site market zone area "
    "season month "
    "stadt land marke produkt kategorie ville pays marque produit ciudad pais marca producto "
    "город регион страна категория товар 城市 地区 国家 类别 产品 المدينة المنطقة"
)
_MAX_NAMED_CATEGORIES = 30  # More labels that look like names make a column an id.
_MIN_DISTINCT_PEOPLE = 7  # Fewer labels under "customer" may be customer types.
_MAX_LABELS_CHECKED = 50
_MIN_UNPOOLED_COUNT = 5  # Rarer labels are pooled, unless the table is very small.
# Fractions of labels that must be known names.
_MIN_FULL_NAME_FRACTION, _MIN_SINGLE_NAME_FRACTION = (
    0.3,
    0.4,
)
_MIN_CAPITALIZED_NAME_FRACTION = 0.06  # Applies if nearly all labels are capitalized phrases.
_WORD = re.compile(r"[^\W_]+(?:[-'][^\W_]+)*")
_NON_NAME_TOKENS = frozenset(
    _WORD.findall(
        "san santa santo sao saint st sankt los las fort ft port puerto lake mount new north south "
        "east west city beach park springs heights valley island county street avenue road square "
        "inc ltd llc plc gmbh co group sons and university college hospital school"
    )
)

_STREET_SUFFIXES = (
    "st|street|ave|avenue|rd|road|blvd|boulevard|ln|lane|dr|ct|court|way|place|pl|terrace|close"
    "|crescent|square|highway|hwy|parkway|pkwy|circle|trail|gardens|grove|mews"
)
_STREET_PREFIXES = (
    "rue|avenue|boulevard|bd|chemin|impasse|via|viale|piazza|calle|avenida|plaza|paseo|rua|ul"
)
_DIGIT = r"[-. ()/]{0,2}\d"
# One match suffices: e-mail and IP addresses, phone numbers, SSNs and IBANs.
_CONTACT_PATTERN = re.compile(
    r".*[\w.]@[\w-]+\.[a-z]{2,}.*|\d{1,3}(\.\d{1,3}){3}"
    rf"|((\+|\(?0)({_DIGIT}){{8,15}}|(\(\d{{3}}\) ?|\d{{3}}[-. ])\d{{3}}[-. ]\d{{4}})( ?x\d+)?"
    r"|\d{3}-\d\d-\d{4}|[a-z]{2}\d\d( ?[a-z\d]{4})( ?\d{4}){2,5}( ?\d{1,3})?"
)
# Logins and street addresses. Product names can match, so several matches are required.
_ADDRESS_PATTERN = re.compile(
    r"\S*@[a-z]\S+|p\.?o\.? box \d.*"
    rf"|((flat|unit|apt\.?) \w+,? )?\d+[a-z]?,? (?!bed|lane )(\S+ ){{1,4}}({_STREET_SUFFIXES})\b.*"
    r"|\d+ \D+ ((apt\.?|suite|unit) ?#?\d.*|[a-z]{2} \d{5}(-\d{4})?)|(flat|apt\.?) \d+\w?,.+"
    rf"|\d+[a-z]?,? ({_STREET_PREFIXES})\b.+|({_STREET_PREFIXES})\.? \D{{4,}} \d+\b.*"
    r"|\D+(strasse|str\.|weg|gasse|platz|allee|straat|laan|gatan|vagen|vej) ?\d.*"
)
_RANGE = re.compile(r"[\d., ]+ ?- ?[\d., ]+")
_NAME_WITH_TITLE = re.compile(r"(mr|mrs|ms|miss|dr|prof|herr|frau|mme|sra?)(\. ?| )\D{3,}")
_NAME_WITH_INITIALS = re.compile(
    r"([A-Z]\. ?){1,2}[A-Z][a-z]{2}\S*|[A-Z][a-z]{2}\S*,? ([A-Z]\. ?){1,2}"
)
_FULL_NAME = re.compile(r"[A-ZÀ-Þ][^\s\d]*(?: [^\s\d]+){1,3}")


def is_contact_header(name: str) -> bool:
    return _CONTACT_HEADER.fullmatch(" ".join(tokenize_name(name))) is not None


def is_person_header(name: str) -> bool:
    """Test for a header that denotes a person, such as patient, sales_rep or owner_name."""
    words = tokenize_name(name)
    words = words[:-1] if words[-1:] == ("name",) else words
    return (
        bool(words)
        and words[-1] in _PERSON_WORDS.split()
        and not has_any_word(name, "per is has of")
    )


def may_be_person_header(name: str) -> bool:
    return is_person_header(name) or (
        has_any_word(name, _PERSON_HINT_WORDS) and not is_non_person_header(name)
    )


def is_non_person_header(name: str) -> bool:
    """Test for a header that denotes a place or a thing, such as region or product_name."""
    words = [word for word in tokenize_name(name) if not word.isdigit()]
    if len(words) > 1 and words[-1] in ("name", "code") and words[-2] != "ship":
        words.pop()
    return bool(words) and words[-1] in _NON_PERSON_WORDS.split()


def contains_pii(name: str, counts: Mapping[str, int]) -> bool:
    """Test the column `name` and the most frequent labels in `counts` for PII."""
    labels = sorted(counts, key=counts.__getitem__, reverse=True)[:_MAX_LABELS_CHECKED]
    normalized = {
        label: fold_accents(" ".join(label.split())) for label in labels if len(label) <= 120
    }
    contacts = [label for label, text in normalized.items() if _is_contact_value(text)]
    address_count = sum(
        _ADDRESS_PATTERN.fullmatch(text) is not None for text in normalized.values()
    )
    if len(contacts) + address_count > max(len(labels) / 3, 1):
        return True
    if any(counts[label] >= _MIN_UNPOOLED_COUNT for label in contacts):
        return True
    # Labels are repeated names if most rows share theirs with several others.
    has_few_labels = len(counts) <= min(
        _MAX_NAMED_CATEGORIES, sum(counts.values()) / _MIN_UNPOOLED_COUNT
    )
    if is_contact_header(name):
        if name.casefold().endswith("name"):
            return True
        # Without digits, "email" may be an opt-in flag, "phone" a make and "street" a surface.
        numbered_count = sum(bool(re.search(r"\d\D?\d\D?\d|@", label)) for label in labels)
        return len(counts) > 3 and (not has_few_labels or numbered_count > len(labels) / 2)
    if is_person_header(name):
        full_name_count = sum(bool(_FULL_NAME.fullmatch(label)) for label in labels)
        if len(counts) >= _MIN_DISTINCT_PEOPLE or full_name_count > 0.8 * len(labels):
            return True
    # A few names may be brands or places, so they remain a category.
    return not (has_few_labels or is_non_person_header(name)) and _are_personal_names(labels)


def _is_contact_value(text: str) -> bool:
    is_range = _RANGE.fullmatch(text) and re.search("000$|999$|^0 ?-|^0[.,]", text)
    return not is_range and _CONTACT_PATTERN.fullmatch(text) is not None


def _are_personal_names(labels: list[str]) -> bool:
    """Test whether enough labels are known names.

    The name list is incomplete, so a fraction suffices. It is lower for labels formatted as names.
    """
    full_count = single_count = capitalized_count = first_name_count = 0
    for label in labels:
        normalized = fold_accents(label[:60])
        words = _WORD.findall(normalized)
        if len(words) == 1:
            single_count += words[0].rstrip("0123456789") in load_common_names()
        elif (
            1 < len(words) <= 5
            and _NON_NAME_TOKENS.isdisjoint(words)
            and not re.search(r"\d", normalized)
        ):
            known_names = {*words[0].split("-"), *words[-1].split("-")} & load_common_names()
            full_count += bool(
                known_names
                or _NAME_WITH_TITLE.fullmatch(normalized)
                or _NAME_WITH_INITIALS.fullmatch(label)
            )
            first_name_count += words[0] in load_common_names()
            capitalized_count += bool(_FULL_NAME.fullmatch(label))
    # A single "Bloody Mary" is insufficient.
    if capitalized_count >= 0.9 * len(labels) and (first_name_count or full_count > 1):
        return full_count >= _MIN_CAPITALIZED_NAME_FRACTION * len(labels)
    return (
        full_count + single_count > 1
        and full_count / _MIN_FULL_NAME_FRACTION + single_count / _MIN_SINGLE_NAME_FRACTION
        >= len(labels)
    )


@cache
def load_common_names() -> frozenset[str]:
    lines = files("covey.table.inference").joinpath("names.txt").read_text("ascii").splitlines()
    return frozenset(name for line in lines if not line.startswith("#") for name in line.split())
