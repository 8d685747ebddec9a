"""Table 1 of the paper, with a likelihood that does not trust ĉ."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from imstats.analysis.ais import ais_log_z
from imstats.analysis.normalisers import exact_log_z
from imstats.analysis.standard_errors import position_blocks, standard_error
from imstats.data.patch_file import Patches
from imstats.devices import find_device
from imstats.errors import require, require_positive, require_seed
from imstats.estimation.objective import all_logits, objective
from imstats.models.energy import EnergyModel
from imstats.sampling.noise import noise_for

MIN_NOISE_POINTS = 20_000

Note = Callable[[str, str], None]  # is told a subject, and the work on it that begins


@dataclass(frozen=True)
class Evaluation:
    """Means over validation patches, in nats. Each `_se` is a standard error."""

    model: str
    nu: float
    objective: float  # J_T
    objective_se: float
    log_likelihood_nce: float  # ln p⁰ + ĉ, the paper's L_T
    log_likelihood_nce_se: float
    log_likelihood: float  # ln p⁰ − ln Z
    log_likelihood_se: float
    gain: float  # that, less the noise's log-likelihood
    gain_se: float
    c: float
    log_z: float  # the larger of the two directions of AIS
    log_z_se: float
    log_z_forward: float
    log_z_forward_se: float
    log_z_reverse: float
    log_z_reverse_se: float
    log_z_exact: float | None
    ess_forward: float
    ess_reverse: float
    chains: int
    temperatures: int
    agreed: bool
    below_best: float = 0.0  # in log_likelihood, among the models evaluated together
    below_best_se: float = 0.0  # paired, so what the patches share between models cancels


def evaluate(
    models: Sequence[EnergyModel],
    patches: Patches,
    *,
    nu: float = 10.0,
    chains: int | None = None,
    max_temperatures: int | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Note = lambda subject, work: None,
) -> list[Evaluation]:
    """Score each model on the validation patches, against the same fresh noise."""
    require(models, "give at least one model to evaluate")
    require_positive(nu=nu)
    require_seed(seed)
    for model in models:
        model.require_preprocessing(patches.preprocessing)
    place = find_device(device)
    validation = torch.from_numpy(patches.validation).to(place)
    noise = noise_for(torch.from_numpy(patches.excerpt().fit), patches.preprocessing.sphere)
    noise = noise.to(validation)
    data = noise.label(validation)
    blocks = position_blocks(patches.validation_positions, patches.preprocessing.shape[0])
    log_noise = _array(data.log_noise)

    def score(model: EnergyModel) -> tuple[Evaluation, np.ndarray]:
        ais = ais_log_z(
            model,
            data.x,
            noise,
            chains=chains,
            max_temperatures=max_temperatures,
            seed=seed,
            progress=partial(progress, model.name),
        )
        generator = torch.Generator(place).manual_seed(seed)
        fresh = noise.batches(max(MIN_NOISE_POINTS, 10 * len(data.x)), generator)
        data_logits, noise_logits = all_logits(model, [data], nu), all_logits(model, fresh, nu)
        noise_term_se = nu * logsigmoid(-noise_logits).std().item() / math.sqrt(len(noise_logits))
        data_term_se = standard_error(_array(logsigmoid(data_logits)), blocks)
        log_p = _array(data_logits) + math.log(nu) + log_noise
        c, z, spread = model.c.item(), ais.cautious, standard_error(log_p, blocks)
        return Evaluation(
            model=model.name,
            nu=nu,
            objective=objective(data_logits, noise_logits, nu).item(),
            objective_se=math.hypot(data_term_se, noise_term_se),
            log_likelihood_nce=float(log_p.mean()),
            log_likelihood_nce_se=spread,
            log_likelihood=float(log_p.mean()) - c - z.log_z,
            log_likelihood_se=math.hypot(spread, z.se),
            gain=float((log_p - log_noise).mean()) - c - z.log_z,
            gain_se=math.hypot(standard_error(log_p - log_noise, blocks), z.se),
            c=c,
            log_z=z.log_z,
            log_z_se=z.se,
            log_z_forward=ais.forward.log_z,
            log_z_forward_se=ais.forward.se,
            log_z_reverse=ais.reverse.log_z,
            log_z_reverse_se=ais.reverse.se,
            log_z_exact=exact_log_z(model),
            ess_forward=ais.forward.ess,
            ess_reverse=ais.reverse.ess,
            chains=ais.chains,
            temperatures=ais.temperatures,
            agreed=ais.agreed,
        ), log_p

    return _compared([score(deepcopy(model).to(place)) for model in models], blocks)


def _compared(scored: list[tuple[Evaluation, np.ndarray]], blocks: np.ndarray) -> list[Evaluation]:
    best, best_log_p = max(scored, key=lambda pair: pair[0].log_likelihood)

    def compared(row: Evaluation, log_p: np.ndarray) -> Evaluation:
        se = math.hypot(standard_error(best_log_p - log_p, blocks), best.log_z_se, row.log_z_se)
        return replace(row, below_best=best.log_likelihood - row.log_likelihood, below_best_se=se)

    return [row if row is best else compared(row, log_p) for row, log_p in scored]


def _array(values: Tensor) -> np.ndarray:
    return values.numpy(force=True).astype(np.float64)
