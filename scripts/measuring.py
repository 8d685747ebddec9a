"""What a command costs, as its user sees it."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

IMSTATS = [sys.executable, "-m", "imstats"]
TABLE_1 = {  # each model, and the one from which it starts
    "one-layer": "",
    "ica": "",
    "one-layer-spline": "",
    "two-layer": "",
    "two-layer-refined": "two-layer",
    "two-layer-spline": "one-layer-spline",
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak resident memory

    def __str__(self) -> str:
        return f"{self.seconds:6.1f} s {self.megabytes:6.0f} MB"


def run(command: Sequence[object]) -> Cost:
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(messages)
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - started, usage.ru_maxrss * unit / 1e6)
