"""Rows that are too many to hold in memory, produced as they are asked for."""

import math
import shutil
import tempfile
import threading
from collections.abc import Callable

import numpy as np

IN_MEMORY_BYTES = 2**27


class Computed:
    """An array whose rows are `compute(row numbers)`."""

    def __init__(self, shape: tuple[int, ...], compute: Callable[[np.ndarray], np.ndarray]) -> None:
        self.shape, self.compute = shape, compute

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.compute(rows)


class Spooled(Computed):
    """uint8 rows that are dear to compute, such as decoded images. Each is kept in a temporary file once it is made."""

    def __init__(self, shape: tuple[int, ...], compute: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(shape, compute)
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lives as long as this object)
        self.is_stored = np.zeros(shape[0], bool)
        self.lock = threading.Lock()  # rows are also read ahead, and the file has one position

    def __del__(self) -> None:
        self.file.close()

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        taken, is_new = np.empty((len(rows), *self.shape[1:]), np.uint8), ~self.is_stored[rows]
        if is_new.any():
            taken[is_new] = self.compute(rows[is_new])
        with self.lock:
            for row, values, new in zip(rows.tolist(), taken, is_new, strict=True):
                self.file.seek(row * values.nbytes)
                self.is_stored[row] = (self.file.write(values) if new else self.file.readinto(values)) == values.nbytes
        return taken


def decoded_images(shape: tuple[int, ...], decode: Callable[[np.ndarray], np.ndarray]) -> np.ndarray | Computed:
    """Keep images in memory if they are few, on disk if there is room, and otherwise decode them at each visit."""
    size = math.prod(shape)
    if size <= IN_MEMORY_BYTES:
        return decode(np.arange(shape[0]))
    has_room = size < shutil.disk_usage(tempfile.gettempdir()).free / 4
    return (Spooled if has_room else Computed)(shape, decode)
