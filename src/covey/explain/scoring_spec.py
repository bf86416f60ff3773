"""What score.sql needs besides the fitted model: the source's formats, and a measured agreement."""

from dataclasses import dataclass

from covey.compute.arrays import Floats, Ints
from covey.distances.metric import Metric

MAX_CHECKED_LENGTH, MAX_ITEM_COUNT, MAX_MISSING_COUNT = 64, 40, 8


@dataclass(frozen=True)
class SourceColumn:
    """How one input column is written in the source table."""

    name: str
    heading: str  # The exact heading, which `name` normalizes.
    # Substitutions that leave only the digits of a number or a date.
    old_texts: tuple[str, ...] = ()
    new_texts: tuple[str, ...] = ()
    date_format: str = ""  # "iso", an order of fields such as "dmy", or a numeric format.
    item_count: int = 0  # How many items of a multilabel cell are read.
    # The value of each known spelling of a label, which only its checksum identifies.
    checksums: tuple[int, ...] = ()
    values: tuple[float, ...] = ()
    checked_length: int = 0  # The number of leading characters that a checksum covers.

    def __post_init__(self) -> None:
        if not (
            len(self.old_texts) == len(self.new_texts)
            and len(self.checksums) == len(self.values)
            and 0 <= self.checked_length <= MAX_CHECKED_LENGTH
            and 0 <= self.item_count <= MAX_ITEM_COUNT
        ):
            raise ValueError(f"The source format of column {self.name!r} is inconsistent.")


@dataclass(frozen=True)
class Prototypes:
    """Labeled points, of which the nearest gives a row its label."""

    metric: Metric
    points: Floats  # Already transformed by the metric.
    labels: Ints
    max_squared_distances: Floats | None = None  # Per point. A farther row is noise.

    def __post_init__(self) -> None:
        arrays = (self.labels, self.max_squared_distances)
        shapes = {array.shape for array in arrays if array is not None}
        if self.points.ndim != 2 or shapes != {self.points.shape[:1]}:
            raise ValueError("Prototypes must be 2-D, with one label and distance each.")


@dataclass(frozen=True)
class ScoringSpec:
    columns: tuple[SourceColumn, ...]
    transaction_columns: tuple[SourceColumn, ...]  # If `columns` are aggregates of these.
    is_delimited: bool  # Whether the source was delimited text.
    approximation: Prototypes | None  # Stands in for a predictor that SQL cannot express.
    agreement: float  # The fraction of training rows to which the query gives their own label.
    tested_row_count: int  # The rows on which the query ran, or 0 if `agreement` is computed.
    max_missing_count: int = 2  # Per row, how many missing numbers a full covariance allows for.

    def __post_init__(self) -> None:
        if not (0 <= self.agreement <= 1 and 0 <= self.max_missing_count <= MAX_MISSING_COUNT):
            raise ValueError(
                f"agreement={self.agreement} or max_missing_count={self.max_missing_count} is out "
                "of range."
            )
