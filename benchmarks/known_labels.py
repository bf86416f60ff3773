"""The adjusted Rand index of `known_labels` on the labelled tables, over the unlabeled rows.

Run with `python -m benchmarks.known_labels`. The baselines are the unguided run, and a
nearest-centroid classifier on the same labels.
"""

import argparse
import functools
import itertools
from unittest import mock

import numpy as np
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

import covey
from benchmarks.quality.baselines import encode_table
from benchmarks.quality.labelled import read_labelled_tables
from covey.selection.constrained import known_labels

_LABELS_PER_CLASS = 5


def draw_labeled_rows(classes, labeled_classes, rng):
    members = (np.flatnonzero(classes == label) for label in labeled_classes)
    return np.concatenate([rng.permutation(rows)[:_LABELS_PER_CLASS] for rows in members])


def classify_by_centroid(points, classes, rows):
    centroids = [points[rows[classes[rows] == c]].mean(axis=0) for c in np.unique(classes[rows])]
    return pairwise_distances_argmin(points, np.array(centroids))


def score_table(case, draw_count):
    """Return the mean scores of each labeling: with all classes labeled, then with one hidden."""
    classes, unguided = case.references[0], covey.cluster(case.data)
    run = unguided.explanation.run
    encodings = (encode_table(case.data), run.features.embedded)
    scores = []
    # A guided run starts with this same unguided selection, which takes most of its time.
    with mock.patch.object(known_labels, "select_clustering", return_value=run.selection):
        for hides_class, draw in itertools.product((False, True), range(draw_count)):
            rng = np.random.default_rng([7, draw])
            hidden = rng.choice(classes) if hides_class else 0
            rows = draw_labeled_rows(classes, np.setdiff1d(classes, hidden), rng)
            is_labeled = np.isin(np.arange(len(classes)), rows)
            known = [
                f"c{c}" if shown else None for c, shown in zip(classes, is_labeled, strict=True)
            ]
            guided = covey.cluster(case.data.copy().assign(known=known), known_labels="known")
            classify = functools.partial(classify_by_centroid, classes=classes, rows=rows)
            labelings = (guided.labels, unguided.labels, *map(classify, encodings))
            scores.append(
                [
                    adjusted_rand_score(classes[~is_labeled], labels[~is_labeled])
                    for labels in labelings
                ]
            )
    return np.reshape(scores, (2, draw_count, -1)).mean(axis=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2, help="random choices of labeled rows")
    options = parser.parse_args()
    print("Guided, unguided, nearest centroid, and nearest centroid on Covey's features:")
    print("first with labels for every class, then for all classes but one.")
    results = []
    for case in read_labelled_tables():
        results.append(score_table(case, options.draws))
        print(format_scores(case.name, results[-1]), flush=True)
    scores = np.array(results)
    print(format_scores("mean", scores.mean(axis=0)))
    differences = scores[:, 0, :1] - scores[:, 0, 1:]
    print("With every class, guided wins by 0.01:", *(differences > 0.01).sum(axis=0))
    print("With every class, guided loses by 0.01:", *(differences < -0.01).sum(axis=0))


def format_scores(name, scores):
    return f"{name:<20}" + "".join(f"{score:8.3f}" for score in scores.ravel())


if __name__ == "__main__":
    main()
