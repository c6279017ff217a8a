"""The flagged rows, each with a reason in words."""

import numpy as np
import pandas as pd

from steadfit.data.annotations import Checks
from steadfit.data.cells import cell_text
from steadfit.review.loop import suspects_of
from steadfit.run.label_list import class_numbers

FEWEST_ALIKE = 2  # answers, to be worth a mention


def suspects_with_reasons(table: pd.DataFrame, classes: np.ndarray, checks: Checks) -> pd.DataFrame:
    positions = suspects_of(table)[: table["flagged"].sum()]
    positions = positions[~np.isin(positions, checks.positions)]
    given, suggested = (class_numbers(table[name], classes) for name in ("given", "suggested"))
    lines, reasons = table.iloc[positions], []
    for position, chance, doubt in zip(positions, lines["p_suggested"], lines["p_wrong"], strict=True):
        label, other = (cell_text(classes[each[position]]) for each in (given, suggested))
        reason = f"It looks like {other} ({_chance(chance)}) rather than {label} ({_chance(1 - doubt)})."
        answers = checks.labels[given[checks.positions] == given[position]]
        if (alike := int((answers == suggested[position]).sum())) >= FEWEST_ALIKE:
            reason += f" Of {len(answers):,} checked rows labelled {label}, {alike:,} were {other}."
        reasons.append(reason)
    return lines.assign(reason=pd.array(reasons, dtype=object))


def _chance(probability: float) -> str:
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"
