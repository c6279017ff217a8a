"""A person's answers, matched to the rows that they were given for."""

import numpy as np
import pandas as pd

from steadfit.data.annotations import Checks
from steadfit.data.examples import Examples
from steadfit.data.labels import label_array, match_labels
from steadfit.errors import InputError, warn
from steadfit.wording import counted, listed


def located(answers: pd.DataFrame, examples: Examples, keys: np.ndarray) -> pd.DataFrame:
    """The lines that have a label, under the rows where their examples are now: by key, by id or else by row."""
    answers = answers[answers["label"].notna()].reset_index(drop=True)
    rows, wanted = answers["row"].to_numpy().copy(), answers["key"].to_numpy()
    has_key, is_found = pd.notna(wanted), np.zeros(len(answers), bool)
    if "id" in answers:
        by_id = _rows_by(examples.ids, examples.rows, answers["id"])
        # Ids that are mere row numbers, or that a spreadsheet rounded, say no more than the row does.
        is_found = (by_id >= 0) & ((rows < 0) | (examples.ids[0] != str(examples.rows[0]) or bool(examples.schema.id)))
        rows[is_found] = by_id[is_found]
    index = pd.Index(examples.rows)

    def fits(candidates: np.ndarray) -> np.ndarray:
        positions = index.get_indexer(candidates)
        return has_key & (positions >= 0) & (keys[positions] == wanted)

    is_stale = has_key & ~fits(rows) & ~np.isin(rows, [skipped.row for skipped in examples.skipped])
    if is_stale.any():
        by_key, old = _rows_by(keys, examples.rows, answers["key"]), answers["row"].to_numpy()
        # Rows with the same inputs share a key. They are taken to have moved as far as the others did.
        shifts = set((by_key - old)[(by_key >= 0) & (old >= 0)].tolist())
        first = np.flatnonzero(is_stale)[0]
        starts = (examples.rows[keys == wanted[first]] - old[first]).tolist()
        common = [shift for shift in starts if fits(old + shift)[has_key].all()]
        if len(common) == 1:
            rows[has_key], is_stale = old[has_key] + common[0], np.zeros_like(is_stale)
        rows[is_stale & (by_key >= 0)] = by_key[is_stale & (by_key >= 0)]
        is_stale &= by_key < 0
        fitting = {shift: is_stale & fits(old + shift) for shift in (shifts if is_stale.any() else ())}
        is_sure = sum(fitting.values(), np.zeros(len(rows), int)) == 1
        for shift, fit in fitting.items():
            rows[fit & is_sure] = old[fit & is_sure] + shift
        is_stale &= ~is_sure
    if is_stale.any():
        raise InputError(
            f"The inputs of {counted(int(is_stale.sum()), 'checked row')} ({listed(answers['row'][is_stale])}) have "
            "changed since the check; use the data that the checks were made for, or remove those checks."
        )
    if (rows < 0).any():
        unknown = answers["id"][rows < 0].fillna("") if "id" in answers else [""]
        raise InputError(
            f"The checks name the id {listed(unknown)}, which no row of the data has, or more than one; "
            "use the ids or the row numbers that labels.csv shows."
        )
    return answers.assign(row=rows).drop(columns="id", errors="ignore")


def keyed(answers: pd.DataFrame, examples: Examples, keys: np.ndarray) -> pd.DataFrame:
    """With their rows' keys, so that they are found again when the data changes."""
    answers = located(answers, examples, keys)
    positions = pd.Index(examples.rows).get_indexer(answers["row"])
    found = np.where(positions >= 0, keys[positions].astype(object), answers["key"].to_numpy(object))
    return answers.assign(key=pd.Series(found, answers.index, dtype=object))


def _rows_by(names: np.ndarray, rows: np.ndarray, wanted: pd.Series) -> np.ndarray:
    """The one row of each wanted name, or -1."""
    is_alone = ~pd.Index(names, dtype=object).duplicated(keep=False)
    return np.append(rows[is_alone], -1)[pd.Index(names[is_alone], dtype=object).get_indexer(wanted)]


def match_checks(
    answers: pd.DataFrame, examples: Examples, keys: np.ndarray, classes: np.ndarray
) -> tuple[Checks, np.ndarray]:
    """The checks, and the classes followed by any that only the answers name. A row's last answer stands."""
    answers = located(answers, examples, keys).drop_duplicates("row", keep="last")
    answers = answers[~answers["row"].isin([skipped.row for skipped in examples.skipped])]
    positions = pd.Index(examples.rows).get_indexer(answers["row"])
    if (positions < 0).any():
        row = answers["row"].to_numpy()[positions < 0][0]
        if examples.schema.annotator:
            raise InputError(
                f"The checks name row {row}, which is not the first line of an example; "
                "use the ids or the row numbers that labels.csv shows."
            )
        raise InputError(
            f"The checks name row {row}, but the data's rows run from 0 to {examples.rows[-1]}; "
            "use the data that the checks were made for."
        )
    labels, new = match_labels(answers["label"].to_numpy(), classes)
    if new:
        warn(f"The checks add {counted(len(new), 'class', 'classes')} that the labels do not have: {listed(new)}.")
        classes = label_array(np.array([*classes.tolist(), *new], dtype=object))
    return Checks(positions, labels, answers["sampled"].to_numpy(bool)), classes
