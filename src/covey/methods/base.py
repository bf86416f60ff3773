"""The request and result types that all methods share, so that callers depend on no method."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypedDict

from covey.compute.arrays import Floats, Ints
from covey.distances.features import Features
from covey.methods.registry import MethodOptions
from covey.utils.diagnostics import Diagnostic

if TYPE_CHECKING:
    from covey.methods.hierarchical.dendrogram import Dendrogram
    from covey.methods.kmeans.lloyd import LloydIteration


@dataclass(frozen=True)
class FitRequest:
    """The parameters of one fit."""

    k: int | None = None
    metric: str = "euclidean"
    weights: Floats | None = None  # Per row: finite, non-negative and not all zero.
    seed: int = 0
    options: MethodOptions = field(default_factory=MethodOptions)  # Only those that the user set.
    has_column_weights: bool = False  # Whether the user set column weights, which must apply.
    initial_centers: Features | None = None  # The option `start`, preprocessed like the rows.


class Predictor(Protocol):
    """A fitted model: a frozen dataclass of arrays, scalars and other such dataclasses."""

    def assign(self, features: Features) -> Ints:
        """Return each row's cluster, or -1 for noise."""


class MixtureScore(NamedTuple):
    """The information criteria of one candidate mixture."""

    k: int
    covariance_type: str
    bic: float
    icl: float


class FitDetails(TypedDict, total=False):
    """Method-specific results, for figures and for cutting a dendrogram again."""

    # k-means, k-prototypes, k-medoids and the optimal partition
    cost: float
    initial_centers: Floats
    trace: tuple[LloydIteration, ...]
    medoids: Ints  # Row indices.
    lower_bound: float
    proven: bool
    # Under constraints: the fraction of `labels` that the model reproduces, if below 1.
    agreement: float
    # Hierarchical methods
    tree: Dendrogram
    model_rows: Ints  # The indices of the rows that the predictor stores.
    # DBSCAN and HDBSCAN
    neighbor_distances: Floats  # A sample of the sorted core distances.
    strengths: Floats
    outlier_scores: Floats
    # OPTICS: the index of each distinct row in the order of processing, and its reachability.
    ordered_rows: Ints
    reachabilities: Floats
    # Spectral clustering
    eigenvalues: Floats
    # Mixtures
    log_likelihood: float
    bic: float
    icl: float
    mixture_scores: list[MixtureScore]


@dataclass(frozen=True)
class FitResult:
    """The result of one fit. Clusters are numbered from 0 in arbitrary order; noise is -1."""

    labels: Ints
    model: Predictor
    # The options in effect, including those that the method chose.
    settings: MethodOptions = field(default_factory=MethodOptions)
    diagnostics: tuple[Diagnostic, ...] = ()
    details: FitDetails = field(default_factory=FitDetails)

    @property
    def k(self) -> int:
        return int(self.labels.max()) + 1
