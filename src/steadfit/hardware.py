"""What this machine can do."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import psutil
import torch

from steadfit.errors import InputError, cause_of, warn

LEAST_FREE_GPU_BYTES = 2**30  # for `auto` to take a GPU


def choose_device(name: str | None, local_rank: int = 0) -> torch.device:
    """Returns the named device, or refuses. Without a name, it returns the GPU if that works, and else the CPU."""
    is_auto = name in (None, "auto")
    if is_auto and not torch.cuda.is_available():
        return torch.device("cpu")
    name = "cuda" if is_auto else str(name)
    if name == "cuda" and 0 < (count := torch.cuda.device_count()) <= local_rank:
        raise InputError(f"There are more processes than GPUs on this machine; give --nproc-per-node {count}.")
    try:
        device = torch.device(f"cuda:{local_rank}" if name == "cuda" else name)
        # The addition runs a kernel, which fails on a GPU that this build of torch does not support.
        torch.zeros(1, device=device).add(1).item()
        if not is_auto or (free := _free_on_gpu(device)) >= LEAST_FREE_GPU_BYTES:
            return device
        cause = f"only {free / 2**20:,.0f} MiB of its memory is free"
    except Exception as error:  # each backend has errors of its own
        cause = cause_of(error)
    if not is_auto:
        raise InputError(f"The device {name!r} is not available on this machine ({cause}); give --device cpu.")
    warn(f"The CPU is used, since the GPU is not available ({cause}).")
    return torch.device("cpu")


def _free_on_gpu(device: torch.device) -> int:
    """What this process has taken counts as free, so that a fit's leftovers do not send `predict` to the CPU."""
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)


@contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    """On CUDA, makes results repeatable and float32 exact for the duration. A GPU that runs full gets a message."""
    # Only what is changed here is put back, so that threads which overlap leave the caller's settings too.
    with ExitStack() as undo:
        if device.type == "cuda":
            for flag, wanted in {"benchmark": False, "deterministic": True, "allow_tf32": False}.items():
                with suppress(RuntimeError):  # allow_tf32 cannot be read once the caller has set fp32_precision
                    if getattr(torch.backends.cudnn, flag) != wanted:
                        setattr(torch.backends.cudnn, flag, wanted)
                        undo.callback(setattr, torch.backends.cudnn, flag, not wanted)
            if not torch.are_deterministic_algorithms_enabled():
                torch.set_deterministic_debug_mode("warn")
                undo.callback(torch.set_deterministic_debug_mode, "default")
                # That mode also fills every new tensor before it is written, which costs a kernel each.
                memory: Any = torch.utils.deterministic
                undo.callback(setattr, memory, "fill_uninitialized_memory", memory.fill_uninitialized_memory)
                memory.fill_uninitialized_memory = False
            if "CUBLAS_WORKSPACE_CONFIG" not in os.environ:  # without which older versions warn of every product
                os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
                undo.callback(os.environ.pop, "CUBLAS_WORKSPACE_CONFIG", None)
        try:
            yield
        except torch.OutOfMemoryError as error:
            raise InputError(
                f"The device {device} ran out of memory; free some, train with a lower --set batch_size, "
                "or give --device cpu."
            ) from error


def image_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on MPS it makes batch norm's gradients wrong (pytorch issues 175189 and 188371)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def laid_out(inputs: torch.Tensor) -> torch.Tensor:
    """Returns the inputs, copied out of channels-last memory on a device that must not have it."""
    if image_layout(inputs.device) == torch.channels_last:
        return inputs
    return inputs.clone(memory_format=torch.contiguous_format)  # .contiguous() would leave grey images as they are


def has_matrix_units() -> bool:
    return torch.cpu._is_amx_tile_supported()


def is_fast_at_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or has_matrix_units())


@contextmanager
def one_thread() -> Iterator[None]:
    """Limits small work to one thread. Several gain little, and all wait whenever another program displaces one."""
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
