import numpy as np
import pytest
import sklearn.cluster
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.data import generate_clusters
from covey import InputError, KMeans, MiniBatchKMeans

RANDOM_BATCHES_REASON = "repeating a row changes which batches are drawn"


@parametrize_with_checks(
    [MiniBatchKMeans()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_BATCHES_REASON,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM_BATCHES_REASON,
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("to_format", [np.asarray, sparse.csr_array])
def test_partial_fit_matches_sklearn_at_each_step(to_format):
    points, weights = generate_clusters(2000, 4, 5)[0], np.random.default_rng(0).random(2000)
    estimator_classes = MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans
    actual, expected = (
        estimator_class(5, init=points[:5], n_init=1, reassignment_ratio=0)
        for estimator_class in estimator_classes
    )
    for step, rows in enumerate(np.array_split(np.arange(2000), 8)):
        batch = to_format(points[rows]) if step % 2 else points[rows]
        for model in (actual, expected):
            model.partial_fit(batch, sample_weight=weights[rows])
        np.testing.assert_allclose(actual.cluster_centers_, expected.cluster_centers_)
        np.testing.assert_array_equal(actual.labels_, expected.labels_)
        assert (actual.inertia_, actual.n_steps_) == (
            pytest.approx(expected.inertia_),
            expected.n_steps_,
        )


def test_inertia_is_close_to_kmeans():
    points = generate_clusters(20_000, 6, 6)[0]
    model = MiniBatchKMeans(6, random_state=0).fit(points)
    assert model.inertia_ < 1.01 * KMeans(6, random_state=0).fit(points).inertia_
    np.testing.assert_array_equal(model.labels_, model.predict(points))


def test_zero_weight_rows_are_never_sampled():
    points = generate_clusters(5000, 2, 3)[0]
    points[::2] += 1000
    model = MiniBatchKMeans(3, random_state=0).fit(points, sample_weight=np.arange(5000) % 2)
    assert model.cluster_centers_.max() < 500


def test_low_weight_center_is_reassigned():
    points = generate_clusters(3000, 2, 3)[0]
    initial_centers = np.vstack([points[:2], [1e4, 1e4]])
    for ratio, is_center_kept in ((0, True), (0.01, False)):
        model = MiniBatchKMeans(
            3, init=initial_centers, reassignment_ratio=ratio, random_state=0
        ).fit(points)
        assert (model.cluster_centers_.max() > 1000) == is_center_kept


def test_invalid_batch_is_rejected_without_changing_model():
    points = generate_clusters(500, 2, 3)[0]
    model = MiniBatchKMeans(3, random_state=0).partial_fit(points)
    labels_before = model.predict(points)
    with pytest.raises(InputError, match="NaN"):
        model.partial_fit(points * [1, np.nan])
    np.testing.assert_array_equal(model.predict(points), labels_before)


def test_uniform_weights_equal_no_weights():
    points, model = generate_clusters(5000, 3, 4)[0], MiniBatchKMeans(4, random_state=0)
    centers = [
        model.fit(points, sample_weight=weights).cluster_centers_
        for weights in (None, np.ones(5000))
    ]
    np.testing.assert_array_equal(*centers)
