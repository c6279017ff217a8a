"""Which rows of a later file are rows that the data has already, as in a labelling tool's export of all its tasks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from steadfit.data.cells import object_array

BEYOND_CHANCE = 3  # times as many matches as new rows would have, and so many more


def repeated_by_id(
    ids: np.ndarray, keys: np.ndarray, later_ids: np.ndarray, later_keys: np.ndarray, later_rows: np.ndarray
) -> np.ndarray | None:
    """Returns the position of each later row among the earlier ones, or -1.

    A few known ids with other inputs are rows that were edited. If most are, the ids were used again, and say nothing.
    """
    named = (object_array(zip(*pair, strict=True)) for pair in ((ids, keys), (later_ids, later_keys)))
    at, by_id = _paired(*named), _paired(ids, later_ids)
    is_named = later_ids != later_rows.astype(str)  # an empty id stands as the row's number
    is_edited = is_named & (at < 0) & (by_id >= 0) & ~np.isin(by_id, at)
    if is_edited.any() and is_edited.sum() >= (at >= 0).sum():
        return None
    return np.where(is_edited, by_id, at)


def repeated_by_inputs(keys: np.ndarray, later_keys: np.ndarray, files: Sequence[np.ndarray]) -> np.ndarray:
    """Likewise, for rows without ids. `files` holds the positions of each earlier file's rows.

    Two examples may well have the same inputs. So a row only repeats another if the later file begins with a whole
    earlier one, or if it has far more of the earlier rows than chance explains.
    """
    at = np.full(len(later_keys), -1)
    for file in sorted([*files, np.arange(len(keys))], key=len, reverse=True):
        if np.array_equal(keys[file], later_keys[: len(file)]):
            at[: len(file)] = file
            break
    rest, left = np.flatnonzero(at < 0), np.setdiff1d(np.arange(len(keys)), at)
    counts = pd.Series(keys).value_counts()
    # Good and Turing's estimate of the chance that a new row has inputs which have occurred once.
    expected = len(rest) * 2 * ((counts == 2).sum() + 1) / len(keys)
    found = _paired(keys[left], later_keys[rest])
    if (counts[keys[left[found[found >= 0]]]] == 1).sum() > BEYOND_CHANCE * (expected + 1):
        at[rest] = np.append(left, -1)[found]
    return at


def _paired(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Pairs the n-th occurrence of each later value with its n-th earlier one."""
    codes = pd.factorize(np.concatenate([earlier, later]))[0]
    first, second = (
        pd.Index(each * len(codes) + pd.Series(each).groupby(each).cumcount().to_numpy())
        for each in np.split(codes, [len(earlier)])
    )
    return first.get_indexer(second)
