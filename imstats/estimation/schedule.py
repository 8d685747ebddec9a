"""The learning rate over a run, counted in steps so that a run repeats exactly."""

from dataclasses import dataclass

WARM_UP_STEPS = 50


@dataclass
class Schedule:
    """Rise, hold until `cool_from`, then fall in a line to 0 at `end`."""

    cool_from: int
    end: int

    def rate_factor(self, step: int) -> float:
        return min(1, (step + 1) / WARM_UP_STEPS, (self.end - step) / (self.end - self.cool_from))

    def cool_now(self, step: int) -> None:
        self.cool_from, self.end = step, min(self.end, step + max(1, step // 2))
