"""The most that imstats takes on (docs/runs.md), and the room that this machine has."""

import os
import shutil
from pathlib import Path

import psutil

from imstats.errors import require

MAX_PIXELS = 400_000_000  # of one image
MAX_PATCH_VALUES = 10_000  # the covariance and its eigenvectors take its square each
MAX_COUNT = 1_000_000_000  # of patches or steps
MAX_BATCH = 65_536
MAX_CHAINS = 100_000  # of AIS, or samples
MAX_TEMPERATURES = 1_000_000
MAX_WIDTH = 16_384  # of a layer
SURELY_FREE = 2**26  # bytes of memory
CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def require_at_most(limit: int, **values: float | None) -> None:
    for name, value in values.items():
        require(not value or value <= limit, f"{name} must be at most {limit:,}, not {value}")


def require_memory(needed: float, what: str) -> None:
    """Past the memory at hand, Linux grants an array and then kills the process that fills it."""
    if needed < SURELY_FREE:
        return
    free = psutil.virtual_memory().available
    if CONTAINER_MEMORY.exists() and (limit := CONTAINER_MEMORY.read_text().strip()).isdecimal():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    require_room(needed, free, what, "memory")


def require_disk(needed: float, path: Path) -> None:
    free = shutil.disk_usage(Path(os.path.realpath(path)).parent).free
    require_room(needed, free, f"writing {path}", "disk space")


def require_room(needed: float, free: float, what: str, room: str) -> None:
    require(needed <= free, f"{what} needs {_size(needed)} of {room}, and {_size(free)} is free")


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
