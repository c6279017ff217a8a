"""The annotators' records, and the rows on which each is outvoted."""

from typing import Any

import numpy as np
import pandas as pd

from steadfit.audit.summary import Audit
from steadfit.data.labels import class_numbers
from steadfit.data.votes import PROBABILITIES, Votes
from steadfit.report.row_views import clipped

MOST_SHOWN = 2000  # which keeps the page small; annotators.csv has any others


def annotators_shown(audit: Audit) -> list[dict[str, Any]]:
    """Lists those near chance first, and then the least reliable."""
    table = audit.annotators
    if table is None or table["annotator"].tolist() == [PROBABILITIES]:
        return []
    table = table.assign(is_poor=audit.poor_annotators)
    table = table.sort_values(["is_poor", "votes"], ascending=False, kind="stable")[:MOST_SHOWN]
    table = table.sort_values(["is_poor", "accuracy"], ascending=[False, True], kind="stable")
    names = {name: table[name].map(clipped) for name in ("annotator", "confuses", "with")}
    return table.assign(**names).to_dict("records")


def dissenters(table: pd.DataFrame, votes: Votes) -> pd.Series:
    """Returns the annotators who voted against the consensus, by the position of each row that has any."""
    positions, classes = votes.positions(table["row"].to_numpy()), table["suggested"].dropna().unique()
    voted, consensus = (
        class_numbers(pd.Series(each), np.array(classes)) for each in (votes.labels, table["suggested"])
    )
    is_against = (positions >= 0) & (voted != consensus[positions])
    names = np.array([clipped(name) for name in votes.names], object)[votes.annotators[is_against]]
    return pd.Series(names).groupby(positions[is_against]).agg(list)
