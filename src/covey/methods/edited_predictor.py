"""A predictor followed by the merges and splits that the user applied to its clusters."""

from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Ints
from covey.distances.features import Features
from covey.methods.base import Predictor


@dataclass(frozen=True)
class MergeStep:
    """Maps each label to a new one. Labels with the same image are merged."""

    label_map: Ints

    def __post_init__(self) -> None:
        _validate_labels(self.label_map)

    def apply(self, labels: Ints, features: Features) -> Ints:
        return _map_labels(self.label_map, labels, -1)


@dataclass(frozen=True)
class SplitStep:
    """Divides the rows with `label` by another predictor."""

    label: int
    predictor: Predictor
    part_labels: Ints  # The new label for each label of `predictor`.

    def __post_init__(self) -> None:
        _validate_labels(self.part_labels)

    def apply(self, labels: Ints, features: Features) -> Ints:
        labels, rows = labels.copy(), np.flatnonzero(labels == self.label)
        if len(rows):
            parts = self.predictor.assign(features.take_rows(rows))
            labels[rows] = _map_labels(self.part_labels, parts, self.label)
        return labels


type EditStep = MergeStep | SplitStep


@dataclass(frozen=True)
class EditedPredictor:
    """Applies `steps` in order to the labels of `base`. Noise stays noise."""

    base: Predictor
    steps: tuple[MergeStep | SplitStep, ...]

    def assign(self, features: Features) -> Ints:
        labels = self.base.assign(features)
        for step in self.steps:
            labels = step.apply(labels, features)
        return labels


def append_steps(predictor: Predictor, steps: tuple[EditStep, ...]) -> Predictor:
    """Return `predictor` followed by `steps`, without nesting edited predictors."""
    if isinstance(predictor, EditedPredictor):
        return EditedPredictor(predictor.base, predictor.steps + steps)
    return EditedPredictor(predictor, steps) if steps else predictor


def _map_labels(label_map: Ints, labels: Ints, noise_label: int) -> Ints:
    # Clipping keeps a corrupt model from raising IndexError.
    return np.append(noise_label, label_map).astype(np.int32).take(labels + 1, mode="clip")


def _validate_labels(labels: Ints) -> None:
    if labels.ndim != 1 or not len(labels) or not 0 <= labels.min() <= labels.max() < 2**31:
        raise ValueError("The labels of an edit must be a non-empty 1-D array of int32 >= 0.")
