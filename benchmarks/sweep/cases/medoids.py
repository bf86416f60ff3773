"""k-medoids. From rows, FasterPAM's time includes its distance matrix."""

from dataclasses import replace

from benchmarks.sweep.case import Case, bind_k, list_other_tables, wrap_estimator

SIZE_TABLES = ("100 rows", "1,000 rows", "max rows", "40 columns", "embeddings", "1,000 columns")
STRUCTURE_TABLES = ("large k", "float32", "duplicates", "no structure", "houses")


def compute_distances(rows, others, metric):
    from sklearn.metrics import pairwise_distances

    return rows if metric == "precomputed" else pairwise_distances(rows, others, metric)


def wrap_fasterpam(metric):
    def prepare_steps(table):
        import kmedoids
        from sklearn.metrics import pairwise_distances_argmin
        from sklearn.utils import _safe_indexing

        state = {}

        def fit():
            matrix = compute_distances(table.rows, None, metric)
            state["rows"] = kmedoids.fasterpam(matrix, table.k, random_state=0).medoids.astype(int)

        def predict():
            if metric == "precomputed":
                return table.rows[:, state["rows"]].argmin(axis=1)
            medoids = _safe_indexing(table.rows, state["rows"])
            return pairwise_distances_argmin(table.rows, medoids, metric=metric)

        return {"fit": fit, "predict": predict}

    return prepare_steps


def precompute_distances(implementation):
    return lambda table: implementation(
        replace(table, rows=compute_distances(table.rows, None, "euclidean"))
    )


def build_case(metric, tables):
    implementations = {
        "covey": wrap_estimator("covey:KMedoids", bind_k(metric=metric, random_state=0)),
        "kmedoids": wrap_fasterpam(metric),
    }
    if metric == "precomputed":
        implementations = {
            name: precompute_distances(implementation)
            for name, implementation in implementations.items()
        }
    return Case(f"k-medoids, {metric}", implementations, 3000, 6000, list_other_tables(*tables))


CASES = [
    build_case("euclidean", (*SIZE_TABLES, *STRUCTURE_TABLES)),
    build_case("manhattan", ("1,000 rows", "embeddings")),
    build_case("precomputed", ("100 rows", "1,000 rows", "no structure")),
]
