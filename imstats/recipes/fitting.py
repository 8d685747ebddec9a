"""Fit a named model to patches."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Literal, get_args

from imstats.data.limits import MAX_BATCH, MAX_COUNT, require_at_most
from imstats.data.patch_file import Patches
from imstats.devices import find_device, uses_bfloat16
from imstats.errors import require, require_positive
from imstats.estimation.checkpoint import Checkpoint
from imstats.estimation.monitor import Progress
from imstats.estimation.settings import PrecisionName, check_precision
from imstats.estimation.team import ALONE, Team
from imstats.estimation.trainer import Result
from imstats.models.energy import EnergyModel
from imstats.models.model_file import save_model
from imstats.recipes.catalogue import find_recipe
from imstats.recipes.resuming import checkpoint_path, producing
from imstats.recipes.running import Run
from imstats.recipes.stages import plan_stages
from imstats.recipes.starting import check_widths

NoiseName = Literal["uniform", "adaptive"]


def train_model(
    name: str,
    patches: Patches,
    *,
    output: str | Path | None = None,
    checkpoint: bool = True,
    noise: NoiseName | None = None,
    nu: float | None = None,
    steps: int | None = None,
    length: float = 1.0,
    seed: int = 0,
    device: str = "auto",
    precision: PrecisionName = "auto",
    rate_scale: float = 1.0,
    init: EnergyModel | None = None,
    random_start: bool = False,
    filters: int | None = None,
    units: int | None = None,
    top_units: int | None = None,
    batch: int | None = None,
    compile: bool | None = None,
    team: Team = ALONE,
    progress: Progress = lambda check, end: None,
    note: Callable[[str], None] = lambda text: None,
) -> Result:
    """Fit a named model by NCE, after any stage that it needs. See docs/models.md.

    With `output`, the model is saved there, and until then a checkpoint beside it lets the same
    call resume. `note` is told when one does.
    """
    require_positive(nu=nu, steps=steps, length=length, rate_scale=rate_scale, batch=batch)
    require_at_most(MAX_BATCH, batch=batch)
    require_at_most(MAX_COUNT, steps=steps, length=length)
    require(noise in (None, *get_args(NoiseName)), "noise must be uniform or adaptive")
    check_precision(precision)
    require(steps is None or length == 1, "give steps or length, not both")
    place, last = find_device(device), find_recipe(name, patches.preprocessing)
    adaptive = noise == "adaptive" if noise else last.ours
    require(last.ladder or not adaptive, f"{name} is too wide for adaptive noise")
    widths = {"filters": filters, "units": units, "top_units": top_units}
    check_widths(name, **widths)
    team.require_same("whitening", patches.preprocessing.fingerprint)

    stages = plan_stages(name, adaptive, init.name if init else None, widths)
    bfloat16 = uses_bfloat16(precision, place, patches.rows.shape[1])
    run = Run(
        stages, nu, steps, length, seed, rate_scale, random_start, batch, compile, bfloat16, team
    )
    run.require_room(patches, init, place)
    path = Path(output) if output else None
    kept = checkpoint_path(path, (run, place.type), patches, init) if path and checkpoint else None
    with producing(path, patches, kept) if path and team.leads else nullcontext():
        result = run.fit(patches, init, place, progress, Checkpoint(kept, team, note))
        if path and team.leads:
            save_model(result.model, path)
    return result
