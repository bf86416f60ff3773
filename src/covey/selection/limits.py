"""The user's restrictions on the clusterings that the search may select."""

from typing import NamedTuple

import numpy as np

_MAX_TRIED_K_COUNT = 30


class SearchLimits(NamedTuple):
    min_size: int | None = None  # In rows of the full table.
    k_range: range | None = None  # Has a step of 1 and starts at 2 or more.

    def allows_k(self, k: int) -> bool:
        return self.k_range is None or k in self.k_range

    def list_k_values(self) -> list[int]:
        """Return every k of `k_range`, or geometrically spaced values if the range is long."""
        if len(k_range := self.k_range or range(0)) <= _MAX_TRIED_K_COUNT:
            return list(k_range)
        spaced = np.geomspace(k_range[0], k_range[-1], _MAX_TRIED_K_COUNT)
        return np.unique(spaced.round().astype(int)).tolist()


NO_LIMITS = SearchLimits()
