"""Outlier scores of the training rows, and the top outliers with their causes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.explain.outliers import OutlierModel
from covey.preprocessing.preprocessor import FittedPreprocessor
from covey.utils.sampling import sample_rows

_SAMPLE_SIZE = 20_000
_MAX_TOP_OUTLIERS = 10
_CANDIDATE_COUNT = 40


class Outlier(NamedTuple):
    row: int
    causes: list[str]  # Column names.


@dataclass(frozen=True, eq=False)
class OutlierAnalysis:
    """Fits an `OutlierModel` and scores the training rows, each on first use."""

    features: Features
    preprocessor: FittedPreprocessor
    weights: Floats | None

    @cached_property
    def model(self) -> OutlierModel:
        rows = sample_rows(len(self.features), self.weights, _SAMPLE_SIZE, seed=0)
        return OutlierModel.fit(self.features, self.preprocessor, rows)

    @cached_property
    def scores(self) -> Floats:
        return self.model.compute_scores(self.features, self.preprocessor)

    @cached_property
    def top_outliers(self) -> list[Outlier]:
        """The highest-scoring rows, in descending order."""
        outlier_count = min(_MAX_TOP_OUTLIERS, 1 + len(self.features) // 20)
        candidate_count = min(_CANDIDATE_COUNT, len(self.features))
        rows = np.argpartition(self.scores, -candidate_count)[-candidate_count:]
        # Scores are quantized to 0.01, so distances break the ties.
        distances = self.model.compute_distances(self.features.take_rows(rows), self.preprocessor)
        rows = rows[np.lexsort((rows, -distances, -self.scores[rows]))[:outlier_count]]
        return list(map(Outlier, rows.tolist(), self.find_causes(rows), strict=True))

    def find_causes(self, rows: Ints) -> list[list[str]]:
        """Return, for each of `rows`, the columns that contribute most to its score."""
        return self.model.find_causes(self.features.take_rows(rows), self.preprocessor)
