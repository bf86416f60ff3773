"""The functions of `sklearn.cluster`, `Preprocessor` and DTW distances."""

from functools import partial
from pkgutil import resolve_name

from benchmarks.speed.distances import compute_dtaidistance_matrix, compute_matrix
from benchmarks.sweep.case import Case, list_other_tables
from benchmarks.sweep.cases.density import (
    MIN_SAMPLES,
    bind_dbscan_parameters,
    compute_distance_matrix,
    get_mean_shift_parameters,
)
from benchmarks.sweep.scenarios import COLUMN_TYPES, build_numeric_frame, build_series_frame

LIBRARIES = {"covey": "covey", "scikit-learn": "sklearn.cluster"}
OTHER_TABLES = list_other_tables("100 rows", "1,000 rows", "max rows")
OPTICS_PARAMETERS = {
    "min_samples": MIN_SAMPLES,
    "max_eps": float("inf"),
    "metric": "minkowski",
    "p": 2,
    "metric_params": None,
    "algorithm": "auto",
    "leaf_size": 30,
    "n_jobs": None,
}


def build_function_case(name, get_parameters, max_rows, get_input=lambda table: table.rows):
    def prepare_steps(library, table):
        function = resolve_name(f"{library}:{name}")
        return {"call": partial(function, get_input(table), **get_parameters(table))}

    implementations = {key: partial(prepare_steps, library) for key, library in LIBRARIES.items()}
    return Case(f"function, {name}", implementations, 0, max_rows, OTHER_TABLES)


def get_seeded_parameters(table):
    return {"n_clusters": table.k, "random_state": 0}


def compute_affinity_matrix(table):
    distances = compute_distance_matrix(table)
    return 0.5 ** (4 * distances / distances.mean()) ** 2


def build_preprocessor_case(name, build_frame):
    def prepare_covey(table):
        return {
            "fit": partial(resolve_name("covey:Preprocessor")().fit_transform, build_frame(table))
        }

    def prepare_baseline(table):
        from benchmarks.sweep.baseline_pipelines import encode_columns

        return {"fit": partial(encode_columns, build_frame(table))}

    implementations = {"covey": prepare_covey, "scikit-learn": prepare_baseline}
    return Case(f"Preprocessor, {name}", implementations, 0, 50_000, OTHER_TABLES)


def build_dtw_case(window):
    def wrap_function(function):
        return lambda table: {
            "call": partial(function, build_series_frame(table).to_numpy().copy())
        }

    metric = f"dtw:{window}" if window else "dtw"
    implementations = {
        "covey": wrap_function(partial(compute_matrix, "covey.metrics", metric)),
        "dtaidistance": wrap_function(partial(compute_dtaidistance_matrix, window)),
    }
    excluded_tables = list_other_tables("100 rows", "max rows")
    return Case(f"distances, {metric}", implementations, 0, 600, excluded_tables)


CASES = [
    build_function_case("k_means", get_seeded_parameters, 200_000),
    build_function_case("kmeans_plusplus", get_seeded_parameters, 200_000),
    build_function_case("dbscan", bind_dbscan_parameters("euclidean"), 20_000),
    build_function_case("compute_optics_graph", lambda _: OPTICS_PARAMETERS, 4000),
    build_function_case("mean_shift", partial(get_mean_shift_parameters, True), 3000),
    build_function_case("estimate_bandwidth", lambda _: {}, 3000),
    build_function_case(
        "spectral_clustering", get_seeded_parameters, 2000, compute_affinity_matrix
    ),
    build_function_case("ward_tree", lambda _: {}, 4000),
    build_function_case("linkage_tree", lambda _: {}, 4000),
    build_preprocessor_case("number", build_numeric_frame),
    *(build_preprocessor_case(name, build_frame) for name, build_frame in COLUMN_TYPES.items()),
    *map(build_dtw_case, (None, 5)),
]
