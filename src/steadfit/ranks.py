"""The processes that `torchrun` started. Alone, every operation here returns its input."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from steadfit.errors import InputError, warn
from steadfit.hardware import choose_device

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def alone(cls, device_name: str | None = None) -> "Ranks":
        return cls(choose_device(device_name))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, rows: Tensor) -> Tensor:
        """Returns this rank's part of `rows`; `gathered` puts the parts together again in order."""
        return rows if self.size == 1 else rows.tensor_split(self.size)[self.rank]

    def gathered(self, part: Tensor) -> Tensor:
        if self.size == 1:
            return part
        lengths = self.each(len(part))
        padded = part.new_zeros((max(lengths), *part.shape[1:]))
        padded[: len(part)] = part
        parts = [torch.empty_like(padded) for _ in lengths]
        dist.all_gather(parts, padded)
        return torch.cat([part[:length] for part, length in zip(parts, lengths, strict=True)])

    def each(self, value: T) -> list[T]:
        """Returns every rank's `value`."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def once(self, work: Callable[[], T]) -> T:
        """The leader does the work. All ranks get its result, or its InputError."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.leads:
            try:
                outcome[0] = work()
            except InputError as error:
                outcome[1] = error
        dist.broadcast_object_list(outcome)
        if outcome[1]:
            raise outcome[1]
        return outcome[0]

    def sum_in_place(self, tensors: Iterable[Tensor], scale: float = 1.0) -> None:
        """Replaces each tensor with `scale` times its sum over the ranks, in one message for them all."""
        if self.size > 1 and (tensors := list(tensors)):
            flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
            dist.all_reduce(flat)
            totals = flat.mul_(scale).split([tensor.numel() for tensor in tensors])
            for tensor, total in zip(tensors, totals, strict=True):
                tensor.copy_(total.view(tensor.shape))


@contextmanager
def joined(device_name: str | None) -> Iterator[Ranks]:
    """Join the other ranks, if there are any."""
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if processes > 1 and str(device_name).startswith("cuda:"):
        raise InputError(
            f"--device {device_name} names one GPU, but each of the {processes} processes on this machine needs its "
            "own; give --device cuda, and choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    device = choose_device(device_name, int(os.environ.get("LOCAL_RANK", 0)))
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(device)
        return
    store, rank, size = next(dist.rendezvous("env://"))
    # The store outlives a restart by torchrun, and would still hold the dead ranks' addresses.
    store = dist.PrefixStore(f"attempt-{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
    store.set(f"device-{rank}", device.type)
    if device.type != "cpu" and any(store.get(f"device-{other}") == b"cpu" for other in range(size)):
        warn("The CPU is used, since another of the processes has no GPU that it can use.")
        device = torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=timedelta(hours=2))
    try:
        yield Ranks(device, rank, size)
    finally:
        dist.destroy_process_group()
