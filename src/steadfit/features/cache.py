"""Encoded rows on disk, by content. Each batch is committed as it is made, so an interrupted run loses none."""

import hashlib
import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from steadfit.errors import warn


class FeatureCache:
    """`encoder` states everything besides a row's content that its features depend on."""

    def __init__(self, encoder: str, *, read_only: bool = False) -> None:
        folder = Path(os.environ.get("STEADFIT_CACHE") or user_cache_path("steadfit"))
        self.path = folder / f"features-{hashlib.sha256(encoder.encode()).hexdigest()[:24]}.sqlite"
        self.database: sqlite3.Connection | None = None
        self.read_only = read_only
        if read_only and not os.path.exists(self.path):  # noqa: PTH110 (Path.exists raises in a forbidden folder)
            return
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.database = sqlite3.connect(self.path, timeout=60)
            self.database.execute("create table if not exists features (key text primary key, vector blob)")
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        warn(f"Features are not cached, since {self.path} cannot be used ({error}); delete it, or set STEADFIT_CACHE.")
        self.close()

    def get(self, key: str) -> np.ndarray | None:
        try:
            found = (
                self.database and self.database.execute("select vector from features where key = ?", (key,)).fetchone()
            )
        except sqlite3.Error as error:
            self._give_up(error)
            return None
        return np.frombuffer(found[0], "<f4") if found else None

    def put(self, keys: Sequence[str], vectors: np.ndarray) -> None:
        if self.database and not self.read_only:
            try:
                with self.database:
                    entries = zip(keys, (vector.astype("<f4").tobytes() for vector in vectors), strict=True)
                    self.database.executemany("insert or replace into features values (?, ?)", entries)
            except sqlite3.Error as error:
                self._give_up(error)

    def close(self) -> None:
        if self.database:
            self.database.close()
        self.database = None
