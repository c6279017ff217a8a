"""Which rows a person should check next: two that are picked, then one drawn at random, and so on.

The labelled rows have one random order, which depends on their numbers alone and so outlasts refits. The sample is
always a start of that order. A row in it counts whether it was answered as a draw, as a suspect or under a filter;
passing over those that were already answered would hide the very rows that are likeliest to be wrong.
"""

import numpy as np
import pandas as pd

# Draws may be skipped, but where fewer than this share are answered, the marks come from a sample of the user's own.
LEAST_ANSWERED_SHARE = 2 / 3

Ranked = tuple[np.ndarray, np.ndarray]  # every position, best first, for each of the two turns between draws


class Queue:
    """Works with positions in `table`, which is the audit's. Rows with one entry in `originals` are asked once."""

    def __init__(self, table: pd.DataFrame, originals: np.ndarray | None = None) -> None:
        shuffled = random_order(table["row"].to_numpy())
        self.draws = shuffled[table["given"].notna().to_numpy()[shuffled]]
        self.originals = np.arange(len(table)) if originals is None else originals

    def next(self, is_open: np.ndarray, count: int, ranked: Ranked, random: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The next open positions, and whether each is a draw, as the first `random` are.

        The turns go on from where the closed rows left them.
        """
        originals, is_left = self.originals, np.zeros(len(is_open), bool)
        is_left[originals[is_open]] = True
        done, count = len(np.unique(originals[~is_open])), min(count, int(is_left.sum()))
        turns = np.arange(done, done + count) % (len(ranked) + 1)
        is_draw = (turns == len(ranked)) | (np.arange(count) < random)
        draws = self.draws[is_open[self.draws]]
        draws = draws[~pd.Index(originals[draws]).duplicated()][: is_draw.sum()]
        is_draw[np.flatnonzero(is_draw)[len(draws) :]] = False
        # A pick that is also drawn keeps its turn as a draw, so that a half-filled queue holds a fair sample too.
        is_left[originals[draws]] = False
        positions, orders = np.empty(count, np.int64), [iter(order[is_open[order]]) for order in ranked]
        positions[is_draw] = draws
        for place in np.flatnonzero(~is_draw):
            positions[place] = next(each for each in orders[turns[place] % len(ranked)] if is_left[originals[each]])
            is_left[originals[positions[place]]] = False
        return positions, is_draw


def mark_reached(drawn_rows: np.ndarray, answers: pd.DataFrame) -> pd.DataFrame:
    """With `sampled` also true for the answers that the draw, whose order is `drawn_rows`, has reached since."""
    given = answers[answers["label"].notna()]
    is_marked = np.isin(drawn_rows, given["row"][given["sampled"]])
    is_passed_over = ~np.isin(drawn_rows, given["row"])
    marked, passed_over = is_marked.cumsum(), is_passed_over.cumsum()
    ends = np.flatnonzero(is_marked & (marked >= LEAST_ANSWERED_SHARE * (marked + passed_over)))
    # With no row left to draw, the answers are a census.
    reached = len(drawn_rows) if is_marked.any() and not is_passed_over.any() else ends.max(initial=0)
    return answers.assign(sampled=answers["sampled"] | answers["row"].isin(drawn_rows[:reached]))


def random_order(rows: np.ndarray) -> np.ndarray:
    # SplitMix64. A seeded generator could change with NumPy, or be the very one that shuffled or corrupted the data.
    mixed = (rows.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.argsort(mixed)
