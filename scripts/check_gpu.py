"""The whole check of a GPU: the tests, Table 1 against the CPU's, its time, and ebmkit on the card.

python scripts/check_gpu.py PATCHES [--device cuda] [--seconds 120] [--length 1] [--no-tests]

It prints a line for each requirement, and fails if one is not met.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from benchmark_training import Race
from measuring import TABLE_1

import imstats
from imstats.devices import find_device

OBJECTIVE_SLACK, GAIN_SLACK = 0.05, 0.6  # above what two seeds differ by on a CPU
SOONER, AIM = 10, 30  # than ebmkit; and seconds for Table 1 on an H100


def table(patches: imstats.Patches, device: str, **options: object) -> list[imstats.Evaluation]:
    started, models = time.perf_counter(), dict[str, imstats.EnergyModel]()
    for name, earlier in TABLE_1.items():
        result = imstats.train_model(
            name, patches, init=models.get(earlier), device=device, **options
        )
        models[name] = result.model
    fitted = time.perf_counter()
    rows = imstats.evaluate([*models.values()], patches, device=device)
    print(
        f"        {device} {options}: six fits in {fitted - started:.1f} s, "
        f"evaluated in {time.perf_counter() - fitted:.1f} s",
        flush=True,
    )
    return rows


def verdict(met: bool, claim: str) -> bool:
    print(f"{'met   ' if met else 'MISSED'}  {claim}", flush=True)
    return met


def as_good(row: imstats.Evaluation, cpu: imstats.Evaluation) -> bool:
    return verdict(
        row.objective > cpu.objective - OBJECTIVE_SLACK and row.gain > cpu.gain - GAIN_SLACK,
        f"{row.model}: J_T {row.objective:.3f} and gain {row.gain:.2f}; "
        f"on the CPU {cpu.objective:.3f} and {cpu.gain:.2f}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("patches")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=120, help="ebmkit's")
    parser.add_argument("--length", type=float, default=1, help="of the six fits")
    parser.add_argument("--tests", action=argparse.BooleanOptionalAction, default=True)
    args = parser.parse_args()
    try:
        device, patches = str(find_device(args.device)), imstats.load_patches(args.patches)
    except imstats.ImstatsError as error:
        sys.exit(str(error))

    verdicts = []
    if args.tests:
        command = [sys.executable, "-m", "pytest", "--quiet", f"--device={device}"]
        status = subprocess.run(command, cwd=Path(__file__).parents[1]).returncode
        verdicts.append(verdict(status == 0, "the tests pass"))
    reference = table(patches, "cpu", length=args.length)
    print(f"        the aim on an H100 is {AIM} s for six fits, warm")
    for compile in (False, True):
        cold, warm = (table(patches, device, length=args.length, compile=compile) for _ in range(2))
        verdicts += map(as_good, warm, reference)
        verdicts.append(verdict(cold == warm, "the same seed gives the same table"))
    ratio = Race(args.patches, seconds=args.seconds, device=device).ratios(seed=0)["warm"]
    verdicts.append(
        verdict(ratio >= SOONER, f"{ratio:.1f}× sooner than ebmkit, for {SOONER}× wanted")
    )
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
