"""Encoding of a column whose cells are numeric vectors of one length."""

from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Floats, Ints
from covey.preprocessing.scaling import ColumnScaler, ScalerBatch, fit_scalers
from covey.table.schema import Column
from covey.utils.linear_algebra import compute_principal_axes, normalize_rows

_MIN_EMBEDDING_LENGTH, _MAX_INSPECTED_ROWS = 16, 500
_MIN_NEGATIVE_FRACTION, _MAX_DEVIATION_RATIO, _UNIT_NORM_TOLERANCE = 0.2, 10, 0.01
# Of an embedding's first principal component. A numeric column has at most this weight.
_LEADING_VARIANCE = 1.5


@dataclass(frozen=True)
class VectorEncoder:
    """Encodes an embedding by its direction, and any other vector component by component."""

    columns: tuple[str, ...]
    feature_count: int
    scalers: tuple[ColumnScaler, ...] = ()  # One per component, or none.
    radius: float = 0  # If not 0, each vector is scaled to this length.

    def __post_init__(self) -> None:
        is_shaped = len(self.columns) == 1 and len(self.scalers) in (0, self.feature_count)
        if not (is_shaped and self.feature_count > 0 and self.radius >= 0):
            raise ValueError(f"The vector encoder of columns={self.columns} is not valid.")

    @classmethod
    def fit(cls, column: Column, rows: Ints, scaled: bool) -> VectorEncoder:
        names, length = (column.name,), column.parse_spec.vector_length
        if not scaled:
            return cls(names, length)
        if not is_embedding(column):
            components = np.array(column.data[rows].T, np.float64, order="C")
            return cls(names, length, tuple(fit_scalers(components, np.ones(length, bool))))
        # Most of an embedding's variance is isotropic noise, which does not move cluster centers.
        # Scaling by the total would let any one number beside it determine the clusters.
        points = normalize_rows(_sample_observed(column.data, rows))
        points -= points.sum(axis=0) / (len(points) or 1)
        is_wide = 0 < len(points) < length
        sum_of_squares = compute_principal_axes(points.T if is_wide else points)[0][-1]
        variance = max(sum_of_squares, 0) / (len(points) or 1)
        return cls(names, length, radius=float(np.sqrt(_LEADING_VARIANCE / (variance or 1))))

    def transform(self, columns: list[Column], rows: slice = slice(None)) -> Floats:
        vectors = columns[0].data[rows].astype(np.float64)
        if self.scalers:
            vectors[:] = ScalerBatch(self.scalers).transform_in_place(vectors.T.copy()).T
        return self.radius * normalize_rows(vectors) if self.radius else vectors


def is_embedding(column: Column) -> bool:
    """Test for long vectors of unit length, or with signed components of similar variance."""
    if column.column_type != "vector" or column.parse_spec.vector_length < _MIN_EMBEDDING_LENGTH:
        return False
    vectors = _sample_observed(column.data, np.flatnonzero(~np.isnan(column.data[:, 0])))
    if not len(vectors):
        return False
    norms, deviations = np.linalg.norm(vectors, axis=1), vectors.std(axis=0)
    if (np.abs(norms[norms > 0] - 1) < _UNIT_NORM_TOLERANCE).all():
        return True
    low, high = np.quantile(deviations, [0.1, 0.9])
    is_signed = _MIN_NEGATIVE_FRACTION < (vectors < 0).mean() < 1 - _MIN_NEGATIVE_FRACTION
    return bool(is_signed and high <= _MAX_DEVIATION_RATIO * low)


def _sample_observed(vectors: Floats, rows: Ints) -> Floats:
    """Return a strided sample of the `rows` of `vectors` that are not missing."""
    rows = rows[~np.isnan(vectors[rows, 0])]
    return vectors[rows[:: len(rows) // _MAX_INSPECTED_ROWS + 1]].astype(np.float64)
