"""All randomness derives from the seed and the position in the run, so that a checkpoint need hold no generator."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from steadfit.hardware import computing_on


def derived_seed(*position: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(position).encode(), digest_size=7).digest(), "little")


def reseed(device: torch.device, *position: object) -> None:
    seed = derived_seed(*position)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type != "cpu":
        torch.manual_seed(seed)


@contextmanager
def own_randomness(device: torch.device) -> Iterator[None]:
    """Lets the seed alone decide the result, and leaves the caller's generators as they were."""
    on_cpu = device.type == "cpu"
    with (
        computing_on(device),
        torch.random.fork_rng([] if on_cpu else [device], device_type="cuda" if on_cpu else device.type),
    ):
        yield
