"""The keys and value types of summary.json. A float that is not finite is written as null."""

from typing import NotRequired, TypedDict

type JsonValue = bool | int | float | str | list[JsonValue] | dict[str, JsonValue] | None


class TotalSummary(TypedDict, total=False):
    """The entries of an additive column."""

    total: float | None
    share_of_total: float | None  # For a cluster. None if the clusters' totals differ in sign.


class NumericProfileSummary(TotalSummary):
    # For a date column, these four are ISO dates.
    median: float | str | None
    q25: float | str | None
    q75: float | str | None
    mean: float | str | None
    missing: float | None


class CategoricalProfileSummary(TypedDict):
    shares: dict[str, float | None]
    missing: float | None


ProfileSummary = NumericProfileSummary | CategoricalProfileSummary


class RuleSummary(TypedDict):
    rule: str
    covers: float | None
    precision: float | None


class WeightSummary(TypedDict, total=False):
    """The entries of a cluster if the rows are weighted."""

    weight: float
    weighted_share: float


class TopPurchaseSummary(TypedDict):
    column: str
    label: str
    share: float  # Of the cluster's spend.
    others_share: float  # Of the other customers' spend.
    buyers: float  # The fraction of the cluster's customers.


class PricingSummary(TypedDict):
    """A figure is None if the transactions lack its columns."""

    revenue: float | None
    revenue_share: float | None
    profit: float | None
    margin: float | None
    price_index: float | None  # 1 is the products' usual price.
    discount_share: float | None
    elasticity: float | None
    elasticity_interval: list[float] | None  # 95%.
    elasticity_purchases: int | None
    elasticity_note: str  # What the figure means, or why there is none.
    sampled: bool  # Whether the usual prices or elasticities are from a sample of customers.


class PurchaseSummary(TypedDict, total=False):
    """The entries of a cluster of customers, after aggregating transactions."""

    buys_more: list[TopPurchaseSummary]
    pricing: PricingSummary


class CurveSummary(TypedDict):
    """By series column. An entry is null where too few rows have a value."""

    mean: list[float | None]
    standard_deviation: list[float | None]


class ClusterSummary(PurchaseSummary, WeightSummary):
    id: int
    name: str
    size: int
    share: float
    highlight: str  # One sentence on why the cluster matters.
    typical_title: NotRequired[str]  # For documents, if their text and single rows are revealed.
    curve: NotRequired[CurveSummary]  # For series.
    stability: float | None
    traits: list[str]
    terms: list[str]
    rules: list[RuleSummary]
    typical_rows: list[int]
    suppressed: bool  # Too small to describe, so every value in `profile` is null.
    profile: dict[str, ProfileSummary]


class AssignedClusterSummary(TypedDict):
    id: int
    name: str
    size: int
    share: float
    trained_share: float


class ColumnSummary(TypedDict):
    kind: str
    used: bool
    why: str
    missing: int
    # For a profiled column:
    importance: NotRequired[float]
    explained: NotRequired[float | None]
    described: NotRequired[bool]
    title: NotRequired[str]  # As names refer to the column, if that is not its heading.
    unit: NotRequired[str]
    labels: NotRequired[dict[str, str]]  # By level, from the data dictionary.
    component_of: NotRequired[str]  # The vector column, for an entry such as "embedding[17]".


class DerivedColumnSummary(TypedDict):
    unit: str
    operation: str  # "sum", "difference", "absolute difference" or "ratio".
    columns: list[str]
    groups: list[ProfileSummary]  # In the order of the summary's `groups`.
    overall: ProfileSummary


class LevelClusterSummary(TypedDict):
    id: int
    share: float | None
    parent: int | None  # An id of the previous level.


class LevelSummary(TypedDict):
    k: int
    default: bool
    score: float | None
    groups: list[LevelClusterSummary]


class BoundarySummary(TypedDict):
    groups: list[int]
    kind: str
    density_ratio: float
    z_score: float


class AlternativeSummary(TypedDict):
    method: str
    k: int
    score: float | None
    role: str


class EditSummary(TypedDict):
    action: str  # "merge", "split", "rename" or "level".
    groups: list[int]  # The ids before the edit.
    result: list[int]  # The ids after it.
    description: str


class OutlierSummary(TypedDict):
    row: int
    unusual: float | None
    columns: list[str]


class DriftSummary(TypedDict):
    group_psi: float | None
    column_psi: dict[str, float | None]
    drifted_columns: list[str]
    refit: bool
    advice: str


TransitionCount = TypedDict("TransitionCount", {"from": int, "to": int, "rows": int})


class TransitionsSummary(TypedDict):
    moved: int
    stayed: int
    arrived: int
    left: int
    counts: list[TransitionCount]


class Summary(TypedDict):
    """The keys common to `covey cluster` and `covey assign`."""

    rows: int
    k: int
    method: str
    verdict: str
    noise: int
    columns: dict[str, ColumnSummary]
    notes: list[str]
    moves: NotRequired[TransitionsSummary]  # With --earlier.


class ClusteringSummary(Summary):
    covey: str
    settings: dict[str, JsonValue]
    evidence: str
    boundaries: list[BoundarySummary]
    why: list[str]
    warnings: list[str]
    groups: list[ClusterSummary]
    noise_highlight: NotRequired[str]
    series_columns: NotRequired[list[str]]  # In the order of each cluster's `curve`.
    overall: dict[str, ProfileSummary]
    derived: dict[str, DerivedColumnSummary]
    rule_fidelity: float | None
    alternatives: list[AlternativeSummary]
    levels: list[LevelSummary]
    curves: dict[str, dict[str, float | None]]  # By curve name, then by k.
    unusual_rows: list[OutlierSummary]
    command: str
    row_weight: NotRequired[str]  # The column of row weights.
    edits: NotRequired[list[EditSummary]]  # In the order in which they were made.
    sample_rows: NotRequired[int]  # For an out-of-core table.
    model_agreement: NotRequired[float]  # When the model is written.
    sql_agreement: NotRequired[float]  # When score.sql is written.


class AssignmentSummary(Summary):
    groups: list[AssignedClusterSummary]
    unseen: dict[str, int]
    fits_nowhere: int
    drift: DriftSummary
