"""Tags that are probably missed or spare, and why."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from steadfit.audit.finding import Evidence
from steadfit.audit.summary import FEWEST_HELD_OUT
from steadfit.data.cells import cell_text
from steadfit.data.tag_sets import texts_of
from steadfit.sources.mistakes import any_wrong
from steadfit.wording import chance

if TYPE_CHECKING:
    from steadfit.targets.tags.target import Tags

MOST_NAMED = 3
SAYS_MORE = 0.35  # the probability by which the other tags must outdo the inputs to be named as the reason


def columns(target: Tags, evidence: Evidence) -> dict[str, Any]:
    """A row is flagged if any one of its tags is likelier wrong than right."""
    beliefs, checks, is_labelled = evidence.inference.beliefs, evidence.annotations.checks, target.is_labelled
    said, wrong = target.said(beliefs) > 0, target.wrong(beliefs)
    is_changed = (wrong > 0.5) & evidence.inference.better_than_chance
    is_changed[~is_labelled] = beliefs.predicted[~is_labelled] >= target.threshold(beliefs)
    is_changed[checks.dropped] = False
    rows, places = np.nonzero(said != is_changed)
    marks = sparse.csr_matrix((np.ones(len(rows)), (rows, beliefs.classes[rows, places])), target.marks.shape)
    suggested, flagged = texts_of(marks, target.classes), is_changed.any(1) & is_labelled
    p_wrong, p_suggested = any_wrong(wrong) * is_labelled, 1 - any_wrong(np.abs(wrong - is_changed))
    # What --accept weighs is the change itself. The row's other tags are as doubtful with it as without.
    p_suggested[flagged] = np.where(is_changed, wrong, 1).min(1)[flagged]
    at = checks.positions
    suggested[at], flagged[at], p_suggested[at], p_wrong[at] = checks.said, False, 1, checks.labels * is_labelled[at]
    return {
        "given": pd.Series(target.annotations.consensus, dtype=object),
        "suggested": pd.Series(suggested, dtype=object),
        "p_suggested": p_suggested.round(6),
        "p_wrong": p_wrong.round(6),
        "flagged": flagged,
    }


def reasons(target: Tags, table: pd.DataFrame, evidence: Evidence) -> np.ndarray:
    flagged, names = np.flatnonzero(table["flagged"]), [cell_text(name)[:80] for name in target.classes.tolist()]
    beliefs, found = evidence.inference.beliefs, np.full(len(table), "", object)
    said, wrong = target.said(beliefs)[flagged] > 0, target.wrong(beliefs)[flagged]
    # Whether the inputs alone hardly speak against the label
    is_beyond_inputs = wrong - np.abs(beliefs.prior[flagged] - said) > SAYS_MORE
    whence = "the votes" if evidence.annotations.are_votes else "the row's other tags"
    order = np.argsort(-wrong, 1, kind="stable")[:, :MOST_NAMED].tolist()
    for line, (position, places) in enumerate(zip(flagged.tolist(), order, strict=True)):
        sentences = [
            f"The tag {names[beliefs.classes[position, place]]} "
            f"{'probably does not apply' if said[line, place] else 'is probably missing'} "
            f"({chance(wrong[line, place])}){f', judging by {whence}' * bool(is_beyond_inputs[line, place])}."
            for place in places
            if wrong[line, place] > 0.5
        ]
        found[position] = " ".join(sentences)
    return found


def summary(target: Tags, evidence: Evidence) -> dict[str, Any]:
    """The transition is K×2×2: for each tag, the chance of each label where it is false and where it is true."""
    beliefs, rows = evidence.inference.beliefs, target.is_labelled
    said, truths, tags = target.said(beliefs)[rows], beliefs.posterior[rows], beliefs.classes[rows].ravel()
    missed, spare, true = (
        np.bincount(tags, each.ravel(), beliefs.num_classes)
        for each in (truths * (1 - said), said * (1 - truths), truths)
    )
    missed, spare = missed / true.clip(1e-6), spare / (rows.sum() - true).clip(1e-6)
    transition = np.stack([1 - spare, spare, missed, 1 - missed], 1).reshape(-1, 2, 2).astype(np.float32)
    is_predicted, agreement = beliefs.predicted[rows] >= target.threshold(beliefs), None
    if evidence.held_out is None and rows.sum() >= FEWEST_HELD_OUT:
        agreement = float(2 * (is_predicted * said).sum() / (is_predicted.sum() + said.sum()))
    return {"transition": transition, "agreement": agreement}
