"""Values read off the figures of Gutmann & Hyvärinen (2012)."""

from .experiments import MLE


def _gaussian(*values: float) -> dict[int, float]:
    return dict(zip((500, 1000, 5000, 10_000, 20_000, 40_000), values, strict=True))


def _ica(first: float, last: float) -> dict[int, float]:
    return {250: first, 16_000: last}


# Figs. 1 and 3: the median log10 squared error, by ν and T_d.
MEDIANS: dict[str, dict[str, dict[float, dict[int, float]]]] = {
    "Gaussian": {
        "error": {
            1: _gaussian(-0.37, -0.68, -1.42, -1.72, -2.00, -2.32),
            MLE: _gaussian(-0.67, -1.00, -1.68, -2.02, -2.30, -2.58),
        },
        "c_error": {
            1: _gaussian(-2.05, -2.22, -3.08, -3.32, -3.70, -3.93),
            10: _gaussian(-2.45, -2.82, -3.50, -3.80, -4.10, -4.42),
        },
    },
    "ICA": {
        "error": {
            0.01: _ica(0.77, -0.78),
            0.1: _ica(0.38, -1.88),
            1: _ica(-0.59, -2.61),
            10: _ica(-0.98, -2.94),
            MLE: _ica(-1.10, -3.08),
        },
        "c_error": {
            0.01: _ica(0.24, -1.64),
            0.1: _ica(-0.75, -2.60),
            1: _ica(-1.52, -3.40),
            10: _ica(-1.88, -3.76),
        },
    },
}
DIVERGENCES = {MLE: 0.014, 10: 0.016, 1: 0.031}  # Fig. 2b, at T_d = 500
LOG_VARIANCES = {0.01: 3.36, 0.1: 2.41, 1: 1.69, 10: 1.38, 100: 1.29, MLE: 1.25}  # Fig. 4b
COSTS = {0.01: 1.014, 0.1: 1.010, 1: 1.002, 10: 1.0}  # Fig. 4c
RATIOS = {10: 3.2, 20: 4.0, 30: 5.0, 40: 6.3, 50: 7.9, 60: 10.1, 70: 13.5, 80: 18.2}  # Fig. 5a
SIMULATED = {  # its boxes, as log10 variances
    1: dict(zip(RATIOS, (2.38, 3.09, 3.54, 3.90, 4.18, 4.44, 4.66, 4.86), strict=True)),
    MLE: dict(zip(RATIOS, (1.83, 2.45, 2.82, 3.06, 3.26, 3.42, 3.56, 3.68), strict=True)),
}
SIMULATED_RATIOS = {dim: 10 ** (SIMULATED[1][dim] - SIMULATED[MLE][dim]) for dim in RATIOS}

# Fig. 6: log10 squared error, with ν = 1.
RACE = {
    "Laplacian": {
        "MLE": -2.32,
        "NCE": -1.82,
        "importance sampling": -1.50,
        "score matching": -0.74,
    },
    "logistic": {"MLE": -1.52, "NCE": -1.05, "importance sampling": -1.0, "score matching": -1.30},
}
