"""Model selection for series whose shapes form a continuum.

A few outlying shapes would win the comparison, and leave all other series in one cluster.
Normalization also thins out the middle of any continuum from rising to falling rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from covey.compute.arrays import Floats
from covey.distances.features import Features
from covey.methods.base import FitRequest
from covey.methods.kmeans.fit import run_kmeans
from covey.selection.segmentation import PREFERRED_SEGMENT_COUNTS
from covey.selection.select import Selection, select_clustering
from covey.selection.series_shifts import retest_shifted_series
from covey.selection.tendency.boundaries import label_components
from covey.selection.tendency.verdict import assess_clustering
from covey.utils.sampling import sample_rows

_SAMPLE_SIZE, _MIN_SLICE_ROWS = 2000, 5
_MAX_CLUSTER_FRACTION, _MAX_MIRROR_COSINE = 0.9, -0.8
_TARGET_FRACTION, _MIN_FRACTION = 0.7, 0.3  # Of the variance, explained by the mean curves.
_NORMALIZATION_EVIDENCE = "A dip shows only after every row is scaled to the same spread."


def select_for_series(
    selection: Selection,
    features: Features,
    request: FitRequest,
    is_automatic: bool,
    get_scales: Callable[[], Floats] | None,
) -> Selection:
    """Revise the verdict of `selection`, and replace it by slices if it `is_automatic` and unreal.

    `get_scales` returns a column of the rows' standard deviations, if they were normalized.
    """
    selection = retest_shifted_series(selection, features, request)
    if get_scales and selection.verdict.kind == "overlapping" and _is_mirrored(selection, features):
        selection = _retest_with_scales(selection, features, request, get_scales())
    if not (is_automatic and request.metric == "euclidean" and _needs_slicing(selection)):
        return selection
    if (choice := _choose_slice_count(features, request)) is None:
        return selection
    k, fraction = choice
    reason = (
        f"The shapes vary gradually, so k-means summarizes them by {k} mean curves, which explain "
        f"{fraction:.0%} of their variance."
    )
    slices = select_clustering(features, replace(request, k=k), "kmeans")
    slices = retest_shifted_series(slices, features, request)
    if get_scales and slices.verdict.kind == "overlapping":
        slices = _retest_with_scales(slices, features, request, get_scales())
    return replace(slices, reasons=(reason,))


def _is_mirrored(selection: Selection, features: Features) -> bool:
    """Test for clusters that cuts join into two groups, whose mean curves are opposite."""
    cuts = (item.clusters for item in selection.verdict.boundaries if item.kind == "cut")
    components = label_components(cuts, selection.fit.k)
    if len(sides := np.unique(components)) != 2:
        return False
    labels = np.append(components, -1)[selection.fit.labels]
    first, second = (features.embedded[labels == side].mean(axis=0) for side in sides)
    return bool(
        first @ second < _MAX_MIRROR_COSINE * np.linalg.norm(first) * np.linalg.norm(second)
    )


def _retest_with_scales(
    selection: Selection, features: Features, request: FitRequest, scales: Floats
) -> Selection:
    """Give the verdict `none` if no dip remains once each row has its own scale again."""
    rescaled = replace(features, numbers=features.numbers * (scales / scales.max()))
    verdict = assess_clustering(rescaled, request, selection.fit.labels)
    if verdict.kind != "none":
        return selection
    evidence = f"{verdict.evidence} {_NORMALIZATION_EVIDENCE}"
    return replace(selection, verdict=replace(verdict, evidence=evidence))


def _needs_slicing(selection: Selection) -> bool:
    """Test for a clustering that is not real, or only overlaps with a few outlying rows."""
    sizes = np.bincount(selection.fit.labels + 1)[1:]
    is_lopsided = sizes.max(initial=0) > _MAX_CLUSTER_FRACTION * sizes.sum()
    kind = selection.verdict.kind
    return kind == "none" or (kind == "overlapping" and bool(is_lopsided))


def _choose_slice_count(features: Features, request: FitRequest) -> tuple[int, float] | None:
    """Return the smallest k whose mean curves summarize the series, and the variance explained.

    Return None if no k does, as for noise.
    """
    rows = sample_rows(len(features), request.weights, _SAMPLE_SIZE, request.seed)
    points = features.take_rows(rows).embedded
    total, choice = float(points.var(axis=0).sum()) * len(points), None
    for k in PREFERRED_SEGMENT_COUNTS:
        if not total or k * _MIN_SLICE_ROWS > len(points):
            break
        result = run_kmeans(points, k, seed=request.seed)
        if np.bincount(result.labels, minlength=k).min() < _MIN_SLICE_ROWS:
            continue
        choice = k, 1 - result.cost / total
        if choice[1] >= _TARGET_FRACTION:
            break
    return choice if choice and choice[1] >= _MIN_FRACTION else None
