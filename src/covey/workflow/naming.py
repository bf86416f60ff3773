"""Lookup, renaming and display of cluster names."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral

from covey.compute.arrays import Ints
from covey.errors import InputError
from covey.explain.cluster_edits import ClusterEdit
from covey.methods.registry import get_method

NOISE_NAME = "noise"


def index_names_by_id(ids: Ints, names: Sequence[str]) -> list[str]:
    """Return the names as a list indexed by cluster id, with "" at each unused id."""
    name_by_id = dict(zip(ids.tolist(), names, strict=True))
    return [name_by_id.get(cluster_id, "") for cluster_id in range(max(name_by_id, default=-1) + 1)]


def validate_cluster_id(cluster_id: object, ids: Collection[int]) -> int:
    """Return `cluster_id` as an int, or raise InputError if it is not in `ids`."""
    if not isinstance(cluster_id, Integral) or int(cluster_id) not in ids:
        raise InputError(f"There is no cluster {cluster_id!r}. The ids are {sorted(ids)}.")
    return int(cluster_id)


def find_candidate(requested: object, keys: Sequence[tuple[str, int]]) -> int:
    """Return the index in `keys` of the (method, k) that `requested` names: 5 or "ward:5"."""
    method, _, k = str(requested).rpartition(":")
    method = method and get_method(method).name
    matches = [
        index
        for index, key in enumerate(keys)
        if str(key[1]) == k.strip() and method in ("", key[0])
    ]
    if len(matches) != 1:
        choices = ", ".join(f"{name}:{count}" for name, count in keys)
        problem = "matches several candidates" if matches else "is not a candidate"
        raise InputError(f"{requested!r} {problem}. Choose from {choices}.")
    return matches[0]


def list_rename_edits(
    ids: Ints, old_names: Sequence[str], new_names: Sequence[str]
) -> tuple[ClusterEdit, ...]:
    """Return an edit for each cluster whose name changed."""
    return tuple(
        ClusterEdit("rename", (cluster_id,), (cluster_id,), name=new_name)
        for cluster_id, old_name, new_name in zip(ids.tolist(), old_names, new_names, strict=True)
        if new_name != old_name
    )


def apply_renames(
    ids: Ints, names: Sequence[str], renames: Mapping[int, str] | Sequence[str]
) -> list[str]:
    """Validate `renames`, which is keyed by cluster id, and return `names` updated with it."""
    if isinstance(renames, str) or not isinstance(renames, Mapping | Sequence):
        raise InputError(f"names must be a list or a dict keyed by cluster id, not {renames!r}.")
    name_by_id = dict(zip(ids.tolist(), names, strict=True))
    for cluster_id, name in renames.items() if isinstance(renames, Mapping) else enumerate(renames):
        validate_cluster_id(cluster_id, name_by_id)
        if not isinstance(name, str) or name.strip() in ("", NOISE_NAME):
            raise InputError(
                f"The name of cluster {cluster_id} must be a non-blank string other than "
                f"{NOISE_NAME!r}, not {name!r}."
            )
        if name.encode(errors="ignore").decode() != name:
            raise InputError(f"The name {name!r} is not valid Unicode. Use a UTF-8 terminal.")
        name_by_id[cluster_id] = name.strip()
    if len(set(name_by_id.values())) < len(name_by_id):
        raise InputError("Two clusters would have the same name. Cluster names must be unique.")
    return list(name_by_id.values())


def format_cluster_list(heading: str, ids: Ints, sizes: Ints, names: Sequence[str]) -> str:
    """Format `heading`, then one line per cluster with its id, size and name."""
    clusters = zip(ids, sizes, names, strict=True)
    lines = (f"{cluster_id:4} {size:10,}  {name}" for cluster_id, size, name in clusters)
    return "\n".join([heading, *lines])
