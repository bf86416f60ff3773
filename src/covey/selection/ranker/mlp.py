"""Multilayer perceptrons (MLPs) with named inputs, one hidden ReLU layer and a logistic output."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Literal

import numpy as np

from covey.compute.arrays import Floats

NetworkName = Literal[
    "shape_quality", "shape_tendency", "multivariate_quality", "multivariate_tendency"
]


@dataclass(frozen=True)
class MLP:
    """The weights of one network."""

    feature_names: tuple[str, ...]
    input_min: Floats  # Inputs are clipped to the range seen in training.
    input_max: Floats
    hidden_weights: Floats  # (inputs + 1, units). The last row is the bias.
    output_weights: Floats  # (units + 1,). The last element is the bias.

    def predict(self, inputs: Floats) -> Floats:
        """Return a value from 0 to 1 for each row of `inputs`, ordered as `feature_names`."""
        inputs = np.clip(inputs, self.input_min, self.input_max)
        activations = np.maximum(inputs @ self.hidden_weights[:-1] + self.hidden_weights[-1], 0)
        logits = activations @ self.output_weights[:-1] + self.output_weights[-1]
        return (1 + np.tanh(logits / 2)) / 2  # The logistic function, without overflow.

    def predict_by_name(self, inputs: Mapping[str, Floats]) -> Floats:
        return self.predict(np.column_stack([inputs[name] for name in self.feature_names]))

    def validate_feature_names(self, expected_names: Sequence[str]) -> None:
        """Raise `ValueError` unless the inputs are `expected_names`, in order."""
        for index, (stored, expected) in enumerate(zip_longest(self.feature_names, expected_names)):
            if stored != expected:
                raise ValueError(
                    f"The network has feature_names[{index}]={stored!r}, expected {expected!r}. "
                    "Retrain with `python -m benchmarks.quality.train`."
                )


def get_weights_path(name: NetworkName) -> Path:
    return Path(__file__).with_name(f"{name}_weights.json")


@cache
def load_network(name: NetworkName) -> MLP:
    """Return one of the packaged networks."""
    return read_weights(get_weights_path(name))


def read_weights(path: Path) -> MLP:
    fields = json.loads(path.read_text(encoding="utf-8"))
    feature_names = tuple(fields.pop("feature_names"))
    return MLP(feature_names, **{field: np.array(values) for field, values in fields.items()})


def write_weights(network: MLP, path: Path) -> None:
    """Write a weight file, with the weights to four significant digits."""
    round_values = np.vectorize(lambda value: float(f"{value:.4g}"))
    fields = {
        field: list(values) if field == "feature_names" else round_values(values).tolist()
        for field, values in vars(network).items()
    }
    text = ",\n".join(f'"{field}": {json.dumps(values)}' for field, values in fields.items())
    path.write_text("{\n" + text.replace("], [", "],\n[") + "\n}\n", encoding="utf-8")
