"""One input with its known answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from covey.io.options import TableOptions
from covey.preprocessing.fit import preprocess_table
from covey.table.load import load_table


@dataclass(frozen=True)
class Case:
    name: str
    data: Any  # Whatever `covey.cluster` takes.
    references: tuple[np.ndarray, ...] = ()  # Classes from 1, and 0 for noise. Empty if none.
    scale: bool = True
    kind: str = ""
    metric: str = "euclidean"

    def build_features(self):
        options = TableOptions(scale=self.scale, metric=self.metric)
        return preprocess_table(load_table(self.data, options), options).features


def build_shape_case(name, points, references, seed=0):
    """Rows shuffled, constant columns dropped and total variance 1, to be taken as they are."""
    order = np.random.default_rng(seed).permutation(len(points))
    points = points[order][:, np.ptp(points, axis=0) > 0]
    points = (points - points.mean(axis=0)) / np.sqrt(points.var(axis=0).sum())
    return Case(name, points, tuple(labels[order] for labels in references), scale=False)


def score_labels(reference, labels):
    """The adjusted Rand index over the rows that the reference does not call noise."""
    return adjusted_rand_score(reference[reference > 0], labels[reference > 0])
