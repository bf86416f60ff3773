"""Fitting of a pivot: the shares into which the labels of a column divide a customer's spend.

A few labels get one share each. Many are reduced to sets that the same customers buy, by spectral
co-clustering of the sparse customer-by-label matrix (Dhillon, 2001, "Co-clustering documents and
words using bipartite spectral graph partitioning"). Time and memory are linear in its entries.
"""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Bools, Floats, Ints
from covey.errors import InputError
from covey.io.raw_table import deduplicate_names
from covey.io.text_normalization import normalize_label
from covey.table.disclosure.digests import compute_digest
from covey.table.inference.batch_queries import DictionaryEncoding
from covey.table.inference.categories import encode_categories
from covey.table.inference.literal_labels import apply_literal_labels, resolve_literal_labels
from covey.table.schema import Pivot
from covey.table.transactions.purchases import ItemColumn, PurchaseLines, get_min_buyer_count
from covey.utils.diagnostics import Diagnostic, DiagnosticCode
from covey.utils.linear_algebra import normalize_rows

_SHARE_SUFFIX = " share"
_MAX_SHARES, _MAX_SETS = 24, 20
# The fraction of spend that the top labels must cover to preclude a reduction, or to replace one.
_SUFFICIENT_COVERAGE, _MIN_COVERAGE = 0.9, 0.5
_MIN_Z_SCORE = 3.5
_MIN_REDUCED_CUSTOMERS = 30
_MAX_TITLE_CANDIDATES = 10
_MAX_FEW_PURCHASES = 4


def build_item_column(
    column: str,
    raw_strings: list[str],
    line_codes: Ints,
    lines: PurchaseLines,
    extra_missing_tokens: frozenset[str],
) -> ItemColumn:
    """Merge the variants of each label. `line_codes` has an index in `raw_strings` per line."""
    counts = np.bincount(line_codes, minlength=len(raw_strings)) + 1
    encoding = DictionaryEncoding(raw_strings, counts.tolist(), np.arange(len(raw_strings)))
    literal_labels = resolve_literal_labels(raw_strings, None, extra_missing_tokens)
    encoding, missing_tokens = apply_literal_labels(encoding, literal_labels)
    labels = encode_categories(column, encoding, missing_tokens | extra_missing_tokens, False)
    spend = _sum_purchases(labels.codes[line_codes], lines, len(labels.levels))
    order = np.argsort(-spend.round(6), kind="stable")
    raw_codes = np.append(np.argsort(order), -1).astype(np.int32)[labels.codes]
    levels = tuple(labels.levels[code] for code in order.tolist())
    return ItemColumn(column, levels, raw_codes[line_codes], tuple(raw_strings), raw_codes)


def fit_pivot(
    items: ItemColumn, lines: PurchaseLines, measure: str
) -> tuple[Pivot, list[Diagnostic]]:
    """Divide the labels of `items` among shares. `measure` names what the shares are of."""
    if not (label_count := len(items.labels)):
        raise InputError(f"Column {items.column!r} is empty. Pass another column to --pivot.")
    counts = _count_purchases(items, lines)
    buyer_counts = np.bincount(counts.indices, minlength=label_count)
    spend = _sum_purchases(items.codes, lines, label_count)
    fractions = spend / (spend.sum() or 1)
    is_nameable = buyer_counts >= get_min_buyer_count(counts.shape[0])
    named = np.flatnonzero(is_nameable)[: _MAX_SHARES - (label_count > _MAX_SHARES)]
    coverage = fractions[named].sum()
    set_indices, withheld_count = None, 0
    if label_count > _MAX_SHARES and coverage < _SUFFICIENT_COVERAGE:
        with threads.limit_blas_threads():
            set_indices = find_label_sets(counts, buyer_counts)
    if set_indices is not None:
        indices, titles = _name_label_sets(items, set_indices, fractions, is_nameable)
        covered = f"{np.floor(fractions[indices >= 0].sum() * 100 + 1e-6):.0f}%"
        code, arguments = DiagnosticCode.PIVOT_REDUCED, [f"{label_count:,}", measure, covered]
    elif len(named) and (label_count <= _MAX_SHARES or coverage >= _MIN_COVERAGE):
        indices = np.full(label_count, len(named))
        indices[named] = np.arange(len(named))
        disclosable = items.find_disclosable(named.tolist())
        titles = [items.format_label(code, code in disclosable) for code in named.tolist()]
        withheld_count = len(named) - len(disclosable)
        titles += [f"other {items.column}"] * (len(named) < label_count)
        code, arguments = DiagnosticCode.PIVOT_SHARES, [measure]
    else:
        indices, titles = np.full(label_count, -1), []
        code, arguments = DiagnosticCode.PIVOT_UNSTRUCTURED, []
    # Sorted by digest, since the order of the labels would reveal their spend.
    digests = (compute_digest(normalize_label(label)) for label in items.labels)
    entries = dict(sorted(zip(digests, indices.tolist(), strict=True)))
    names = tuple(title + _SHARE_SUFFIX for title in titles)
    pivot = Pivot(items.column, names, (*entries,), (*entries.values(),), set_indices is not None)
    diagnostics = [Diagnostic(code, items.column, len(titles) or label_count, 0, (*arguments,))]
    median_count = int(np.ceil(np.median(counts.sum(axis=1))))
    if titles and median_count <= _MAX_FEW_PURCHASES:
        code = DiagnosticCode.PIVOT_FEW_PURCHASES
        diagnostics.append(Diagnostic(code, items.column, median_count))
    if withheld_count:
        code, option = DiagnosticCode.PSEUDONYMIZED_LABELS, shlex.join(["--reveal", items.column])
        diagnostics.append(Diagnostic(code, items.column, withheld_count, arguments=(option,)))
    return pivot, diagnostics


def rename_conflicting_shares(pivots: Sequence[Pivot], taken: Sequence[str]) -> tuple[Pivot, ...]:
    """Prefix its column to each share of a pivot that repeats another's name, or one of `taken`."""
    keys = [name.casefold() for pivot in pivots for name in pivot.share_columns]
    keys += map(str.casefold, taken)
    renamed, names = [], list(taken)
    for pivot in pivots:
        has_conflict = any(keys.count(name.casefold()) > 1 for name in pivot.share_columns)
        start = len(names)
        names += [f"{pivot.column} " * has_conflict + name for name in pivot.share_columns]
        names = deduplicate_names(names)
        renamed.append(replace(pivot, share_columns=tuple(names[start:])))
    return tuple(renamed)


def find_label_sets(counts: Any, buyer_counts: Ints) -> Ints | None:
    """Return each label's set, or -1 if it has a single buyer. Return None if there are no sets.

    `counts` is the sparse customer-by-label matrix. Even random purchases can be divided so that
    the sets separate the customers, so only directions that hold for held-out customers count.
    """
    from scipy.cluster.vq import kmeans, vq
    from scipy.linalg import qr

    is_shared = buyer_counts > 1
    matrix = counts[:, is_shared].sqrt()
    matrix = matrix[np.diff(matrix.indptr) > 0]
    if matrix.shape[0] < _MIN_REDUCED_CUSTOMERS or matrix.shape[1] < 4:
        return None
    # A hash of each customer's purchases, so that the folds do not depend on the row order.
    hashes = matrix @ np.random.default_rng(0).random(matrix.shape[1])
    is_held_out = np.argsort(np.argsort(hashes, kind="stable")) % 3 == 0
    _, scores = _compute_label_embedding(matrix[~is_held_out], _MAX_SETS)
    z_scores = _score_cooccurrence(matrix[is_held_out], scores[:, 1:])
    if (set_count := 1 + int((z_scores > _MIN_Z_SCORE).sum())) == 1:
        return None
    embedding, _ = _compute_label_embedding(matrix, set_count)
    # Pivoted QR picks one label per set (Damle, Minden and Ying, 2019).
    seeds = qr(embedding.T, mode="r", pivoting=True)[1][:set_count]
    directions = normalize_rows(embedding)
    set_indices = np.full(len(is_shared), -1)
    set_indices[is_shared] = vq(directions, kmeans(directions, directions[seeds])[0])[0]
    return set_indices


def _compute_label_embedding(matrix: Any, rank: int) -> tuple[Floats, Floats]:
    """Return the leading right singular vectors of the degree-normalized `matrix`.

    Also return them as scores, which apply to the entries of `matrix`. Degrees are regularized
    (Qin and Rohe, 2013), so that no vector concentrates on a few rare labels.
    """
    from scipy.sparse.linalg import svds

    row_scales, column_scales = (
        1 / np.sqrt(degrees + degrees.mean()) for degrees in (matrix.sum(1), matrix.sum(0))
    )
    normalized = (matrix * row_scales[:, None] * column_scales).tocsr()
    _, values, vectors = svds(
        normalized, min(rank, min(matrix.shape) - 1), tol=1e-2, rng=0, return_singular_vectors="vh"
    )
    vectors = vectors[np.argsort(-values)].T
    return vectors, vectors * column_scales[:, None]


def _score_cooccurrence(matrix: Any, scores: Floats) -> Floats:
    """Return a z-score per column of `scores`, for whether a customer's labels score alike.

    A label is never paired with itself, so repeated purchases are no evidence.
    """
    scores = scores - matrix.sum(0) @ scores / matrix.sum()
    products = (matrix @ scores) ** 2 - matrix.power(2) @ scores**2
    products /= matrix.sum(1)[:, None]
    return products.sum(axis=0) / (np.sqrt(len(products)) * products.std(axis=0)).clip(1e-300)


def _name_label_sets(
    items: ItemColumn, set_indices: Ints, fractions: Floats, is_nameable: Bools
) -> tuple[Ints, list[str]]:
    """Renumber the sets by descending spend, and name each for its top disclosable label."""
    present = np.unique(set_indices[set_indices >= 0])
    totals = np.bincount(set_indices + 1, fractions)[1:]
    indices, titles = np.full(len(set_indices), -1), []
    for rank, index in enumerate(present[np.argsort(-totals[present], kind="stable")].tolist()):
        indices[set_indices == index] = rank
        candidates = np.flatnonzero((set_indices == index) & is_nameable)[:_MAX_TITLE_CANDIDATES]
        if codes := items.find_disclosable(candidates.tolist()):
            titles.append(f"{items.format_label(min(codes), True)} etc.")
        else:
            titles.append(f"{items.column} set {rank + 1}")
    return indices, titles


def _count_purchases(items: ItemColumn, lines: PurchaseLines) -> Any:
    """Return the sparse matrix of purchases, by customer with any transaction and by label."""
    from scipy.sparse import csr_array

    row_indices = np.cumsum(np.bincount(lines.customer_rows) > 0) - 1
    is_counted = (items.codes >= 0) & (lines.amounts > 0)
    coordinates = (row_indices[lines.customer_rows[is_counted]], items.codes[is_counted])
    shape = (row_indices.max(initial=-1) + 1, len(items.labels))
    return csr_array((np.ones(len(coordinates[0])), coordinates), shape)


def _sum_purchases(codes: Ints, lines: PurchaseLines, label_count: int) -> Floats:
    """Return each label's net spend, at least 0."""
    return np.bincount(codes + 1, np.nan_to_num(lines.amounts), label_count + 1)[1:].clip(0)
