"""The options that the cells of a multilabel column list."""

from dataclasses import dataclass

import numpy as np

from covey.compute.arrays import Bools, Ints

_MAX_COMMON_OPTIONS = 40
_MIN_OPTION_ROWS, _MIN_OPTION_FRACTION = 5, 0.005  # A rarer option could identify a person.


@dataclass(frozen=True, eq=False)
class OptionSets:
    """Which options each level lists. A level of a multilabel column is one distinct cell."""

    keys: tuple[str, ...]  # Normalized, in sorted order.
    # To display. "" marks the remainder of an option whose own text contains the separator.
    labels: tuple[str, ...]
    row_counts: tuple[int, ...]
    level_codes: tuple[Ints, ...]  # Per option, the levels that list it.
    level_count: int

    def match_levels(self, *option_indices: int) -> Bools:
        """Return whether each level lists any of the options."""
        is_listed = np.zeros(self.level_count, bool)
        for index in option_indices:
            is_listed[self.level_codes[index]] = True
        return is_listed

    def find_common(self, row_count: int) -> list[int]:
        """Return the indices of the options that are frequent enough to be used and shown."""
        min_count = max(min(row_count // 15, _MIN_OPTION_ROWS), _MIN_OPTION_FRACTION * row_count, 1)
        order = np.argsort(np.negative(self.row_counts), kind="stable").tolist()
        common = [i for i in order if self.labels[i] and self.row_counts[i] >= min_count]
        return sorted(common[:_MAX_COMMON_OPTIONS])
