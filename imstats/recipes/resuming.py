"""Which checkpoint belongs to a fit: one of the same settings, data, start and code."""

import hashlib
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from imstats.data.files import claiming
from imstats.data.patch_file import Patches
from imstats.errors import DivergenceError
from imstats.models.energy import EnergyModel

KEY_DIGITS = 12


def checkpoint_path(
    output: Path, settings: object, patches: Patches, init: EnergyModel | None
) -> Path:
    """Named by a hash of all that decides the result, so no other fit reads or replaces it."""
    arrays = [patches.validation]
    if not patches.streams:
        arrays.append(patches.train)
    if init:
        arrays += [values.double().numpy(force=True) for values in init.state_dict().values()]
    # Rows that stream are too many to read, so their file's time stands for them.
    streamed = (
        patches.streams and patches.path and (patches.path.stat().st_mtime_ns, patches.memory)
    )
    code = sorted(Path(__file__).parents[1].rglob("*.py"))
    identity = (
        settings,
        init and (init.name, repr(init.density)),
        (patches.preprocessing.fingerprint, patches.rows.shape, patches.holdout_rows, streamed),
        [zlib.crc32(np.ascontiguousarray(array).data) for array in arrays],
        [zlib.crc32(file.read_bytes()) for file in code],
    )
    key = hashlib.sha256(repr(identity).encode()).hexdigest()[:KEY_DIGITS]
    return output.with_name(f"{output.name}.{key}.checkpoint")


@contextmanager
def producing(output: Path, patches: Patches, checkpoint: Path | None) -> Iterator[None]:
    """Hold `output` while the block fits and saves it, and then remove its checkpoints."""
    with claiming(output, [patches.path] if patches.path else []):
        try:
            yield
        except DivergenceError:
            if checkpoint:
                checkpoint.unlink(missing_ok=True)  # it would only diverge again
            raise
        name = rf"{re.escape(output.name)}\.[0-9a-f]{{{KEY_DIGITS}}}\.checkpoint"
        for file in output.parent.iterdir():
            if re.fullmatch(rf"{name}|\.{name}\.(partial|lock)", file.name):
                file.unlink()
