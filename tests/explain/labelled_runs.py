"""Explanations of known labels, so that a test of the wording does not depend on a method."""

from dataclasses import replace

import covey
from covey.explain.explanation import ClusterExplanation


def explain_labels(data, labels, **options):
    run = covey.cluster(data, int(labels.max()) + 1, "kmeans", **options).explanation.run
    fit = replace(run.selection.fit, labels=labels.astype(run.labels.dtype))
    relabelled_run = replace(run, selection=replace(run.selection, fit=fit))
    vars(relabelled_run)["stability"] = run.stability  # k-means cannot refit labels with noise.
    return ClusterExplanation(relabelled_run)
