"""The ranker's named inputs, weight files and fixed scores."""

import json
from functools import cache

import numpy as np
import pytest

from covey.distances.features import Features
from covey.methods.base import FitRequest
from covey.selection.candidates import Candidate
from covey.selection.ranker.mlp import get_weights_path, load_network, read_weights, write_weights
from covey.selection.ranker.shape_features import FEATURE_NAMES, MetaFeatureExtractor
from covey.selection.ranker.shape_ranker import score_clusters
from covey.selection.tendency.density_summary import build_density_summary
from tests.datasets import build_mixed_features, generate_blobs

NETWORKS = ("shape_quality", "shape_tendency")
# The separations give different peak counts at each prominence threshold.
SEPARATIONS = {"overlapping": 3.9, "separated": 4.4, "mixed": 3.5}
# One row per candidate and one column per network. Update these only after retraining.
EXPECTED_SCORES = {
    "overlapping": [
        [0.818654, 0.49232],
        [0.550972, 0.30545],
        [0.641048, 0.173329],
        [0.554503, 0.259846],
    ],
    "separated": [
        [0.862553, 0.672594],
        [0.557638, 0.771705],
        [0.677701, 0.234804],
        [0.556937, 0.389721],
    ],
    "mixed": [[0.713638, 0.40653], [0.39574, 0.272777], [0.485706, 0.116549], [0.356427, 0.059643]],
}
SCORE_TOLERANCE = 1e-4


@cache
def build_case(case):
    """Return four fixed candidates (true, merged, split and arbitrary labels) and their inputs."""
    feature_count = 5 if case == "mixed" else 2
    points, truth = generate_blobs(feature_count=feature_count, separation=SEPARATIONS[case])
    if case != "mixed":
        features = Features.from_numbers(points)
    else:
        codes = np.where(np.arange(len(truth)) % 4, truth, 0)[:, None]
        features = build_mixed_features(points, codes)
    density_summary = build_density_summary(features, FitRequest())
    row_indices = density_summary.projection.row_indices
    points, truth = points[row_indices], truth[row_indices]
    split_labels = np.where((truth == 0) & (points[:, 1] > 0), 3, truth)
    candidates = [
        Candidate("kmeans", truth),
        Candidate("peaks", np.minimum(truth, 1)),
        Candidate("gmm", split_labels, settings={"covariance": "diag"}),
        Candidate("gmm", np.digitize(points[:, 0], [0, 2]), settings={"covariance": "tied"}),
    ]
    extractor = MetaFeatureExtractor(density_summary, features.take_rows(row_indices))
    return candidates, extractor.extract_features(candidates, is_k_requested=case == "mixed")


def compute_score_error(case, column_order):
    candidates, all_inputs = build_case(case)
    scores = [
        [
            score_clusters(load_network(name), inputs[:, column_order], candidate.sizes)
            for name in NETWORKS
        ]
        for candidate, inputs in zip(candidates, all_inputs, strict=True)
    ]
    return np.abs(np.subtract(scores, EXPECTED_SCORES[case])).max()


@pytest.mark.parametrize("case", EXPECTED_SCORES)
def test_scores_match_fixed_values(case):
    assert compute_score_error(case, np.arange(len(FEATURE_NAMES))) < SCORE_TOLERANCE


def test_fixed_scores_detect_any_swap_of_adjacent_inputs():
    for index in range(len(FEATURE_NAMES) - 1):
        order = np.arange(len(FEATURE_NAMES))
        order[[index, index + 1]] = index + 1, index
        error = max(compute_score_error(case, order) for case in EXPECTED_SCORES)
        assert error > SCORE_TOLERANCE, FEATURE_NAMES[index]


def test_feature_names_identify_their_columns():
    candidates, all_inputs = build_case("separated")
    features = dict(zip(FEATURE_NAMES, all_inputs[2].T, strict=True))
    assert len(features) == len(FEATURE_NAMES)
    np.testing.assert_allclose(features["log_size"], np.log(candidates[2].sizes))
    np.testing.assert_allclose(features["log_k"], np.log(4))
    np.testing.assert_allclose(features["min_mode_z_score"], features["mode_z_score"].min())
    true_flags = {name for name in FEATURE_NAMES if name.startswith("is_") and features[name].all()}
    assert true_flags == {"is_mixture", "is_diagonal_covariance"}


@pytest.mark.parametrize("name", [*NETWORKS, "multivariate_quality", "multivariate_tendency"])
def test_weight_file_round_trips(name, tmp_path):
    write_weights(load_network(name), tmp_path / "weights.json")
    assert (tmp_path / "weights.json").read_text() == get_weights_path(name).read_text()


@pytest.mark.parametrize(
    "stored_names",
    [FEATURE_NAMES[1:] + FEATURE_NAMES[:1], FEATURE_NAMES[:-1], (*FEATURE_NAMES, "extra"), ()],
    ids=["shifted", "truncated", "extended", "empty"],
)
def test_mismatched_feature_names_raise(stored_names, tmp_path):
    fields = json.loads(get_weights_path("shape_quality").read_text()) | {
        "feature_names": stored_names
    }
    (tmp_path / "weights.json").write_text(json.dumps(fields))
    with pytest.raises(ValueError, match="feature_names"):
        read_weights(tmp_path / "weights.json").validate_feature_names(FEATURE_NAMES)
