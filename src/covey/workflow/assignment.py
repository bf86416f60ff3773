"""The result of assigning new rows to a model's clusters."""

from functools import cached_property

from covey.compute.arrays import Bools, Floats, Ints
from covey.explain.diagnostic_folding import format_diagnostics
from covey.explain.drift import Drift
from covey.explain.outliers import is_extreme_outlier
from covey.explain.summary import build_drift_summary, to_json_value
from covey.explain.summary_schema import AssignedClusterSummary, AssignmentSummary, ColumnSummary
from covey.methods.constrained.predictors import DistrictPredictor
from covey.methods.edited_predictor import EditedPredictor
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.persistence.model_record import ModelRecord
from covey.table.schema import Table
from covey.table.write import OutputColumn
from covey.utils.formatting import format_agreement, format_count
from covey.workflow.frames import snapshot_frame
from covey.workflow.naming import format_cluster_list, index_names_by_id
from covey.workflow.out_of_core.dataset import ChunkedTable
from covey.workflow.out_of_core.predict import ChunkedAssignment
from covey.workflow.prediction import Prediction
from covey.workflow.result_base import LabeledResult


class Assignment(LabeledResult[AssignmentSummary]):
    """New rows with the labels that a model predicts, as returned by `assign`.

    For a table that is read in chunks, the first access to each per-row attribute reads the table.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        The cluster id of each row, or -1 for noise.
    names : list of str
        The cluster names, indexed by cluster id.
    confidence : ndarray of shape (n_rows,)
        The confidence of the training rows at a similar margin from a cluster boundary.
    unusual : ndarray of shape (n_rows,)
        The outlier score: approximately the fraction of training rows that are less outlying.
    fits_nowhere : ndarray of bool, shape (n_rows,)
        Whether each row is an extreme outlier.
    unseen : dict of str to ndarray of bool
        By column, the rows with a category that did not occur in training.
    drift : Drift
        The distribution shift from the training rows, and whether to refit.

    Examples
    --------
    >>> import covey
    >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
    >>> result.assign({"x": [2.0, 95.0]}).labels.tolist()
    [0, 1]
    """

    _protected_filenames = ("model.covey",)

    def __init__(
        self, record: ModelRecord, table: Table, source: object, dataset: ChunkedTable | None = None
    ) -> None:
        self._record, self._table, self._source = record, table, source
        self._frame = snapshot_frame(source)
        chunked = None if dataset is None else ChunkedAssignment(record, table, dataset)
        self._chunked = chunked
        self._prediction = chunked or Prediction(record, table)

    def __repr__(self) -> str:
        sizes, record = self._prediction.totals.cluster_sizes, self._record
        heading = f"Assigned {format_count(int(sizes.sum()), 'row')}. {self.drift.advice}"
        return format_cluster_list(heading, record.ids, sizes[:-1], record.cluster_names)

    @property
    def labels(self) -> Ints:
        """The cluster id of each row, or -1 for noise."""
        return self._prediction.labels

    @property
    def names(self) -> list[str]:
        """The cluster names, indexed by cluster id. An unused id has the name ""."""
        return index_names_by_id(self._record.ids, self._record.cluster_names)

    @property
    def confidence(self) -> Floats:
        """For each row, the confidence of training rows at a similar margin, in [0, 1]."""
        return self._prediction.confidence

    @property
    def unusual(self) -> Floats:
        """For each row, approximately the fraction of training rows that are less outlying."""
        return self._prediction.outlier_scores

    @cached_property
    def fits_nowhere(self) -> Bools:
        """Whether each row's outlier distance exceeds twice the training 99th percentile."""
        return is_extreme_outlier(self.unusual)

    @property
    def unseen(self) -> dict[str, Bools]:
        """For each column with a category that did not occur in training, the affected rows."""
        return self._prediction.unseen

    @property
    def drift(self) -> Drift:
        """The distribution shift from the training rows.

        Its attributes are `group_psi` and `column_psi` (population stability indices),
        `drifted_columns`, `refit` and `advice`.
        """
        return self._prediction.drift

    def summary(self) -> AssignmentSummary:
        """Summarize the assignment.

        Returns
        -------
        dict
            The content of the summary.json that `covey assign` writes.

        Examples
        --------
        >>> import covey
        >>> result = covey.cluster({"x": [1.5, 2.5, 3.5, 90.5, 91.5]}, 2, "kmeans")
        >>> result.assign({"x": [2.0, 95.0]}).summary()["rows"]
        2
        """
        record, totals = self._record, self._prediction.totals
        sizes, row_count = totals.cluster_sizes, totals.cluster_sizes.sum()
        clusters: list[AssignedClusterSummary] = [
            {
                "id": int(record.ids[index]),
                "name": name,
                "size": int(sizes[index]),
                "share": to_json_value(sizes[index] / row_count),
                "trained_share": to_json_value(record.drift_baseline.cluster_fractions[index]),
            }
            for index, name in enumerate(record.cluster_names)
        ]
        used_names = set(record.column_names)
        columns: dict[str, ColumnSummary] = {
            name: {
                "kind": column.column_type,
                "used": name in used_names,
                "why": "as in training" if name in used_names else "not part of the model",
                "missing": int(totals.missing_counts[name]),
            }
            for name, column in self._table.columns.items()
        }
        return {
            "rows": int(row_count),
            "k": record.k,
            "method": record.method,
            "verdict": record.verdict,
            "noise": int(sizes[-1]),
            "groups": clusters,
            "columns": columns,
            "unseen": dict(totals.unseen_counts),
            "fits_nowhere": totals.extreme_outlier_count,
            "drift": build_drift_summary(self.drift),
            "notes": [
                *format_diagnostics(self._prediction.diagnostics),
                *describe_agreement(record),
            ],
        }

    def _build_output_columns(self) -> dict[str, OutputColumn]:
        assert isinstance(self._prediction, Prediction)
        return super()._build_output_columns() | {"flags": self._prediction.flags}


def describe_agreement(record: ModelRecord) -> list[str]:
    """Return the summary's note on an inexact model, or no note if its agreement is 1."""
    if record.agreement == 1:
        return []
    outcome = f"gives {format_agreement(record.agreement)} of the training rows their own group."
    predictor = record.predictor
    predictor = predictor.base if isinstance(predictor, EditedPredictor) else predictor
    stores_points = isinstance(predictor, NearestNeighborPredictor | DistrictPredictor)
    if record.config.has_constraints and not stores_points:
        return [f"The constraints moved some rows, so the saved model {outcome}"]
    return [
        f"The saved model holds means of small cells instead of rows, and {outcome} "
        "--keep-rows makes it exact."
    ]
