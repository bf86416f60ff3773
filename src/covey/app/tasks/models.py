"""Loading of uploaded models, which may use only the resources that the app's options allow."""

import re
from pathlib import Path

import covey
from covey.app.fields import FIELDS
from covey.errors import InputError
from covey.preprocessing.text_embedding import MODEL_ALIASES
from covey.preprocessing.text_lsa import TextEncoder
from covey.workflow.model import Model

_REVISION = re.compile(r"(?:[0-9a-f]{40})?")  # A hub commit. It becomes part of a cache path.


def load_uploaded_model(path: Path) -> Model:
    """Load `path`. Raise InputError if it names a text encoder that the page does not offer."""
    model, choices = covey.load(path), FIELDS["text_encoder"].choices
    # An assignment loads the fitted encoders, and a refit also the one in the stored options.
    references = [(model.record.config.table.text_encoder, "")] + [
        (encoder.embedding_model, encoder.embedding_revision)
        for encoder in model.record.preprocessor.continuous_encoders
        if isinstance(encoder, TextEncoder)
    ]
    allowed_sources = (None, "", *choices, *(MODEL_ALIASES[name] for name in choices))
    for source, revision in references:
        if source not in allowed_sources or not _REVISION.fullmatch(revision):
            raise InputError(
                f"{path.name} needs the text encoder {source!r}, but the app loads only "
                f"{', '.join(choices)}. Use this model with the command covey assign."
            )
    return model
