"""Digests that let a model recognize a label or a term without storing it."""

from hashlib import blake2b

from covey.io.text_normalization import FALSE_TOKENS, TRUE_TOKENS

_DIGEST_BYTES = 8


def compute_digest(text: str) -> str:
    """Return the BLAKE2b digest of `text` in hexadecimal. Tokens such as yes and no are unchanged.

    A model matches those tokens by meaning, so it needs their text.
    """
    if text in TRUE_TOKENS or text in FALSE_TOKENS:
        return text
    return blake2b(text.encode(errors="surrogatepass"), digest_size=_DIGEST_BYTES).hexdigest()
