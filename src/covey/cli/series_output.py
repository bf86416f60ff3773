"""The mean curve of each cluster of series, as a sparkline in the terminal."""

import numpy as np
from rich.console import Console

from covey.cli.console import print_table
from covey.explain.summary_schema import ClusteringSummary

_MAX_CLUSTERS, _WIDTH = 20, 60
_BLOCKS, _ASCII_BLOCKS = "▁▂▃▄▅▆▇█", "_.,-=+*#"


def print_series_curves(console: Console, summary: ClusteringSummary, noun: str) -> None:
    """Print the curves on one vertical scale. Print nothing unless the rows are series."""
    clusters = [cluster for cluster in summary["groups"] if "curve" in cluster][:_MAX_CLUSTERS]
    if not clusters:
        return
    names = summary["series_columns"]
    means = np.ma.masked_invalid(np.array([item["curve"]["mean"] for item in clusters], float))
    if len(names) > _WIDTH:
        parts = np.array_split(means, _WIDTH, axis=1)
        means = np.ma.stack([part.mean(axis=1) for part in parts], axis=1)
    blocks = (_ASCII_BLOCKS if console.options.ascii_only else _BLOCKS) + " "
    heights = (means - means.min()) / (means.max() - means.min() or 1)
    levels = (heights * (len(_BLOCKS) - 1)).round().filled(-1).astype(int)
    repeats = min(4, _WIDTH // levels.shape[1])
    rows = [
        [str(cluster["id"]), "".join(blocks[level] * repeats for level in row)]
        for cluster, row in zip(clusters, levels, strict=True)
    ]
    print_table(console, [noun, f"mean curve, {names[0]} to {names[-1]}"], rows, text_column=1)
