"""Ranking labels by what a network predicted for their rows while it trained.

A network learns a class before it memorises the exceptions, so over a whole run a wrong label gets less probability
than the row's true class, even if the last epoch repeats it. The area under the margin (Pleiss, Zhang, Elenberg and
Weinberger, NeurIPS 2020) rests on the same idea. Here early visits weigh more, since each visit teaches the label.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from steadfit.nn.losses import at

if TYPE_CHECKING:
    import pandas as pd


def audit_table(labels: Tensor, predicted: Tensor) -> "pd.DataFrame":
    """`predicted` holds a weighted sum of each row's probabilities. A row without any gets NaN.

    `p_wrong` sets the best other class against the label alone. One minus the label's probability would be high for
    every row where labels are noisy, classes are many, or the loss keeps the network unsure.
    """
    import pandas as pd

    probabilities = predicted / predicted.sum(1, keepdim=True)
    p_given = at(probabilities, labels)
    p_other, other = probabilities.scatter(1, labels[:, None], -1.0).max(1)
    flagged = p_other > p_given
    columns = {
        "row": torch.arange(len(labels)),
        "given": labels,
        "suggested": other.where(flagged, labels),
        "p_suggested": p_other.maximum(p_given),
        "p_wrong": p_other / (p_other + p_given),
        "flagged": flagged,
    }
    return pd.DataFrame({name: column.numpy() for name, column in columns.items()}).round(6)
