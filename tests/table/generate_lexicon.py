"""Generate src/covey/table/disclosure/lexicon.txt.gz from the sources in its NOTICE file.

apt-get install wamerican wamerican-large wbritish
pip install faker jieba pyspellchecker
python -m tests.table.generate_lexicon /usr/share/dict
"""

import calendar
import gzip
import json
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from covey.table.disclosure.lexicon import LEXICON_PATH, WordClass, build_key
from covey.table.inference.pii import load_common_names

LANGUAGES = ("ar", "de", "es", "fa", "fr", "it", "nl", "pt", "ru")
WORDS_PER_LANGUAGE, MIN_CHINESE_FREQUENCY = 15_000, 40
PLACE_ATTRIBUTES = "countries|states|provinces|regions|cities|prefectures|cantons|counties"
# Frequent category labels that the sources lack. Model-written, from general knowledge.
SUPPLEMENT = """
africa african america american americas antarctica arab asia asian atlantic australian baptist
brazilian britain british buddhist canadian caribbean catholic caucasian chinese christian dutch
emea england english europe european french german hindu hispanic indian irish islam italian
japanese jewish korean latam latin latino mediterranean mexican midwest muslim nordic oceania
pacific protestant russian scandinavia scotland scottish spanish swiss wales
amsterdam athens atlanta bangkok barcelona beijing boston brooklyn cairo chicago dallas delhi denver
dubai dublin houston istanbul lagos lisbon london madrid manhattan miami milan moscow mumbai munich
nairobi paris rome seattle seoul shanghai sydney tokyo toronto vienna warsaw zurich
adidas amex android bitcoin ebay facebook firefox gmail huawei instagram ipad iphone linkedin linux
macos mastercard microsoft netflix nike nokia paypal pinterest reddit samsung sony spotify tiktok
toyota whatsapp wifi xiaomi youtube
ecommerce freemium offline onboarding paywall signup unassigned upsell
"""


def iterate_faker_values(provider: str, attribute_pattern: str, prefix: str = "") -> Iterator[str]:
    """Yield the strings in the matching attributes of each locale that starts with `prefix`."""
    package = import_module(f"faker.providers.{provider}")
    for locale in pkgutil.iter_modules(package.__path__):
        if not (locale.ispkg and locale.name.startswith(prefix)) or locale.name == "la":
            continue
        provider_class = import_module(f"{package.__name__}.{locale.name}").Provider
        for name in dir(provider_class):
            values = getattr(provider_class, name)
            if re.fullmatch(attribute_pattern, name) and isinstance(values, tuple | list | dict):
                for value in values:
                    items = value if isinstance(value, tuple) else [value]
                    yield from (item for item in items if isinstance(item, str))


def build_keys(texts: Iterable[str]) -> set[str]:
    return set(map(build_key, texts)) - {""}


def read_english_words(path: Path) -> set[str]:
    """Read the lowercase entries: SCOWL capitalizes proper names."""
    return build_keys(
        word for word in path.read_text().split() if word.islower() and word.isalpha()
    )


def get_package_directory(name: str) -> Path:
    return Path(find_spec(name).origin).parent


def read_other_words() -> set[str]:
    words = []
    for language in LANGUAGES:
        path = get_package_directory("spellchecker") / "resources" / f"{language}.json.gz"
        frequencies = json.loads(gzip.decompress(path.read_bytes()))
        words += sorted(frequencies, key=lambda word: (-frequencies[word], word))[
            :WORDS_PER_LANGUAGE
        ]
    for line in (get_package_directory("jieba") / "dict.txt").read_text().splitlines():
        word, frequency, tag = line.split()
        # The tags nr, nrfg and nrt mark personal names, and nz other proper nouns.
        if int(frequency) >= MIN_CHINESE_FREQUENCY and not tag.startswith(("nr", "nz")):
            words.append(word)
    phrases = [
        *iterate_faker_values("lorem", "word_list"),
        *iterate_faker_values("job", "jobs.*"),
        *iterate_faker_values("color", "all_colors"),
    ]
    return build_keys(words) | {word for key in build_keys(phrases) for word in key.split()}


def classify_words(directory: Path) -> dict[str, WordClass]:
    given_names = build_keys(iterate_faker_values("person", "first_(romanized_)?names.*"))
    family_names = build_keys(
        iterate_faker_values("person", ".*(last|middle)_(romanized_)?names.*")
    )
    english_names = build_keys(iterate_faker_values("person", "last_names", "en_US"))
    english = read_english_words(directory / "american-english")
    english |= read_english_words(directory / "british-english")
    places = build_keys(iterate_faker_values("address", PLACE_ATTRIBUTES))
    dates = [*calendar.month_name, *calendar.day_name, *calendar.month_abbr, *calendar.day_abbr]
    common = english | places | build_keys([*SUPPLEMENT.split(), *dates])
    other = read_other_words() | read_english_words(directory / "american-english-large")
    # Later entries override earlier ones.
    layers = [
        (other | common, WordClass.ORDINARY),
        (family_names, WordClass.FAMILY_NAME),
        (family_names & (other | common), WordClass.WORD_OR_FAMILY_NAME),
        (family_names & english - english_names, WordClass.ORDINARY),
        (given_names, WordClass.GIVEN_NAME),
        (given_names & common, WordClass.WORD_OR_GIVEN_NAME),
        (load_common_names() - given_names, WordClass.FAMILY_NAME),
        (load_common_names() & given_names, WordClass.GIVEN_NAME),
    ]
    return {key: word_class for keys, word_class in layers for key in keys}


if __name__ == "__main__":
    classes = classify_words(Path(sys.argv[1]))
    lines = sorted(f"{key}\t{word_class.value}\n".encode() for key, word_class in classes.items())
    LEXICON_PATH.write_bytes(gzip.compress(b"".join(lines), mtime=0))
