"""Kill `imstats train` at random moments, and compare its result with an unbroken run's.

python scripts/kill_fits.py PATCHES.h5 [--kills 20] [-- OPTIONS OF TRAIN]
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIGNALS = (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
EARLIER = b"the model that was there before"


def attempt(command: list[str], seconds: float | None, how: int = signal.SIGKILL) -> bool:
    """Whether the command finished before it was stopped."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            printed = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            process.send_signal(how)
            printed = process.communicate()[0]
    if b"imstats: error" in printed or (seconds is None and process.returncode):
        sys.exit(printed.decode())
    return process.returncode == 0


def main(patches: str, kills: int, seed: int, options: list[str]) -> None:
    rng = random.Random(seed)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job hands down SIG_IGN
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "model.h5")
        command = [sys.executable, "-m", "imstats", "train", patches, *options, "-o", str(output)]
        started = time.perf_counter()
        attempt(command, None)
        whole, expected = time.perf_counter() - started, output.read_bytes()
        print(f"an unbroken run takes {whole:.0f} s", flush=True)

        done = 0
        while done < kills:
            output.write_bytes(EARLIER)
            moments = []
            while output.read_bytes() == EARLIER:
                how = SIGNALS[done % len(SIGNALS)]
                seconds = rng.uniform(0, whole / 2) if done < kills else None
                if not attempt(command, seconds, how):
                    moments.append(f"{how.name} at {seconds:.1f} s")
                    done += 1
            if output.read_bytes() != expected:
                sys.exit(f"another file after {', '.join(moments)}")
            others = [path.name for path in Path(folder).iterdir() if path != output]
            print(f"the same bytes after {', '.join(moments)}; left over: {others}", flush=True)
    print(f"{done} kills, and nothing was lost")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("patches")
    parser.add_argument("options", nargs="*")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_intermixed_args()))
