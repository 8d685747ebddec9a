"""A hint to the allocator, for loops that make large temporary arrays."""

from functools import cache

import numpy as np


@cache  # once a process is enough
def keep_freed_memory() -> None:
    """Stop glibc from returning a pass's temporaries to the system, only to fault them in again.

    That can triple the time of a fit. It keeps twice the largest block, up to 32 MiB, that it has
    seen freed (mallopt(3), M_MMAP_THRESHOLD), and this one is never touched, so it costs nothing.
    """
    np.empty(31 * 2**20, np.uint8)
