"""Where the mistakes come from: slices.csv, and what the class names say."""

from typing import Any

import numpy as np
import pandas as pd

from steadfit.audit.finding import Evidence
from steadfit.audit.sampled import wilson
from steadfit.label_model import priors
from steadfit.label_model.rivals import Rival

SLICE_COLUMNS = ("column", "value", "rows", "flagged", "checked", "wrong", "wrong_low", "wrong_high", "status", "odd")
PLACES = {"noisy": 0, "question": 1}  # by status; within each, and after them, slices go by their share of wrong labels
FOUND_BY_CHECKS = "The checks found more wrong labels here than its labels showed."


def slice_table(table: pd.DataFrame, evidence: Evidence) -> pd.DataFrame | None:
    """Returns None if there were no slices to compare."""
    if not (beliefs := evidence.inference.beliefs).compared:
        return None
    is_labelled, usual_top = evidence.annotations.given >= 0, _top_outside_noisy_slices(evidence)
    p_wrong, is_flagged = table["p_wrong"].to_numpy(), table["flagged"].to_numpy()
    is_checked = np.isin(np.arange(len(table)), evidence.annotations.checks.positions)
    lines: list[dict[str, Any]] = []
    for rival in beliefs.rivals:
        if rival.kind == "names" or not len(rows := rival.rows[is_labelled[rival.rows]]):
            continue
        status = status_of(rival)
        top = evidence.inference.noise_range[1] if rival.rate_range else usual_top
        lines.append(
            {"column": rival.column, "value": rival.value, "status": status}
            | {"rows": len(rows), "flagged": int(is_flagged[rows].sum()), "checked": int(is_checked[rows].sum())}
            | _share_wrong(rival, status, p_wrong[rows], top)
            | {"odd": rival.odd or (FOUND_BY_CHECKS if status == "noisy" else "")}
        )
    lines.sort(key=lambda line: (PLACES.get(line["status"], len(PLACES)), -line["wrong"]))
    return pd.DataFrame(lines, columns=list(SLICE_COLUMNS))


def status_of(rival: Rival) -> str:
    """A noisy slice's rival is that its labels are fine, and any other's that they are not."""
    is_shown = rival.chance > priors.CREDIBLE
    if rival.kind == "noisy":
        return "answered" if is_shown else "noisy"
    if is_shown:
        return "noisy"
    if rival.kind == "question":
        return "question" if rival.is_open or rival.chance > 0.5 else "answered"
    if not rival.is_compared:
        return "not compared"
    return "untried" if rival.is_open else "like the rest"


def _share_wrong(rival: Rival, status: str, p_wrong: np.ndarray, top: float) -> dict[str, float]:
    """With its range, which reaches `top` unless the slice has a range of its own."""
    if rival.rate_range and status == "noisy":
        low, high = rival.rate_range
    elif rival.rate_range and status == "question":  # from a real effect, to nothing but mistakes
        low, high = 0.0, rival.rate_range[1]
    else:
        _, low, high = wilson(np.arange(len(p_wrong)) < round(p_wrong.sum()))
        high = max(high, top)
    share = float(p_wrong.mean())
    figures = {"wrong": share, "wrong_low": min(low, share), "wrong_high": max(high, share)}
    return {name: round(float(value), 4) for name, value in figures.items()}


def _top_outside_noisy_slices(evidence: Evidence) -> float:
    """Returns the top of the noise range of the other rows."""
    rows = int((evidence.annotations.given >= 0).sum())
    wrong = evidence.inference.noise_range[1] * rows
    for rival in evidence.inference.beliefs.rivals:
        if rival.kind == "noisy" and rival.rate_range:
            rows, wrong = rows - len(rival.rows), wrong - len(rival.rows) * rival.rate_range[1]
    return float(np.clip(wrong / max(rows, 1), 0, 1))


def names_of(evidence: Evidence) -> tuple[str, int]:
    """Returns what the checks make of the class names, and how many labels the names dispute."""
    given = evidence.annotations.given
    for rival in evidence.inference.beliefs.rivals:
        if rival.kind == "names":
            is_tried = len(evidence.annotations.checks) and not rival.is_open
            status = "trusted" if rival.chance > 0.5 else "dismissed" if is_tried else "untried"
            return status, int(((rival.likeliest != given[rival.rows]) & (given[rival.rows] >= 0)).sum())
    return "", 0
