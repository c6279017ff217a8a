"""Which rows a reviewer gets next, on the page, in a sheet or in Python: their own, and a few of the others'."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadfit.review.loop import Loop
from steadfit.run.checked import Answers
from steadfit.run.queue import Ranked, random_order

OVERLAP = 10  # one in so many of a reviewer's rows is also another's, to measure how well they agree


class Held(NamedTuple):
    """Rows that a reviewer has been given, and may not have answered yet."""

    reviewer: str
    rows: Sequence[int]


def next_rows(
    loop: Loop,
    answers: Answers,
    ranked: Ranked,
    count: int,
    *,
    reviewer: str = "",
    random: int = 0,
    held: Sequence[Held] = (),
    skipped: Sequence[int] = (),
) -> pd.Series:
    """Returns, by position, whether each is drawn at random. The first `random` are."""
    table = answers.table()
    is_open = open_rows(loop, answers, [*skipped, *(row for each in held for row in each.rows)])
    drawn = pd.Series(*loop.queue.next(is_open, count, ranked, random)[::-1])
    if not reviewer:
        return drawn
    own = table[(table["settles"] == 0) & ~table["from_copy"]]
    pairs = {*zip(own["row"], own["reviewer"], strict=True), *((row, e.reviewer) for e in held for row in e.rows)}
    asked = pd.DataFrame([pair for pair in pairs if pair[1]], columns=["row", "reviewer"]).astype({"row": np.int64})
    is_shared, is_mine = asked["row"].duplicated(keep=False), asked["reviewer"] == reviewer
    others = np.setdiff1d(asked["row"][~is_shared & ~is_mine], skipped)
    # In the order of the draws, so that the agreement is measured on random rows where there are any.
    others = loop.identities.positions(others[random_order(others)])
    waiting, shared, lines = list(others[others >= 0]), int((is_shared & is_mine).sum()), list(drawn.items())
    for place in range(min(random, count), min(count, len(lines) + 1)):
        if waiting and (is_mine.sum() + place + 1) // OVERLAP > shared:
            lines.insert(place, (waiting.pop(0), False))
            shared += 1
    return pd.Series(dict(lines[:count]), dtype=bool).rename(index=int)


def open_rows(loop: Loop, answers: Answers, waiting: Sequence[int]) -> np.ndarray:
    """Returns whether each position can be asked. Copies of a row that is `waiting`, or in conflict, wait with it."""
    is_open = ~np.isin(loop.examples.rows, answers.table()["row"])
    waits = np.isin(loop.examples.rows, waiting) & is_open | np.isin(loop.examples.rows, answers.disputed())
    return is_open & ~np.isin(loop.queue.originals, loop.queue.originals[waits])
