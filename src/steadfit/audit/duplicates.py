"""Rows that repeat each other, exactly or nearly."""

from typing import Any

import numpy as np

from steadfit.audit.finding import Evidence, Finding, row_numbers


def find(evidence: Evidence) -> dict[str, Any]:
    if evidence.likeness is None:
        return {}
    rows, originals = evidence.examples.rows, evidence.likeness.originals
    return {"duplicate_of": row_numbers(np.where(rows[originals] == rows, -1, rows[originals]))}


DUPLICATES = Finding({"duplicate_of": "row"}, find)
