"""The app loads no text encoder that only an uploaded model names."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import covey
from covey.app.documents import Lineage
from covey.app.tasks.assignments import assign_rows
from covey.app.tasks.columns import inspect_table
from covey.app.tasks.models import load_uploaded_model
from covey.app.tasks.results import cluster_table, compare_clusterings
from covey.errors import InputError
from covey.workflow.model import Model

HUB_MODEL = "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def stories(tmp_path_factory):
    """The path of a table of documents, and the record of its model."""
    topics = ["cat dog garden mouse kitten", "stock market price profit earnings"]
    rng, directory = np.random.default_rng(0), tmp_path_factory.mktemp("stories")
    texts = [" ".join(rng.choice(topics[row % 2].split(), 6 + row % 5)) for row in range(40)]
    (path := directory / "stories.csv").write_text("\n".join(["story", *texts]))
    result = covey.cluster(path, 2, "kmeans", kinds={"story": "text"})
    return path, result.save(directory / "model.covey").record


@pytest.fixture
def save_model(stories, tmp_path, monkeypatch):
    locate_encoder = mock.Mock(side_effect=AssertionError("The encoder must not be loaded."))
    monkeypatch.setattr("covey.preprocessing.text_embedding._locate_encoder", locate_encoder)

    def save_with_encoder(source="", revision="", option=None):
        record = stories[1]
        (encoder,) = record.preprocessor.continuous_encoders
        encoder = replace(encoder, embedding_model=source, embedding_revision=revision)
        record = replace(
            record,
            preprocessor=replace(record.preprocessor, continuous_encoders=(encoder,)),
            settings=json.dumps(json.loads(record.settings) | {"text_encoder": option}),
        )
        Model(record).save(path := tmp_path / "model.covey")
        return path

    return save_with_encoder


@pytest.mark.parametrize(
    "fields",
    [
        {"source": "./encoder"},
        {"source": "team/encoder", "revision": "a" * 40},
        {"source": HUB_MODEL, "revision": "../encoder"},
        {"option": "./encoder"},
    ],
)
def test_other_encoder_is_rejected_by_every_task(stories, save_model, fields, tmp_path):
    path, model_path, lineage = stories[0], save_model(**fields), Lineage(tmp_path / "checkpoint")
    assert "loads only minilm" in inspect_table(path, {"like": model_path})["error"]
    with pytest.raises(InputError, match="loads only minilm"):
        assign_rows(lineage, model_path, path, {})
    with pytest.raises(InputError, match="loads only minilm"):
        cluster_table(lineage, path, {"like": model_path})
    with pytest.raises(InputError, match="like"):
        compare_clusterings(lineage, path, {"like": model_path})


@pytest.mark.parametrize(
    "fields", [{}, {"source": HUB_MODEL, "revision": "a" * 40, "option": "minilm"}]
)
def test_encoder_that_the_page_offers_is_accepted(save_model, fields):
    assert load_uploaded_model(save_model(**fields)).k == 2
