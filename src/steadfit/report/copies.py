"""The cards that compare rows: groups of near duplicates, and test rows that repeat training rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadfit.audit.typical import Cells
from steadfit.data.examples import Examples
from steadfit.report.cards import CARD, columns_of, member_of, shown
from steadfit.report.cell_views import clipped, side_by_side
from steadfit.report.listing import Card, Listing, Shown, listing_of
from steadfit.report.row_views import Viewer, content_of
from steadfit.wording import counted

MOST_IN_GROUP, MOST_LISTED = 3, 8


@dataclass(frozen=True)
class Leaks:
    """`rows` has, for each test example, the number of the training row that it repeats, or -1."""

    test: Examples
    training: Examples
    rows: np.ndarray


def duplicates_listing(viewer: Viewer, keys: np.ndarray, room: int) -> tuple[Listing, int]:
    """Groups whose labels disagree come first, and then the largest. It also returns how many disagree."""
    table, examples = viewer.table, viewer.examples
    firsts = table["duplicate_of"].fillna(table["row"]).to_numpy(np.int64)
    grouped = np.flatnonzero(np.isin(firsts, firsts[table["duplicate_of"].notna()]))
    given, suggested = (table[name].to_numpy(object, na_value=None) for name in ("given", "suggested"))
    chances = 1 - table["p_wrong"].to_numpy(), table["p_suggested"].to_numpy()
    groups = pd.Series(given[grouped]).groupby(firsts[grouped])
    ranked = pd.DataFrame({"disagree": groups.nunique() > 1, "size": groups.size()})
    ranked = ranked.sort_values(["disagree", "size"], ascending=False, kind="stable")
    chosen: list[np.ndarray] = []  # the rows on each card

    def likeliest(members: np.ndarray) -> str:
        """Returns the class that most of them are expected to have, unless that is a tie."""
        expected: dict[object, float] = defaultdict(float)
        for at in members:
            for label, chance in {given[at]: chances[0][at], suggested[at]: chances[1][at]}.items():
                expected[label] += chance * (label is not None)
        best, second = sorted(expected, key=expected.__getitem__, reverse=True)[:2]
        return clipped(best) if expected[best] > expected[second] else ""

    def cards() -> Iterator[tuple[int, Card]]:
        indices = groups.indices
        for place, (first, disagree) in enumerate(ranked["disagree"].items()):
            members = grouped[indices[first]]
            labels = Counter(given[members].tolist())
            listed = _with_each_label(members, given)[: min(max(len(labels), MOST_IN_GROUP), MOST_LISTED)]
            are_identical = (keys[members] == keys[members[0]]).all()
            chosen.append(listed[: 1 if are_identical else MOST_IN_GROUP])
            note = counted(len(members), "identical row" if are_identical else "similar row")
            if len(listed) < len(members):
                counts = labels.most_common(MOST_LISTED)
                note += ": " + ", ".join(f"{count:,} {clipped(label) or 'without a label'}" for label, count in counts)
            rows = [member_of(examples, position, given[position]) for position in listed]
            kind, advice = ("Labels disagree", likeliest(members)) if disagree else ("Labels agree", "")
            yield place, Card(rows, note, {"kind": [kind]}, advice)

    contents = (_compared([(examples, viewer.cells, position) for position in rows]) for rows in chosen)
    return listing_of(len(ranked), cards(), contents, room, columns_of(viewer.cells)), int(ranked["disagree"].sum())


def leaks_listing(leaks: Leaks, room: int) -> Listing:
    sets, leaked = (leaks.test, leaks.training), np.flatnonzero(leaks.rows >= 0)
    pairs = np.column_stack([leaked, pd.Index(leaks.training.rows).get_indexer(leaks.rows[leaked])])
    cells = list(map(Cells, sets))

    def card(pair: np.ndarray) -> Card:
        return Card(
            [
                member_of(examples, position, None if examples.labels is None else examples.labels[position], note)
                for examples, position, note in zip(sets, pair, ("test", "training"), strict=True)
            ]
        )

    contents = (_compared(list(zip(sets, cells, pair, strict=True))) for pair in pairs)
    return listing_of(len(pairs), enumerate(map(card, pairs)), contents, room, columns_of(cells[1]))


def _with_each_label(members: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Puts the first member with each label before the others."""
    firsts: dict[object, int] = {}
    is_repeat = [firsts.setdefault(label, place) != place for place, label in enumerate(given[members])]
    return members[np.argsort(is_repeat, kind="stable")]


def _compared(rows: list[tuple[Examples, Cells, int]]) -> list[Shown]:
    telling = side_by_side([(cells, position) for _, cells, position in rows], CARD.cells)
    return [
        shown(content_of(examples, at, CARD, own), cells, at)
        for (examples, cells, at), own in zip(rows, telling, strict=True)
    ]
