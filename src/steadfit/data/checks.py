"""A person's answers, matched to the rows that they were given for."""

import numpy as np
import pandas as pd

from steadfit.data.annotations import Checks
from steadfit.data.identity import NO_ROW, Identities
from steadfit.data.labels import label_array, match_labels, spelling_key
from steadfit.errors import InputError, warn
from steadfit.wording import counted, listed

COLUMNS = {"row": np.int64, "label": object, "key": object, "sampled": bool, "id": object}
REJECTED, ORDINARY, GROUND_TRUTH = range(3)  # the ranks that Label Studio's reviewers give to an annotation


def located(answers: pd.DataFrame, identities: Identities) -> pd.DataFrame:
    """One line for each answered row, with the number, the id and the key that the row has now."""
    answers = answers[answers["label"].notna()].reset_index(drop=True)
    rows = identities.find(answers)
    if (rows == NO_ROW).any():
        raise not_found(answers[rows == NO_ROW], identities)
    return _agreed(answers.assign(**identities.references(rows)))[list(COLUMNS)].reset_index(drop=True)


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
    by_row = lines.groupby("row", sort=False)
    disputed = lines[by_row["said"].transform("nunique") > 1]
    lines = lines.assign(sampled=by_row["sampled"].transform("any"))
    lines = lines[(lines["rank"] == by_row["rank"].transform("max")) & (lines["rank"] != REJECTED)]
    support = lines.groupby(["row", "said"])["rank"].transform("size")
    best = lines[support == support.groupby(lines["row"]).transform("max")].drop_duplicates(["row", "said"])
    best = best.drop_duplicates("row", keep=False)
    if len(rows := disputed["row"].unique()):
        shown = [f"row {row}: {listed(disputed['label'][disputed['row'] == row])}" for row in rows[:5]]
        tied = rows[~np.isin(rows, best["row"])]
        warn(
            f"The answers conflict on {counted(len(rows), 'row')} ({'; '.join(shown)}). The ground truth or the "
            f"majority stands{f'; without either, row {listed(tied)} stays unanswered' if len(tied) else ''}."
        )
    return best


def checks_of(answers: pd.DataFrame, identities: Identities, classes: np.ndarray) -> Checks:
    """From located answers. A label that is none of the classes is numbered after them."""
    positions, labels = identities.positions(answers["row"]), match_labels(answers["label"].to_numpy(), classes)[0]
    return Checks(positions, labels, answers["sampled"].to_numpy(bool))[positions >= 0]


def with_checked_classes(classes: np.ndarray, answers: pd.DataFrame) -> np.ndarray:
    """The classes, followed by any that only the answers name."""
    if not (new := match_labels(answers["label"].to_numpy(), classes)[1]):
        return classes
    warn(f"The checks add {counted(len(new), 'class', 'classes')} that the labels do not have: {listed(new)}.")
    return label_array(np.array([*classes.tolist(), *new], dtype=object))


def refuse_new_classes(answers: pd.DataFrame, classes: np.ndarray) -> None:
    if unknown := match_labels(answers["label"].to_numpy(), classes)[1]:
        raise InputError(
            f"The answers name {listed(unknown)}, but the classes are {listed(classes.tolist(), 20)}; "
            "mend them, or add the class by a new fit with these checks."
        )
