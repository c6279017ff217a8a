"""Where the mistakes come from: slices.csv, and what the class names say."""

import numpy as np
import pandas as pd

from steadfit.audit.finding import Evidence
from steadfit.audit.sampled import wilson
from steadfit.label_model import priors
from steadfit.label_model.rivals import Rival

SLICE_COLUMNS = ("column", "value", "rows", "flagged", "checked", "wrong", "wrong_low", "wrong_high", "status", "odd")
STATUSES = ("noisy", "question", "untried", "answered", "like the rest")  # the worst first


def slice_table(table: pd.DataFrame, evidence: Evidence) -> pd.DataFrame | None:
    """Returns None if no slices were compared."""
    if not (beliefs := evidence.inference.beliefs).compared:
        return None
    rivals, given = [each for each in beliefs.rivals if each.kind != "names"], evidence.annotations.given
    lines = (_line(each, table, evidence) for each in rivals if (given[each.rows] >= 0).any())
    worst_first = sorted(lines, key=lambda line: (min(STATUSES.index(line[-2]), 2), -line[5]))
    return pd.DataFrame(worst_first, columns=list(SLICE_COLUMNS))


def status_of(rival: Rival) -> str:
    if (rival.kind == "noisy") != (rival.chance > priors.CREDIBLE):
        return "noisy"
    if rival.kind == "source":
        return "untried" if rival.is_open else "like the rest"
    return "question" if rival.kind == "question" and (rival.is_open or rival.chance > 0.5) else "answered"


def _line(rival: Rival, table: pd.DataFrame, evidence: Evidence) -> tuple:
    given, checks, status = evidence.annotations.given, evidence.annotations.checks, status_of(rival)
    rows = rival.rows[given[rival.rows] >= 0]
    wrong, is_checked = table["p_wrong"].to_numpy()[rows], np.isin(checks.positions, rows)
    share, odd = float(wrong.mean()), rival.odd
    if rival.rate_range and status != "answered":
        low, high = rival.rate_range[0] * (status == "noisy"), rival.rate_range[1]
    else:  # what the flags and the model's own doubt leave open
        _, low, high = wilson(np.arange(len(rows)) < round(wrong.sum()))
        high = max(high, evidence.inference.noise_range[1] if rival.rate_range else _usual_top(evidence))
    if status == "noisy" and not odd:
        odd = "The checks found more wrong labels here than its labels showed."
    counts = len(rows), int(table["flagged"].to_numpy()[rows].sum()), int(is_checked.sum())
    figures = np.round([share, min(low, share), max(high, share)], 4).tolist()
    return rival.column, rival.value, *counts, *figures, status, odd


def _usual_top(evidence: Evidence) -> float:
    """Returns the top of the noise range of the rows outside the noisy slices."""
    inference, is_labelled = evidence.inference, evidence.annotations.given >= 0
    noisy = [
        (len(each.rows), each.rate_range[1])
        for each in inference.beliefs.rivals
        if each.kind == "noisy" and each.rate_range
    ]
    counts, tops = np.reshape(noisy, (-1, 2)).T
    return float(
        np.clip(
            (inference.noise_range[1] * is_labelled.sum() - counts @ tops) / (is_labelled.sum() - counts.sum()), 0, 1
        )
    )


def names_of(evidence: Evidence) -> tuple[str, int]:
    """Returns what the checks make of the class names, and how many labels the names dispute."""
    given = evidence.annotations.given
    for rival in evidence.inference.beliefs.rivals:
        if rival.kind == "names":
            status = "trusted" if rival.chance > 0.5 else "untried" if rival.is_open else "dismissed"
            return status, int(((rival.likeliest != given[rival.rows]) & (given[rival.rows] >= 0)).sum())
    return "", 0
