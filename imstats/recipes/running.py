"""Carry out a fit's stages, each from the model of the one before."""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import Tensor

from imstats.data.hdf5 import Tree
from imstats.data.limits import require_memory
from imstats.data.patch_file import Patches
from imstats.devices import CompileName
from imstats.estimation.checkpoint import Checkpoint
from imstats.estimation.monitor import Progress
from imstats.estimation.settings import TrainSettings
from imstats.estimation.team import Team
from imstats.estimation.trainer import Result, train
from imstats.models.energy import EnergyModel
from imstats.models.model_file import layers_of
from imstats.models.spline import Spline
from imstats.recipes import scaling
from imstats.recipes.catalogue import FILTERS, SPLINE
from imstats.recipes.constraints import unit_power
from imstats.recipes.stages import Stage
from imstats.recipes.starting import SAMPLE_ROWS, start_model
from imstats.sampling.noise import noise_for

WORTH_COMPILING = 5e9  # units that a thread evaluates on noise; a rung's chains count sixfold


@dataclass(frozen=True)
class Run:
    """The choices of `train_model`, which with the data and the start decide the result."""

    stages: list[Stage]
    nu: float | None
    steps: int | None
    length: float
    seed: int
    rate_scale: float
    random_start: bool
    batch: int | None
    compile: bool | None
    bfloat16: bool
    team: Team

    def require_room(self, patches: Patches, init: EnergyModel | None, place: torch.device) -> None:
        """Roughly, and only on a CPU: a GPU refuses by itself what it cannot hold."""
        dim, recipe = patches.rows.shape[1], self.stages[0].recipe
        given = {key: n for stage in self.stages for key, n in stage.widths.items() if n}
        filters = len(layers_of(init).filters.weight) if init else recipe.filters(dim)
        filters = given.get("filters", filters)
        widest = max(filters, dim, *given.values())
        tuned = scaling.for_batch(recipe, self.stages[0].adaptive, self.batch, gpus=0)
        points = tuned.batch + tuned.noise_batch
        if recipe.slides:
            numbers = 3 * points * filters * dim
        else:  # the matrices with their moments, and then a step's or the start's responses
            numbers = 12 * filters * widest + max(8 * points, 2 * SAMPLE_ROWS) * widest
        if place.type == "cpu":
            require_memory(4 * numbers, "a fit of this width and batch")

    def fit(
        self,
        patches: Patches,
        init: EnergyModel | None,
        place: torch.device,
        progress: Progress,
        checkpoint: Checkpoint,
    ) -> Result:
        for index, stage in enumerate(self.stages):
            held = patches.excerpt()
            sets = [
                torch.from_numpy(x).to(place) for x in (held.fit, held.holdout, held.validation)
            ]
            model = self._start(stage, sets[0], patches, init)
            if index < len(checkpoint.finished):
                model.load_state_dict(checkpoint.finished[index])
            else:
                result = self._train(stage, model, sets, patches, progress, checkpoint)
                unfitted = "random" if self.random_start or stage.recipe.slides else "fastica"
                model.history["start"] = init.name if init else unfitted
                if stage is not self.stages[-1]:
                    checkpoint.finish_stage(model)
            init = model
        return result

    def _steps(self, stage: Stage) -> int | None:
        return self.steps and math.ceil(stage.share * self.steps)

    def _start(
        self, stage: Stage, data: Tensor, patches: Patches, init: EnergyModel | None
    ) -> EnergyModel:
        return start_model(
            stage.name,
            data,
            patches.preprocessing,
            seed=self.seed,
            init=init,
            random_start=self.random_start and stage is self.stages[0] and not stage.recipe.after,
            adaptive=stage.adaptive,
            bfloat16=self.bfloat16,
            steps=self._steps(stage),
            **stage.widths,
        )

    def _settings(self, stage: Stage, model: EnergyModel) -> TrainSettings:
        recipe, width = stage.recipe, len(layers_of(model).filters.weight)
        gpus = self.team.size * model.c.is_cuda
        tuned = scaling.for_batch(recipe, stage.adaptive, self.batch, gpus)
        settings = scaling.for_size(
            recipe, tuned, width, model.dim, self._steps(stage), self.length, self.rate_scale
        )
        return replace(
            settings,
            nu=self.nu or settings.nu,
            seed=self.seed,
            precision="bfloat16" if self.bfloat16 else "float32",
            plumb=settings.plumb and stage is self.stages[-1],
            compile=_compiling(self.compile, settings.shared(self.team), model),
        )

    def _train(
        self,
        stage: Stage,
        model: EnergyModel,
        sets: list[Tensor],
        patches: Patches,
        progress: Progress,
        checkpoint: Checkpoint,
    ) -> Result:
        settings, layers = self._settings(stage, model), layers_of(model)
        data, holdout, validation = sets
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(name in settings.rates)
        scaled = {FILTERS, SPLINE} <= set(settings.rates)
        constrain = unit_power(layers.filters.weight, data) if scaled else None
        about: Tree = {"device": data.device.type, "processes": self.team.size}
        if isinstance(layers.nonlinearity, Spline):
            about["start_coefficients"] = layers.nonlinearity.coefficients.numpy(force=True).copy()
        blocks = patches.stream(self.team.own_seed(self.seed)) if patches.streams else None
        result = train(
            model,
            data,
            noise_for(data, model.sphere),
            settings,
            holdout=holdout,
            validation=validation,
            constrain=constrain,
            progress=progress,
            stream=map(torch.from_numpy, blocks) if blocks else None,
            team=self.team,
            checkpoint=checkpoint,
        )
        model.requires_grad_()
        model.history = _history(result, settings) | about
        return result


def _compiling(asked: bool | None, settings: TrainSettings, model: EnergyModel) -> CompileName:
    """Unasked, only on a CPU and where the time saved is well above that of compiling."""
    if asked is not None:
        return "always" if asked else "never"
    numbers = settings.steps * settings.noise_batch * model.width * (6 if settings.adaptive else 1)
    pays = model.c.is_cpu and numbers > WORTH_COMPILING * torch.get_num_threads()
    return "if-possible" if pays else "never"


def _history(result: Result, settings: TrainSettings) -> Tree:
    checks = result.checks
    curves = {name: np.array([c.objective[name] for c in checks]) for name in result.objective}
    gains = {name: np.array([c.gain[name] for c in checks]) for name in result.gain}
    ladder = result.bridge and {
        "gain": gains,
        "final_gain": result.gain,
        "bridge": asdict(result.bridge),
    }
    return (ladder or {}) | {
        "step": np.array([check.step for check in checks]),
        "c": np.array([check.c for check in checks]),
        "objective": curves,
        "final_objective": result.objective,
        "stop_reason": result.stop_reason,
        "settings": asdict(settings),
        "torch_version": str(torch.__version__),
    }
