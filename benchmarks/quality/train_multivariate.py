"""Training of the networks that rank multivariate candidates, on real and generated tasks."""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.quality.network_training import RankingBatch, TrainingConfig, fit_fold_networks
from benchmarks.quality.tasks import (
    draw_covariate_subtask,
    draw_discretized_subtask,
    draw_subtask,
    generate_segments,
    generate_shape_task,
    generate_table_task,
    generate_topics,
    perturb_case,
    reduce_like_text,
)
from covey.evaluation.label_comparison import compute_adjusted_rand_index
from covey.methods.base import FitRequest
from covey.selection.candidates import DEFAULT_K_VALUES
from covey.selection.multivariate_candidates import MultivariateCandidateGenerator
from covey.selection.multivariate_sample import generate_samples
from covey.selection.ranker.decision import Agreement
from covey.selection.ranker.ensemble_features import (
    CandidateMeasures,
    add_comparisons,
    measure_candidates,
)
from covey.selection.ranker.multivariate_ranker import DECISION_RULE

_PERTURBATION_SEEDS, _SUBTASK_SEEDS = range(101, 105), range(9)
_GENERATORS = {
    "table": (generate_table_task, 203),
    "shape": (generate_shape_task, 105),
    "segments": (generate_segments, 49),
    "topics": (generate_topics, 14),
}
_WRONG_K_PENALTY = 0.08  # The Rand index hardly notices one extra cluster among many.
_QUALITY_CONFIG = TrainingConfig(
    8, 14, 0.15, 0.1, 8, 28, regression_weight=0.3, centered_weight=2, cluster_weight=0
)
_TENDENCY_CONFIG = TrainingConfig(2, 8, 0.3, 0.2, 10, 0, cluster_weight=0)
_MIN_RECOVERED_ARI = 0.25  # Below this, the classes were missed, so there is nothing to recognize.
_MIN_PROBABILITY = 0.02
# These offset the small number of such tasks.
_CONTINUUM_REPEATS, _MANY_CLASS_WEIGHT, _FULL_TABLE_WEIGHT = 4, 2, 2


class Pool(NamedTuple):
    """The candidates of one search."""

    measures: CandidateMeasures
    agreement: Agreement
    rand_indices: np.ndarray  # With the true classes.


class Task(NamedTuple):
    table_name: str  # Empty for a generated task.
    true_k: int  # 0 if there are no clusters.
    unconstrained: Pool
    at_true_k: Pool
    weight: float = 1


def collect_tasks(cases, memoize):
    """Fit the candidates of every task. `memoize(key, function)` may cache on disk."""

    def get_task(key, table_name, seed, build_case):
        return memoize(key, partial(_build_task, table_name, seed, build_case))

    tasks = [
        get_task(f"generated-{kind}-{index}", "", index, partial(generate, index))
        for kind, (generate, count) in _GENERATORS.items()
        for index in range(count)
    ]
    for case in cases:
        variants = {"": case} | ({"-text": reduce_like_text(case)} if case.kind == "text" else {})
        for (suffix, variant), seed in product(variants.items(), _PERTURBATION_SEEDS):
            key, build_case = f"{case.name}{suffix}-full-{seed}", partial(_perturb, variant, seed)
            if task := get_task(key, case.name, seed, build_case):
                tasks.append(task._replace(weight=_FULL_TABLE_WEIGHT))
        for seed in _SUBTASK_SEEDS:
            builders = {"subset": partial(draw_subtask, case, seed)}
            if case.kind == "text":
                builders["text-subset"] = partial(_draw_text_subtask, case, seed + 50)
            elif seed % 3 == 0 and case.kind in ("numeric", "wide"):
                builders["discretized"] = partial(draw_discretized_subtask, case, seed + 50)
            elif seed % 3 == 1 and case.kind == "numeric":
                builders["covariate"] = partial(draw_covariate_subtask, case, seed + 50)
            for kind, build_case in builders.items():
                tasks.append(get_task(f"{case.name}-{kind}-{seed}", case.name, seed, build_case))
    return [task for task in tasks if task]


def train_multivariate_networks(tasks, held_out_names=()):
    """Return the quality and tendency networks by held-out table. The key None has seen all."""
    folds = [None, *held_out_names]
    inputs = [_compute_inputs(task) for task in tasks]
    names = list(inputs[0][0])

    def fit_folds(examples, config):
        lists, weights = [], []
        for task, weight, named_inputs, targets, is_included in examples:
            rows = np.column_stack([named_inputs[name][is_included] for name in names])
            batch = RankingBatch.from_candidate_rows(rows.astype(np.float32), targets[is_included])
            lists.append(batch)
            weights.append([weight * (fold != task.table_name) for fold in folds])
        networks = fit_fold_networks(lists, names, config, np.array(weights))
        return dict(zip(folds, networks, strict=True))

    quality_networks = fit_folds(_list_quality_examples(tasks, inputs), _QUALITY_CONFIG)
    examples = _list_tendency_examples(tasks, inputs, quality_networks)
    tendency_networks = fit_folds(examples, _TENDENCY_CONFIG)
    return {fold: (quality_networks[fold], tendency_networks[fold]) for fold in folds}


def _compute_inputs(task):
    """Return the named inputs of the task's two pools, which are often the same."""
    inputs = add_comparisons(task.unconstrained.measures, task.unconstrained.agreement)
    if task.at_true_k is task.unconstrained:
        return inputs, inputs
    return inputs, add_comparisons(task.at_true_k.measures, task.at_true_k.agreement)


def _list_quality_examples(tasks, inputs):
    for task, task_inputs in zip(tasks, inputs, strict=True):
        is_rare = task.table_name and task.true_k > DEFAULT_K_VALUES[-1]
        weight = task.weight * (_MANY_CLASS_WEIGHT if is_rare else 1)
        pools = task.unconstrained, task.at_true_k
        for pool, named_inputs, is_k_given in zip(pools, task_inputs, (False, True), strict=True):
            is_true_k = pool.agreement.k_values == task.true_k
            is_included = is_true_k | (not is_k_given)
            if task.true_k and is_included.sum() > 1:
                targets = pool.rand_indices.clip(0) * (1 - _WRONG_K_PENALTY * ~is_true_k)
                yield task, weight, named_inputs, targets, is_included


def _list_tendency_examples(tasks, inputs, quality_networks):
    """Yield each task's plausible candidates, as ranked without its table where that is fitted."""
    for task, (named_inputs, _) in zip(tasks, inputs, strict=True):
        pool, network = task.unconstrained, quality_networks.get(task.table_name)
        qualities = (network or quality_networks[None]).predict_by_name(named_inputs)
        scores, probabilities = DECISION_RULE.compute_scores(qualities, pool.agreement)
        if not task.true_k or pool.rand_indices[scores.argmax()] >= _MIN_RECOVERED_ARI:
            targets = np.full(len(scores), float(task.true_k > 0))
            is_included = probabilities >= min(_MIN_PROBABILITY, probabilities.max())
            example = task, task.weight, named_inputs, targets, is_included
            yield from [example] * (1 if task.true_k else _CONTINUUM_REPEATS)


def _perturb(case, seed):
    return perturb_case(case, seed)[0]


def _draw_text_subtask(case, seed):
    return reduce_like_text(draw_subtask(case, seed))


def _build_task(table_name, seed, build_case):
    case = build_case()
    features, classes = case.build_features(), case.references[0] if case.references else None
    true_k = 0 if classes is None else len(np.unique(classes))
    request = FitRequest(metric=case.metric, seed=seed)
    pools = [_build_pool(features, request, classes, true_k)]
    if true_k > DEFAULT_K_VALUES[-1]:
        pools.append(_build_pool(features, replace(request, k=true_k), classes, true_k))
    return Task(table_name, true_k, pools[0], pools[-1]) if all(pools) else None


def _build_pool(features, request, classes, true_k):
    """Return the candidates on the first sample that can show `true_k` clusters comfortably."""
    sample = None
    for sample in generate_samples(features, request):
        if true_k < 0.85 * sample.max_k:
            break
    if sample is None:
        return None
    generator = MultivariateCandidateGenerator(features, request, sample)
    if not (candidates := generator.filter_candidates(generator.generate_candidates())):
        return None
    truth = (
        np.zeros(len(sample.row_indices), int) if classes is None else classes[sample.row_indices]
    )
    return Pool(
        measure_candidates(generator, candidates),
        Agreement.from_candidates(candidates),
        np.array(
            [compute_adjusted_rand_index(candidate.labels, truth) for candidate in candidates]
        ),
    )
