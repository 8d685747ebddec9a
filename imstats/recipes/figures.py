"""Write every figure and table that a set of models has, and the report that gathers them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from imstats.analysis.evaluation import Evaluation
from imstats.analysis.gabors import fit_gabors
from imstats.analysis.receptive_fields import pixel_filters
from imstats.data.files import replacing_together
from imstats.data.patch_file import Patches
from imstats.data.survey import Track
from imstats.errors import require
from imstats.models.energy import EnergyModel
from imstats.models.model_file import has_part, preprocessing_of
from imstats.models.parts import Pooling
from imstats.plots.saving import save_figure
from imstats.recipes.findings import colour_columns, filter_columns, findings, unit_columns
from imstats.recipes.gallery import entries
from imstats.recipes.report import Picture, report_page
from imstats.recipes.tables import as_json, likelihood_tables

REPORT = "report.html"


def save_figures(
    models: Mapping[str, EnergyModel],
    folder: str | Path,
    patches: Patches | None = None,
    evaluations: Sequence[Evaluation] = (),
    track: Track = lambda figures, purpose: figures,
) -> list[Path]:
    """Write PNG, PDF and CSV files named by the keys of `models`, then report.html; list them.

    `patches` adds the figures that need data, and `evaluations`, one for each model, Table 1.
    """
    require(models, "give at least one model to draw")
    require(all(Path(name).name == name for name in models), "a model's name must not be a path")
    if patches:
        for model in models.values():
            model.require_preprocessing(patches.preprocessing)
    with replacing_together(Path(folder, REPORT)) as temporary:
        written = _write_all(models, temporary, patches, evaluations, track)
    return [Path(folder, path.name) for path in written]


def _write_all(
    models: Mapping[str, EnergyModel],
    folder: Path,
    patches: Patches | None,
    evaluations: Sequence[Evaluation],
    track: Track,
) -> list[Path]:
    tables = likelihood_tables(list(models), evaluations) if evaluations else []
    gabors = {name: fit_gabors(pixel_filters(model)) for name, model in models.items()}
    tables += findings(models, gabors, patches.validation if patches else None)

    written, pictures = [], []
    for entry in track(list(entries(models, gabors, patches)), "drawing"):
        figure = entry.draw()
        paths = [Path(folder, f"{entry.file_name}.{kind}") for kind in ("png", "pdf")]
        for path in paths:
            save_figure(figure, path)
        written += paths
        pictures.append(Picture(entry.section, entry.caption, paths[0]))

    texts = {f"{name}-gabors.csv": _csv(filter_columns(fits)) for name, fits in gabors.items()}
    for name, model in models.items():
        if has_part(model, Pooling):
            texts[f"{name}-tuning.csv"] = _csv(unit_columns(model))
        if preprocessing_of(model).colour:
            texts[f"{name}-colour.csv"] = _csv(colour_columns(model))
    if evaluations:
        texts["table.json"] = as_json(evaluations) + "\n"
    texts[REPORT] = report_page(_about(patches), tables, pictures)
    for name, text in texts.items():
        written.append(path := Path(folder, name))
        path.write_text(text, encoding="utf-8", errors="replace")
    return written


def _csv(columns: Mapping[str, np.ndarray]) -> str:
    rows = [
        ",".join(f"{value:.6g}" for value in row) for row in np.column_stack([*columns.values()])
    ]
    return "\n".join([",".join(columns), *rows, ""])


def _about(patches: Patches | None) -> str:
    source = "Figure numbers are those of Gutmann & Hyvärinen (2012), JMLR 13, 307–361."
    if not patches:
        return source
    size, kind = patches.preprocessing.shape[0], "colour " * patches.preprocessing.colour
    control = " The images are phase-scrambled, as a control." * patches.settings.get("scramble", 0)
    return (
        f"{len(patches.rows):,} training and {len(patches.validation):,} validation patches of "
        f"{size}×{size} {kind}pixels. Whitening: {patches.preprocessing.whiten}.{control} {source}"
    )
