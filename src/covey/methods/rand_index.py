"""The adjusted Rand index (Hubert and Arabie, 1985), from the counts of a contingency table."""

from covey.compute.arrays import Floats, Ints


def compute_rand_index_from_counts(
    intersections: Floats | Ints, sizes_a: Floats | Ints, sizes_b: Floats | Ints
) -> float:
    """Return the adjusted Rand index. Empty `intersections` may be omitted."""
    shared_pairs, pairs_a, pairs_b = (
        float((counts * (counts - 1)).sum()) for counts in (intersections, sizes_a, sizes_b)
    )
    row_count = float(sizes_a.sum())
    expected_pairs = pairs_a * pairs_b / max(1, row_count * (row_count - 1))
    max_excess = (pairs_a + pairs_b) / 2 - expected_pairs
    return (shared_pairs - expected_pairs) / max_excess if max_excess else 1.0
