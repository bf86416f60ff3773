"""Memory budget: reject an allocation that cannot fit before the computation starts."""

import os

from covey.errors import InputError

_MAX_UNCHECKED_BYTES = 1 << 24
_USABLE_FRACTION = 0.8


def get_budget() -> int:
    """Return the byte limit for one step: COVEY_MEMORY_MB, or 80% of the available memory."""
    if setting := os.environ.get("COVEY_MEMORY_MB"):
        if not setting.isdigit():
            raise InputError(f"COVEY_MEMORY_MB must be a non-negative integer, not {setting!r}.")
        return int(setting) * 10**6
    import proclimits
    import psutil

    process, available = psutil.Process(), psutil.virtual_memory().available
    if container_budget := proclimits.get_memory_budget():  # cgroups, or a Windows job object.
        available = min(available, container_budget.available)
    if hasattr(psutil, "RLIMIT_AS") and (address_limit := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        # Set by `ulimit -v`, as on HPC nodes.
        available = min(available, address_limit - process.memory_info().vms)
    return max(0, int(available * _USABLE_FRACTION))


def check_allocation(byte_count: float, description: str, alternative: str) -> None:
    """Raise InputError if `byte_count` exceeds the budget.

    The message starts with `description` and ends with the suggested `alternative`.
    """
    if byte_count > _MAX_UNCHECKED_BYTES and byte_count > (budget := get_budget()):
        raise InputError(
            f"{description} needs {_format_bytes(byte_count)} of memory, "
            f"and {_format_bytes(budget)} is available. {alternative}"
        )


def _format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:,.0f} MB"
