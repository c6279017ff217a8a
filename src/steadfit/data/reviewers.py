"""Several people's answers for one row: which of them stands, and where they disagree.

A row has a line for each reviewer, and no line replaces another's. An answer that was given in sight of a conflict
`settles` it, and has the number of that round. Only the latest round counts, and only if it is unanimous.
"""

import numpy as np
import pandas as pd

from steadfit.data.labels import match_labels

UNNAMED = "unnamed"  # how a reviewer without a name is shown


def standing(answers: pd.DataFrame, classes: np.ndarray) -> pd.DataFrame:
    """Returns one line for each row that is not in conflict. Of those who agree, it is the first reviewer's."""
    if answers["row"].is_unique:
        return answers
    answers = answers.assign(sampled=answers.groupby("row")["sampled"].transform("any"))
    latest = answers[answers["settles"] == answers.groupby("row")["settles"].transform("max")]
    lines = latest[~differ(latest, classes)].drop_duplicates("row")
    return lines.iloc[np.argsort(pd.Index(answers["row"].unique()).get_indexer(lines["row"]))]


def differ(lines: pd.DataFrame, classes: np.ndarray, by: str = "row") -> np.ndarray:
    """Returns whether each line's row has lines that name different classes."""
    numbers = pd.Series(match_labels(lines["label"].to_numpy(object), classes)[0])
    return numbers.groupby(lines[by].to_numpy()).transform("nunique").to_numpy() > 1


def disagreements(answers: pd.DataFrame, classes: np.ndarray) -> pd.DataFrame:
    """Returns a line for each row with differing `answers`, which it lists.

    `settled` is the label that stands, or None while the conflict is open. `settles` is the next round's number.
    """
    lines = answers[answers["row"].duplicated(keep=False)]
    lines = lines[differ(lines, classes)]
    settled = standing(lines, classes).set_index("row")["label"].to_dict()
    found = [
        (row, own["id"].iloc[0], told(own), settled.get(row), own["settles"].max() + 1)
        for row, own in lines.groupby("row", sort=False)
    ]
    columns = {"row": np.int64, "id": object, "answers": object, "settled": object, "settles": np.int64}
    return pd.DataFrame(found, columns=list(columns), dtype=object).astype(columns)


def told(lines: pd.DataFrame) -> str:
    """Returns who said what, such as "first: cat; second: dog"."""
    return "; ".join(
        f"{line.reviewer or UNNAMED}{', settling' * bool(line.settles)}: {line.label}"
        for line in lines.sort_values("settles", kind="stable").itertuples()
    )


def agreement(answers: pd.DataFrame, classes: np.ndarray) -> np.ndarray:
    """Returns whether the reviewers agree, for each row that several of them answered on their own."""
    lines = answers[(answers["settles"] == 0) & ~answers["from_copy"]]
    lines = lines[lines["row"].duplicated(keep=False)]
    return ~differ(lines, classes)[~lines["row"].duplicated().to_numpy()]
