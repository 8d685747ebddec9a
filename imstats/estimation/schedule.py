"""The learning rate over a run, counted in steps so that a run repeats exactly."""

from dataclasses import dataclass

WARM_UP_STEPS = 50
SETTLING_RATE = 0.3


@dataclass
class Schedule:
    """Rise, hold until `cool_from`, then fall in a line to 0 at `end`."""

    kept = ("cool_from", "end")

    cool_from: int
    end: int

    def rate_factor(self, step: int) -> float:
        return min(1, (step + 1) / WARM_UP_STEPS, (self.end - step) / (self.end - self.cool_from))

    def cool_now(self, step: int) -> None:
        self.cool_from, self.end = step, min(self.end, step + max(1, step // 2))


class LadderSchedule(Schedule):
    """Matrices stop at `end`. The other parameters go on, at a low rate, until `settled`.

    A matrix has so many entries that each step lowers the density at the very points of the chains,
    which drives them out of deep modes and so hides those modes' mass. Without it they can settle.
    """

    def __init__(self, steps: int) -> None:
        self.settling = steps // 5
        super().__init__(steps // 4, steps - self.settling)

    @property
    def settled(self) -> int:
        return self.end + self.settling

    def rate_factors(self, step: int) -> tuple[float, float]:
        """For matrices, and for the rest."""
        matrices = max(0, self.rate_factor(step))
        settling = SETTLING_RATE * min(1, (self.settled - step) / max(1, self.settling))
        return matrices, max(matrices, settling if step >= self.cool_from else 0)

    def cool_now(self, step: int) -> None:
        """From the present rate, which may be below the full one already."""
        factor = max(self.rate_factor(step), 1e-3)
        super().cool_now(step)
        self.cool_from = min(step, round(self.end - (self.end - step) / factor))
