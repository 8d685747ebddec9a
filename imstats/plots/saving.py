"""Write a Figure, fit for print."""

from io import BytesIO
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def save_figure(figure: Figure, path: Path, ending: str | None = None) -> None:
    """In the format that `ending` names, which by default is that of `path`."""
    content = BytesIO()  # on a full disk, matplotlib's own writing hides the cause
    # Publishers refuse matplotlib's default Type 3 fonts.
    with rc_context({"pdf.fonttype": 42}):
        figure.savefig(content, format=(ending or path.suffix)[1:].lower(), dpi=150)
    path.write_bytes(content.getvalue())
    figure.set_layout_engine("none")  # a second format need not be laid out again
