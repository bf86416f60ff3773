"""Locating, pinning and pooling a sentence encoder, with a mock ONNX session and a mock hub."""

import hashlib
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import covey
from covey.preprocessing import text_embedding
from covey.preprocessing.text_embedding import EncoderSpec, embed_documents, resolve_encoder

for package in ("onnxruntime", "tokenizers", "huggingface_hub"):
    pytest.importorskip(package, reason="needs the text extra")

WORDS = ["[UNK]", "goal", "match", "team", "coach", "bank", "loan", "bond", "profit"]
WORD_VECTORS = np.random.default_rng(0).normal(size=(len(WORDS), 6)).astype(np.float32)
TOKENIZER = {
    "version": "1.0",
    "pre_tokenizer": {"type": "Whitespace"},
    "model": {
        "type": "WordPiece",
        "vocab": {word: index for index, word in enumerate(WORDS)},
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    },
}
DOCUMENTS = [
    " ".join(np.random.default_rng(row).choice(WORDS[1:5] if row % 2 else WORDS[5:], 12))
    for row in range(30)
]


class WordVectorSession:
    def __init__(self, *arguments):
        pass

    def get_inputs(self):
        return [SimpleNamespace(name="input_ids")]

    def run(self, output_names, inputs):
        return [WORD_VECTORS[inputs["input_ids"]]]


def write_encoder(path, pooling_config=None):
    (directory := Path(path) / "onnx").mkdir(parents=True)
    (directory / "model.onnx").write_bytes(b"weights")
    Path(path, "tokenizer.json").write_text(json.dumps(TOKENIZER))
    if pooling_config is not None:
        Path(path, "1_Pooling").mkdir()
        Path(path, "1_Pooling/config.json").write_text(json.dumps(pooling_config))
    return str(path)


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """A mock hub, which records its requests. The working directory is empty."""
    hub = SimpleNamespace(latest_commit="commit1", requests=[])

    def download_snapshot(model_id, revision, **options):
        hub.requests.append((model_id, revision))
        return str(tmp_path / "hub" / (revision or hub.latest_commit))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", download_snapshot)
    monkeypatch.setattr("onnxruntime.InferenceSession", WordVectorSession)
    yield hub
    text_embedding._download_snapshot.cache_clear()
    text_embedding._load_model.cache_clear()


def save_model(text_encoder):
    result = covey.cluster(DOCUMENTS, 2, "kmeans", text_encoder=text_encoder)
    result.save(path := Path("model.covey").absolute())
    return covey.load(path), result.labels.tolist()


def test_relative_directory_is_found_from_another_working_directory(hub, monkeypatch):
    model, labels = save_model(write_encoder("models/encoder", {"pooling_mode": "max"}))
    monkeypatch.chdir("models")
    assert model.assign(DOCUMENTS).labels.tolist() == labels
    assert covey.cluster(DOCUMENTS, like=model).labels.tolist() == labels
    assert model.record.preprocessor.sentence_encoder.pooling == ("max",)
    assert not hub.requests


def test_moved_directory_is_not_sought_on_hub_and_can_be_relocated(hub):
    model, labels = save_model(write_encoder("models/encoder"))
    shutil.move("models/encoder", "moved")
    with pytest.raises(covey.InputError, match=r"encoder has no file .* --text-encoder"):
        model.assign(DOCUMENTS).labels.tolist()
    assert model.assign(DOCUMENTS, text_encoder="moved").labels.tolist() == labels
    assert not hub.requests


def test_changed_weights_are_rejected():
    model, _ = save_model(write_encoder("encoder"))
    digest = hashlib.sha256(b"weights" + json.dumps(TOKENIZER).encode()).hexdigest()
    Path("encoder/onnx/model.onnx").write_bytes(b"other weights")
    for options in ({}, {"text_encoder": "encoder"}):
        with pytest.raises(covey.InputError, match=f"differs .* not {digest[:12]}"):
            model.assign(DOCUMENTS, **options).labels.tolist()


def test_hub_model_is_pinned_to_training_commit(hub):
    write_encoder("hub/commit1")
    model, labels = save_model("author/encoder")
    text_embedding._download_snapshot.cache_clear()
    hub.latest_commit, hub.requests = "commit2", []
    Path("author/encoder").mkdir(parents=True)  # Must not shadow the hub model.
    assert model.assign(DOCUMENTS).labels.tolist() == labels
    assert hub.requests == [("author/encoder", "commit1")]


def test_encoder_option_is_rejected_for_tfidf_model():
    with pytest.raises(covey.InputError, match="does not use a sentence encoder"):
        save_model(None)[0].assign(DOCUMENTS, text_encoder="minilm")


@pytest.mark.parametrize(
    ("config", "pool_tokens"),
    [
        (None, lambda tokens: tokens.mean(axis=0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda t: t[0]),
        ({"pooling_mode_max_tokens": True}, lambda tokens: tokens.max(axis=0)),
        ({"pooling_mode": "lasttoken"}, lambda tokens: tokens[-1]),
        ({"pooling_mode": "weightedmean"}, lambda t: np.arange(1, len(t) + 1) @ t),
        (
            {"pooling_mode": ["mean_sqrt_len_tokens", "mean"]},
            lambda t: np.append(t.sum(axis=0) / len(t) ** 0.5, t.mean(axis=0)),
        ),
    ],
)
def test_tokens_are_pooled_as_configured(config, pool_tokens):
    documents = ["bank goal loan team", "match bond"]  # The second is padded.
    vectors = embed_documents(documents, resolve_encoder(write_encoder("encoder", config)))
    for document, vector in zip(documents, vectors, strict=True):
        expected = pool_tokens(WORD_VECTORS[list(map(WORDS.index, document.split()))])
        np.testing.assert_allclose(vector, expected / np.linalg.norm(expected), atol=1e-6)


def test_version_1_spec_keeps_mean_pooling():
    configured = EncoderSpec(write_encoder("encoder", {"pooling_mode": "cls"}))
    expected = embed_documents(DOCUMENTS, resolve_encoder(write_encoder("unconfigured")))
    np.testing.assert_array_equal(embed_documents(DOCUMENTS, configured), expected)


@pytest.mark.parametrize("config", [{"pooling_mode": "attention"}, {}, [1]])
def test_invalid_pooling_config_is_rejected(config):
    with pytest.raises(covey.InputError, match=r"config\.json"):
        resolve_encoder(write_encoder("encoder", config))
