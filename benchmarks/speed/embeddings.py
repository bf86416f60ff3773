"""The automatic clustering of embeddings, with k not given. `--size 10` gives 500,000 rows."""

from benchmarks.data import generate_embeddings
from benchmarks.harness import Benchmark
from benchmarks.speed.density import format_agreement


def generate_data(size, seed):
    points, labels = generate_embeddings(int(50_000 * size), 384, 40, seed)
    return {"rows": points, "labels": labels}


def run_covey(data):
    import covey

    return covey.cluster(data["rows"], metric="cosine").labels


def run_evoc(data):
    from evoc import EVoC

    return EVoC().fit_predict(data["rows"])


BENCHMARKS = [
    Benchmark(
        "embeddings, automatic, 50k x 384",
        generate_data,
        {"covey": run_covey, "EVoC": run_evoc},
        format_agreement,
        warm_up_size=0.5,  # Fewer rows would compile only the exact neighbor search.
    )
]
