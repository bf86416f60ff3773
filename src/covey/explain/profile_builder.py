"""Computation of the column profiles of a table in memory."""

from collections.abc import Sequence

import numpy as np

from covey.compute import threads
from covey.compute.arrays import Floats, Ints
from covey.explain.column_statistics import (
    CategoricalStatistics,
    NumericStatistics,
    RowSelections,
    append_pooled_level,
    compute_exact_statistics,
    compute_fractional_ranks,
    compute_goodman_kruskal_tau,
    divide_by_weights,
    split_rows_by_cluster,
    sum_option_weights,
    sum_squared_deviations,
)
from covey.explain.profiles import (
    CategoricalProfile,
    CycleSummary,
    LongitudeRange,
    MultilabelProfile,
    NumericProfile,
    Profile,
    get_disclosure_threshold,
)
from covey.explain.stratified_sample import StratifiedSample
from covey.io.text_normalization import has_any_word
from covey.table.cycles import find_compact_start, find_source_start, to_unit_circle, wrap_values
from covey.table.schema import Column
from covey.table.vector_components import extract_component
from covey.utils.geodesy import find_compact_west_edge, get_west_edge, wrap_longitudes

_MAX_LEVELS = 30
_ELEMENTS_PER_BATCH = 1 << 17
_COMPONENTS_PER_CLUSTER, _MAX_COMPONENTS, _MAX_COMPONENT_ELEMENTS = 2, 12, 4_000_000
_AMOUNT_KEYWORDS = (
    "revenue sales spend spent amount amt mnt profit income turnover charges cost "
    "costs orders purchases quantity units balance miles visits margin"
)
_RATE_KEYWORDS = "mean average avg median per rate ratio pct percent score share"


def compute_profiles(
    columns: Sequence[Column],
    used: set[str],
    cluster_indices: Ints,
    weights: Floats | None,
    sample: StratifiedSample,
) -> list[Profile]:
    """Return the profiles of `columns` by descending importance. Ids and text have none.

    A vector is represented by the components that differ most between the clusters.
    """
    selections = split_rows_by_cluster(cluster_indices, sample.k)
    numeric = [c for c in columns if c.column_type in ("number", "date", "location", "cyclic")]
    for vector in (column for column in columns if column.column_type == "vector"):
        numeric += (components := _select_components(vector, sample))
        used = used | {component.name for component in components if vector.name in used}
    batch_size = 1 + _ELEMENTS_PER_BATCH // len(cluster_indices)
    batches = threads.map_items(
        lambda batch: _compute_numeric_profiles(batch, used, selections, weights, sample),
        [numeric[start:stop] for start, stop in threads.split_range(len(numeric), batch_size)],
    )
    strata = np.where(cluster_indices < 0, sample.k, cluster_indices)
    categorical = threads.map_items(
        lambda column: _compute_categorical_profile(column, used, strata, weights, sample.k),
        [column for column in columns if column.column_type in ("category", "ordinal")],
    )
    profiles: list[Profile] = [*(profile for batch in batches for profile in batch), *categorical]
    profiles += [
        _compute_multilabel_profile(column, used, selections, weights, sample)
        for column in columns
        if column.column_type == "multilabel"
    ]
    return sorted(profiles, key=lambda profile: -profile.importance)


def _compute_numeric_profiles(
    columns: list[Column],
    used: set[str],
    selections: RowSelections,
    weights: Floats | None,
    sample: StratifiedSample,
) -> list[NumericProfile]:
    values = np.array([column.values for column in columns])
    longitude_indices = [i for i, c in enumerate(columns) if c.coordinate_axis == "longitude"]
    periods = {i: c.parse_spec.period for i, c in enumerate(columns) if c.column_type == "cyclic"}
    by_selection = []
    for rows in selections:
        # The last selection is all of `values`, which it unwraps in place.
        selected = values if isinstance(rows, slice) else values.take(rows, axis=1)
        for index in longitude_indices:
            west_edge = find_compact_west_edge(selected[index])
            selected[index] = wrap_longitudes(selected[index], west_edge)
        for index, period in periods.items():
            start = find_compact_start(selected[index], period)
            selected[index] = wrap_values(selected[index], start, period)
        if selected is values:  # Before the statistics sort it.
            importances, mean_ranks = _compare_ranks(values.take(sample.rows, axis=1), sample)
        row_weights = None if weights is None else weights[rows]
        by_selection.append(compute_exact_statistics(selected, row_weights))
    quantiles, sums, observed, total, counts = (
        np.stack(arrays, axis=1) for arrays in zip(*by_selection, strict=True)
    )
    means = divide_by_weights(sums[:, -1], observed[:, -1])
    squared_deviations = sum_squared_deviations(values, means[:, None], weights)
    variances = divide_by_weights(squared_deviations, observed[:, -1])
    profiles = []
    for index, column in enumerate(columns):
        amounts, longitude_range = sums[index], None
        if column.transaction_sums is not None:
            row_amounts = column.transaction_sums * (1 if weights is None else weights)
            amounts = np.array([np.nansum(row_amounts[rows]) for rows in selections])
        if index in longitude_indices:
            longitude_range = LongitudeRange(
                get_west_edge(column.values), find_compact_west_edge(column.values)
            )
        statistics = NumericStatistics(
            quantiles[index],
            sums[index],
            observed[index],
            total[index],
            amounts,
            variances[index],
            counts[index],
        )
        importance = float(importances[index])
        is_used, column_type, cycle = column.name in used, column.column_type, None
        if index in periods:
            column_type = column.parse_spec.cycle or column_type
            importance, cycle = _summarize_cycle(column, sample)
        profiles.append(
            NumericProfile(
                column=column.name,
                column_type=column_type,
                is_used=is_used,
                importance=importance,
                mean_ranks=mean_ranks[index],
                is_additive=_is_additive(column, is_used),
                axis=column.coordinate_axis,
                statistics=statistics,
                longitude_range=longitude_range,
                cycle=cycle,
            )
        )
    return profiles


def _compare_ranks(values: Floats, sample: StratifiedSample) -> tuple[Floats, Floats]:
    """Return the `importance` and the `mean_ranks` of each row of `values`, a sampled column."""
    offsets = compute_fractional_ranks(values, sample.weights) - 0.5
    sizes = np.bincount(sample.labels, sample.weights, sample.k + 1).clip(1e-300)
    flat_indices = np.arange(len(values))[:, None] * len(sizes) + sample.labels
    weighted = offsets * sample.weights
    sums = np.bincount(flat_indices.ravel(), weighted.ravel(), len(values) * len(sizes))
    mean_offsets = sums.reshape(len(values), -1) / sizes
    variances = (weighted * offsets).sum(axis=1)
    importances = (sizes * mean_offsets**2).sum(axis=1) / np.where(variances > 0, variances, 1)
    return importances, mean_offsets[:, :-1] + 0.5


def _compare_cluster_means(
    points: Floats, sample: StratifiedSample
) -> tuple[Floats, Floats, float]:
    """Return the weights and the mean offsets of the clusters and noise, and the total variance.

    `points` has a row for each row of `sample`. Those that start with NaN are skipped.
    """
    weights = sample.weights * ~np.isnan(points[:, 0])
    weights /= weights.sum() or 1
    points = np.nan_to_num(points.astype(np.float64), copy=False)
    points -= weights @ points
    sizes = np.bincount(sample.labels, weights, sample.k + 1)
    sums = np.column_stack([np.bincount(sample.labels, weights * x, len(sizes)) for x in points.T])
    variance = float(weights @ np.einsum("ij,ij->i", points, points))
    return sizes, sums / sizes.clip(1e-300)[:, None], variance or 1


def _summarize_cycle(column: Column, sample: StratifiedSample) -> tuple[float, CycleSummary]:
    """Return the between-cluster fraction of the variance on the circle, and the summary."""
    values, period = column.values, column.parse_spec.period
    sizes, offsets, variance = _compare_cluster_means(
        to_unit_circle(values[sample.rows], period), sample
    )
    squared_offsets = (offsets**2).sum(axis=1)
    # The distance from the other rows' mean, which is 2 deviations for two separate halves.
    separations = np.sqrt(squared_offsets / variance) / (1 - sizes).clip(1e-9) / 2
    starts = (find(values, period) for find in (find_source_start, find_compact_start))
    summary = CycleSummary(period, next(starts), next(starts), separations[:-1].clip(max=1))
    return min(float(sizes @ squared_offsets / variance), 1), summary


def _select_components(vector: Column, sample: StratifiedSample) -> list[Column]:
    """Return all components of a short vector, or else those that best mark each cluster."""
    length = vector.parse_spec.vector_length
    indices = list(range(length))
    if length > _MAX_COMPONENTS:
        sample = sample.draw_subsample(_MAX_COMPONENT_ELEMENTS // length, min_per_cluster=30)
        points = vector.data[sample.rows]
        offsets = _compare_cluster_means(points, sample)[1][:-1]
        scores = np.abs(offsets) / np.nan_to_num(points).std(axis=0).clip(1e-30)
        best = np.argsort(-scores, axis=1, kind="stable")[:, :_COMPONENTS_PER_CLUSTER]
        indices = list(dict.fromkeys(best.T.ravel().tolist()))[: max(_MAX_COMPONENTS, sample.k)]
    return [extract_component(vector, index) for index in sorted(indices)]


def _is_additive(column: Column, is_used: bool) -> bool:
    if column.column_type != "number" or has_any_word(column.name, _RATE_KEYWORDS):
        return False
    is_revenue = not is_used and has_any_word(column.name, "paid value price total")
    return is_revenue or has_any_word(column.name, _AMOUNT_KEYWORDS)


def _compute_categorical_profile(
    column: Column, used: set[str], strata: Ints, weights: Floats | None, k: int
) -> CategoricalProfile:
    """Profile `column`. `strata` has each row's cluster index, or k for noise."""
    counts = np.bincount(column.values + 1, minlength=len(column.levels) + 1)[1:]
    top_codes = np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
    codes = np.sort(top_codes[counts[top_codes] >= get_disclosure_threshold(len(strata))])
    code_to_level = np.append(np.full(len(counts), len(codes)), -1)
    code_to_level[codes] = np.arange(len(codes))
    levels = tuple(column.levels[code] for code in codes)
    if len(codes) < np.count_nonzero(counts):
        levels = append_pooled_level(levels)
    bin_count = len(levels) + 1  # Bin 0 is missing values.
    bins = (code_to_level + 1)[column.values] + strata * np.int64(bin_count)
    table = np.bincount(bins, weights, (k + 1) * bin_count).reshape(k + 1, -1).astype(float)
    importance = compute_goodman_kruskal_tau(table[:, 1:])
    table[k] = table.sum(axis=0)  # The full table replaces the noise row.
    observed_counts = table[:, 1:].sum(axis=1)
    if weights is not None:
        observed_counts = np.bincount(strata, (column.values >= 0) & (weights > 0), k + 1)
        observed_counts[k] = observed_counts.sum()
    return CategoricalProfile(
        column=column.name,
        column_type=column.column_type,
        is_used=column.name in used,
        importance=importance,
        code_to_level=code_to_level,
        statistics=CategoricalStatistics(
            levels, table[:, 1:], table[:, 0], len(codes), observed_counts
        ),
    )


def _compute_multilabel_profile(
    column: Column,
    used: set[str],
    selections: RowSelections,
    weights: Floats | None,
    sample: StratifiedSample,
) -> MultilabelProfile:
    options = column.get_options()
    threshold = get_disclosure_threshold(len(column.values))
    common = options.find_common(len(column.values))
    common = [index for index in common if options.row_counts[index] >= threshold]
    totals = sum_option_weights(column, [options.keys[i] for i in common], selections, weights)
    option_to_level = np.append(np.full(len(options.keys), len(common)), -1)
    option_to_level[common] = np.arange(len(common))
    codes = column.values[sample.rows]
    indicators = [options.match_levels(index)[codes] for index in common] or [0 * codes]
    sizes, offsets, variance = _compare_cluster_means(np.array(indicators, float).T, sample)
    labels = tuple(options.labels[index] for index in common)
    row_counts = np.array([len(column.values[rows]) for rows in selections], float)
    return MultilabelProfile(
        column=column.name,
        column_type=column.column_type,
        is_used=column.name in used,
        importance=float(sizes @ (offsets**2).sum(axis=1) / variance),
        code_to_level=option_to_level,
        statistics=CategoricalStatistics(
            labels, totals[:, :-1], totals[:, -1], len(common), row_counts
        ),
        options=options,
    )
