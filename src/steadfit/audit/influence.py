"""The columns that move a model most from a row's label to another class.

Each cell in turn is replaced by what is typical of the label's class, and the model is asked again.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from steadfit.audit.cells import is_table
from steadfit.audit.spaces import is_perceptual
from steadfit.audit.typical import Cells, Typical, differ
from steadfit.data.examples import Examples

# The model is asked about this many rows for each row of the data. Where that does not cover every cell, it is asked
# about those that are most like the other class.
ASKED_PER_ROW, MOST_ASKED, FEWEST_TRIED = 3, 100_000, 4
MOST_NAMED, LEAST_SHARE = 3, 0.2  # of the largest influence
BLOCK = 2**21  # cells

Predict = Callable[[Examples], np.ndarray]  # gives the probability of each class
Telling = list[tuple[str, str]]  # columns, each with how it differs from the label's class, if a word can say that


def has_columns(examples: Examples) -> bool:
    return is_table(examples) and not is_perceptual(examples) and not Cells(examples).sparse


def telling_columns(
    examples: Examples, typical: Typical, positions: np.ndarray, others: np.ndarray, predict: Predict
) -> dict[int, Telling]:
    """Returns them by position, for as many of the first `positions` as is affordable. `others` are their classes."""
    positions, others = positions[: MOST_ASKED // FEWEST_TRIED], others[: MOST_ASKED // FEWEST_TRIED]
    width, classes = len(typical.cells.names), int(max(typical.labels.max(), others.max())) + 1
    tried = min(width, max(FEWEST_TRIED, min(ASKED_PER_ROW * len(examples), MOST_ASKED) // len(positions)))
    order, size = np.lexsort((others, typical.labels[positions])), max(1, BLOCK // (tried * max(width, classes)))
    parts = (order[start : start + size] for start in range(0, len(order), size))
    return {
        at: found
        for part in parts
        for at, found in _tried(examples, typical, positions[part], others[part], tried, predict)
    }


def _tried(
    examples: Examples, typical: Typical, positions: np.ndarray, others: np.ndarray, count: int, predict: Predict
) -> Iterator[tuple[int, Telling]]:
    labels, rows = typical.labels[positions], typical.cells.rows(positions)
    usual, leads = np.stack([typical.of(label).row for label in labels.tolist()]), np.empty(rows.shape)
    for pair, at in pd.Series(labels).groupby([labels, others]).indices.items():
        leads[at] = typical.leads(positions[at], *pair)
    is_open = differ(rows, usual) & (usual == usual)  # a class may have no typical number
    ranks = np.argsort(np.argsort(np.where(is_open, -leads, np.inf), 1, kind="stable"), 1)
    own, column = np.nonzero(is_open & (ranks < count))

    asked = np.r_[np.arange(len(rows)), own]
    variants, changed = examples.taken(positions[asked]), rows[asked]
    changed[len(rows) + np.arange(len(own)), column] = usual[own, column]
    Cells(variants).put(changed)
    log_chances, every = np.log(predict(variants).clip(1e-300)), np.arange(len(asked))
    odds = log_chances[every, others[asked]] - log_chances[every, labels[asked]]
    influences = np.zeros(rows.shape)
    influences[own, column] = odds[own] - odds[len(rows) :]

    for at, position in enumerate(positions.tolist()):
        best = np.argsort(-influences[at], kind="stable")[:MOST_NAMED]
        best = best[influences[at, best] > max(1e-3, LEAST_SHARE * influences[at, best[0]])]
        yield position, [_described(typical.cells.names[i], rows[at, i], usual[at, i]) for i in best]


def _described(column: tuple[str, str], value: float | str, usual: float | str) -> tuple[str, str]:
    name, kind = column
    if value == "" or value != value:
        return name, "empty"
    if isinstance(value, str) or isinstance(usual, str):
        return name, ""
    return name, (("early", "late") if kind == "date" else ("low", "high"))[value > usual]
