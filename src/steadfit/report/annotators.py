"""Which annotators the report shows."""

from typing import Any

import pandas as pd

from steadfit.data.votes import PROBABILITIES
from steadfit.report.row_views import clipped

MOST_SHOWN = 40


def annotators_shown(table: pd.DataFrame | None) -> list[dict[str, Any]]:
    """Lists the least reliable first. If there are many, it keeps those with the most wrong votes or the most votes."""
    if table is None or table["annotator"].tolist() == [PROBABILITIES]:
        return []
    harmful = (table["votes"] * (1 - table["accuracy"])).nlargest(MOST_SHOWN // 2).index
    shown = table.loc[[*harmful, *table.index.drop(harmful)][:MOST_SHOWN]].sort_values("accuracy", kind="stable")
    return shown.assign(**{name: shown[name].map(clipped) for name in ("annotator", "confuses", "with")}).to_dict(
        "records"
    )
