"""The English words that carry no topic."""

from functools import cache

# scikit-learn lists these, although they are the subject of many texts.
_CONTENT_WORDS = "amount bill bottom call detail empty fire front interest mill name system top"


@cache
def load_stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return frozenset(ENGLISH_STOP_WORDS) - set(_CONTENT_WORDS.split())
