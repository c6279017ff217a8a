"""What the report shows of the data itself. It is gathered while the data is at hand, and small at any size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from steadfit.audit.summary import Audit
from steadfit.data.examples import Examples, Skipped
from steadfit.report.annotators import annotators_shown, dissenters
from steadfit.report.cards import CARD, columns_of, judged_rows, member_of, shown, telling_looks
from steadfit.report.cell_views import clipped
from steadfit.report.copies import Leaks, duplicates_listing, leaks_listing
from steadfit.report.listing import Card, Listing, Member, Shown, Tags, listing_of, round_robin
from steadfit.report.patterns import PATTERNS
from steadfit.report.row_views import RowView, Viewer, content_of, id_text
from steadfit.report.slices import slice_members
from steadfit.wording import amount, chance

__all__ = ["Excerpts", "Leaks", "excerpts_of"]

# These bound the size of the page.
ROOM = 8_500_000  # bytes, for all listings
MINOR_SHARE = 1 / 7  # of that, for each kind of finding but wrong labels
PER_FIRST = 70_000  # bytes of room, for each of the most suspect rows that need not wait for their class's turn
MOST_OPAQUE = 2000  # rows of bare numbers, which tell a reader little
MOST_SKIPPED, MOST_WITHOUT_SCRIPT = 100, 12
NOTHING = Listing()


@dataclass(frozen=True)
class Excerpts:
    suspects: list[RowView] = field(default_factory=list)  # the first few, for a viewer that runs no script
    wrong: Listing = NOTHING
    duplicates: Listing = NOTHING  # a card for each group
    disagreeing: int = 0  # of those groups
    outliers: Listing = NOTHING
    leaks: Listing = NOTHING
    unlabelled: Listing = NOTHING
    outvoted: Listing = NOTHING  # the rows with a vote against the consensus
    skipped: list[Skipped] = field(default_factory=list)
    skipped_count: int = 0
    has_rows: bool = True  # false for a model that was pickled, and so came without them


def excerpts_of(
    examples: Examples, audit: Audit, keys: np.ndarray, leaks: Leaks | None = None, room: int = ROOM
) -> Excerpts:
    viewer, table, minor = Viewer(examples, audit.table), audit.table, int(MINOR_SHARE * room)
    duplicates, disagreeing = duplicates_listing(viewer, keys, minor) if "duplicate_of" in table else (NOTHING, 0)
    others = {
        "duplicates": duplicates,
        "outliers": _outliers(viewer, audit.remotest, minor) if "outlier" in table else NOTHING,
        "leaks": leaks_listing(leaks, minor) if leaks else NOTHING,
        "unlabelled": _unlabelled(viewer, minor),
        "outvoted": _outvoted(viewer, minor)
        if examples.votes and audit.has_classes and annotators_shown(audit)
        else NOTHING,
    }
    flagged = _by_falling(viewer, "p_wrong", np.flatnonzero(table["flagged"]))
    room -= sum(len(each.json) for each in others.values())
    return Excerpts(
        list(telling_looks(viewer, flagged[:MOST_WITHOUT_SCRIPT])),
        _wrong_labels(viewer, audit, flagged, room),
        **others,
        has_rows=True,
        disagreeing=disagreeing,
        skipped=[Skipped(each.row, clipped(each.id, 200), each.reason) for each in examples.skipped[:MOST_SKIPPED]],
        skipped_count=len(examples.skipped),
    )


def _wrong_labels(viewer: Viewer, audit: Audit, flagged: np.ndarray, room: int) -> Listing:
    is_flagged, p_wrong = (viewer.table[name].to_numpy() for name in ("flagged", "p_wrong"))
    slices = slice_members(viewer.examples, audit.slices)

    positions = np.r_[flagged, np.flatnonzero(viewer.table["row"].isin(audit.confirmed))]
    lines = viewer.table.iloc[positions].itertuples()
    mistakes = dict(zip(positions, map(PATTERNS[audit.target].mistakes_in, lines), strict=True))

    def described(position: int) -> tuple[str, Tags]:
        tags = {
            "slice": [tag for tag, is_member in slices.items() if is_member[position]],
            "mistake": mistakes[position],
        }
        if is_flagged[position]:
            return chance(p_wrong[position]), tags | {"kind": ["Suspected"]}
        return "confirmed", tags | {"kind": ["Confirmed by a check"]}

    return _suggestions(viewer, positions, described, room)


def _unlabelled(viewer: Viewer, room: int) -> Listing:
    positions = _by_falling(viewer, "p_suggested", np.flatnonzero(viewer.table["given"].isna()))
    ends = viewer.table.filter(["low", "high"]).to_numpy()
    chances = viewer.table["p_suggested"].to_numpy()
    return _suggestions(
        viewer, positions, lambda at: (" to ".join(map(amount, ends[at])) or chance(chances[at]), {}), room
    )


def _outvoted(viewer: Viewer, room: int) -> Listing:
    assert viewer.examples.votes
    against, chances = dissenters(viewer.table, viewer.examples.votes), viewer.table["p_suggested"].to_numpy()
    positions = _by_falling(viewer, "p_suggested", against.index.to_numpy(np.int64))
    return _suggestions(viewer, positions, lambda at: (chance(chances[at]), {"annotator": against[at]}), room)


def _by_falling(viewer: Viewer, column: str, positions: np.ndarray) -> np.ndarray:
    return positions[np.argsort(-viewer.table[column].to_numpy()[positions], kind="stable")]


def _suggestions(
    viewer: Viewer, positions: np.ndarray, described: Callable[[int], tuple[str, Tags]], room: int
) -> Listing:
    """Lists rows with their suggestions, in this order. `described` gives a row's note and tags."""
    lines = viewer.table.iloc[positions].reset_index(drop=True)
    turns, first = round_robin(lines["given"], lines["suggested"], lines["flagged"]), min(len(lines), room // PER_FIRST)
    order, name = np.r_[np.arange(first), turns[turns >= first]], cache(clipped)

    def cards() -> Iterator[tuple[int, Card]]:
        for line in lines.iloc[order].itertuples():
            note, tags = described(positions[line.Index])
            member = Member(line.row, id_text(line.id, line.row), name(line.given), name(line.suggested), note)
            remark = "An outlier, so the suggestion is a guess" if getattr(line, "outlier", False) else ""
            yield line.Index, Card([member], remark, tags)

    is_opaque = len(viewer.examples.of_kind("vectors")) == len(viewer.examples.inputs)
    contents = judged_rows(viewer, positions[order[: MOST_OPAQUE if is_opaque else None]])
    return listing_of(len(order), cards(), contents, room, columns_of(viewer.cells))


def _outliers(viewer: Viewer, remotest: tuple[int, ...], room: int) -> Listing:
    table, examples, rank = viewer.table, viewer.examples, {row: place for place, row in enumerate(remotest)}
    positions = np.flatnonzero(table["outlier"])
    positions = positions[np.argsort([rank.get(row, len(rank)) for row in examples.rows[positions]], kind="stable")]
    given = table["given"].to_numpy(object)[positions]
    order = round_robin(given)

    def content(at: int) -> list[Shown]:
        return [shown(content_of(examples, at, CARD, viewer.by_class.unusual(at, CARD.cells)), viewer.cells, at)]

    cards = ((i, Card([member_of(examples, int(positions[i]), given[i])])) for i in order)
    return listing_of(len(order), cards, map(content, positions[order]), room, columns_of(viewer.cells))
