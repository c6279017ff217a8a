"""Answers that were used to mend the data, and so are no sample of it any more."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd

from steadfit.data.cells import cell_text, object_array
from steadfit.data.checks import are_drops
from steadfit.data.identity import NO_ROW
from steadfit.data.labels import match_labels
from steadfit.errors import InputError, warn


def with_given(lines: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    """Returns the lines, with their row's entry in `labels` where they do not say what was `given`."""
    given = lines["given"].to_numpy(object)
    return lines.assign(given=np.where(pd.isna(given), _texts(labels, lines["row"]), given))


def with_spent(lines: pd.DataFrame, labels: pd.Series, spell: Callable[[str], str]) -> pd.DataFrame:
    """Returns located lines, all marked `before_mending` if a wrong label has been mended or removed since its answer.

    Leaving out only the mended rows would leave a sample of right labels. `labels` are the data's now, by row, and
    `spell` gives the one spelling of tags or of a number.
    """
    lines, rows = with_given(lines, labels), lines["row"]
    is_spent = lines["before_mending"] | (rows.isin(rows[lines["before_mending"]]) & (rows != NO_ROW))
    fresh = lines[~is_spent & lines["label"].notna() & lines["given"].notna()]
    then, answer, now, is_drop = _numbered(fresh, labels, spell)
    if ((then != answer) & ((now == answer) | (fresh["row"] == NO_ROW)) & ~is_drop).any():
        is_spent |= lines["label"].notna()
    return lines.assign(before_mending=is_spent, sampled=lines["sampled"] & ~is_spent)


def with_doubtful_sample(
    lines: pd.DataFrame, labels: pd.Series, spell: Callable[[str], str], is_corrected_copy: bool
) -> pd.DataFrame:
    """For a new fit, where no RUN knows what was `given` on the lines that do not say.

    If none of them finds a wrong label, the labels were right or have been mended. In a corrected copy, they have.
    """
    is_unsaid = lines["given"].isna()
    _, answer, now, is_drop = _numbered(lines[is_unsaid], labels, spell)
    if not lines["sampled"][is_unsaid].any() or ((answer != now) & (now >= 0) & ~is_drop).any():
        return lines
    outcome = (
        "The data is a corrected copy, so they do not count as random rows."
        if is_corrected_copy
        else "If they were used to correct the data, the noise rate that they measure is too low."
    )
    warn(
        f"The checks all agree with the labels, and do not say what those were at the time. {outcome} "
        "Put the labels that were checked in a column 'given' of the checks."
    )
    return lines.assign(before_mending=lines["before_mending"] | (is_unsaid & is_corrected_copy))


def _numbered(lines: pd.DataFrame, labels: pd.Series, spell: Callable[[str], str]) -> tuple[np.ndarray, ...]:
    """Returns numbers to compare each line's `given`, its answer and its row's label by, and which lines are drops."""
    texts = np.concatenate([lines["given"], lines["label"], _texts(labels, lines["row"])], dtype=object)
    spelled = {text: text for text in texts}
    for text in filter(None, spelled):
        with suppress(InputError):  # as (drop), or an answer for other data
            spelled[text] = spell(text)
    texts = object_array(map(spelled.get, texts))
    classes = object_array(dict.fromkeys(filter(None, texts[2 * len(lines) :])))
    return *match_labels(texts, classes)[0].reshape(3, -1), are_drops(lines["label"], classes)


def _texts(labels: pd.Series, rows: pd.Series) -> np.ndarray:
    return object_array(cell_text(each) or None for each in labels.reindex(rows).tolist())
