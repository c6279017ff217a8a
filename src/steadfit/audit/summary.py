"""All findings together."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.audit.finding import Evidence
from steadfit.audit.label_issues import LABEL_ISSUES
from steadfit.label_model.model import transition_of
from steadfit.label_model.verified import sampled_noise_rate

FINDINGS = [LABEL_ISSUES]


@dataclass(frozen=True)
class Audit:
    table: pd.DataFrame  # labels.csv, in row order
    transition: np.ndarray
    # None when the inputs say nothing about the labels. Without an interval, it is a lower bound: mistakes that a
    # model can learn look like the truth.
    noise_rate: float | None
    interval: tuple[float, float] | None = None  # 95%, from rows that were drawn at random and checked
    checked: int = 0
    sampled: int = 0

    def verdict(self) -> str:
        flagged, rows = int(self.table["flagged"].sum()), int(self.table["given"].notna().sum())
        if self.noise_rate is None:
            return "Cannot tell which labels are wrong: the inputs predict the labels no better than chance."
        if self.interval:
            rate = f"{self.noise_rate:.1%} (95% interval {self.interval[0]:.1%} to {self.interval[1]:.1%})"
        else:
            rate = f"{self.noise_rate:.1%}, a lower bound: systematic mistakes cannot be seen from the labels alone"
        return f"{flagged:,} of {rows:,} labels are flagged as probably wrong. Estimated noise rate: {rate}."


def audit(evidence: Evidence) -> Audit:
    examples, inference = evidence.examples, evidence.inference
    given, checks = evidence.annotations.given, evidence.annotations.checks
    table = pd.DataFrame({"row": examples.rows, "id": examples.ids})
    for finding in FINDINGS:
        table = table.assign(**finding.find(evidence))
    noise_rate, interval = float(table["p_wrong"][given >= 0].mean()) if inference.better_than_chance else None, None
    if sample := sampled_noise_rate(checks, given):
        interval = sample[1:]
        noise_rate = sample[0] if noise_rate is None else float(np.clip(noise_rate, *interval))
    transition = transition_of(inference.posterior, given)
    return Audit(table, transition, noise_rate, interval, len(checks), int(checks.sampled.sum()))
