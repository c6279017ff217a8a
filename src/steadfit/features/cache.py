"""Encoded rows on disk, by content. Each batch is committed as it is made, so an interrupted run loses none."""

import hashlib
import os
import sqlite3
from collections.abc import Sequence

import numpy as np

from steadfit.drafts import cache_folder
from steadfit.errors import InputError, warn

DEFAULT_GIB = 4  # about two million rows of the default encoders
ROWS_DROPPED_AT_ONCE = 64


class FeatureCache:
    """`encoder` states everything besides a row's content that its features depend on.

    A row that it has not encoded is looked up under the `substitutes`, whose features are at least as precise.

    Features tell much about their rows, so only the user can read the file. When it is full, the oldest rows go.
    """

    def __init__(self, encoder: str, *substitutes: str, read_only: bool = False) -> None:
        self.path, self.encoder, self.substitutes = cache_folder() / "features.sqlite", encoder, substitutes
        self.database: sqlite3.Connection | None = None
        self.read_only, self.most_bytes = read_only, _most_bytes()
        if read_only and not os.path.exists(self.path):  # noqa: PTH110 (Path.exists raises in a forbidden folder)
            return
        try:
            if not read_only:
                self._make_file()
            self.database = sqlite3.connect(self.path, timeout=60)
            if not read_only:
                self.database.execute("pragma auto_vacuum = full")  # so that the file shrinks when rows go
            self.database.execute("create table if not exists features (key blob primary key, vector blob)")
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)

    def _make_file(self) -> None:
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.path.touch(0o600)
        # Earlier releases kept a file for each encoder, readable by all and of any size.
        for earlier in self.path.parent.glob(f"features-{'[0-9a-f]' * 24}.sqlite"):
            earlier.unlink(missing_ok=True)

    def _give_up(self, error: Exception) -> None:
        warn(f"Features are not cached, since {self.path} cannot be used ({error}); delete it, or set STEADFIT_CACHE.")
        self.close()

    def get(self, key: str) -> np.ndarray | None:
        query = "select vector from features where key = ?"
        try:
            for encoder in (self.encoder, *self.substitutes):
                if found := self.database and self.database.execute(query, [_stored_key(encoder, key)]).fetchone():
                    return np.frombuffer(found[0], "<f4")
        except sqlite3.Error as error:
            self._give_up(error)
        return None

    def put(self, keys: Sequence[str], vectors: np.ndarray) -> None:
        if self.database and not self.read_only:
            entries = [
                (_stored_key(self.encoder, key), vector.astype("<f4").tobytes())
                for key, vector in zip(keys, vectors, strict=True)
            ]
            try:
                with self.database:
                    self.database.executemany("insert or replace into features values (?, ?)", entries)
                    _drop_oldest(self.database, self.most_bytes)
            except sqlite3.Error as error:
                self._give_up(error)

    def close(self) -> None:
        if self.database:
            self.database.close()
        self.database = None


def _stored_key(encoder: str, key: str) -> bytes:
    return hashlib.blake2b(os.fsencode(encoder + key), digest_size=16).digest()


def _most_bytes() -> float:
    asked = os.environ.get("STEADFIT_CACHE_GIB") or DEFAULT_GIB
    try:
        return float(asked) * 2**30
    except ValueError:
        raise InputError(f"STEADFIT_CACHE_GIB is {asked!r}; set it to a number, such as {DEFAULT_GIB}.") from None


def _drop_oldest(database: sqlite3.Connection, most_bytes: float) -> None:
    used = (
        "select (page_count - freelist_count) * page_size "
        "from pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    drop = "delete from features where rowid in (select rowid from features order by rowid limit ?)"
    while database.execute(used).fetchone()[0] > most_bytes:
        if not database.execute(drop, [ROWS_DROPPED_AT_ONCE]).rowcount:
            break
