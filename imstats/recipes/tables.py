"""The study's numbers as rows of text, for the terminal and the report alike."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from imstats.analysis.ais import AGREEMENT
from imstats.analysis.evaluation import Evaluation
from imstats.estimation.results import aligned


@dataclass(frozen=True)
class Table:
    caption: str
    rows: list[list[str]]  # the first is the heading
    warnings: Sequence[str] = ()

    def __str__(self) -> str:
        return "\n".join([self.caption, *aligned(self.rows), *self.warnings])


def as_json(evaluations: Sequence[Evaluation]) -> str:
    return json.dumps([asdict(row) for row in evaluations], indent=2)


def likelihood_tables(names: Sequence[str], evaluations: Sequence[Evaluation]) -> list[Table]:
    scores = [["model", "J_T", "L by ĉ", "L by AIS", "gain", "below best", "ĉ + ln Z"]]
    checks = [
        ["model", "ln Z forward", "ln Z reverse", "ESS forward", "ESS reverse", "temperatures"]
    ]
    warnings = []
    for name, row in zip(names, evaluations, strict=True):
        scores.append(
            [
                name if row.agreed else f"{name} (!)",
                _with_error(row.objective, row.objective_se, 3),
                _with_error(row.log_likelihood_nce, row.log_likelihood_nce_se),
                _with_error(row.log_likelihood, row.log_likelihood_se),
                _with_error(row.gain, row.gain_se),
                _with_error(row.below_best, row.below_best_se) if row.below_best else "",
                _with_error(row.c + row.log_z, row.log_z_se),
            ]
        )
        checks.append(
            [
                name,
                _with_error(row.log_z_forward, row.log_z_forward_se),
                _with_error(row.log_z_reverse, row.log_z_reverse_se),
                f"{row.ess_forward:.0f}",
                f"{row.ess_reverse:.0f}",
                f"{row.temperatures:,}",
            ]
        )
        if not row.agreed:
            warnings.append(disagreement(name, row))
    first = evaluations[0]
    return [
        Table(
            f"Validation patches, ν = {first.nu:g}, ± one standard error. L is the log-likelihood "
            "in nats a patch; gain is L by AIS less the noise's.",
            scores,
            warnings,
        ),
        Table(
            f"AIS with {first.chains} chains each way. L by AIS takes the larger ln Z. "
            "ESS is the effective number of chains.",
            checks,
        ),
    ]


def disagreement(name: str, row: Evaluation) -> str:
    return (
        f"(!) {name}: forward and reverse AIS never agreed within {AGREEMENT} nats. At the cap of "
        f"{row.temperatures:,} temperatures they differ by "
        f"{abs(row.log_z_forward - row.log_z_reverse):.2f}, with an ESS of "
        f"{min(row.ess_forward, row.ess_reverse):.0f}, so do not trust this likelihood."
    )


def _with_error(value: float, error: float, digits: int = 2) -> str:
    return f"{value:.{digits}f} ± {error:.{digits}f}"
