"""The root record of a model file."""

import json
from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Ints
from covey.explain.cluster_edits import ClusterEdit
from covey.explain.confidence import ConfidenceModel
from covey.explain.drift import DriftBaseline
from covey.explain.outliers import OutlierModel
from covey.explain.run_config import RunConfig
from covey.explain.scoring_spec import ScoringSpec
from covey.methods.base import Predictor
from covey.preprocessing.preprocessor import FittedPreprocessor

_MAX_CLUSTER_ID = 10**7  # `names` is a list indexed by id, so a corrupt id must not size it.


@dataclass(frozen=True, eq=False, repr=False)
class ModelRecord:
    """The fitted state that assigning new rows requires.

    A cluster has a *label* from the predictor, a user-visible *id*, and an *index*: the position
    of its id in `ids`. Per-cluster arrays are ordered by index.
    """

    method: str
    verdict: str
    settings: str  # The keywords of `covey.cluster`, as JSON.
    preprocessor: FittedPreprocessor
    predictor: Predictor
    label_to_index: Ints
    ids: Ints  # Ascending.
    cluster_names: tuple[str, ...]
    next_id: int  # Exceeds every id of this model and of its `like` ancestors.
    agreement: float  # The fraction of training labels that `predictor` reproduces.
    outlier_model: OutlierModel
    confidence_model: ConfidenceModel
    drift_baseline: DriftBaseline
    labels_empty_rows_as_noise: bool = False  # If false, they are assigned by imputed values.
    edits: tuple[ClusterEdit, ...] = ()  # A record only: `predictor` already applies them.
    scoring: ScoringSpec | None = None  # For score.sql.

    def __post_init__(self) -> None:
        self._validate_ids()
        self._validate_shapes()
        self._validate_fractions()
        RunConfig.from_keywords(json.loads(self.settings))

    @property
    def k(self) -> int:
        return len(self.ids)

    @property
    def config(self) -> RunConfig:
        return RunConfig.from_keywords(json.loads(self.settings))

    @property
    def index_to_id(self) -> Ints:
        """The id of each cluster index, followed by -1 so that index -1 maps to noise."""
        return np.append(self.ids, -1).astype(np.int32)

    @property
    def column_names(self) -> list[str]:
        """The names of the input columns that the model uses."""
        return [spec.name for spec in self.preprocessor.schema.parse_specs]

    def _validate_ids(self) -> None:
        k = len(self.cluster_names)
        if not (
            self.ids.shape == (k,)
            and len(self.confidence_model.means) == k
            and (np.diff([-1, *self.ids, self.next_id]) > 0).all()
            and self.next_id < _MAX_CLUSTER_ID
            and np.array_equal(np.sort(self.label_to_index), np.arange(k))
        ):
            raise ValueError(f"The cluster ids are inconsistent with the {k} cluster names.")

    def _validate_shapes(self) -> None:
        baseline, preprocessor = self.drift_baseline, self.preprocessor
        numeric_count = len(preprocessor.number_weights)
        level_counts = [len(encoder.frequencies) for encoder in preprocessor.categorical_encoders]
        feature_counts = {len(self.outlier_model.origin), self.confidence_model.means.shape[1]}
        histograms = (baseline.cluster_fractions, *baseline.histograms)
        bin_counts = [len(histogram) - 1 for histogram in histograms]
        numeric_bin_counts = [baseline.bin_edges.shape[1] + 1] * numeric_count
        if (
            feature_counts != {numeric_count + sum(level_counts)}
            or bin_counts != [self.k, *numeric_bin_counts, *level_counts]
            or len(baseline.bin_edges) != numeric_count
        ):
            raise ValueError("The array shapes are inconsistent with the preprocessor's features.")

    def _validate_fractions(self) -> None:
        baseline, confidence = self.drift_baseline, self.confidence_model.confidence
        arrays = (np.asarray(self.agreement), confidence, baseline.cluster_fractions)
        fractions = np.concatenate([*arrays, *baseline.bin_fractions], axis=None)
        if ((fractions < 0) | (fractions > 1 + 1e-6)).any():
            raise ValueError("A stored fraction is outside [0, 1].")
