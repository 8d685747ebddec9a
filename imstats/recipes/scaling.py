"""A recipe's tuned settings, carried over to another batch, length or width."""

import math
from collections.abc import Mapping
from dataclasses import replace

from imstats.estimation.settings import TrainSettings
from imstats.recipes import builders
from imstats.recipes.builders import TUNED_WIDTH
from imstats.recipes.catalogue import FILTERS, POOLING, SPLINE, Recipe

WIDE = 256  # filters
LADDER_CHECKS = 16
GPU_BATCH, MAX_FACTOR, BATCH_POWER = 4, 16, 0.5
MAX_HURRY = 5


def for_batch(recipe: Recipe, adaptive: bool, batch: int | None, gpus: int) -> TrainSettings:
    """The settings for another batch, which by default is larger on GPUs.

    The ladder's length is set by how fast its chains mix, so no batch shortens it.
    """
    tuned = recipe.ladder if adaptive else recipe.tuned
    assert tuned
    roomy = gpus and not (adaptive or recipe.slides)
    factor = batch / tuned.batch if batch else min(GPU_BATCH * gpus, MAX_FACTOR) if roomy else 1
    faster = 1 if adaptive else min(factor, MAX_FACTOR) ** BATCH_POWER
    return replace(
        tuned,
        steps=math.ceil(tuned.steps / faster),
        batch=round(factor * tuned.batch),
        noise_batch=math.ceil(factor * tuned.noise_batch),
        noise_kept=math.ceil(factor * tuned.noise_kept),
    )


def for_size(
    recipe: Recipe,
    tuned: TrainSettings,
    filters: int,
    dim: int,
    steps: int | None,
    length: float,
    scale: float,
) -> TrainSettings:
    """The rates for a run of another length or width."""
    total = steps or math.ceil(length * tuned.steps)
    # With many units the best c moves by a hundred nats, further than Adam goes in a short run.
    # A long run ends better if Adam does follow it.
    short = 4 * total < tuned.steps and not (tuned.adaptive or recipe.slides)
    track_c = short and filters > WIDE
    turning = min(2, math.sqrt(TUNED_WIDTH / filters))
    hurry = pooling = 1.0
    if tuned.adaptive:  # which finds its own pace, and whose checks are dear
        tuned = replace(tuned, check_every=max(250, math.ceil(total / LADDER_CHECKS)))
    else:
        scale *= (for_length := min(2, (tuned.steps / total) ** 0.25))
        turning /= for_length if track_c else 1  # so many filters can turn no faster
        pooling = builders.narrowness(filters) ** recipe.narrow_power
        if tuned.bend_rates:
            # A spline and its filters drift all through a run, and must get as far in less.
            hurry = min(MAX_HURRY, recipe.tuned.steps / min(total, tuned.steps))
    factors = {FILTERS: 1 if recipe.slides else hurry * TUNED_WIDTH / dim, POOLING: pooling}

    def scaled(rates: Mapping[str, float], factors: Mapping[str, float]) -> dict[str, float]:
        learned = [name for name in rates if not (track_c and name == "c")]
        return {name: scale * rates[name] * factors.get(name, 1) for name in learned}

    return replace(
        tuned,
        steps=total,
        stop_early=tuned.stop_early and steps is None,
        rates=scaled(tuned.rates, factors),
        rotation_rates=scaled(tuned.rotation_rates, {FILTERS: turning}),
        bend_rates=scaled(tuned.bend_rates, {SPLINE: hurry}),
        track_c=track_c,
    )
