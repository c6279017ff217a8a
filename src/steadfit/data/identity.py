"""Which row an answer, a vote, a line of a queue or a task is about."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text, name_key, object_array
from steadfit.data.examples import Column, Examples

NO_ROW = -1


class Identities:
    """A row is known by its id, if it has one, and by its key. Its number only counts where nothing else is said.

    A key is the hash of the row's inputs. Rows with the same inputs add a hash of their id or, without one, of all rows
    above them, so that such a key names no row once those have changed.
    """

    def __init__(
        self,
        rows: np.ndarray,
        ids: np.ndarray,
        has_id_column: bool,
        hashes: np.ndarray | None = None,
        unread: Sequence[tuple[int, str]] = (),
        inputs: Sequence[Column] = (),
    ) -> None:
        """Without `hashes`, as for a model that came without its data, keys are believed. `unread` are skipped rows."""
        self.readable, self.has_id_column, self.hashes, self._inputs = rows, has_id_column, hashes, inputs
        self.rows = np.r_[rows, [row for row, _ in unread]].astype(np.int64)
        self._by_row = pd.Index(self.rows)
        self._ids = object_array([*ids, *(name for _, name in unread)])

    @classmethod
    def of(cls, examples: Examples, hashes: np.ndarray | None) -> Self:
        unread = [(each.row, each.id) for each in examples.skipped]
        return cls(examples.rows, examples.ids, bool(examples.schema.id), hashes, unread, examples.inputs)

    @cached_property
    def _is_numbered(self) -> np.ndarray:
        return self._ids == object_array(map(str, self.rows.tolist()))

    @cached_property
    def ids(self) -> np.ndarray:
        """None for a row that only has its number."""
        return self._ids if self.has_id_column else _without(self._is_numbered, self._ids)

    @property
    def has_lasting_ids(self) -> bool:
        """A file's name, and a column that counts the rows, may change while the example stays."""
        return self.has_id_column and not self._is_numbered.all()

    @cached_property
    def keys(self) -> np.ndarray:
        keys = np.full(len(self.rows), None)
        if self.hashes is None:
            return keys
        keys[: len(self.hashes)] = self.hashes.tolist()
        has_twin, is_named = pd.Index(self.hashes).duplicated(keep=False), _positions(self._by_id, self.ids) >= 0
        above, start = hashlib.sha256(), 0
        for position in np.flatnonzero(has_twin).tolist():
            above.update("".join(self.hashes[start : (start := position + 1)].tolist()).encode())
            mark = hashlib.sha256(self.ids[position].encode(errors="replace")) if is_named[position] else above
            keys[position] += f"-{mark.hexdigest()[:10]}"
        return keys

    @cached_property
    def _by_id(self) -> pd.Series:
        return _lookup(self.ids)

    @cached_property
    def _by_key(self) -> pd.Series:
        return _lookup(self.keys)

    @cached_property
    def _all_ids(self) -> set[str]:
        return set(self.ids) - {None}

    def positions(self, rows: Any) -> np.ndarray:
        """Among the readable rows, or -1."""
        at = self._by_row.get_indexer(rows)
        return np.where(at < len(self.readable), at, -1)

    def references(self, rows: Any) -> pd.DataFrame:
        """The columns row, id and key, by which these rows are found again."""
        at = self._by_row.get_indexer(rows)
        # An empty cell in a column of ids stands as the row's number, which would not last.
        ids = _without(self._is_numbered[at] & self.has_lasting_ids, self.ids[at])
        named = {"id": _without(at < 0, ids), "key": _without(at < 0, self.keys[at])}
        return pd.DataFrame(named, dtype=object).assign(row=np.asarray(rows, np.int64))

    def knows(self, ids: pd.Series) -> np.ndarray:
        return np.array([name in self._all_ids for name in ids], bool)

    def find(self, references: pd.DataFrame) -> np.ndarray:
        """The row that each line names, or NO_ROW. Lines have a `row`, an `id` and a `key`, any of which may be empty.

        A column `cells` holds what a task showed of the inputs. It stands in for keys that are missing, or that were
        made from another choice of columns.
        """
        ids, keys = self._full_ids(references["id"]), references["key"].to_numpy(object, na_value=None)
        uses_cells = "cells" in references and not set(_hashes(keys)) & set(_hashes(self.keys)) - {None}
        keys = np.full(len(keys), None) if uses_cells else keys
        has_id, has_key, is_known = pd.notna(ids), pd.notna(keys), self.knows(pd.Series(ids, dtype=object))
        by_row = self._by_row.get_indexer(references["row"])
        by_id, by_key = _positions(self._by_id, ids), _positions(self._by_key, keys)
        hashes = _hashes(keys)

        def has_inputs(at: np.ndarray) -> np.ndarray:
            own = self.keys[at]
            return (at >= 0) & (~has_key | pd.isna(own) | (_hashes(own) == hashes))

        found = np.full(len(references), -1)
        for at in (by_row, by_key, by_id):
            found = np.where(is_known & (self.ids[at] == ids) & has_inputs(at), at, found)
        # An id that no row has is one that a spreadsheet has rounded, if the number and the key still agree.
        is_free = ~has_id | (not self.has_lasting_ids)
        found = np.where((found < 0) & (is_free | (~is_known & (by_key == by_row))), by_key, found)
        # The key of a row that has gained a twin fits both, and then the number decides if no row has moved.
        is_in_place = (keys == hashes) & (has_inputs(by_row) | (references["row"] < 0).to_numpy()).all()
        is_unread = pd.isna(self.keys[by_row]) & has_key
        is_plain = ~has_key & ~is_known & (~has_id | pd.isna(self.ids[by_row]))
        is_by_number = is_plain | (is_free & has_key & (is_in_place | is_unread))
        found = np.where((found < 0) & is_by_number & has_inputs(by_row), by_row, found)
        if uses_cells:
            found[[not self._shows(at, cells) for at, cells in zip(found, references["cells"], strict=True)]] = -1
        return np.append(self.rows, NO_ROW)[found]

    def _full_ids(self, written: pd.Series) -> np.ndarray:
        """A tool that was given the files alone knows them by their names."""
        ids = written.to_numpy(object, na_value=None)
        if self.knows(written).any() or written.isna().all():
            return ids
        at = _positions(_lookup(_file_names(self.ids)), _file_names(ids))
        return np.where(at >= 0, self.ids[at], ids)

    def _shows(self, position: int, cells: dict[str, str]) -> bool:
        shown = [each for each in self._inputs if each.kind in ("number", "category", "text")]
        texts = [each for each in shown if each.kind == "text"]
        for column in shown if 0 <= position < len(self.readable) else ():
            cell = cells.get(name_key(column.name), cells.get("text") if texts and column is texts[0] else None)
            value = column.values[position]
            if cell not in (None, cell_text(value)) and (column.kind != "number" or _differs(cell, value)):
                return False
        return True


def _differs(text: Any, number: float) -> bool:
    """A number in another notation, such as 1,5, proves nothing."""
    return bool(abs(pd.to_numeric(text, errors="coerce") - number) > 1e-6 * abs(number))


def _lookup(names: np.ndarray) -> pd.Series:
    """From each name that occurs once to its position."""
    alone = np.flatnonzero(~pd.Index(names, dtype=object).duplicated(keep=False) & pd.notna(names))
    return pd.Series(alone, pd.Index(names[alone], dtype=object))


def _positions(lookup: pd.Series, names: np.ndarray) -> np.ndarray:
    return np.append(lookup.to_numpy(), -1)[lookup.index.get_indexer(pd.Index(names, dtype=object))]


def _without(is_dropped: np.ndarray, names: np.ndarray) -> np.ndarray:
    return np.where(is_dropped, np.array(None), names)


def _hashes(keys: np.ndarray) -> np.ndarray:
    return object_array(key and key.partition("-")[0] for key in keys)


def _file_names(paths: np.ndarray) -> np.ndarray:
    return object_array(path and path.replace("\\", "/").rpartition("/")[2] for path in paths)
