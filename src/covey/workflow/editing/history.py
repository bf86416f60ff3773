"""What an edited or reloaded result inherits from the run that it derives from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from covey.compute.arrays import Floats, Ints
from covey.explain.run_config import RunConfig
from covey.explain.scoring_spec import ScoringSpec
from covey.explain.transitions import EarlierLabels
from covey.methods.base import FitRequest
from covey.methods.edited_predictor import EditStep
from covey.persistence.model_record import ModelRecord
from covey.selection.select import Selection
from covey.selection.stability import Stability


@dataclass(frozen=True)
class StoredFit:
    """One clustering of a table, without the rows' values."""

    config: RunConfig
    request: FitRequest
    selection: Selection  # Without predictors.
    stability: Stability  # Without `confidence`.
    confidence_permille: Ints
    record: ModelRecord | None  # None for the directory's own clustering: see model.covey.

    @property
    def confidence(self) -> Floats:
        return self.confidence_permille / 1000


@dataclass(frozen=True)
class ResultHistory:
    """All defaults describe a result that was just fitted."""

    # From `keep_rows` to the saved model that the steps extend.
    get_base_record: Callable[[bool], ModelRecord] | None = None
    exact_steps: tuple[EditStep, ...] = ()
    redacted_steps: tuple[EditStep, ...] = ()  # Without training rows.
    # Whether the chunks are those of a labels file whose clusters the base model stands for.
    has_stored_labels: bool = False
    stored_scoring: ScoringSpec | None = None  # It describes the input, unlike a labels file.
    label_format: str | None = None
    earlier_labels: EarlierLabels | None = None
    candidates: tuple[StoredFit, ...] = ()  # Those of `covey compare`.
    comparison_files: Mapping[str, bytes] = field(default_factory=dict)  # By file name.
