"""What this machine can do."""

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


def free_memory() -> int:
    return psutil.virtual_memory().available
