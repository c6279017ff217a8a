"""A person's answers, matched to the rows that they were given for."""

from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.annotations import Checks
from steadfit.data.identity import NO_ROW, Identities
from steadfit.data.labels import label_array, match_labels, spelling_key
from steadfit.data.reviewers import disagreements, standing
from steadfit.errors import InputError, warn
from steadfit.wording import counted, listed

COLUMNS = {"row": np.int64, "label": object, "key": object, "sampled": bool, "id": object}
COLUMNS |= {"reviewer": object, "given": object, "settles": np.int64, "from_copy": bool, "before_mending": bool}
USUAL = {"reviewer": "", "settles": 0, "from_copy": False}  # where a line leaves these out
USUAL |= {"given": None, "before_mending": False}
LINE = ["row", "reviewer", "settles"]  # an answer replaces the one that has these in common with it
DROP = "(drop)"  # the answer that takes its row out of the data
REJECTED, ORDINARY, GROUND_TRUTH = range(3)  # the ranks that Label Studio's reviewers give to an annotation


def located(answers: pd.DataFrame, identities: Identities) -> pd.DataFrame:
    """One line for each answered row and reviewer, with the number, the id and the key that the row has now."""
    answers = completed(answers[answers["label"].notna()].reset_index(drop=True))
    rows = identities.find(answers)
    if (is_gone := (rows == NO_ROW) & may_be_gone(answers, identities)).any():
        warn(f"The data no longer has {counted(int(is_gone.sum()), 'row')} that the checks drop.")
        answers, rows = answers[~is_gone].reset_index(drop=True), rows[~is_gone]
    if (rows == NO_ROW).any():
        raise not_found(answers[rows == NO_ROW], identities)
    return _agreed(answers.assign(**identities.references(rows)))[list(COLUMNS)].reset_index(drop=True)


def may_be_gone(answers: pd.DataFrame, identities: Identities) -> np.ndarray:
    """Returns which lines may name no row: those that drop it, since a corrected copy leaves it out."""
    is_drop = np.array([spelling_key(label) == DROP for label in answers["label"]], bool)
    return is_drop & answers["key"].notna().to_numpy() & ~identities.knows(answers["id"])


def completed(lines: pd.DataFrame) -> pd.DataFrame:
    return lines.assign(**{name: usual for name, usual in USUAL.items() if name not in lines})


def signed(answers: pd.DataFrame, reviewer: str | None) -> pd.DataFrame:
    """Returns the answers with this reviewer's name on those that have none."""
    names = completed(answers)["reviewer"]
    return answers.assign(reviewer=names.where(names != "", reviewer_name(reviewer)))


def reviewer_name(name: str | None) -> str:
    if name is not None and not isinstance(name, str):
        raise InputError(f"reviewer is {name!r}; pass a name, as text.")
    return (name or "").strip()


def not_found(answers: pd.DataFrame, identities: Identities) -> InputError:
    """The reason why these lines name no row."""
    ids, rows = answers["id"], answers["row"]
    is_keyed = answers["key"].notna() | ("cells" in answers and (identities.knows(ids) | rows.isin(identities.rows)))
    if is_keyed.any():
        names = ids.where(ids.notna(), rows.where(rows >= 0, answers["key"]))[is_keyed]
        return InputError(
            f"The inputs of {counted(len(names), 'checked row')} ({listed(names)}) have changed since the check, or "
            "the rows have moved and have no id to tell them from others with the same inputs; use the data that the "
            "checks were made for, or remove those checks."
        )
    if ids.notna().any():
        return InputError(
            f"The checks name the id {listed(ids.dropna())}, which no row has, or more than one; "
            f"{id_remedy(identities)}."
        )
    if 0 <= (row := rows.iloc[0]) < identities.rows.max():
        return InputError(
            f"The checks name row {row}, which is not the first line of an example; "
            "use the ids or the row numbers that labels.csv shows."
        )
    return InputError(
        f"The checks name {'no row' if row < 0 else f'row {row}'}, but the data's rows run from 0 to "
        f"{identities.rows.max()}; use the data that the checks were made for."
    )


def id_remedy(identities: Identities) -> str:
    if own := [name for name in identities.ids[:100] if name]:
        return f"the data's ids are like {listed(own[:2])}"
    return "the data has no ids, so name their column with --id, or use a column row that counts from 0"


def _agreed(answers: pd.DataFrame) -> pd.DataFrame:
    """Of a row's answers, the ground truth stands, or else the commonest that was not rejected. A tie is no answer."""
    lines = answers.assign(said=answers["label"].map(spelling_key), rank=answers.get("rank", ORDINARY))
    lines = lines.assign(line=lines.groupby(LINE).ngroup())
    by_row = lines.groupby("line", sort=False)
    disputed = lines[by_row["said"].transform("nunique") > 1]
    lines = lines.assign(sampled=by_row["sampled"].transform("any"))
    lines = lines[(lines["rank"] == by_row["rank"].transform("max")) & (lines["rank"] != REJECTED)]
    support = lines.groupby(["line", "said"])["rank"].transform("size")
    best = lines[support == support.groupby(lines["line"]).transform("max")].drop_duplicates(["line", "said"])
    best = best.drop_duplicates("line", keep=False)
    if len(rows := disputed["row"].unique()):
        shown = [f"row {row}: {listed(disputed['label'][disputed['row'] == row])}" for row in rows[:5]]
        tied = rows[~np.isin(rows, best["row"])]
        warn(
            f"The answers conflict on {counted(len(rows), 'row')} ({'; '.join(shown)}). The ground truth or the "
            f"majority stands{f'; without either, row {listed(tied)} stays unanswered' if len(tied) else ''}."
        )
    return best


def are_drops(labels: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Returns which answers drop their row. A class of that very name goes first."""
    known = np.array([*classes.tolist(), DROP], object)
    is_class = DROP in map(spelling_key, classes.tolist())
    return (match_labels(labels.to_numpy(object), known)[0] == len(classes)) & (not is_class)


def checks_of(answers: pd.DataFrame, identities: Identities, classes: np.ndarray) -> Checks:
    """From located answers. A label that is none of the classes is numbered after them."""
    lines = standing(answers[identities.positions(answers["row"]) >= 0], classes)
    is_drop = are_drops(lines["label"], classes)
    kept, dropped = lines[~is_drop], identities.positions(lines["row"][is_drop])
    positions, labels = identities.positions(kept["row"]), match_labels(kept["label"].to_numpy(), classes)[0]
    copies, spent = (positions[kept[name].to_numpy()] for name in ("from_copy", "before_mending"))
    return Checks(positions, labels, kept["sampled"].to_numpy(bool), copies, dropped, spent)


def warn_of_open_conflicts(answers: pd.DataFrame, classes: np.ndarray) -> None:
    found = disagreements(answers, classes)
    if len(rows := found["row"][found["settled"].isna()]):
        warn(
            f"The reviewers disagree on {counted(len(rows), 'row')} ({listed(rows)}), and such rows count as "
            "unchecked; settle them with steadfit review --conflicts, or from Classifier.conflicts()."
        )


def added_classes(classes: np.ndarray, answers: pd.DataFrame) -> list[Any]:
    """Returns those that only the answers name, in the order of their numbers."""
    return match_labels(answers["label"].to_numpy()[~are_drops(answers["label"], classes)], classes)[1]


def with_checked_classes(classes: np.ndarray, answers: pd.DataFrame) -> np.ndarray:
    """The classes, followed by any that only the standing answers name."""
    if not (new := added_classes(classes, standing(answers, classes))):
        return classes
    extended = label_array(np.array([*classes.tolist(), *new], dtype=object))
    retyped = " All classes are therefore text now." * (extended[: len(classes)].tolist() != classes.tolist())
    warn(f"The checks add {counted(len(new), 'class', 'classes')} that the labels do not have: {listed(new)}.{retyped}")
    return extended
