import numpy as np
import pytest

import covey
from covey.distances.features import Features
from covey.methods.base import FitRequest
from covey.methods.kmeans.fit import run_kmeans
from covey.selection.select import select_clustering
from covey.selection.tendency import multiscale_dip_test
from covey.selection.tendency.copula import simulate_gaussian_copula
from covey.selection.tendency.independence_test import find_dependent_categories
from covey.selection.tendency.verdict import assess_clustering
from tests.datasets import build_mixed_features, generate_blobs
from tests.naive.peaks import compute_dip_z_score


def assess_labels(data, labels, metric="euclidean"):
    features = data if isinstance(data, Features) else Features.from_numbers(data)
    return assess_clustering(features, FitRequest(metric=metric), np.asarray(labels, np.int64))


def get_boundary_kinds(verdict):
    return {boundary.clusters: boundary.kind for boundary in verdict.boundaries}


def compute_verdict_kind(data, weights=None):
    features = data if isinstance(data, Features) else Features.from_numbers(data)
    return select_clustering(features, FitRequest(2, weights=weights), "kmeans").verdict.kind


UNCLUSTERED_GENERATORS = {
    "gaussian": lambda z, rng: z,
    "uniform": lambda z, rng: rng.random(z.shape),
    "correlated": lambda z, rng: z + 3 * z[:, :1],
    "skewed": lambda z, rng: np.exp(z),
    "heavy tails": lambda z, rng: z / np.sqrt(rng.chisquare(3, (len(z), 1))),
    "rounded": lambda z, rng: np.round(z * 3),
    "heaped": lambda z, rng: np.where(rng.random(z.shape) < 0.5, (z * 2).round() / 2, z.round(1)),
    "ratings": lambda z, rng: np.clip(np.round(3 + 1.6 * z), 1, 5),
    "spike at zero": lambda z, rng: (6 + z) * (rng.random(z.shape) < 0.6),
    "curved": lambda z, rng: z * [1, 0.4, 1] + z[:, :1] ** 2 * [0, 0.6, 0],
    "one column": lambda z, rng: rng.random((len(z), 1)),
    "thin curve": lambda z, rng: rng.random((len(z), 1)) ** [1, 2],
    "duplicate rows": lambda z, rng: np.repeat(z[:100], 10, axis=0),
    "independent categories": lambda z, rng: build_mixed_features(
        z, rng.integers(2, size=(len(z), 2)), weight=50
    ),
    "only categories": lambda z, rng: build_mixed_features(
        z[:, :0], rng.integers(3, size=(len(z), 5))
    ),
}


@pytest.mark.parametrize("name", UNCLUSTERED_GENERATORS)
def test_unclustered_data_gets_verdict_none(name):
    rng = np.random.default_rng(0)
    assert (
        compute_verdict_kind(UNCLUSTERED_GENERATORS[name](rng.normal(size=(1000, 3)), rng))
        == "none"
    )


@pytest.mark.parametrize("feature_count", [1, 2, 10])
@pytest.mark.parametrize(("separation", "expected"), [(3.2, "overlapping"), (8, "distinct")])
def test_separation_determines_verdict(feature_count, separation, expected):
    assert (
        compute_verdict_kind(generate_blobs((1500, 1500), feature_count, separation)[0]) == expected
    )


def test_verdict_is_invariant_to_weight_scale():
    points, truth = generate_blobs((400, 400), separation=8)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(points))
    for scale in (1e-6, 1, 1e6):
        assert compute_verdict_kind(points, scale * weights) == "distinct"
        assert compute_verdict_kind(points, scale * weights * truth) == "none"


def test_independence_test_finds_dependent_categories():
    rng = np.random.default_rng(0)
    numbers, random_codes = rng.normal(size=(600, 2)), rng.integers(2, size=(600, 3))
    correlated_codes = numbers[:, 0] + rng.normal(size=600) > 0
    codes = np.column_stack(
        [random_codes, correlated_codes, random_codes[:, 0] ^ (rng.random(600) < 0.2)]
    )
    assert find_dependent_categories(build_mixed_features(numbers, codes)).tolist() == [
        True,
        False,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("separation", [0, 3, 9])
def test_dip_scan_matches_naive(separation):
    counts = np.histogram(generate_blobs((300, 100), 1, separation)[0], 64)[0]
    widths = np.array([3, 12])
    result = multiscale_dip_test._scan_intervals(np.append(0, counts.cumsum()), widths, 5)[0]
    assert result == pytest.approx(
        compute_dip_z_score(counts, widths, 5, multiscale_dip_test.SCALE_PENALTY)
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fcps/atom", "distinct"),
        ("graves/ring_noisy", "distinct"),
        ("fcps/engytime", "overlapping"),
    ],
)
def test_benchmark_shapes_get_expected_verdict(shared_data, name, expected):
    points = np.loadtxt(shared_data / "shapes" / f"{name}.data.gz")
    assert select_clustering(Features.from_numbers(points), FitRequest()).verdict.kind == expected


def test_retail_customers_get_balanced_segments(shared_data):
    result = covey.cluster(shared_data / "tables" / "online_retail_slice.csv", per="CustomerID")
    assert result.verdict != "distinct" and 3 <= result.k <= 6
    assert np.bincount(result.labels).min() >= 0.05 * len(result.labels)


def test_slices_are_cuts_despite_a_gap_in_another_column():
    rng = np.random.default_rng(0)
    incomes, ages = rng.normal(55_000, 16_000, 400), rng.normal(np.repeat([28, 62], 200), 3.5)
    points = np.column_stack([incomes, ages])
    verdict = assess_labels(points, np.searchsorted([45_000, 55_000, 65_000], incomes))
    assert verdict.kind == "none"
    assert get_boundary_kinds(verdict) == {(0, 1): "cut", (1, 2): "cut", (2, 3): "cut"}


def test_each_boundary_gets_its_own_kind():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, 2)) + np.repeat([[0, 0], [9, 0], [12.6, 0]], 1000, axis=0)
    verdict = assess_labels(points, np.searchsorted([0, 4.5, 10.8], points[:, 0]))
    assert verdict.kind == "overlapping"
    assert get_boundary_kinds(verdict) == {(0, 1): "cut", (1, 2): "gap", (2, 3): "dip"}
    true_ratio = 2 * np.exp(-(1.8**2) / 2)
    assert verdict.boundaries[2].density_ratio == pytest.approx(true_ratio, abs=0.15)


def test_concentric_rings_have_gaps_only_when_labeled_by_ring():
    rng = np.random.default_rng(0)
    angles, rings = rng.uniform(0, 2 * np.pi, 1500), rng.integers(3, size=1500)
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * (1 + rings[:, None])
    points += rng.normal(0, 0.08, points.shape)
    assert get_boundary_kinds(assess_labels(points, rings)) == {(0, 1): "gap", (1, 2): "gap"}
    assert assess_labels(points, points[:, 0] > 0).kind == "none"


def test_noise_label_does_not_create_a_gap():
    points = np.random.default_rng(0).random((2000, 2))
    labels = np.where(np.abs(points[:, 0] - 0.5) < 0.1, -1, points[:, 0] > 0.5)
    assert get_boundary_kinds(assess_labels(points, labels)) == {(0, 1): "cut"}


def test_slices_beside_a_small_outlier_cluster_get_verdict_none():
    points = np.random.default_rng(0).normal(size=(2000, 2))
    points[:40, 0] += 15
    verdict = assess_labels(points, np.searchsorted([-0.5, 0.5, 8], points[:, 0]))
    assert verdict.kind == "none" and get_boundary_kinds(verdict)[2, 3] == "gap"


@pytest.mark.parametrize("label", [-1, 0])
def test_fewer_than_two_clusters_have_no_boundaries(label):
    verdict = assess_labels(generate_blobs((50, 50), separation=9)[0], np.full(100, label))
    assert (verdict.kind, verdict.boundaries) == ("none", ())


def test_identical_rows_get_verdict_none():
    assert assess_labels(np.ones((40, 3)), np.arange(40) % 3).kind == "none"


@pytest.mark.parametrize("factor_count", [1, 3])
def test_binary_items_of_gaussian_factors_get_verdict_none(factor_count):
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(1500, factor_count)) @ rng.normal(size=(factor_count, 60))
    answers = (latent + rng.normal(size=latent.shape) > 0).astype(int)
    features = build_mixed_features(latent[:, :0], answers)
    assert assess_labels(features, run_kmeans(features.embedded, 2).labels).kind == "none"


def test_latent_classes_of_binary_items_are_distinct():
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=300)
    answers = rng.random((300, 40)) < rng.choice([0.1, 0.9], (3, 40))[classes]
    features = build_mixed_features(np.empty((300, 0)), answers.astype(int))
    assert assess_labels(features, classes).kind == "distinct"


def test_copula_reproduces_marginals_and_correlations():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 3))
    numbers = np.column_stack([np.exp(latent[:, 0] / 3), latent[:, 1].round().clip(-2, 2)])
    features = build_mixed_features(numbers, (latent[:, 2:] > 1).astype(int))
    simulated = simulate_gaussian_copula(features, latent[:, 0], 3000, rng).embedded
    np.testing.assert_allclose(np.sort(simulated.T), np.sort(features.embedded.T))
    np.testing.assert_allclose(
        np.corrcoef(simulated.T), np.corrcoef(features.embedded.T), atol=0.05
    )


def test_many_clusters_of_unit_vectors_are_distinct():
    rng = np.random.default_rng(0)
    labels = rng.integers(30, size=1200)
    points = rng.normal(size=(30, 128))[labels] + rng.normal(size=(1200, 128))
    assert assess_labels(points, labels, "cosine").kind == "distinct"


def test_outputs_show_boundaries_by_cluster_id():
    rng = np.random.default_rng(0)
    x = rng.normal(np.repeat([0, 20, 23.6], [500, 700, 900]))
    result = covey.cluster({"x": x, "y": rng.normal(size=len(x))}, 3, "kmeans", scale=False)
    expected = {(0, 1): "dip", (1, 2): "gap"}
    assert get_boundary_kinds(result) == expected
    assert {tuple(b["groups"]): b["kind"] for b in result.summary()["boundaries"]} == expected


def test_cut_reassesses_verdict():
    points = generate_blobs()[0]
    result = covey.cluster(points, 5, "ward")
    for k in (2, 3, 8):
        cut, direct = result.cut(k=k).summary(), covey.cluster(points, k, "ward").summary()
        assert (cut["verdict"], cut["boundaries"]) == (direct["verdict"], direct["boundaries"])


def test_uneven_weights_do_not_hide_gaps():
    points, labels = generate_blobs((300, 300, 300))
    request = FitRequest(weights=np.where(labels == 0, 1000.0, 1.0))
    assert assess_clustering(Features.from_numbers(points), request, labels).kind == "distinct"
