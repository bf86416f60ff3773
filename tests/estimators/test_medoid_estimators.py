"""Tests of KMedoids and OptimalPartition, which share MedoidEstimator."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.data import generate_clusters
from covey import InputError, KMedoids, OptimalPartition
from covey.evaluation.internal_indices import within_between

parametrize_estimators = pytest.mark.parametrize("estimator_class", [KMedoids, OptimalPartition])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([KMedoids(3), OptimalPartition(time_limit=0)])
def test_estimator_checks(estimator, check):
    check(estimator)


@parametrize_estimators
def test_precomputed_matrix_matches_feature_input(estimator_class):
    points, new_rows = np.split(generate_clusters(40, 3, 3)[0], [24])
    points = points[points[:, 0].argsort()]  # Clusters are numbered in row order.
    direct = estimator_class(3, metric="manhattan", random_state=0).fit(points)
    precomputed = estimator_class(3, metric="precomputed", random_state=0).fit(
        cdist(points, points, "cityblock")
    )
    assert_array_equal(precomputed.labels_, direct.labels_)
    assert_array_equal(
        precomputed.predict(cdist(new_rows, points, "cityblock")), direct.predict(new_rows)
    )
    assert_array_equal(direct.predict(points), direct.labels_)


@parametrize_estimators
def test_gower_accepts_strings_and_missing_values(estimator_class):
    frame = pd.DataFrame(
        {"plan": ["a", "a", None, "b", "b", "b"], "spend": [1, 2, 3, 10, None, 12]}
    )
    model = estimator_class(2, metric="gower", random_state=0).fit(frame)
    assert_array_equal(model.labels_, [0, 0, 0, 1, 1, 1])
    assert_array_equal(model.predict(pd.DataFrame({"plan": ["a"], "spend": [None]})), [0])
    with pytest.raises(InputError, match="categorical"):
        estimator_class(2, categorical=[0]).fit(np.eye(3))


@parametrize_estimators
def test_too_few_distinct_rows_warn(estimator_class):
    with pytest.warns(ConvergenceWarning, match="Only 2"):
        assert_array_equal(estimator_class(3).fit_predict([[0], [0], [1], [1]]), [0, 0, 1, 1])


def test_medoids_are_training_rows_consistent_with_inertia():
    points = generate_clusters(200, 3, 4)[0]
    model = KMedoids(4, random_state=0).fit(points)
    assert_array_equal(model.cluster_centers_, points[model.medoid_indices_])
    assert_allclose(model.transform(points), cdist(points, model.cluster_centers_))
    assert -model.score(points) == pytest.approx(model.inertia_)
    initial_model = KMedoids(4, init=[5, 6, 7, 8], max_iter=0).fit(points)
    assert sorted(initial_model.medoid_indices_) == [5, 6, 7, 8]
    assert len(KMedoids(4, init=[5, 5, 5, 5]).fit(points).medoid_indices_) == 4
    with pytest.raises(InputError, match="init"):
        KMedoids(2, init=[0, 200]).fit(points)


def test_optimal_cost_equals_within_cluster_scatter():
    points, weights = generate_clusters(20, 3, 3)[0], np.linspace(0, 3, 20)
    model = OptimalPartition(3, metric="cosine").fit(points, sample_weight=weights)
    scatter = within_between(points, model.labels_, metric="cosine", sample_weight=weights)
    assert model.proven_
    assert model.cost_ == model.lower_bound_ == pytest.approx(scatter.within)
