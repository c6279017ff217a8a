"""Numbers that are probably wrong, and why."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steadfit.audit.finding import Evidence
from steadfit.audit.label_issues import threshold_of
from steadfit.audit.summary import FEWEST_HELD_OUT
from steadfit.label_model.residuals import FACTORS, KINDS, ZERO
from steadfit.wording import amount

if TYPE_CHECKING:
    from steadfit.targets.numbers.target import Numbers

_SLIPS = ["10 times", "100 times", "1,000 times", "a tenth of", "a hundredth of", "a thousandth of", "the negative of"]
KIND_NAMES = ["right", *(f"{slip} the expected value" for slip in _SLIPS), "zero", *["far from the expected value"] * 2]


def columns(target: Numbers, evidence: Evidence) -> dict[str, Any]:
    """`p_suggested` is the chance that the expected value is a better label than the given one."""
    beliefs, checks, is_open = evidence.inference.beliefs, evidence.annotations.checks, target.is_labelled.copy()
    p_wrong, expected = beliefs.posterior[:, 1].astype(float) * is_open, target.expected(beliefs).round(target.decimals)
    is_open[checks.positions] = is_open[checks.dropped] = False
    flagged = is_open & (p_wrong >= max(threshold_of(p_wrong[is_open]), 0.4)) & evidence.inference.better_than_chance
    p_suggested = p_wrong * flagged
    expected[checks.positions], p_suggested[checks.positions] = checks.said.astype(float)[:, None], 1
    return {
        "given": target.annotations.consensus,
        "suggested": expected[:, 0] + 0.0,
        "low": expected[:, 1] + 0.0,
        "high": expected[:, 2] + 0.0,
        "p_suggested": p_suggested.round(6),
        "p_wrong": p_wrong.round(6),
        "flagged": flagged,
    }


def reasons(table: pd.DataFrame, evidence: Evidence) -> np.ndarray:
    flagged, found = np.flatnonzero(table["flagged"]), np.full(len(table), "", object)
    lines = table[["given", "suggested", "low", "high"]].to_numpy()[flagged].tolist()
    kinds = evidence.inference.beliefs.classes[flagged, 1].tolist()
    found[flagged] = [_reason(kind, *line) for kind, line in zip(kinds, lines, strict=True)]
    return found


def _reason(kind: int, given: float, expected: float, low: float, high: float) -> str:
    span = f"Similar rows lie between {amount(low)} and {amount(high)}."
    if given == 0:
        return f"It is zero, where {amount(expected)} is expected. {span}"
    if kind < ZERO and low - (high - low) <= given / FACTORS[kind] <= high + (high - low):
        return f"It is about {KIND_NAMES[kind]}, and should perhaps be {amount(given / FACTORS[kind])}. {span}"
    if low <= given <= high:
        return f"Rows like it often have wrong values. {span}"
    return f"It is far {'above' if given > expected else 'below'} the expected value of {amount(expected)}. {span}"


def summary(target: Numbers, evidence: Evidence) -> dict[str, Any]:
    """The transition has the share of the values that are right, and of each kind of mistake."""
    beliefs, rows = evidence.inference.beliefs, target.is_labelled
    shares = np.bincount(beliefs.classes[rows].ravel(), beliefs.posterior[rows].ravel(), KINDS) / rows.sum()
    trusted, agreement = rows & (beliefs.posterior[:, 0] > 0.5), None
    if evidence.held_out is None and trusted.sum() >= FEWEST_HELD_OUT and (values := target.values[trusted]).var():
        agreement = float(1 - np.square(beliefs.predicted[trusted, 0] - values).mean() / values.var())
    return {"transition": shares.astype(np.float32), "agreement": agreement}
