import numpy as np
import pytest
import sklearn.cluster
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.data import generate_clusters
from covey import KMeans, KPrototypes

RANDOM_INIT_REASON = "the check shuffles the rows, which changes the random initialization"


@parametrize_with_checks(
    [KMeans(), KPrototypes()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": RANDOM_INIT_REASON,
        "check_sample_weight_equivalence_on_sparse_data": RANDOM_INIT_REASON,
    },
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


def test_attributes_match_sklearn():
    points = generate_clusters(400, 4, 3)[0]
    actual, expected = (
        estimator_class(5, init=points[:5]).fit(points)
        for estimator_class in (KMeans, sklearn.cluster.KMeans)
    )
    np.testing.assert_allclose(actual.cluster_centers_, expected.cluster_centers_)
    np.testing.assert_allclose(actual.transform(points), expected.transform(points))
    np.testing.assert_array_equal(actual.predict(sparse.csr_array(points)), expected.labels_)
    assert actual.score(points) == pytest.approx(expected.score(points))
    assert list(actual.get_feature_names_out()) == list(expected.get_feature_names_out())


def test_fit_works_in_pipeline():
    points, true_labels = generate_clusters(500, 3, 3, separation=20)
    pipeline = make_pipeline(StandardScaler(), KMeans(3, random_state=0))
    assert adjusted_rand_score(pipeline.fit(points).predict(points), true_labels) == 1


@pytest.mark.parametrize("to_format", [np.asarray, sparse.csr_array])
def test_cosine_metric_ignores_row_norm(to_format):
    rng = np.random.default_rng(0)
    true_labels = rng.integers(0, 3, 300)
    points = (np.eye(3)[true_labels] + rng.normal(0, 0.1, (300, 3))) * rng.lognormal(0, 3, (300, 1))
    model = KMeans(3, metric="cosine", random_state=0).fit(to_format(points))
    assert adjusted_rand_score(model.labels_, true_labels) == 1
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)


def test_predict_reproduces_labels_for_shifted_float32():
    points = (generate_clusters(2000, 2, 5, separation=2)[0].round() + 2**23).astype(np.float32)
    model = KMeans(7, random_state=0).fit(points)
    np.testing.assert_array_equal(model.predict(points), model.labels_)


def test_predict_uses_assigned_cluster_centers():
    points = generate_clusters(100, 2, 2)[0]
    model = KMeans(2, random_state=0).fit(points)
    model.cluster_centers_ = model.cluster_centers_[::-1]
    np.testing.assert_array_equal(model.predict(points), 1 - model.labels_)


def test_too_few_distinct_rows_warn():
    with pytest.warns(ConvergenceWarning, match="Only 1 distinct"):
        KMeans(2).fit(np.ones((5, 2)))
