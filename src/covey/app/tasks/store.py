"""The worker's results. Each is also on disk, so that killing the worker loses none."""

import copy
import pickle
from collections import OrderedDict
from typing import Any

from covey.app.documents import Lineage

_MAX_CACHED_RESULTS = 8
_cache: OrderedDict[Lineage, Any] = OrderedDict()


def save_checkpoint(lineage: Lineage, result: object) -> None:
    with lineage.checkpoint.open("wb") as file:
        pickle.dump(result, file)
    _cache_result(lineage, result)


def load_result(lineage: Lineage) -> Any:
    """Return the result of `lineage`, replaying its steps from the longest cached prefix."""
    prefixes = [
        Lineage(lineage.checkpoint, lineage.steps[:n]) for n in range(len(lineage.steps) + 1)
    ]
    start = max((n for n, prefix in enumerate(prefixes) if prefix in _cache), default=0)
    if (result := _cache.get(prefixes[start])) is None:
        with lineage.checkpoint.open("rb") as file:  # Written by this session, never uploaded.
            result = pickle.load(file)
    _cache_result(prefixes[start], result)
    for method_name, arguments in lineage.steps[start:]:
        if method_name == "rename":  # It works in place, and takes a mapping.
            result = copy.copy(result).rename(dict(arguments))
        else:
            result = getattr(result, method_name)(*arguments)
    _cache_result(lineage, result)
    return result


def _cache_result(lineage: Lineage, result: object) -> None:
    _cache[lineage] = result
    _cache.move_to_end(lineage)
    if len(_cache) > _MAX_CACHED_RESULTS:
        _cache.popitem(last=False)
