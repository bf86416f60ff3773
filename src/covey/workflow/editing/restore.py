"""`covey.load_result`: the result of a run, rebuilt from its directory without the input file."""

import json
import os
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from covey import __version__
from covey.compute import progress
from covey.errors import InputError, UneditableRunError
from covey.explain.derived_run import DerivedRun
from covey.explain.explanation import ClusterExplanation
from covey.explain.numbering import FixedClusters
from covey.explain.outlier_analysis import OutlierAnalysis
from covey.explain.run_options import parse_sql_dialect
from covey.io.atomic_write import LABEL_FORMATS
from covey.persistence.archive import read_model
from covey.persistence.model_record import ModelRecord
from covey.table.schema import Table
from covey.workflow.editing.history import ResultHistory, StoredFit
from covey.workflow.editing.labels_file import read_labels_file
from covey.workflow.editing.run_state import STATE_FILENAME, RunState
from covey.workflow.editing.state_codec import KeyMismatchError, read_state
from covey.workflow.naming import find_candidate
from covey.workflow.result import Clustering

_COMPARISON_FILENAMES = ("compare.html", "compare.json")
_CORRUPTION_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError, ImportError),
    *(EOFError, zipfile.BadZipFile),
)


def load_result(
    directory: str | os.PathLike[str],
    candidate: int | str | None = None,
    sql_dialect: str | None = None,
) -> Clustering:
    """Rebuild a result from the directory that it was written to. Nothing is refitted.

    The rows come from the labels file, so the input file is not needed.

    Parameters
    ----------
    directory : path-like
        The output of `covey cluster`, `covey compare`, `covey edit` or `Clustering.write`.
    candidate : int or str, optional
        For the output of a comparison: the candidate to load instead of the directory's own
        clustering, as its k or as in "ward:5".
    sql_dialect : str, optional
        The dialect of score.sql, in place of the run's.

    Returns
    -------
    Clustering
        The result, ready to edit and to write again. It assigns new rows with the saved model.

    Raises
    ------
    InputError
        If a file of the run is missing or was modified.

    Examples
    --------
    >>> import covey
    >>> _ = covey.cluster({"x": [1.5, 2.5, 40.5, 90.5, 91.5]}, 3, "kmeans").write("run")
    >>> covey.load_result("run").merge_clusters([0, 2]).labels.tolist()
    [0, 0, 0, 1, 1]
    """
    progress.report_stage("Reading")
    directory = Path(directory).expanduser()
    names = [f"labels.{label_format}" for label_format in LABEL_FORMATS]
    name = next((name for name in names if (directory / name).is_file()), "labels file")
    state = _read_run_state(directory, _require_file(directory, name))
    labels_path = _require_file(directory, f"labels.{state.label_format}")
    record = read_model(_require_file(directory, "model.covey"))
    fit, labels = state.fit, state.fit.selection.fit.labels
    if record.k != fit.selection.fit.k or record.method != fit.selection.method:
        raise UneditableRunError(f"{directory / 'model.covey'} is the model of another run.")
    label_to_id = record.index_to_id[np.append(record.label_to_index, -1)]
    if candidate is not None:
        keys = [(item.selection.method, item.selection.fit.k) for item in state.candidates]
        if not keys:
            raise InputError(f"{directory} has no candidates. Run covey compare to make some.")
        fit = state.candidates[find_candidate(candidate, keys)]
        record = fit.record or record
    if sql_dialect is not None:
        dialect = parse_sql_dialect(sql_dialect)
        fit = replace(fit, config=replace(fit.config, sql_dialect=dialect))
        settings = json.loads(record.settings) | {"sql_dialect": dialect}
        record = replace(record, settings=json.dumps(settings))
    table, dataset, stored_ids = read_labels_file(labels_path, state)
    explanation = _build_explanation(state, fit, record, table)
    if not np.array_equal(stored_ids, np.where(explanation.run.is_empty, -1, label_to_id[labels])):
        raise _build_changed_error(labels_path)
    history = ResultHistory(
        get_base_record=partial(_get_stored_record, record),
        has_stored_labels=candidate is None and dataset is not None,
        stored_scoring=record.scoring,
        label_format=state.label_format,
        earlier_labels=state.earlier_labels,
        candidates=state.candidates,
        comparison_files={
            name: (directory / name).read_bytes()
            for name in _COMPARISON_FILENAMES
            if (directory / name).is_file()
        },
    )
    return Clustering(explanation, None, state.keep_rows, dataset, history)


def _get_stored_record(record: ModelRecord, keep_rows: bool) -> ModelRecord:
    return record


def _build_changed_error(labels_path: Path) -> UneditableRunError:
    return UneditableRunError(
        f"The rows or the clusters in {labels_path} were changed after the run. "
        "Restore the file, or run covey cluster again."
    )


def _require_file(directory: Path, name: str) -> Path:
    if not directory.is_dir():
        raise UneditableRunError(f"{directory} is not a directory. Pass the output of a run.")
    if not (directory / name).is_file():
        raise UneditableRunError(
            f"{directory} has no {name}, so it cannot be edited. Pass the complete output of "
            "covey cluster, or run covey cluster again."
        )
    return directory / name


def _read_run_state(directory: Path, labels_path: Path) -> RunState:
    path = _require_file(directory, STATE_FILENAME)
    try:
        state = read_state(path, labels_path)
        version = state.version
    except KeyMismatchError:
        raise _build_changed_error(labels_path) from None
    except _CORRUPTION_ERRORS:
        version = None
    if version != __version__:
        raise UneditableRunError(
            f"{path} is corrupt or from another version of Covey. Run covey cluster again, with "
            f"--like {directory / 'model.covey'} to keep the ids and names."
        )
    return state


def _build_explanation(
    state: RunState, fit: StoredFit, record: ModelRecord, table: Table
) -> ClusterExplanation:
    preprocessor = record.preprocessor
    features = preprocessor.transform(table)
    outliers = OutlierAnalysis(features, preprocessor, fit.request.weights)
    vars(outliers)["model"] = record.outlier_model  # Fills the cached property.
    run = DerivedRun(
        table=table,
        prepared=replace(state.prepared, features=features, preprocessor=preprocessor),
        request=fit.request,
        selection=replace(fit.selection, fit=replace(fit.selection.fit, model=record.predictor)),
        config=fit.config,
        **state.run_fields,
        shared_outliers=outliers,
        shared_diagnostics=state.input_diagnostics,
        known_stability=replace(fit.stability, confidence=fit.confidence),
    )
    indices = record.label_to_index.tolist()
    fixed = FixedClusters(
        ids={label: int(record.ids[index]) for label, index in enumerate(indices)},
        names={label: record.cluster_names[index] for label, index in enumerate(indices)},
        first_free_id=record.next_id,
        has_trusted_names=True,
        edits=record.edits,
    )
    return ClusterExplanation(run, fixed)
