"""The methods and their options by name, for the command line, model selection and model files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict, get_args, get_type_hints

from covey.errors import InputError

if TYPE_CHECKING:
    from covey.distances.features import Features
    from covey.methods.base import FitRequest, FitResult


class MethodOptions(TypedDict, total=False):
    """Every method-specific option, with its type and help text."""

    start: Annotated[str, "Initial centers in the table's units: 2,4,6 or 1,2;3,4."]
    trace: Annotated[bool, "Show each iteration, or each merge of a tree."]
    gamma: Annotated[float, "The weight of categories relative to numbers."]
    objective: Annotated[str, "What to minimize: pairwise (W) or kmeans."]
    time_limit: Annotated[float, "Seconds to spend on the proof."]
    height: Annotated[float, "Cut the tree at this distance, instead of into k clusters."]
    eps: Annotated[float, "The neighborhood radius."]
    min_samples: Annotated[int, "Rows that make a neighborhood dense."]
    min_cluster_size: Annotated[int, "The minimum number of rows in a cluster."]
    xi: Annotated[float, "The relative drop in reachability that starts a cluster."]
    bandwidth: Annotated[float, "The radius over which density is estimated."]
    neighbors: Annotated[int, "Neighbors of each row in the graph."]
    resolution: Annotated[float, "Higher values give more and smaller clusters."]
    covariance: Annotated[str, "full, tied, diag or spherical."]


@dataclass(frozen=True)
class MethodOption:
    """One option: `min_samples=` in Python is `--min-samples` on the command line."""

    name: str
    value_type: type
    help: str


OPTIONS = {
    name: MethodOption(name, *get_args(hint))
    for name, hint in get_type_hints(MethodOptions, include_extras=True).items()
}


@dataclass(frozen=True)
class Method:
    name: str
    family: Literal["partitioning", "hierarchical", "density", "graph", "mixture"]
    summary: str
    # "module:function" under covey.methods, imported on first use. It takes the features, the
    # request and `fixed_arguments`, and returns a FitResult.
    entry_point: str
    # Whether k must be given, is chosen by the method if omitted, or is never accepted.
    k_mode: Literal["required", "optional", "inferred"] = "required"
    metrics: tuple[str, ...] | None = ("euclidean",)  # None means every metric.
    options: tuple[MethodOption, ...] = ()
    fixed_arguments: Mapping[str, str] = field(default_factory=dict)
    is_scale_invariant: bool = False  # If so, column weights have no effect.

    @property
    def accepts_k(self) -> bool:
        return self.k_mode != "inferred"

    @property
    def requires_k(self) -> bool:
        return self.k_mode == "required"

    def fit(self, features: Features, request: FitRequest) -> FitResult:
        self.validate_request(request)
        fit_function = resolve_name(f"covey.methods.{self.entry_point}")
        return fit_function(features, request, **self.fixed_arguments)

    def validate_request(self, request: FitRequest) -> None:
        """Raise InputError for any parameter that this method would otherwise ignore."""
        if self.metrics is not None and request.metric not in self.metrics:
            raise InputError(
                f"{self.name} cannot use the {request.metric} metric. "
                f"It takes {', '.join(self.metrics)}; kmedoids and average take any."
            )
        if not self.accepts_k and request.k is not None:
            raise InputError(
                f"{self.name} finds the number of clusters itself. Leave out k={request.k}."
            )
        if self.is_scale_invariant and request.has_column_weights:
            raise InputError(
                f"{self.name} learns each column's scale itself, so --weight would have no effect. "
                "Omit it, or use kmeans or kprototypes."
            )
        option_names = [option.name for option in self.options]
        for name in request.options:
            if name not in option_names:
                choices = ", ".join(option_names) or "none"
                raise InputError(f"{self.name} has no option {name!r}. Its options: {choices}.")


def _get_options(*names: str) -> tuple[MethodOption, ...]:
    return tuple(OPTIONS[name] for name in names)


def _define_linkage(name: str, summary: str, metrics: tuple[str, ...] | None = None) -> Method:
    return Method(
        name,
        "hierarchical",
        summary,
        "hierarchical.agglomerative:fit",
        metrics=metrics,
        options=_get_options("height"),
        fixed_arguments={"linkage": name},
    )


# Each is a monotone function of the Euclidean distance between the metric's transformed points.
_EUCLIDEAN_EMBEDDABLE_METRICS = ("euclidean", "cosine", "correlation", "haversine")

_METHODS = [
    Method(
        "kmeans",
        "partitioning",
        "compact groups around means",
        "kmeans.fit:fit",
        metrics=_EUCLIDEAN_EMBEDDABLE_METRICS,
        options=_get_options("start", "trace"),
    ),
    Method(
        "kprototypes",
        "partitioning",
        "means for numbers and modes for categories, skipping gaps",
        "kmeans.kprototypes:fit",
        options=_get_options("gamma"),
    ),
    Method("kmedoids", "partitioning", "groups around real rows", "kmedoids.fit:fit", metrics=None),
    Method(
        "optimal",
        "partitioning",
        "the provably smallest within-group distance, for small tables",
        "optimal.fit:fit",
        metrics=None,
        options=_get_options("objective", "time_limit"),
    ),
    _define_linkage(
        "ward", "a tree of merges that add the least variance", _EUCLIDEAN_EMBEDDABLE_METRICS
    ),
    _define_linkage("average", "a tree of merges by mean distance"),
    _define_linkage("complete", "a tree of merges by farthest rows"),
    _define_linkage("single", "a tree of merges by nearest rows"),
    _define_linkage("weighted", "a tree of merges by mean distance, each branch counting equally"),
    _define_linkage("centroid", "a tree of merges by distance between means", ("euclidean",)),
    _define_linkage("median", "a tree of merges by distance between midpoints", ("euclidean",)),
    _define_linkage("genie", "spanning-tree merges that keep group sizes from growing too uneven"),
    _define_linkage("lumbermark", "spanning-tree cuts that ignore stray rows"),
    Method(
        "divisive",
        "hierarchical",
        "a tree of splits by 2-means",
        "hierarchical.divisive:fit",
        metrics=_EUCLIDEAN_EMBEDDABLE_METRICS,
        options=_get_options("height"),
    ),
    Method(
        "dbscan",
        "density",
        "dense regions of any shape, and noise",
        "density.dbscan:fit",
        k_mode="inferred",
        metrics=None,
        options=_get_options("eps", "min_samples"),
    ),
    Method(
        "hdbscan",
        "density",
        "dense regions of differing density, and noise",
        "density.hdbscan:fit",
        k_mode="inferred",
        metrics=None,
        options=_get_options("min_cluster_size", "min_samples"),
    ),
    Method(
        "optics",
        "density",
        "valleys of the reachability plot, and noise",
        "density.optics:fit",
        k_mode="inferred",
        metrics=None,
        options=_get_options("min_cluster_size", "min_samples", "xi"),
    ),
    Method(
        "meanshift",
        "density",
        "peaks of density",
        "density.mean_shift:fit",
        k_mode="inferred",
        metrics=_EUCLIDEAN_EMBEDDABLE_METRICS,
        options=_get_options("bandwidth"),
    ),
    Method(
        "peaks",
        "density",
        "dense regions of any shape, parted where the rows thin out",
        "density.density_peaks:fit",
        k_mode="optional",
        metrics=_EUCLIDEAN_EMBEDDABLE_METRICS,
    ),
    Method(
        "spectral",
        "graph",
        "loosely joined parts of the neighbour graph",
        "spectral.fit:fit",
        k_mode="optional",
        metrics=None,
        options=_get_options("neighbors"),
    ),
    Method(
        "leiden",
        "graph",
        "communities of rows that are each other's nearest neighbours",
        "graph.fit:fit_leiden",
        k_mode="optional",
        metrics=_EUCLIDEAN_EMBEDDABLE_METRICS,
        options=_get_options("resolution", "neighbors"),
    ),
    Method(
        "embedding",
        "graph",
        "compact groups on a map that keeps near rows together",
        "graph.fit:fit_embedding",
        metrics=_EUCLIDEAN_EMBEDDABLE_METRICS,
        options=_get_options("neighbors"),
    ),
    Method(
        "gmm",
        "mixture",
        "a mixture of Gaussians, with soft borders",
        "mixture.fit:fit_gaussian_mixture",
        k_mode="optional",
        options=_get_options("covariance"),
        is_scale_invariant=True,
    ),
    Method(
        "latentclass",
        "mixture",
        "a mixture over numbers, categories and gaps",
        "mixture.fit:fit_latent_class",
        k_mode="optional",
        is_scale_invariant=True,
    ),
]
METHODS = {method.name: method for method in _METHODS}

_ALIASES = {
    "agglomerative": "ward",
    "hierarchical": "ward",
    "bisecting": "divisive",
    "bisectingkmeans": "divisive",
    "kmodes": "kprototypes",
    "pam": "kmedoids",
    "optimalpartition": "optimal",
    "mixture": "gmm",
    "gaussian": "gmm",
    "gaussianmixture": "gmm",
}


def get_method(name: str) -> Method:
    """Return the method with this name or alias, ignoring case and punctuation."""
    key = "".join(filter(str.isalpha, name.lower()))
    if (method := METHODS.get(_ALIASES.get(key, key))) is None:
        raise InputError(f"There is no method {name!r}. Choose from auto, {', '.join(METHODS)}.")
    return method
