"""Score the automatic clustering against known classes, and measure its verdicts and reruns."""

import argparse
import pickle
from contextlib import nullcontext
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.data import SHARED_DATA
from benchmarks.quality import shared
from benchmarks.quality.baselines import encode_table, get_baselines
from benchmarks.quality.case import score_labels
from benchmarks.quality.generated_shapes import generate_shape_case
from benchmarks.quality.generated_tables import (
    generate_continuum,
    generate_factor_survey,
    generate_mixed_table,
)
from benchmarks.quality.labelled import embed_texts, read_labelled_tables, read_labelled_texts
from benchmarks.quality.tasks import generate_many_clusters, perturb_case

_RERUN_COUNT = 3
_TRAINING_NAMES = {"uci/wdbc": "wdbc.csv"}  # The same table, under its name in training.


class Run(NamedTuple):
    labels: np.ndarray
    method: str
    verdict: str


def run_covey(case, k, options, seed=None, **keywords):
    """Cluster `case`, with the networks that never saw its table if `--held-out` has them."""
    file_name = _TRAINING_NAMES.get(case.name, case.name).replace("/", "-") + ".pickle"
    context = nullcontext()
    if options.held_out and (path := options.held_out / file_name).exists():
        names = "multivariate_quality", "multivariate_tendency"
        networks = dict(zip(names, pickle.loads(path.read_bytes()), strict=True))
        context = patch("covey.selection.ranker.multivariate_ranker.load_network", networks.get)
    seed = options.seed if seed is None else seed
    with context:
        result = covey.cluster(
            case.data, k, scale=case.scale, seed=seed, metric=case.metric, **keywords
        )
    return Run(result.labels, result.method, result.verdict)


def count_classes(reference):
    return len(np.unique(reference[reference > 0]))


def score_suite(title, cases, options, baseline_names=()):
    """Print the mean adjusted Rand index with the best reference, without k and with it."""
    baselines, rows, verdicts = get_baselines(*baseline_names) if options.baselines else {}, [], []
    for case in cases:
        run = run_covey(case, None, options)
        scores = {
            ("k chosen", "Covey"): max(
                score_labels(reference, run.labels) for reference in case.references
            )
        }
        runs_by_k = {
            k: run_covey(case, k, options) for k in set(map(count_classes, case.references))
        }
        scores["k given", "Covey"] = max(
            score_labels(reference, runs_by_k[count_classes(reference)].labels)
            for reference in case.references
        )
        for name, run_baseline in baselines.items():
            points, reference = encode_table(case.data), case.references[0]
            for setting, k in (("k chosen", None), ("k given", count_classes(reference))):
                if (labels := run_baseline(points, k, options.seed)) is not None:
                    scores[setting, name] = score_labels(reference, labels)
        rows.append(pd.Series(scores, name=case.kind))
        verdicts += [] if case.name.startswith("uci/") else [run.verdict != "none"]
        if options.verbose:
            print(
                f"  {case.name:<28}{run.verdict:<12}{scores['k chosen', 'Covey']:5.2f} "
                f"{run.method:<12}k={run.labels.max() + 1:<4}{scores['k given', 'Covey']:5.2f}",
                flush=True,
            )
    table = pd.DataFrame(rows).sort_index(axis=1)
    means = pd.concat(
        [table.mean().to_frame("all").T, table.groupby(level=0).mean().drop("", errors="ignore")]
    )
    print(f"{title}, {len(rows)} sets\n{means.round(3)}")
    print(f"Verdict other than none: {sum(verdicts)} of {len(verdicts)}\n", flush=True)


def score_texts(options):
    baselines, rows = get_baselines("Leiden", "EVoC") if options.baselines else {}, {}
    generated = replace(generate_many_clusters(1, 20_000, 384, 40), name="generated vectors")
    for case in (*read_labelled_texts(), generated):
        vectors = case if case is generated else embed_texts(case)
        labelings = {"as an array": run_covey(vectors, None, options).labels}
        if case is not generated:
            labelings["as text"] = run_covey(case, None, options, text_encoder="minilm").labels
        labelings |= {
            name: run(vectors.data, None, options.seed) for name, run in baselines.items()
        }
        rows[case.name] = {
            name: score_labels(case.references[0], labels) for name, labels in labelings.items()
        }
        rows[case.name]["k"] = labelings["as an array"].max() + 1
    print(f"Text and embeddings, k chosen\n{pd.DataFrame(rows).T.round(3)}\n", flush=True)


def score_reruns(options):
    """Compare pairs of runs that differ in seed, row order and 3% of the rows."""
    comparisons = []
    for case in read_labelled_tables():
        runs = []
        for seed in range(options.seed, options.seed + _RERUN_COUNT):
            perturbed, row_indices = perturb_case(case, seed)
            runs.append((run_covey(perturbed, None, options, seed), row_indices))
        for (run_a, rows_a), (run_b, rows_b) in combinations(runs, 2):
            _, in_a, in_b = np.intersect1d(rows_a, rows_b, return_indices=True)
            rand_index = adjusted_rand_score(run_a.labels[in_a], run_b.labels[in_b])
            comparisons.append(
                (
                    run_a.labels.max() == run_b.labels.max(),
                    run_a.verdict == run_b.verdict,
                    rand_index,
                )
            )
        if options.verbose:
            print(
                f"  {case.name:<28}",
                *(f"{run.labels.max() + 1:>3} {run.verdict:<12}" for run, _ in runs),
                flush=True,
            )
    same_k, same_verdict, rand_index = np.mean(comparisons, axis=0)
    print(f"Reruns, {len(comparisons)} pairs: same k {same_k:.0%}, same verdict {same_verdict:.0%}")
    print(f"Adjusted Rand index between runs: {rand_index:.3f}\n", flush=True)


def count_false_verdicts(options):
    generators = {
        "One cluster": generate_continuum,
        "One cluster, with unrelated categories": lambda seed: generate_continuum(
            seed, categories=True
        ),
        "One cluster, wide binary or ordinal answers": generate_factor_survey,
    }
    for title, generate in generators.items():
        cases = map(generate, range(options.sets))
        names = [case.name for case in cases if run_covey(case, None, options).verdict != "none"]
        print(f"{title}: a false verdict on {len(names)} of {options.sets} sets")
        print(f"  {', '.join(names)}" * options.verbose, flush=True)


def main():
    real_parts = {
        "labelled": lambda: score_suite(
            "Labelled tables", read_labelled_tables(), options, ("k-means", "Leiden", "UMAP")
        ),
        "texts": lambda: score_texts(options),
        "reruns": lambda: score_reruns(options),
        "shapes": lambda: score_suite("Shapes", shared.read_shapes(), options),
        "tables": lambda: score_suite("Tables", shared.read_tables(), options),
    }
    parts = real_parts | {
        "one-cluster": lambda: count_false_verdicts(options),
        "generated-shapes": lambda: score_suite(
            "Generated shapes", map(generate_shape_case, range(options.sets)), options
        ),
        "generated-tables": lambda: score_suite(
            "Generated tables", map(generate_mixed_table, range(options.sets)), options
        ),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--sets", type=int, default=100, help="generated sets of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--held-out", type=Path, help="the directory that training wrote")
    parser.add_argument("--no-baselines", dest="baselines", action="store_false")
    parser.add_argument("-v", "--verbose", action="store_true", help="show every set")
    options = parser.parse_args()
    for name in options.parts or parts:
        if name in real_parts and not SHARED_DATA.is_dir():
            print(f"Skipping {name}, which needs the real sets in {SHARED_DATA}")
        else:
            parts[name]()


if __name__ == "__main__":
    main()
