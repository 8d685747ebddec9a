"""The processes that share one fit, as torchrun starts them.

Each holds the whole model and a part of the data, and steps along the mean of all their gradients.
Whatever steers a run is averaged too, so that they all decide alike.
"""

import math
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, distributed, nn

from imstats.devices import find_device
from imstats.errors import require


@dataclass(frozen=True)
class Team:
    """With one member, which is the default, nothing here communicates or changes a value."""

    rank: int = 0
    size: int = 1
    device: torch.device | None = field(default=None, repr=False)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> int:
        return math.ceil(count / self.size)

    def part(self, rows: Tensor) -> Tensor:
        require(len(rows) >= self.size, f"{self.size} processes cannot share {len(rows)} points")
        return rows.tensor_split(self.size)[self.rank]

    def own_seed(self, seed: int) -> int:
        mixed = np.random.SeedSequence([seed, self.rank]).generate_state(1)
        return seed if self.leads else int(mixed[0])

    def average(self, values: Tensor) -> Tensor:
        """In place."""
        if self.size > 1:
            distributed.all_reduce(values)
            values /= self.size
        return values

    def means(self, values: Sequence[float]) -> list[float]:
        if self.size == 1:
            return list(values)
        return self.average(torch.tensor(values, device=self.device)).tolist()

    @torch.no_grad()
    def unite(self, module: nn.Module) -> None:
        """Give all the leader's values, from which unlike processors drift by rounding."""
        for values in module.state_dict().values() if self.size > 1 else ():
            distributed.broadcast(sent := values.contiguous(), 0)
            values.copy_(sent)

    def gather(self, own: bytes) -> list[bytes]:
        """Every member's, for the leader; nothing for the others."""
        if self.size == 1:
            return [own]
        members = [b""] * self.size if self.leads else None
        distributed.gather_object(own, members)
        return members or []

    def scatter(self, members: list[bytes]) -> bytes:
        """This member's, of those that the leader gives."""
        if self.size == 1:
            return members[0]
        own = [b""]
        distributed.scatter_object_list(own, members or None)
        return own[0]

    def require_same(self, what: str, description: object) -> None:
        if self.size > 1:
            checksum = zlib.crc32(repr(description).encode())
            extremes = torch.tensor([checksum, -checksum], device=self.device)
            distributed.all_reduce(extremes, distributed.ReduceOp.MAX)
            require(extremes.sum() == 0, f"the processes of one fit must have the same {what}")


ALONE = Team()


class SharedGradients:
    """Averages a module's gradients over a team, in one message."""

    def __init__(self, module: nn.Module, team: Team) -> None:
        self.module, self.team = module, team

    def pack(self) -> None:
        self.gradients = [p.grad for p in self.module.parameters() if p.grad is not None]
        self.message = torch.cat([gradient.flatten() for gradient in self.gradients])

    def exchange(self) -> None:
        self.team.average(self.message)

    def unpack(self) -> None:
        pieces = self.message.split([gradient.numel() for gradient in self.gradients])
        for gradient, piece in zip(self.gradients, pieces, strict=True):
            gradient.copy_(piece.view_as(gradient))


@contextmanager
def join_team(device: str = "auto") -> Iterator[Team]:
    """The processes that torchrun started, or without torchrun this one alone."""
    if "RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ALONE
        return
    place = find_device(device)
    if place.type == "cuda":
        torch.cuda.set_device(place)
    distributed.init_process_group("nccl" if place.type == "cuda" else "gloo")
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size(), place)
    finally:
        distributed.destroy_process_group()
