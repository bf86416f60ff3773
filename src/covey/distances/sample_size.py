"""How many rows to sample for a full distance matrix, given the cost of the metric."""

import math

from covey.distances.dtw import resolve_window
from covey.distances.metric import is_dtw

_MIN_ROWS = 200
_ANALYSIS_ROWS, _ANALYSIS_STEPS = 800, 5e9


def get_affordable_row_count(metric: str, column_count: int, max_steps: float) -> int:
    """Return the side of a DTW matrix that takes about `max_steps` alignment steps."""
    window = resolve_window(metric.partition(":")[2], column_count)
    steps_per_pair = column_count * min(column_count, 2 * window + 1)
    return max(_MIN_ROWS, math.isqrt(int(2 * max_steps / steps_per_pair)))


def get_analysis_row_count(metric: str, column_count: int) -> int:
    """Return the sample size of model selection under a metric that lacks coordinates."""
    if not is_dtw(metric):
        return _ANALYSIS_ROWS
    return min(_ANALYSIS_ROWS, get_affordable_row_count(metric, column_count, _ANALYSIS_STEPS))
