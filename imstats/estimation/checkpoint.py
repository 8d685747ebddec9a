"""Save a running fit, so that it can go on exactly as it would have.

An object names in `kept` the attributes that its steps change. A resumed fit builds everything as
a new one does, from the same seed, and then overwrites those.
"""

import io
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Generator, Tensor, nn

from imstats.data.files import replacing
from imstats.estimation.monitor import Check
from imstats.estimation.team import ALONE, Team

MIN_SECONDS = 2.0  # between saves
MAX_SHARE = 0.01  # of a run's time that saving may take
TEAM_OFFERS = 25  # a team consults the clock once in so many, for that takes a message


class Checkpoint:
    """The parameters of the stages that are `finished`, and the state of the one that is running.

    With no `path`, nothing is saved.
    """

    def __init__(
        self,
        path: Path | None = None,
        team: Team = ALONE,
        note: Callable[[str], None] = lambda text: None,
    ) -> None:
        self.path, self.team = path, team
        self.finished: list[dict[str, Tensor]] = []
        self.parts: list[Any] = []
        self.waiting: list[Any] = []  # saved states, for the parts of the stage that was running
        self.offers, self.due = 0, time.monotonic() + MIN_SECONDS
        if path and (saved := team.scatter(self._read(path, note) if team.leads else [])):
            with torch.serialization.safe_globals([Check]):
                self.finished, self.waiting = torch.load(
                    io.BytesIO(saved), map_location="cpu", weights_only=True
                )
            note(f"resuming from {path}")

    def follow(self, *parts: Any) -> None:
        """Save these from now on, after giving them any state that was saved for them."""
        self.parts, waiting, self.waiting = list(parts), self.waiting, []
        if waiting:
            _restored(self.parts, waiting)

    def offer(self) -> None:
        """Save if it is time. Call it between steps."""
        self.offers += 1
        asks = self.path and (self.team.size == 1 or self.offers % TEAM_OFFERS == 0)
        if asks and self.team.means([float(time.monotonic() >= self.due)])[0]:
            self.save()

    def finish_stage(self, model: nn.Module) -> None:
        self.finished.append({name: v.clone() for name, v in model.state_dict().items()})
        self.parts = []
        self.save()

    def save(self) -> None:
        if not self.path:
            return
        started, own = time.monotonic(), io.BytesIO()
        torch.save([self.finished, _state(self.parts)], own)
        if members := self.team.gather(own.getvalue()):
            with replacing(self.path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
                for rank, saved in enumerate(members):
                    archive.writestr(str(rank), saved)
        now = time.monotonic()
        self.due = now + max(MIN_SECONDS, (now - started) / MAX_SHARE)

    def _read(self, path: Path, note: Callable[[str], None]) -> list[bytes]:
        if path.exists():
            try:
                with zipfile.ZipFile(path) as archive:  # which verifies checksums
                    return [archive.read(str(rank)) for rank in range(self.team.size)]
            except (zipfile.BadZipFile, KeyError, EOFError):
                note(f"{path} is damaged, so the fit starts again")
        return [b""] * self.team.size


def _state(value: Any) -> Any:
    if isinstance(value, Generator):
        return value.get_state()
    if isinstance(value, nn.Module):
        return value.state_dict()
    if isinstance(value, list):
        return [_state(item) for item in value]
    if hasattr(value, "kept"):
        return {name: _state(getattr(value, name)) for name in value.kept}
    return value


@torch.no_grad()
def _restored(value: Any, state: Any) -> Any:
    """In place if `value` holds anything, for others share it and a CUDA graph knows its place."""
    if isinstance(value, Generator):
        value.set_state(state)
    elif isinstance(value, nn.Module):
        value.load_state_dict(state)
    elif isinstance(value, Tensor):
        value.copy_(state)
    elif isinstance(value, list) and value:
        value[:] = [_restored(item, saved) for item, saved in zip(value, state, strict=True)]
    elif hasattr(value, "kept"):
        for name in value.kept:
            setattr(value, name, _restored(getattr(value, name), state[name]))
    else:
        return state
    return value
