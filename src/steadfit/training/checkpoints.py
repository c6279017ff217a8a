"""Checkpoints: one safetensors file for each training of a fit, replaced atomically."""

import json
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from steadfit.errors import InputError
from steadfit.files import replacing

FORMAT = 1
WORK_PER_SAVE = 20  # after a save, this many times its duration passes before the next

Snapshot = tuple[dict[str, Tensor], dict[str, Any]]


class Stopped(KeyboardInterrupt):
    """A signal ended training, after a checkpoint was written."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@dataclass
class Checkpoints:
    """`identity` is the data and the settings: a checkpoint made under any others is refused."""

    folder: Path
    identity: dict[str, Any]
    prefix: str = ""
    _next_save: float = 0.0

    def within(self, name: str) -> "Checkpoints":
        return Checkpoints(self.folder, self.identity, f"{self.prefix}{name}-")

    def _path(self, name: str) -> Path:
        return self.folder / f"{self.prefix}{name}.checkpoint"

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    def save(self, name: str, snapshot: Snapshot) -> None:
        started, (tensors, facts) = time.monotonic(), snapshot
        header = json.dumps({"format": FORMAT, "identity": self.identity, "facts": facts})
        with replacing(self._path(name)) as draft:
            draft.write_bytes(save(portable(tensors), {"steadfit": header}))
        self._next_save = time.monotonic() + WORK_PER_SAVE * (time.monotonic() - started)

    def load(self, name: str) -> Snapshot | None:
        path = self._path(name)
        if not path.exists():
            return None
        with self._opened(path) as (file, facts):
            # Copies, since a view would keep the file mapped, and Windows cannot replace a mapped file.
            return {key: file.get_tensor(key).clone() for key in file.keys()}, facts  # noqa: SIM118

    def are_own(self) -> bool:
        try:
            self.verify()
        except InputError:
            return False
        return True

    def stored_identity(self) -> dict[str, Any] | None:
        """That of the checkpoints in the folder, if there are any and they are this fit's."""
        path = next(self.folder.glob("[!.]*.checkpoint"), None)
        if path is None or not self.are_own():
            return None
        with self._opened(path) as (file, _):
            return json.loads(file.metadata()["steadfit"])["identity"]

    def verify(self) -> None:
        """Refuse foreign checkpoints now, rather than when training reaches them."""
        for path in self.folder.glob("[!.]*.checkpoint"):
            with self._opened(path):
                pass

    @contextmanager
    def _opened(self, path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
        with ExitStack() as held:
            try:
                file = held.enter_context(safe_open(path, "pt"))
                header = json.loads(file.metadata()["steadfit"])
            except (SafetensorError, KeyError, TypeError, ValueError):
                raise InputError(f"The checkpoint {path} is damaged; start again with --overwrite.") from None
            self._check(path, header)
            yield file, header["facts"]

    def _check(self, path: Path, header: dict[str, Any]) -> None:
        if header["format"] > FORMAT:
            raise InputError(f"The checkpoint {path} comes from a newer steadfit; upgrade to resume it.")
        for key, now in json.loads(json.dumps(self.identity)).items():
            # A setting that the checkpoint's version did not have cannot differ.
            if (then := header["identity"].get(key, now)) != now:
                raise InputError(
                    f"The checkpoint in {self.folder} was made with {key} = {then}, not {now}; "
                    "resume with the same data and settings, or start again with --overwrite."
                )


def portable(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Copies as safetensors wants them: contiguous, on the CPU, and sharing no memory."""
    return {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}


@contextmanager
def deferred_signals(enabled: bool) -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list, so that training can stop between two steps."""
    received: list[int] = []
    numbers = (
        (signal.SIGINT, signal.SIGTERM) if enabled and threading.current_thread() is threading.main_thread() else ()
    )
    previous = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
