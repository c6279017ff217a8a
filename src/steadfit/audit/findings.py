"""From the probabilities of the true classes to the list of suspect labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from steadfit.audit.checks import Checks, sampled_noise_rate
from steadfit.data.examples import Examples
from steadfit.noise.model import transition_of
from steadfit.noise.shortlist import Shortlist

LEAST_FLAGGED_CHANCE = 1 / 3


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


def audit(
    examples: Examples, classes: np.ndarray, shortlist: Shortlist, posterior: Tensor, informed: bool, checks: Checks
) -> Audit:
    """`informed` says whether the models know anything about the labels."""
    labels = shortlist.labels.numpy()
    p_wrong = np.where(labels >= 0, posterior[:, 1:].sum(1).clamp(max=1).double().numpy(), 0.0)
    is_open = labels >= 0
    is_open[checks.positions] = False
    flagged = is_open & (p_wrong >= _threshold(p_wrong[is_open])) & informed

    # A flagged row is offered its best other class, even where the given one is still the likeliest single class.
    offered = posterior.clone()
    offered[torch.from_numpy(flagged), 0] = -1
    choice = offered.argmax(1, keepdim=True)
    suggested = shortlist.classes.gather(1, choice)[:, 0].numpy()
    table = pd.DataFrame(
        {
            "row": examples.rows,
            "id": examples.ids,
            "given": class_names(classes, labels),
            "suggested": class_names(classes, suggested),
            "p_suggested": posterior.gather(1, choice)[:, 0].double().numpy().round(6),
            "p_wrong": p_wrong.round(6),
            "flagged": flagged,
        }
    )
    noise_rate, interval = (float(p_wrong[labels >= 0].mean()) if informed else None), None
    if sample := sampled_noise_rate(checks, labels):
        interval = sample[1:]
        noise_rate = sample[0] if noise_rate is None else float(np.clip(noise_rate, *interval))
    transition = transition_of(shortlist, posterior).numpy()
    return Audit(table, transition, noise_rate, interval, len(checks), int(checks.sampled.sum()))


def class_names(classes: np.ndarray, index: np.ndarray) -> pd.Series:
    """None where the index is -1."""
    if (index >= 0).all():
        return pd.Series(classes[index])
    return pd.Series(np.where(index >= 0, classes.astype(object)[index], None), dtype=object)


def _threshold(p_wrong: np.ndarray) -> float:
    """The cut with the highest expected F1, which is near 0.5 when the models are sure and lower when they are not."""
    if not len(p_wrong):
        return 1.0
    ranked = np.sort(p_wrong)[::-1]
    expected_f1 = 2 * ranked.cumsum() / (np.arange(1, len(ranked) + 1) + ranked.sum())
    return max(float(ranked[expected_f1.argmax()]), LEAST_FLAGGED_CHANCE)
