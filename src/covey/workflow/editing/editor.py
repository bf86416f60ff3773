"""Merges and splits of a fitted clustering. Other clusters keep their rows, ids and names."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np

from covey.compute.arrays import Bools, Ints
from covey.distances.features import Features
from covey.distances.metric import build_space
from covey.errors import InputError
from covey.explain.cluster_edits import ClusterEdit
from covey.explain.clustering_run import ClusteringRun
from covey.explain.derived_run import derive_run
from covey.explain.explanation import ClusterExplanation
from covey.explain.levels import Level
from covey.explain.numbering import FixedClusters
from covey.methods.base import FitRequest, FitResult, Predictor
from covey.methods.edited_predictor import EditStep, MergeStep, SplitStep, append_steps
from covey.methods.hierarchical.dendrogram import recut_dendrogram
from covey.methods.kmeans.input_types import FeatureLayout
from covey.methods.kmeans.predict import NearestCenterPredictor, get_points
from covey.methods.microaggregation import compute_cluster_means
from covey.methods.nearest_neighbor_predictor import NearestNeighborPredictor
from covey.methods.registry import METHODS, Method, MethodOptions, get_method
from covey.selection.select import Selection
from covey.selection.stability import compute_stability
from covey.utils.formatting import format_count
from covey.workflow.editing.stability import merge_stability, split_stability
from covey.workflow.model_redaction import redact_predictor
from covey.workflow.naming import validate_cluster_id

_EDITED_REASON = "The clusters were then edited."


class ClusterEditor:
    """Applies edits to the labels of an explanation's run, and builds the edited explanation.

    Lists and arrays are indexed by label. The explanation itself is not modified.
    """

    def __init__(self, explanation: ClusterExplanation) -> None:
        self._run, numbering = explanation.run, explanation.numbering
        self._min_disclosed_size = explanation.min_disclosed_size
        self._labels, self._stability = self._run.selection.fit.labels, self._run.stability
        self._ids: list[int] = numbering.label_to_id[:-1].tolist()
        self._name_by_id = dict(zip(numbering.ids.tolist(), explanation.names, strict=True))
        self._next_id = numbering.next_id
        self._edits = list(explanation.edits)
        self.exact_steps: list[EditStep] = []
        self.redacted_steps: list[EditStep] = []  # The same, without training rows.

    def merge_clusters(self, cluster_ids: Iterable[int]) -> None:
        """Merge the clusters into one, which takes the lowest of their ids."""
        if isinstance(cluster_ids, str) or not isinstance(cluster_ids, Iterable):
            raise InputError(f"Pass a list of cluster ids, such as [1, 3], not {cluster_ids!r}.")
        merged_ids = sorted({validate_cluster_id(item, self._ids) for item in cluster_ids})
        if len(merged_ids) < 2:
            raise InputError(f"Merging requires at least two different clusters, not {merged_ids}.")
        self._change_ids(dict.fromkeys(merged_ids, merged_ids[0]))
        for cluster_id in merged_ids:
            self._name_by_id.pop(cluster_id, None)
        self._edits.append(ClusterEdit("merge", tuple(merged_ids), (merged_ids[0],)))

    def split_cluster(self, cluster_id: int, k: int, method_name: str | None) -> None:
        """Split the cluster into `k` parts. The largest keeps its id, and others get new ids."""
        cluster_id = validate_cluster_id(cluster_id, self._ids)
        if not isinstance(k, Integral) or k < 2:
            raise InputError(f"A split requires an integer k >= 2, not k={k!r}.")
        method = self._default_method if method_name is None else get_method(str(method_name))
        if not method.accepts_k:
            raise InputError(
                f"A split requires a method that accepts k, and {method.name} does not."
            )
        label = self._ids.index(cluster_id)
        rows = np.flatnonzero(self._labels == label)
        features, request = self._select_rows(rows, int(k), method)
        try:
            fit = method.fit(features, request)
        except InputError as error:
            raise InputError(
                f"Cluster {cluster_id} ({format_count(len(rows), 'row')}) cannot be split into "
                f"k={k} parts: {error}"
            ) from None
        sizes = np.bincount(fit.labels[~self._run.is_empty[rows]] + 1, minlength=fit.k + 1)[1:]
        if fit.k != k or fit.labels.min() < 0 or not sizes.all():
            raise InputError(
                f"{method.name} did not divide cluster {cluster_id} into k={k} parts. "
                "Decrease k, or use another method."
            )
        part_ids = [cluster_id, *range(self._next_id, self._next_id + fit.k - 1)]
        ranks = np.argsort(np.argsort(-sizes, kind="stable"))
        self._apply_split(label, rows, features, request, method, fit, np.array(part_ids)[ranks])
        self._name_by_id.pop(cluster_id, None)
        self._edits.append(ClusterEdit("split", (cluster_id,), tuple(part_ids), method=method.name))

    def select_level(self, level: Level) -> None:
        """Adopt the ids of `level`, whose `labels` are those of the run's rows."""
        edit = ClusterEdit("level", tuple(sorted(self._ids)), tuple(level.ids.tolist()))
        names, self._name_by_id = self._name_by_id, {}
        target_ids: list[Ints] = []
        for label in range(len(self._ids)):
            ids, counts = np.unique(level.labels[self._run.labels == label], return_counts=True)
            target_ids.append(ids[np.argsort(-counts, kind="stable")])
        parent_counts = np.bincount(np.concatenate(target_ids))
        for cluster_id, ids in zip(self._ids, target_ids, strict=True):
            if len(ids) == 1 and parent_counts[ids[0]] == 1:
                self._name_by_id[int(ids[0])] = names[cluster_id]
        self._change_ids({old: int(new[0]) for old, new in zip(self._ids, target_ids, strict=True)})
        for ids in target_ids:
            if len(ids) > 1:
                self._divide_as_level(ids, level.labels)
        self._edits.append(edit)

    def build_explanation(self) -> ClusterExplanation:
        """Return the explanation of the edited clusters, with a new verdict."""
        run, selection = self._run, self._run.selection
        predictor = append_steps(selection.fit.model, tuple(self.exact_steps))
        selection = replace(
            selection,
            fit=replace(selection.fit, labels=self._labels, model=predictor, details={}),
            verdict=run.assess_labels(self._labels),
            reasons=tuple(dict.fromkeys([*selection.reasons, _EDITED_REASON])),
            alternatives=(),
            curves={},
            ranking=(),
        )
        labels_by_id = {cluster_id: label for label, cluster_id in enumerate(self._ids)}
        fixed = FixedClusters(
            ids=dict(enumerate(self._ids)),
            names={labels_by_id[key]: name for key, name in self._name_by_id.items()},
            first_free_id=self._next_id,
            has_trusted_names=True,
            edits=tuple(self._edits),
        )
        return ClusterExplanation(derive_run(run, self._stability, selection=selection), fixed)

    @property
    def _default_method(self) -> Method:
        supports_means = self._run.request.metric in (METHODS["kmeans"].metrics or ())
        return METHODS["kmeans" if supports_means else "kmedoids"]

    def _select_rows(self, rows: Ints, k: int, method: Method) -> tuple[Features, FitRequest]:
        """Return the features of `rows` as the run clustered them, and a request to divide them."""
        request, mask = self._run.request, self._run.selection.column_mask
        mask = mask.without_numbers() if method.family == "mixture" else mask
        weights = None if request.weights is None else request.weights[rows]
        features = mask.apply(self._run.features.take_rows(rows))
        return features, FitRequest(k, request.metric, weights, request.seed)

    def _change_ids(self, new_ids: Mapping[int, int]) -> None:
        """Change ids by `new_ids`, and merge the clusters that then have the same id."""
        ids = [new_ids.get(cluster_id, cluster_id) for cluster_id in self._ids]
        self._next_id = max(self._next_id, max(ids) + 1)
        if len(set(ids)) == len(ids):
            self._ids = ids
            return
        unique_ids, label_map = np.unique(ids, return_inverse=True)
        self._ids, step = unique_ids.tolist(), MergeStep(label_map)
        self._stability = merge_stability(self._stability, self._labels, step)
        self._labels = step.apply(self._labels, self._run.features)
        self.exact_steps.append(step)
        self.redacted_steps.append(step)

    def _apply_split(
        self,
        label: int,
        rows: Ints,
        features: Features,
        request: FitRequest,
        method: Method,
        fit: FitResult,
        part_ids: Ints,
    ) -> None:
        """Give `rows` the labels of `fit`. `part_ids` includes the id that `label` has."""
        self._ids += [key for key in part_ids.tolist() if key != self._ids[label]]
        self._next_id = max(self._next_id, max(self._ids) + 1)
        step = SplitStep(label, fit.model, np.array([self._ids.index(key) for key in part_ids]))
        selection = Selection(method.name, fit, self._run.selection.verdict, ())
        part_stability = compute_stability(features, request, selection)
        self._stability = split_stability(
            self._stability, part_stability, self._run.features, rows, step
        )
        self._labels = self._labels.copy()
        self._labels[rows] = step.part_labels[fit.labels]
        is_small = np.bincount(fit.labels) < self._min_disclosed_size
        redacted = redact_predictor(fit.model, features, fit.labels, request.weights, is_small)
        self.exact_steps.append(step)
        self.redacted_steps.append(replace(step, predictor=redacted))

    def _divide_as_level(self, part_ids: Ints, level_ids: Ints) -> None:
        """Divide the cluster whose id is `part_ids[0]` as `level_ids` divides its rows."""
        label, method = self._ids.index(part_ids[0]), self._default_method
        rows = np.flatnonzero(self._labels == label)
        features, request = self._select_rows(rows, len(part_ids), method)
        # An empty row has no id in the level, and joins the first part.
        parts = (level_ids[rows, None] == part_ids).argmax(axis=1)
        predictor = _fit_exact_predictor(features, request, parts, level_ids[rows] >= 0, method)
        self._apply_split(
            label, rows, features, request, method, FitResult(parts, predictor), part_ids
        )


def describe_unenforced_constraints(explanation: ClusterExplanation) -> list[str]:
    """Return a note if the clusters of a constrained run were edited, or no note."""
    is_edited = any(edit.action != "rename" for edit in explanation.edits)
    note = "The clusters were edited, so they may no longer meet the constraints of the run."
    return [note] * (is_edited and explanation.run.config.has_constraints)


def cut_run(
    run: ClusteringRun, k: int | None, height: float | None, is_sample: bool
) -> ClusteringRun:
    """Return `run` with its dendrogram cut into `k` clusters or at `height`."""
    selection = run.selection
    fit = recut_dendrogram(selection.fit, k, height)
    if is_sample:  # The diagnostics on sampling still apply.
        fit = replace(fit, diagnostics=selection.fit.diagnostics)
    options: MethodOptions = {} if height is None else {"height": height}
    reasons = (f"The {selection.method} tree was cut where you asked.",)
    verdict = run.assess_labels(fit.labels)
    return derive_run(
        run,
        None,
        request=replace(run.request, k=k, options=options),
        selection=replace(
            selection, fit=fit, verdict=verdict, reasons=reasons, alternatives=(), ranking=()
        ),
        config=replace(
            run.config,
            k=k,
            k_range=None,
            method=selection.method,
            min_size=None,
            max_size=None,
            options=options,
        ),
    )


def _fit_exact_predictor(
    features: Features, request: FitRequest, labels: Ints, is_labeled: Bools, method: Method
) -> Predictor:
    """Return the cluster means if they reproduce `labels`, or else the rows themselves."""
    features, labels = features.take_rows(is_labeled), labels[is_labeled]
    space = build_space(features, request.metric)
    if method.name == "kmeans":
        means = compute_cluster_means(get_points(features, space.metric), labels)
        centers = NearestCenterPredictor(space.metric, FeatureLayout(means[0]), means - means[0])
        if np.array_equal(centers.assign(features), labels):
            return centers
    return NearestNeighborPredictor(space.metric, space.points, labels)
