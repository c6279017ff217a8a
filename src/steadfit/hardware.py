"""What this machine can do."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch

from steadfit.errors import InputError


def choose_device(name: str | None, local_rank: int = 0) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(str(name))
        if device.type == "cuda" and device.index is None:
            if 0 < (count := torch.cuda.device_count()) <= local_rank:
                raise InputError(f"There are more processes than GPUs on this machine; give --nproc-per-node {count}.")
            device = torch.device("cuda", local_rank)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(
            f"The device {str(name)!r} is not available on this machine; leave --device out, or give cpu."
        ) from None
    return device


def has_matrix_units() -> bool:
    return torch.cpu._is_amx_tile_supported()


def is_fast_at_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or has_matrix_units())


@contextmanager
def one_thread() -> Iterator[None]:
    """For small work. Threads gain little on it, and wait at every step for one that another program has displaced."""
    from threadpoolctl import threadpool_limits

    threads = torch.get_num_threads()
    try:
        with threadpool_limits(1, "blas"):
            torch.set_num_threads(1)
            yield
    finally:
        torch.set_num_threads(threads)


def free_memory() -> int:
    return psutil.virtual_memory().available
