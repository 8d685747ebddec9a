"""Errors whose message is meant for the user: one line that names the cause."""

import math


class ImstatsError(ValueError):
    """The input or the settings cannot give a right result."""


class DivergenceError(ImstatsError):
    """Training left the region where the model means anything."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise ImstatsError(message)


def require_positive(**values: float | None) -> None:
    """Refuse a setting that is given but is not a finite number above 0."""
    for name, value in values.items():
        require(value is None or 0 < value < math.inf, f"{name} must be above 0, not {value}")


def require_seed(seed: int) -> None:
    require(0 <= seed < 2**63, f"seed must be from 0 to 2^63 - 1, not {seed}")
