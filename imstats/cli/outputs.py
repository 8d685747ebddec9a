"""A command's arrays and pictures, none of which replaces a file until all are written."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imstats.cli.common import say
from imstats.data.files import claiming, replacing
from imstats.errors import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURES = (".png", ".pdf")


class Results:
    def __init__(self, outputs: Sequence[Path], responses: Path | None, stack: ExitStack) -> None:
        self.outputs, self.responses, self.stack = outputs, responses, stack
        self.written: list[str] = []

    def write(self, array: np.ndarray, draw: Callable[[], "Figure"] | None = None) -> None:
        for path in {path.resolve(): path for path in self.outputs}.values():
            temporary = self.stack.enter_context(replacing(path))
            if draw and path.suffix.lower() in PICTURES:
                from imstats.plots.saving import save_figure

                save_figure(draw(), temporary, path.suffix)
                self.written.append(str(path))
            else:
                with temporary.open("wb") as file:
                    np.save(file, array)
                self.written.append(f"{path}, of shape {array.shape}")

    def write_responses(self, **arrays: Any) -> None:
        if self.responses:
            with self.stack.enter_context(replacing(self.responses)).open("wb") as file:
                np.savez(file, **arrays)
            self.written.append(f"{self.responses}, with {', '.join(arrays)}")


@contextmanager
def writing(
    outputs: Sequence[Path], responses: Path | None, inputs: Sequence[Path], pictures: bool = True
) -> Iterator[Results]:
    endings = dict.fromkeys(outputs, (".npy", *PICTURES) if pictures else (".npy",))
    with ExitStack() as stack:
        for path, allowed in [*endings.items(), (responses, (".npz",))]:
            if path:
                wanted = " or ".join(allowed)
                require(path.suffix.lower() in allowed, f"{path} must end in {wanted}")
                stack.enter_context(claiming(path, inputs))
        yield (results := Results(outputs, responses, stack))
    for text in results.written:
        say("wrote", text)
