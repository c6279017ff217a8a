"""What the report shows of the data itself. It is gathered while the data is at hand, and small at any size."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd

from steadfit.audit.summary import Audit
from steadfit.audit.typical import Cells
from steadfit.data.examples import Examples, Skipped
from steadfit.report.cell_views import clipped, side_by_side
from steadfit.report.listing import Card, Listing, Member, listing_of, round_robin
from steadfit.report.row_views import Content, RowView, Size, Viewer, content_of, id_text
from steadfit.wording import counted

# These bound the size of the page.
ROOM = 8_500_000  # bytes, for all listings
MINOR_SHARE = 1 / 7  # of that, for each kind of finding but wrong labels
PER_FIRST = 70_000  # bytes of room, for each of the most suspect rows that need not wait for their class's turn
MOST_OPAQUE = 2000  # rows of bare numbers, which tell a reader little
MOST_SKIPPED, MOST_WITHOUT_SCRIPT, MOST_IN_GROUP, MOST_LISTED = 100, 12, 3, 8
CARD = Size(side=160, texts=3, characters=500, cells=4)
NOTHING = Listing()


@dataclass(frozen=True)
class Leaks:
    """`rows` has, for each test example, the number of the training row that it repeats, or -1."""

    test: Examples
    training: Examples
    rows: np.ndarray


@dataclass(frozen=True)
class Excerpts:
    suspects: list[RowView] = field(default_factory=list)  # the first few, for a viewer that runs no script
    wrong: Listing = NOTHING
    duplicates: Listing = NOTHING  # a card for each group
    disagreeing: int = 0  # of those groups
    outliers: Listing = NOTHING
    leaks: Listing = NOTHING
    skipped: list[Skipped] = field(default_factory=list)
    skipped_count: int = 0
    has_rows: bool = True  # false for a model that was pickled, and so came without them


def excerpts_of(
    examples: Examples, audit: Audit, keys: np.ndarray, leaks: Leaks | None = None, room: int = ROOM
) -> Excerpts:
    viewer, table, minor = Viewer(examples, audit.table), audit.table, int(MINOR_SHARE * room)
    duplicates, disagreeing = _duplicates(viewer, keys, minor) if "duplicate_of" in table else (NOTHING, 0)
    outliers = _outliers(viewer, audit.remotest, minor) if "outlier" in table else NOTHING
    leaked = _leaks(leaks, minor) if leaks else NOTHING
    flagged = np.flatnonzero(table["flagged"])
    flagged = flagged[np.argsort(-table["p_wrong"].to_numpy()[flagged], kind="stable")]
    room -= sum(len(each.json) for each in (duplicates, outliers, leaked))
    return Excerpts(
        list(viewer.looks(flagged[:MOST_WITHOUT_SCRIPT], CARD)),
        _wrong_labels(viewer, flagged, np.flatnonzero(table["row"].isin(audit.confirmed)), room),
        duplicates,
        disagreeing,
        outliers,
        leaked,
        [Skipped(each.row, clipped(each.id, 200), each.reason) for each in examples.skipped[:MOST_SKIPPED]],
        len(examples.skipped),
    )


def chance_text(probability: float) -> str:
    """Never says "100%", since no model is that sure."""
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def _wrong_labels(viewer: Viewer, flagged: np.ndarray, confirmed: np.ndarray, room: int) -> Listing:
    positions = np.r_[flagged, confirmed]
    lines = viewer.table.iloc[positions].reset_index(drop=True)
    turns, first = round_robin(lines["given"], lines["suggested"], lines["flagged"]), min(len(lines), room // PER_FIRST)
    order, name = np.r_[np.arange(first), turns[turns >= first]], cache(clipped)

    def cards() -> Iterator[tuple[int, Card]]:
        for line in lines.iloc[order].itertuples():
            note = chance_text(line.p_wrong) if line.flagged else "confirmed"
            is_outlier = getattr(line, "outlier", False)
            member = Member(line.row, id_text(line.id, line.row), name(line.given), name(line.suggested), note)
            kind = "Suspected" if line.flagged else "Confirmed by a check"
            yield line.Index, Card([member], kind, "An outlier, so the suggestion is a guess" if is_outlier else "")

    is_opaque = len(viewer.examples.of_kind("vectors")) == len(viewer.examples.inputs)
    looks = viewer.looks(positions[order[: MOST_OPAQUE if is_opaque else None]], CARD)
    return listing_of(len(order), cards(), ([look] for look in looks), room)


def _duplicates(viewer: Viewer, keys: np.ndarray, room: int) -> tuple[Listing, int]:
    """Groups whose labels disagree come first, and then the largest."""
    table, examples = viewer.table, viewer.examples
    firsts = table["duplicate_of"].fillna(table["row"]).to_numpy(np.int64)
    grouped = np.flatnonzero(np.isin(firsts, firsts[table["duplicate_of"].notna()]))
    given = table["given"].to_numpy(object, na_value=None)
    groups = pd.Series(given[grouped]).groupby(firsts[grouped])
    ranked = pd.DataFrame({"disagree": groups.nunique() > 1, "size": groups.size()})
    ranked = ranked.sort_values(["disagree", "size"], ascending=False, kind="stable")
    chosen: list[np.ndarray] = []  # the rows on each card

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
            rows = [_member(examples, position, given[position]) for position in listed]
            yield place, Card(rows, "Labels disagree" if disagree else "Labels agree", note)

    contents = (_compared([(examples, viewer.cells, position) for position in rows]) for rows in chosen)
    return listing_of(len(ranked), cards(), contents, room), int(ranked["disagree"].sum())


def _with_each_label(members: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Puts the first member with each label before the others."""
    firsts: dict[object, int] = {}
    is_repeat = [firsts.setdefault(label, place) != place for place, label in enumerate(given[members])]
    return members[np.argsort(is_repeat, kind="stable")]


def _outliers(viewer: Viewer, remotest: tuple[int, ...], room: int) -> Listing:
    table, examples, rank = viewer.table, viewer.examples, {row: place for place, row in enumerate(remotest)}
    positions = np.flatnonzero(table["outlier"])
    positions = positions[np.argsort([rank.get(row, len(rank)) for row in examples.rows[positions]], kind="stable")]
    given = table["given"].to_numpy(object)[positions]
    order = round_robin(given)

    def content(position: int) -> Content:
        cells = viewer.by_class.unusual(position, CARD.cells)
        return content_of(examples, position, CARD, cells)

    cards = ((i, Card([_member(examples, int(positions[i]), given[i])])) for i in order)
    return listing_of(len(order), cards, ([content(position)] for position in positions[order]), room)


def _leaks(leaks: Leaks, room: int) -> Listing:
    sets, leaked = (leaks.test, leaks.training), np.flatnonzero(leaks.rows >= 0)
    pairs = np.column_stack([leaked, pd.Index(leaks.training.rows).get_indexer(leaks.rows[leaked])])
    cells = list(map(Cells, sets))

    def card(pair: np.ndarray) -> Card:
        return Card(
            [
                _member(examples, position, None if examples.labels is None else examples.labels[position], note)
                for examples, position, note in zip(sets, pair, ("test", "training"), strict=True)
            ]
        )

    contents = (_compared(list(zip(sets, cells, pair, strict=True))) for pair in pairs)
    return listing_of(len(pairs), enumerate(map(card, pairs)), contents, room)


def _member(examples: Examples, position: int, label: object, note: str = "") -> Member:
    row = int(examples.rows[position])
    return Member(row, id_text(examples.ids[position], row), clipped(label), note=note)


def _compared(rows: list[tuple[Examples, Cells, int]]) -> list[Content]:
    shown = side_by_side([(cells, position) for _, cells, position in rows], CARD.cells)
    return [content_of(examples, at, CARD, cells) for (examples, _, at), cells in zip(rows, shown, strict=True)]
