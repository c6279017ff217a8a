"""All findings together."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.audit.finding import Evidence
from steadfit.audit.label_issues import LABEL_ISSUES
from steadfit.label_model.model import transition_of
from steadfit.label_model.verified import sampled_noise_rate

FINDINGS = [LABEL_ISSUES]
WIDE_RANGE = 0.12
AMBIGUOUS = "From these labels alone, classes that overlap cannot be told apart from mistakes"


@dataclass(frozen=True)
class Audit:
    table: pd.DataFrame  # labels.csv, in row order
    transition: np.ndarray
    noise_rate: float | None  # None when the inputs say nothing about the labels
    interval: tuple[float, float] | None = None  # 95%, from rows that were drawn at random and checked
    checked: int = 0
    sampled: int = 0
    model_range: tuple[float, float] | None = None  # what the given labels allow; the first release stored none

    @property
    def noise_range(self) -> tuple[float, float]:
        """It holds the rate. Until random rows are checked, mistakes that a model can learn may lie above it."""
        if self.noise_rate is None:
            return 0.0, 1.0
        low, high = self.interval or self.model_range or (0.0, 0.0)
        return min(low, self.noise_rate), max(high, self.noise_rate)

    @property
    def is_ambiguous(self) -> bool:
        """Whether the labels alone leave it open how much is overlap and how much is mistakes."""
        low, high = self.noise_range
        return self.noise_rate is not None and not self.interval and high - low > WIDE_RANGE

    def verdict(self) -> str:
        flagged, rows = int(self.table["flagged"].sum()), int(self.table["given"].notna().sum())
        if self.noise_rate is None:
            return "Cannot tell which labels are wrong: the inputs predict the labels no better than chance."
        span = "{:.1%} to {:.1%}".format(*self.noise_range)
        text = (
            f"{flagged:,} of {rows:,} labels are flagged as probably wrong. Estimated noise rate: {self.noise_rate:.1%}"
        )
        if self.interval:
            return f"{text} (95% interval {span})."
        text += f" (range {span}; mistakes made consistently may lie above it)."
        return f"{text} {AMBIGUOUS}; checking random rows will settle it." if self.is_ambiguous else text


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
    return Audit(table, transition, noise_rate, interval, len(checks), int(checks.sampled.sum()), inference.noise_range)
