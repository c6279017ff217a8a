"""Several runs at once, each in a process of its own with a share of the threads."""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

import torch
from threadpoolctl import threadpool_limits

from steadfit.errors import DataWarning, InputError
from steadfit.hardware import choose_device

T = TypeVar("T")
R = TypeVar("R")


def completed(work: Callable[[T], R], items: Sequence[T], jobs: int) -> Iterator[tuple[T, R]]:
    """Yields each item with its result, as they finish."""
    jobs = min(jobs, len(items))
    if jobs <= 1:
        yield from ((item, work(item)) for item in items)
        return
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(jobs, context, _start, (max(1, torch.get_num_threads() // jobs), context.Value("i", 0)))
    try:
        futures = {pool.submit(work, item): item for item in items}
        yield from ((futures[future], future.result()) for future in as_completed(futures))
    except BrokenProcessPool:
        raise InputError(
            "A run's process was killed, probably for want of memory; repeat the command with fewer --jobs."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def device_named(name: str | None) -> torch.device:
    """Workers take the GPUs in turn, unless one is named."""
    return choose_device(name, int(os.environ.get("LOCAL_RANK", 0)) % max(1, torch.cuda.device_count()))


def _start(threads: int, started: Any) -> None:
    with started.get_lock():
        os.environ["LOCAL_RANK"] = str(started.value)
        started.value += 1
    torch.set_num_threads(threads)
    threadpool_limits(threads)
    warnings.simplefilter("ignore", DataWarning)  # the parent has read the same data
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C would merely start the next run
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
