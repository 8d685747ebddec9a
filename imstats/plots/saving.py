"""Write a Figure, fit for print."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from imstats.data.files import check_output, replacing


def save_figure(figure: Figure, path: Path) -> None:
    """In the format that the ending of `path` names."""
    check_output(path)
    # Publishers refuse matplotlib's default Type 3 fonts.
    with replacing(path) as temporary, rc_context({"pdf.fonttype": 42}):
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=150)
    figure.set_layout_engine("none")  # a second format need not be laid out again
