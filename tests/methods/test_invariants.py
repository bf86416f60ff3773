"""Invariants of every method, checked through the registry, the estimators and `covey.cluster`."""

import json
import tracemalloc
from enum import Enum

import numpy as np
import pandas as pd
import pytest

import covey
from covey.methods.registry import METHODS
from tests.method_cases import (
    ESTIMATORS,
    METHODS_AND_ESTIMATORS,
    accepts_k,
    fit_by_name,
    generate_points,
    is_same_partition,
)

RANDOMIZED = {"kmeans", "kprototypes", "kmedoids", "divisive", "spectral", "gmm", "latentclass"}
RANDOMIZED |= {"leiden", "embedding"}
RANDOMIZED |= {"peaks", *ESTIMATORS} - {"AgglomerativeClustering", "DBSCAN", "HDBSCAN", "MeanShift"}
# These allocate a full pairwise matrix with their default parameters.
QUADRATIC_MEMORY = ["weighted", "SpectralClustering", "optimal", "OptimalPartition"]
RNG = np.random.default_rng(0)
DEGENERATE_INPUTS = {
    "one row": np.array([[1.5, 2.5]]),
    "two rows": np.array([[1.5, 2.5], [3.5, 0.5]]),
    "identical rows": np.full((30, 2), 0.1),
    "two points": np.tile([[0.1, 0.7], [0.3, 0.2]], (20, 1)),
    "one column": RNG.normal(size=(22, 1)),
    "constant column": np.column_stack([RNG.normal(size=22), np.ones(22)]),
    "grid with ties": np.indices((4, 5)).reshape(2, -1).T.astype(float),
    "wide": RNG.normal(size=(7, 60)),
    "exponential spacing": 2.0 ** np.arange(22)[:, None] * [1, -1],
    "huge": RNG.normal(size=(20, 2)) * 1e120,
    "overflow when squared": RNG.normal(size=(20, 2)) * 1e300,
    "tiny float32": (RNG.normal(size=(20, 2)) * 1e-30).astype(np.float32),
    "missing values": np.where(RNG.random((22, 3)) < 0.4, np.nan, RNG.normal(size=(22, 3))),
    "categories": pd.DataFrame(RNG.choice(["a", "b", "c", None], (22, 3)), columns=list("xyz")),
}


parametrize_by_name = pytest.mark.parametrize("name", METHODS_AND_ESTIMATORS)


def collect_numeric_values(fitted):
    """Return every numeric array and float in a fitted estimator or predictor, recursively."""
    if isinstance(fitted, Enum):  # A diagnostic code, whose attributes refer back to it.
        return []
    if isinstance(fitted, np.ndarray | float):
        return [fitted] if np.asarray(fitted).dtype.kind in "fi" else []
    children = (
        fitted if isinstance(fitted, tuple | list) else getattr(fitted, "__dict__", {}).values()
    )
    return [value for child in children for value in collect_numeric_values(child)]


def separate_clusters(points):
    """Shift the rows into three clusters that any random initialization recovers."""
    return points + 100 * np.eye(3)[np.arange(len(points)) % 3]


@parametrize_by_name
@pytest.mark.parametrize("weighted", [False, True])
def test_fit_is_invariant_to_thread_count_and_preserves_input(name, weighted, monkeypatch):
    # 9000 rows span several blocks.
    points = generate_points(name, row_count=600 if name in QUADRATIC_MEMORY or weighted else 9000)
    weights = np.random.default_rng(0).integers(1, 4, len(points)) * 1.0 if weighted else None
    originals, results = [np.copy(points), np.copy(weights)], []
    for thread_count in ("1", "5"):
        monkeypatch.setenv("COVEY_THREADS", thread_count)
        results.append(collect_numeric_values(fit_by_name(name, points, weights).fitted))
    assert results[0]
    np.testing.assert_equal(*results)
    np.testing.assert_equal([points, np.copy(weights)], originals)


@parametrize_by_name
def test_predict_reproduces_training_labels(name):
    points = generate_points(name).round(1)  # Creates ties and duplicates.
    points[:3] += 30 * np.eye(3)  # Outliers, for the methods that label noise.
    points.flags.writeable = False
    result = fit_by_name(name, points)
    np.testing.assert_array_equal(result.predict(points), result.labels)
    np.testing.assert_array_equal(result.predict(points[7:8]), result.labels[7:8])


@pytest.mark.parametrize(
    "name", [name for name in METHODS_AND_ESTIMATORS if name not in RANDOMIZED]
)
def test_partition_is_invariant_to_row_order(name):
    points = generate_points(name, 1)
    order = np.random.default_rng(1).permutation(len(points))
    assert is_same_partition(
        fit_by_name(name, points).labels[order], fit_by_name(name, points[order]).labels
    )


@parametrize_by_name
@pytest.mark.parametrize("shift", [np.float32(2**22), np.float64(2**45)], ids=["32", "64"])
def test_partition_is_invariant_to_exact_shift(name, shift):
    points = (generate_points(name, 2) * 64).round().astype(shift.dtype)
    options = {"DBSCAN": {"eps": 50}, "SpectralClustering": {"gamma": 1e-4}}.get(name, {})
    original, shifted = (fit_by_name(name, rows, **options) for rows in (points, points + shift))
    assert is_same_partition(original.labels, shifted.labels)
    np.testing.assert_array_equal(shifted.predict(points + shift), shifted.labels)


@parametrize_by_name
def test_zero_weight_equals_removed_row(name):
    points = (
        separate_clusters(generate_points(name, 3))
        if name in RANDOMIZED
        else generate_points(name, 3)
    )
    padded = np.vstack([points, np.full((4, 3), 500.0)])
    weights = np.append(np.ones(len(points)), np.zeros(4))
    assert is_same_partition(
        fit_by_name(name, padded, weights).labels[:-4], fit_by_name(name, points).labels
    )


@pytest.mark.parametrize(
    "name", [name for name in METHODS_AND_ESTIMATORS if name not in RANDOMIZED]
)
def test_weight_two_equals_repeated_row(name):
    points = generate_points(name, 4)
    weights = 1 + (points[:, 0] > np.median(points[:, 0]))
    # When these are chosen automatically, weights are relative rather than counts.
    options = {
        "dbscan": {"eps": 0.8, "min_samples": 8},
        "hdbscan": {"min_cluster_size": 12, "min_samples": 6},
        "optics": {"min_cluster_size": 12, "min_samples": 6},
        "meanshift": {"bandwidth": 2.0},
    }.get(name, {})
    weighted = fit_by_name(name, points, weights * 1.0, **options).labels.repeat(weights)
    assert is_same_partition(
        weighted, fit_by_name(name, points.repeat(weights, axis=0), **options).labels
    )


@pytest.mark.parametrize("name", ["KMeans", "KPrototypes", "GaussianMixture"])
def test_weights_equal_repeated_rows_from_same_init(name):
    points = generate_points(name, 5)
    weights = np.random.default_rng(5).integers(0, 4, len(points))
    initialization = {"init": points[:3]}
    if name == "GaussianMixture":
        initialization = {"means_init": points[:3], "weights_init": np.ones(3) / 3}
        initialization["precisions_init"] = np.tile(np.eye(3), (3, 1, 1))
    weighted = fit_by_name(name, points, weights, **initialization)
    repeated = fit_by_name(name, points.repeat(weights, axis=0), **initialization)
    np.testing.assert_array_equal(weighted.labels.repeat(weights), repeated.labels)
    for attribute in {"means_", "covariances_", "cluster_centers_"} & set(vars(weighted.fitted)):
        np.testing.assert_allclose(*(getattr(f.fitted, attribute) for f in (weighted, repeated)))


@pytest.mark.parametrize(("separation", "verdict"), [(0, "none"), (12, "distinct")])
def test_verdict_is_invariant_to_weight_scale(separation, verdict):
    rng = np.random.default_rng(6)
    points = rng.normal(size=(500, 2)) + separation * (np.arange(500) % 2)[:, None]
    weights = rng.uniform(0.5, 3, 500)
    for factor in (1e-9, 1, 1e9):
        table = {"x": points[:, 0], "y": points[:, 1], "weight": weights * factor}
        assert covey.cluster(table, row_weight="weight").verdict == verdict
        assert covey.AutoCluster().fit(points, None, weights * factor).verdict_ == verdict


@pytest.mark.parametrize(
    "name", ["KMeans", "MiniBatchKMeans", "BisectingKMeans", "KPrototypes", "KMedoids"]
)
def test_labels_centers_and_cost_are_consistent(name):
    points = generate_points(name, 7)
    weights = np.random.default_rng(7).uniform(0, 3, len(points))
    labels, _, fitted = fit_by_name(name, points, weights, k=5)
    distances = np.linalg.norm(points[:, None] - np.asarray(fitted.cluster_centers_, float), axis=2)
    assigned_distances = distances[np.arange(len(points)), labels]
    assert fitted.inertia_ == pytest.approx(
        weights @ assigned_distances ** (1 if name == "KMedoids" else 2)
    )
    # Bisection may leave a row nearer to another branch's center.
    if name != "BisectingKMeans":
        np.testing.assert_allclose(assigned_distances, distances.min(axis=1))


@pytest.mark.parametrize("name", [name for name in METHODS_AND_ESTIMATORS if accepts_k(name)])
@pytest.mark.filterwarnings("ignore:.*(distinct|differ)")
def test_extreme_k_gives_valid_labels_or_input_error(name):
    points = generate_points(name, 8)[:12]
    assert not fit_by_name(name, points, k=1).labels.any()
    for rows, k in [(points, 12), (points[:2].repeat(6, axis=0), 5), (points, 13)]:
        try:
            labels = fit_by_name(name, rows, k=k).labels
        except covey.InputError:
            continue
        assert k <= len(rows) and set(labels) <= set(range(k)) and len(set(labels)) > 1


@parametrize_by_name
def test_disconnected_components_never_share_cluster(name):
    points = generate_points(name, 9)
    components = np.arange(len(points)) % 3
    labels = fit_by_name(name, points + 1e6 * np.eye(3)[components]).labels
    assert all(len(set(components[labels == label])) == 1 for label in set(labels) - {-1})


@pytest.mark.parametrize(
    "name", [name for name in METHODS_AND_ESTIMATORS if "optimal" not in name.lower()]
)
@pytest.mark.filterwarnings("ignore:.*not converged")
def test_fit_handles_maximally_deep_dendrogram(name):
    points = 1.2 ** np.arange(-550.0, 550)[:, None]  # Each merge adds one row.
    result = fit_by_name(name, points, k=2)
    assert len(result.labels) == len(result.predict(points)) == len(points)


@pytest.mark.parametrize(
    "name", [name for name in METHODS_AND_ESTIMATORS if name not in QUADRATIC_MEMORY]
)
def test_peak_memory_is_below_pairwise_matrix(name):
    points = generate_points(name, row_count=12_000)
    fit_by_name(name, points)  # Excludes compilation from the measurement.
    tracemalloc.start()
    try:
        fit_by_name(name, points)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * len(points) ** 2 / 2  # Half a float32 pairwise matrix.


@pytest.mark.parametrize("name", QUADRATIC_MEMORY)
def test_oversized_input_raises_error_with_size_and_alternative(name, monkeypatch):
    monkeypatch.setenv("COVEY_MEMORY_MB", "500")
    with pytest.raises(covey.InputError, match=r"(GB of memory|distinct rows).*\. (Use|Ward)"):
        fit_by_name(name, generate_points("kmeans", row_count=30_000))


@pytest.mark.parametrize("method", ["auto", "peaks", "meanshift", "gmm"])
def test_sampled_fit_reports_sampling(method):
    summary = covey.cluster(generate_points(method, row_count=30_000), method=method).summary()
    assert "sample" in " ".join([*summary["why"], *summary["notes"]])


def test_unproven_optimum_reports_diagnostic():
    result = covey.cluster(generate_points("kmeans", row_count=80), 4, "optimal", time_limit=0)
    assert "Not proven" in " ".join(result.notes)


@pytest.mark.parametrize("table", DEGENERATE_INPUTS)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimator_fits_or_rejects_degenerate_input(name, table, recwarn):
    rows = DEGENERATE_INPUTS[table]
    for k in {1, 3, len(rows)} if accepts_k(name) else {None}:
        recwarn.clear()
        try:
            result = fit_by_name(name, rows, k=k)
        except ValueError as error:
            # Raised by scikit-learn's validation.
            if not isinstance(error, covey.InputError):
                assert table in ("one row", "two rows", "missing values", "categories")
            continue
        assert result.labels.shape == result.predict(rows).shape == (len(rows),)
        assert RuntimeWarning not in [warning.category for warning in recwarn]
        fitted_attributes = [
            value for key, value in vars(result.fitted).items() if key.endswith("_")
        ]
        assert table == "missing values" or not any(
            np.isnan(array).any() for array in collect_numeric_values(fitted_attributes)
        )


@pytest.mark.parametrize("name", DEGENERATE_INPUTS)
@pytest.mark.parametrize("method", ["auto", *METHODS])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_cluster_fits_or_rejects_degenerate_input(method, name, tmp_path):
    table = DEGENERATE_INPUTS[name]
    for k, scale in [(None, True), (1, True), (3, False), (len(table), True)]:
        try:
            result = covey.cluster(
                table, k if method == "auto" or accepts_k(method) else None, method, scale
            )
        except covey.InputError:
            assert name not in ("one column", "constant column", "wide") or k == len(table)
            continue
        assert set(result.labels) - {-1} == set(range(result.k))
        assert np.isfinite([result.confidence, result.unusual]).all()
        json.dumps(result.summary(), allow_nan=False)
        result.save(tmp_path / "model.covey")
        assigned = covey.load(tmp_path / "model.covey").assign(table)
        assert assigned.summary()["rows"] == len(assigned.confidence) == len(table)
