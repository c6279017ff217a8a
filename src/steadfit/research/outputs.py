"""The files that bench and diagnose write to a folder. They replace only their own, and only if nobody changed them."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from steadfit.errors import InputError
from steadfit.files import replacing


@dataclass(frozen=True)
class Outputs:
    """A hidden file in the folder lists the hash of everything that the `author` has written there."""

    folder: Path
    author: str

    @property
    def _record(self) -> Path:
        return self.folder / f".written-by-{self.author}"

    def protect(self, names: Iterable[str]) -> None:
        """Refuses if writing these files would lose anything."""
        written = self._record.read_bytes() if self._record.is_file() else b""
        for path in (self.folder / name for name in names):
            if path.exists() and not (path.is_file() and _hash_of(path) in written):
                raise InputError(
                    f"{path} would be replaced, but has been edited or is not a result of {self.author}; "
                    "move it, or choose another --out."
                )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Yields a draft, as `replacing` does."""
        self.protect([name])
        with replacing(self.folder / name) as draft:
            yield draft
            with self._record.open("ab") as record:
                record.write(_hash_of(draft) + b"\n")


def _hash_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
