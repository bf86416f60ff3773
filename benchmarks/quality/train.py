"""Fit the ranker's networks, and write them into the package."""

import argparse
import pickle
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.quality import shared
from benchmarks.quality.labelled import embed_texts, read_labelled_tables, read_labelled_texts
from benchmarks.quality.train_multivariate import collect_tasks, train_multivariate_networks
from covey.selection.ranker.mlp import get_weights_path, write_weights

_UCI_TABLES = ("uci/glass", "uci/sonar", "uci/yeast")  # The others are low-dimensional or repeats.


def memoize_on_disk(directory, key, compute):
    if directory is None:
        return compute()
    if not (path := directory / f"{key.replace('/', '-')}.pickle").exists():
        directory.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def read_training_cases(memoize):
    """Return every real table that has classes, with texts as sentence embeddings."""
    uci = [replace(case, scale=True) for case in shared.read_shapes() if case.name in _UCI_TABLES]
    texts = [memoize(case.name, partial(embed_texts, case)) for case in read_labelled_texts()]
    return [*read_labelled_tables(), *shared.read_tables(), shared.read_khan(), *uci, *texts]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality.train", description=__doc__)
    parser.add_argument("ranker", choices=["multivariate", "shape"])
    parser.add_argument("--cache", type=Path, help="a directory for the measured candidates")
    parser.add_argument(
        "--held-out",
        type=Path,
        help="a directory for the networks fitted without each real table",
    )
    options = parser.parse_args()
    memoize = partial(memoize_on_disk, options.cache)
    if options.ranker == "shape":
        from benchmarks.quality.train_shape import train_shape_networks

        networks = train_shape_networks(memoize)
    else:
        tasks = collect_tasks(read_training_cases(memoize), memoize)
        names = sorted({task.table_name for task in tasks} - {""})
        networks_by_fold = train_multivariate_networks(tasks, names)
        networks = networks_by_fold[None]
        for name in names if options.held_out else ():
            memoize_on_disk(options.held_out, name, partial(networks_by_fold.get, name))
    for role, network in zip(("quality", "tendency"), networks, strict=True):
        write_weights(network, get_weights_path(f"{options.ranker}_{role}"))


if __name__ == "__main__":
    main()
