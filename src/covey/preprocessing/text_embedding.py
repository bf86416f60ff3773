"""Sentence embeddings from a Hugging Face model, via ONNX Runtime. Needs the `text` extra."""

import hashlib
import json
import os
from collections.abc import Callable
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.compute import progress
from covey.compute.arrays import Floats, Ints
from covey.compute.threads import get_thread_count, split_range
from covey.errors import InputError

MODEL_ALIASES = {"minilm": "Xenova/all-MiniLM-L6-v2"}
_MODEL_FILE, _TOKENIZER_FILE = "onnx/model.onnx", "tokenizer.json"
_EXTERNAL_WEIGHTS_FILE = "onnx/model.onnx_data"  # Only in models over 2 GB.
_POOLING_CONFIG_PATTERN = "*_Pooling/config.json"  # As Sentence Transformers saves it.
_MAX_TOKENS = 256
_BATCH_SIZE = 16


def _sum_tokens(states: Floats, weights: Floats | Ints) -> Floats:
    return np.einsum("dtv,dt->dv", states, weights.astype(np.float32))


def _average_tokens(states: Floats, weights: Floats | Ints) -> Floats:
    return _sum_tokens(states, weights / weights.sum(axis=1, keepdims=True).clip(1))


# Each maps states of shape (documents, tokens, dimensions) and a right-padded attention mask to one
# vector per document. The names are those of Sentence Transformers.
POOLING_FUNCTIONS: dict[str, Callable[[Floats, Ints], Floats]] = {
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.max(axis=1, where=mask[..., None] > 0, initial=-1e9),
    "mean": _average_tokens,
    "mean_sqrt_len_tokens": lambda states, mask: _sum_tokens(
        states, mask / np.sqrt(mask.sum(axis=1, keepdims=True).clip(1))
    ),
    "weightedmean": lambda states, mask: _average_tokens(states, mask * mask.cumsum(axis=1)),
    "lasttoken": lambda states, mask: states[np.arange(len(mask)), mask.sum(axis=1) - 1],
}
_POOLING_MODE_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


class EncoderSpec(NamedTuple):
    """The identity of a sentence encoder. Format version 1 stored only `source`."""

    source: str  # A hub model id, or an absolute directory path.
    revision: str = ""  # The hub commit.
    digest: str = ""  # SHA-256 of the weights and the tokenizer.
    pooling: tuple[str, ...] = ("mean",)  # Keys of `POOLING_FUNCTIONS`, whose results are joined.


def resolve_encoder(name: str) -> EncoderSpec:
    """Identify the encoder that `name`, a directory or a hub model, refers to now."""
    directory, revision = _locate_encoder(name, "")
    source = MODEL_ALIASES.get(name, name) if revision else str(directory)
    digest = _compute_digest(_stat_files(directory))
    return EncoderSpec(source, revision, digest, _read_pooling_modes(directory))


def embed_documents(documents: list[str], encoder: EncoderSpec) -> Floats:
    """Return pooled, L2-normalized token embeddings. An empty document maps to zero."""
    directory = _locate_encoder(encoder.source, encoder.revision)[0]
    digest = _compute_digest(_stat_files(directory))
    if encoder.digest not in ("", digest):
        raise InputError(
            f"The text encoder {encoder.source} differs from the one that the model was trained "
            f"with: its SHA-256 is {digest[:12]}, not {encoder.digest[:12]}. Pass the original "
            "encoder's directory as --text-encoder, or refit the model."
        )
    session, tokenizer = _load_model(directory, digest)
    input_names = [model_input.name for model_input in session.get_inputs()]
    order = np.argsort([len(document) for document in documents])  # Minimizes padding.
    batches = []
    for start, stop in split_range(len(order), _BATCH_SIZE):
        tokens = tokenizer.encode_batch(
            [documents[index][: 20 * _MAX_TOKENS] for index in order[start:stop]]
        )
        ids = np.array([encoding.ids for encoding in tokens], np.int64)
        mask = np.array([encoding.attention_mask for encoding in tokens], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": mask,
            "token_type_ids": np.zeros_like(ids),
            "position_ids": mask.cumsum(axis=1) - 1,
        }
        states = session.run(None, {name: inputs[name] for name in input_names})[0]
        batches.append(
            np.hstack([POOLING_FUNCTIONS[mode](states, mask) for mode in encoder.pooling])
        )
        progress.report_progress(stop, len(order))
    vectors = np.vstack(batches)[np.argsort(order)]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors[[not document for document in documents]] = 0
    return vectors


def _locate_encoder(name: str, revision: str) -> tuple[Path, str]:
    """Return the encoder's directory, and its hub commit or "". A path never reaches the hub."""
    if not all(map(find_spec, ("onnxruntime", "huggingface_hub", "tokenizers"))):
        raise InputError(
            "--text-encoder needs the text extra. In Covey's source directory: "
            "pip install '.[text]'"
        )
    is_path = os.path.isabs(name) or name.startswith((".", "~")) or os.path.isdir(name)
    if is_path and not revision:
        directory = Path(os.path.abspath(os.path.expanduser(name)))
    else:
        directory = _download_snapshot(MODEL_ALIASES.get(name, name), revision)
        revision = directory.name
    for filename in (_MODEL_FILE, _TOKENIZER_FILE):
        if not (directory / filename).is_file():
            raise InputError(
                f"The text encoder {name} has no file {filename}. Pass --text-encoder a hub model "
                f"or a directory with {_MODEL_FILE} and {_TOKENIZER_FILE}."
            )
    return directory, revision


@lru_cache
def _download_snapshot(model_id: str, revision: str) -> Path:
    """Return the cached files of one commit, in a directory named after it."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    patterns = [_MODEL_FILE, _TOKENIZER_FILE, _EXTERNAL_WEIGHTS_FILE, _POOLING_CONFIG_PATTERN]
    try:
        with disable_progress_bars():  # They are also drawn for cached files.
            return Path(
                snapshot_download(
                    model_id, revision=revision or None, allow_patterns=patterns, max_workers=1
                )
            )
    except Exception as error:  # Hub errors have no common base class.
        raise InputError(
            f"--text-encoder {model_id} could not be fetched ({str(error).partition('\n')[0]}). It "
            f"must be a hub model or a directory with {_MODEL_FILE} and {_TOKENIZER_FILE}."
        ) from None


def _read_pooling_modes(directory: Path) -> tuple[str, ...]:
    """Return the configured pooling modes, or mean pooling if there is no configuration."""
    if not (paths := sorted(directory.glob(_POOLING_CONFIG_PATTERN))):
        return ("mean",)
    try:
        config = dict(json.loads(paths[0].read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{paths[0]} is not a JSON object ({error}).") from None
    flagged_modes = [mode for flag, mode in _POOLING_MODE_BY_FLAG.items() if config.get(flag)]
    modes = config.get("pooling_mode") or flagged_modes
    modes = tuple(map(str, modes if isinstance(modes, list) else [modes]))
    if not modes or not POOLING_FUNCTIONS.keys() >= set(modes):
        raise InputError(
            f"{paths[0]} sets the pooling modes {list(modes)}, but the supported ones are "
            f"{', '.join(POOLING_FUNCTIONS)}. Use another encoder."
        )
    return modes


def _stat_files(directory: Path) -> tuple[tuple[Path, int, int], ...]:
    """Return the path, size and change time of each file that determines the embeddings."""
    paths = (directory / name for name in (_MODEL_FILE, _EXTERNAL_WEIGHTS_FILE, _TOKENIZER_FILE))
    return tuple(
        (path, path.stat().st_size, path.stat().st_ctime_ns) for path in paths if path.is_file()
    )


@lru_cache
def _compute_digest(file_states: tuple[tuple[Path, int, int], ...]) -> str:
    """Return the SHA-256 of the concatenated files. The sizes and times invalidate the cache."""
    digest = hashlib.sha256()
    for path, _, _ in file_states:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


@lru_cache(maxsize=1)
def _load_model(directory: Path, digest: str) -> tuple[Any, Any]:
    """Return the inference session and the tokenizer. `digest` invalidates the cache."""
    import onnxruntime
    from tokenizers import Padding, Tokenizer, Truncation

    onnxruntime.disable_telemetry_events()
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = get_thread_count()
    try:
        tokenizer = Tokenizer.from_file(str(directory / _TOKENIZER_FILE))
        session = onnxruntime.InferenceSession(
            str(directory / _MODEL_FILE), session_options, ["CPUExecutionProvider"]
        )
    except Exception as error:  # Neither library has a base class for its errors.
        raise InputError(f"The text encoder in {directory} cannot be loaded ({error}).") from None
    tokenizer.truncation, tokenizer.padding = Truncation(_MAX_TOKENS), Padding()
    return session, tokenizer.compile()
