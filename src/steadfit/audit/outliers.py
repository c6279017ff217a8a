"""Rows that belong to no class."""

import numpy as np
import pandas as pd

from steadfit.audit.finding import Evidence, Finding

FENCE, FEWEST_IN_CLASS = 1.15, 10
RANKED = 60


def are_outliers(remoteness: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Those beyond a fence, both of all rows and of their class, since a rare class may lie apart as a whole."""
    by_class = pd.Series(remoteness).groupby(labels)
    middle, upper = (by_class.quantile(share)[labels].to_numpy() for share in (0.25, 0.75))
    is_usual_there = (by_class.size()[labels].to_numpy() >= FEWEST_IN_CLASS) & (remoteness <= 2 * upper - middle)
    return (remoteness > FENCE) & ~(is_usual_there & (labels >= 0))


def find(evidence: Evidence) -> dict[str, np.ndarray]:
    if evidence.likeness is None:
        return {}
    return {"outlier": are_outliers(evidence.likeness.remoteness, evidence.annotations.given)}


def withhold_confidence(table: pd.DataFrame, evidence: Evidence) -> dict[str, np.ndarray]:
    """A model is sure of some class however far a row is from all of them."""
    is_outlier, chances = table["outlier"].to_numpy(bool, copy=True), table["p_suggested"].to_numpy()
    is_outlier[evidence.annotations.checks.positions] = False  # a person has named their class
    guess = round(1 / max(len(evidence.classes), 2), 6)
    return {"p_suggested": np.where(is_outlier, chances.clip(max=guess), chances), "outlier": is_outlier}


def remotest_rows(table: pd.DataFrame, evidence: Evidence) -> tuple[int, ...]:
    if evidence.likeness is None:
        return ()
    outliers = np.flatnonzero(table["outlier"])
    return tuple(
        evidence.examples.rows[outliers[np.argsort(-evidence.likeness.remoteness[outliers])[:RANKED]]].tolist()
    )


OUTLIERS = Finding({"outlier": "flag"}, find, withhold_confidence)
