"""Stability after a merge or a split, derived from the replicates of the original bootstrap."""

from dataclasses import replace

import numpy as np

from covey.compute.arrays import Ints
from covey.distances.features import Features
from covey.methods.edited_predictor import MergeStep, SplitStep
from covey.selection.stability import Stability


def merge_stability(stability: Stability, labels: Ints, step: MergeStep) -> Stability:
    """Apply the merge to each replicate, so that moving between merged clusters is no loss.

    `labels` are those before the merge. Clusters that are not merged keep their figures.
    """
    label_map, rows = step.label_map, stability.sample_indices
    jaccard = np.empty(label_map.max() + 1)
    jaccard[label_map] = stability.cluster_jaccard
    if rows is None or stability.replicate_labels is None:
        return replace(stability, cluster_jaccard=jaccard)
    lookup = np.append(label_map, [-2, -1]).astype(np.int32)  # Negative labels are unchanged.
    replicate_labels, sample_labels = lookup[stability.replicate_labels], lookup[labels[rows]]
    confidence = stability.confidence.copy()
    for merged_label in np.flatnonzero(np.bincount(label_map) > 1):
        is_member, is_matched = sample_labels == merged_label, replicate_labels == merged_label
        unions = (is_matched | is_member).sum(axis=1).clip(1)
        jaccard[merged_label] = np.mean((is_matched & is_member).sum(axis=1) / unions)
        sampled_rows, retention = rows[is_member], is_matched[:, is_member].mean(axis=0)
        # An unsampled row's loss shrinks by the same ratio as that of the sampled rows.
        loss_ratio = (1 - retention).sum() / ((1 - confidence[sampled_rows]).sum() or 1)
        member_rows = np.flatnonzero(lookup[labels] == merged_label)
        confidence[member_rows] = 1 - (1 - confidence[member_rows]) * min(loss_ratio, 1)
        confidence[sampled_rows] = retention
    return replace(
        stability, cluster_jaccard=jaccard, confidence=confidence, replicate_labels=replicate_labels
    )


def split_stability(
    stability: Stability, part_stability: Stability, features: Features, rows: Ints, step: SplitStep
) -> Stability:
    """Multiply the figures of the split cluster by those of a bootstrap of the split alone.

    `rows` are the indices of the cluster's rows, which `part_stability` describes.
    """
    jaccard = np.append(stability.cluster_jaccard, np.empty(len(step.part_labels) - 1))
    jaccard[step.part_labels] = jaccard[step.label] * part_stability.cluster_jaccard
    confidence = stability.confidence.copy()
    confidence[rows] *= part_stability.confidence
    replicate_labels, sampled_rows = stability.replicate_labels, stability.sample_indices
    if replicate_labels is not None and sampled_rows is not None:
        parts = step.apply(np.full(len(sampled_rows), step.label), features.take_rows(sampled_rows))
        replicate_labels = np.where(replicate_labels == step.label, parts, replicate_labels)
    elif len(rows) == len(features):  # A single cluster had no bootstrap.
        sampled_rows = part_stability.sample_indices
        if (part_replicates := part_stability.replicate_labels) is not None:
            replicate_labels = np.append(step.part_labels, [-2, -1])[part_replicates]
        stability = part_stability
    return replace(
        stability,
        cluster_jaccard=jaccard,
        confidence=confidence,
        sample_indices=sampled_rows,
        replicate_labels=replicate_labels,
    )
