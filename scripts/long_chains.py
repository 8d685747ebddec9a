"""Look for mass that AIS is too quick to find: run chains from held-out patches for a long time.

python scripts/long_chains.py runs/default/patches.h5 runs/default/best.h5 [TRANSITIONS]

Such mass lies in modes of very high density, and 5% of the patches lie above the level watched.
If a share q of the chains ends up there, AIS may miss as much as −ln(1 − q) of ln Z.
"""

import sys

import torch

import imstats
from imstats.devices import uses_bfloat16
from imstats.sampling.annealing import anneal
from imstats.sampling.frozen import LEAPFROGS
from imstats.sampling.hmc import CarefulChains
from imstats.sampling.noise import white_noise

CHAINS, REPORTS = 128, 10


def main(patch_file: str, model_file: str, transitions: str = "20000") -> None:
    patches, model = imstats.load_patches(patch_file), imstats.load_model(model_file)
    model.requires_grad_(False).require_preprocessing(patches.preprocessing)
    data, generator = torch.from_numpy(patches.holdout[:20_000]), torch.Generator().manual_seed(0)
    bfloat16 = uses_bfloat16("auto", data.device, model.dim)
    chains = CarefulChains(model, white_noise(model), data[:CHAINS], generator, LEAPFROGS, bfloat16)
    level, stretch = chains.log_ratio_at(data).quantile(0.95), int(transitions) // REPORTS
    for report in range(1, REPORTS + 1):
        share = (anneal(chains, torch.ones(stretch, 1)).log_ratios > level).float().mean()
        print(f"to transition {report * stretch:,}: {share:.0%} above the level", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
