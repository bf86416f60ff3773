"""Write the stored keys and the model fixtures of the current format version.

Run `python -m tests.persistence.generate_fixtures` after incrementing `FORMAT_VERSION`. Pass
`--overwrite` only while no release writes that version.
"""

import json
import shutil
import sys
from pathlib import Path

import covey
from covey.explain.run_options import OPTIONS
from covey.persistence import archive, schema

DIRECTORY = Path(__file__).parent
# Fixture name to its table, relative to the version's directory, and the keywords of its run.
# Together the fixtures must store every record type.
FIXTURES = {
    "kmeans": ("../v1/sites.csv", {"k": 3, "method": "kmeans", "weights": {"income": 2}}),
    "kprototypes": ("../v1/customers.csv", {"k": 3, "method": "kprototypes"}),
    "gmm-full": ("../v1/customers.csv", {"k": 3, "method": "gmm", "covariance": "full"}),
    "gmm-diag": ("../v1/customers.csv", {"k": 3, "method": "gmm", "covariance": "diag"}),
    "latent-class": ("../v1/sites.csv", {"k": 3, "method": "latent-class"}),
    "dbscan-gower": ("../v1/customers.csv", {"method": "dbscan", "metric": "gower"}),
    "transactions": ("../v1/log.csv", {"k": 3, "method": "kmeans", "per": "buyer"}),
    "column-types": ("../column_types.csv", {"k": 3, "method": "kmeans"}),
    "pivot": ("../baskets.csv", {"k": 2, "method": "kmeans", "per": "buyer", "pivot": "aisle"}),
    "series": ("../series.csv", {"k": 2, "method": "kmedoids", "metric": "dtw", "window": 2}),
    "size-limits": ("../v1/sites.csv", {"k": 4, "method": "kmeans", "min_size": 28}),
    "districts": ("../v1/sites.csv", {"k": 3, "contiguous": True}),
    "edited": ("../v1/customers.csv", {"k": 4, "method": "ward"}),
    "text": ("../v1/stories.csv", {"k": 2, "method": "kmeans"}),
}


def collect_stored_keys() -> dict[str, list[str]]:
    """Return every key that this Covey can store, by record tag and for `model.settings`."""
    stored_keys = {tag: sorted(record.attributes) for tag, record in schema.RECORDS.items()}
    stored_keys["model.settings"] = sorted(
        name for name, spec in OPTIONS.items() if spec.target in ("run", "table", "method")
    )
    return stored_keys


def write_json(entries: dict[str, object], path: Path) -> None:
    """Write one line per entry, so that a diff shows which entries changed."""
    lines = (f" {json.dumps(key)}: {json.dumps(entries[key])}" for key in sorted(entries))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def write_fixtures(output_directory: Path) -> None:
    expected = {}
    for name, (table, keywords) in FIXTURES.items():
        table_path, model_path = output_directory / table, output_directory / f"{name}.covey"
        result = covey.cluster(table_path, **keywords)
        if name == "edited":
            result = result.merge_clusters([2, 3]).split_cluster(0).rename({1: "Renamed"})
        result.save(model_path)
        assignment = covey.load(model_path).assign(table_path)
        expected[name] = {
            "table": table,
            "names": assignment.names,
            "labels": assignment.labels.tolist(),
            "mean_unusual": float(assignment.unusual.mean()),
            "mean_confidence": float(assignment.confidence.mean()),
        }
    write_json(expected, output_directory / "expected.json")
    write_json(collect_stored_keys(), output_directory / "keys.json")


if __name__ == "__main__":
    version_directory = DIRECTORY / f"v{archive.FORMAT_VERSION}"
    if version_directory.exists():
        if sys.argv[1:] != ["--overwrite"]:
            sys.exit(
                f"{version_directory} exists. If that version is unreleased, pass --overwrite."
            )
        shutil.rmtree(version_directory)
    version_directory.mkdir()
    write_fixtures(version_directory)
