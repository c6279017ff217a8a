"""A list of findings that the report's script filters and draws. It is cut to a number of bytes."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadfit.report.row_views import Content

Tags = Mapping[str, Sequence[str]]  # a card's values for the filters other than those by class


class Member(NamedTuple):
    """A row on a card."""

    row: int
    id: str
    given: str
    suggested: str = ""
    note: str = ""


class Card(NamedTuple):
    members: list[Member]
    note: str = ""
    tags: Tags = MappingProxyType({})
    likelier: str = ""  # of the members' labels


class Shown(NamedTuple):
    """What a card holds of one member."""

    content: Content
    row: list[str]  # a value for each of the listing's columns
    why: str = ""


class Listing(NamedTuple):
    total: int = 0  # cards
    listed: int = 0
    shown: int = 0  # listed with their rows' contents
    json: bytes = b""
    tagged: frozenset[tuple[str, str]] = frozenset()  # the filters and values that would find a card


def listing_of(
    total: int,
    cards: Iterable[tuple[float, Card]],
    contents: Iterable[Sequence[Shown]],
    size: int,
    columns: Sequence[str] = (),
) -> Listing:
    """Packs as many cards, and then as many of their contents, as fit into `size` bytes.

    Both come in the order in which they should be kept, and each card comes with its place on the page. The cards may
    take a third of the bytes. No content is asked for until they are all known.
    """
    words: dict[str, int] = {}  # names of classes and columns, and the like, which cards give by number
    used, tagged = len(names := _packed(columns)), set()

    def word(text: str) -> int:
        nonlocal used
        if text not in words:
            words[text], used = len(words), used + len(_packed(text)) + 1
        return words[text]

    places, bare = [], []
    for place, card in cards:
        members = [[each.row, each.id, *map(word, (each.given, each.suggested, each.note))] for each in card.members]
        tags = [(name, value) for name, values in card.tags.items() for value in values]
        entry = _packed([word(card.note), word(card.likelier), members, *([*map(word, tag)] for tag in tags)])
        if (used := used + len(entry) + 3) > size / 3:
            break
        places.append(place)
        bare.append(entry)
        tagged.update(tags)

    shown = []
    for _, own in zip(bare, contents, strict=False):
        entry = _packed([_content(content, word) for content in own])
        if (used := used + len(entry) + 1) > size:
            break
        shown.append(entry)

    lines = (b"[%s]" % b",".join([bare[i], *shown[i : i + 1]]) for i in np.argsort(places, kind="stable").tolist())
    packed = b'{"columns":%s,"words":%s,"cards":[%s]}' % (names, _packed(list(words)), b",".join(lines))
    return Listing(total, len(bare), len(shown), packed, frozenset(tagged))


def round_robin(*kinds: Any) -> np.ndarray:
    """Returns an order that takes the first of every kind, then the second, so that a cut spares the rare kinds."""
    return np.argsort(pd.Series(kinds[0]).groupby(list(kinds), dropna=False).cumcount().to_numpy(), kind="stable")


def _content(shown: Shown, word: Callable[[str], int]) -> list[Any]:
    content = shown.content
    return [
        content.picture or "",
        [[word(name), text] for name, text in content.texts],
        [[word(cell.name), cell.value, word(cell.given)] for cell in content.cells],
        [[word(label), who] for label, who in content.votes],
        shown.row,
        shown.why,
    ]


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def _packed(value: Any) -> bytes:
    """Returns JSON that cannot end the script element which holds it."""
    return _ENCODER.encode(value).replace("<", "\\u003c").encode(errors="replace")
