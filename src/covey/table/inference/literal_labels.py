"""Missing-value tokens that are labels in their column: NA among regions, Na among elements."""

from collections.abc import Collection
from dataclasses import replace

from covey.io.text_normalization import MISSING_TOKENS, normalize_label
from covey.table.inference.batch_queries import DictionaryEncoding
from covey.table.schema import ParseSpec

_SODIUM = "Na"
_REGIONS = {"eu", "emea", "apac", "latam"}
# Excludes symbols that are also common answers or sizes, such as No, Y, N, F and S.
_ELEMENTS = {"K", "Ca", "Mg", "Cl", "Li", "Fe", "Zn", "Cu", "Al", "Mn", "Pb", "Rb", "Cs", "Sr"}


def resolve_literal_labels(
    raw_strings: Collection[str], training_spec: ParseSpec | None, user_tokens: frozenset[str]
) -> tuple[str, ...]:
    """Return the missing tokens that are labels among `raw_strings`, or were so in training."""
    if training_spec and training_spec.literal_labels is not None:
        return training_spec.literal_labels
    texts = set(map(str.strip, raw_strings))
    if texts.isdisjoint({"NA", "-", _SODIUM}):
        return ()
    others = set(map(normalize_label, texts)) - MISSING_TOKENS - user_tokens
    are_regions = others & _REGIONS or (
        len(others) > 3 and all(len(key) == 2 and key.isalpha() for key in others)
    )
    labels = ["-"] * ("+" in others) + ["NA"] * bool(are_regions and "NA" in texts)
    if training_spec:  # Format version 1 has no other rule.
        return tuple(labels)
    if _SODIUM in texts and not _ELEMENTS.isdisjoint(texts):
        labels = [_SODIUM, *(label for label in labels if label != "NA")]
    return tuple(label for label in labels if normalize_label(label) not in user_tokens)


def apply_literal_labels(
    encoding: DictionaryEncoding, literal_labels: Collection[str]
) -> tuple[DictionaryEncoding, frozenset[str]]:
    """Return the encoding and the default missing tokens under which `literal_labels` are kept."""
    if _SODIUM in literal_labels:  # NA and na remain missing.
        raw_strings = [
            "" if normalize_label(text) == "na" and text.strip() != _SODIUM else text
            for text in encoding.raw_strings
        ]
        encoding = replace(encoding, raw_strings=raw_strings)
    return encoding, MISSING_TOKENS - set(map(normalize_label, literal_labels))
