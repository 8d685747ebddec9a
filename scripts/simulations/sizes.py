"""How much each experiment does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    """The defaults are the paper's, where it has the experiment."""

    problems: int = 500
    gaussian_counts: tuple[int, ...] = (500, 1000, 5000, 10_000, 20_000, 40_000)
    ica_counts: tuple[int, ...] = (250, 500, 1000, 2000, 4000, 8000, 16_000)
    problems_at_nu_100: int = 500
    coverage_fits: int = 2000
    coverage_nus: tuple[float, ...] = (1, 10)
    coverage_count: int = 128_000  # for ICA
    dims: tuple[int, ...] = (10, 20, 30, 40, 50, 60, 70, 80)
    dimension_count: int = 80_000
    dimension_problems: tuple[int, ...] = (10,) * 8
    more_noise: tuple[tuple[int, float], ...] = ((20, 10), (60, 30), (80, 40))  # n and ν
    theory_points: int = 1_000_000
    race_problems: int = 100
    race_nus: tuple[float, ...] = (1, 2, 5, 10, 20, 50, 100, 200, 400, 1000)
    race_work: int = 8_000_000  # points at which contrastive divergence takes a gradient


SIZES = {
    "full": Size(),
    "default": Size(
        problems_at_nu_100=50,
        coverage_nus=(1,),
        coverage_count=64_000,
        dimension_problems=(10, 6, 3, 2, 2, 2, 2, 2),
        more_noise=((20, 10),),
        theory_points=400_000,
        race_problems=20,
        race_nus=(1, 2, 5, 10, 20, 50, 100),
        race_work=2_000_000,
    ),
    "tiny": Size(
        problems=6,
        gaussian_counts=(500, 1000),
        ica_counts=(1000, 2000),
        problems_at_nu_100=2,
        coverage_fits=6,
        coverage_count=4000,
        coverage_nus=(1,),
        dims=(10,),
        dimension_count=4000,
        dimension_problems=(2,),
        more_noise=((10, 5),),
        theory_points=20_000,
        race_problems=2,
        race_nus=(1, 2),
        race_work=20_000,
    ),
}
