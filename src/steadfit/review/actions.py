"""What the review page can ask for. Each action takes the request's fields, and returns the reply."""

from collections.abc import Callable
from typing import Any

import numpy as np
from flask import abort

from steadfit.data.checks import DROP
from steadfit.errors import InputError
from steadfit.review.screen import View, overview, own_answers, shown
from steadfit.review.state import Review
from steadfit.run.checked import Line

Body = dict[str, Any]


class ClashError(InputError):
    """This reviewer has given the row another answer since the tab showed it."""


def answer(review: Review, view: View, body: Body) -> Body:
    """If `seen` is the answer that the tab knew of, any other is a clash."""
    position, label, (line, *copies) = _position(review, body), field(body, "label", str), _lines(review, body)
    with review.answers.locked():
        previous = review.answers.said().get(line)
        if "seen" in body and previous not in (None, label, field(body, "seen", str | None)):
            raise ClashError(
                f"Not saved: row {line[0]} has been answered elsewhere, with {previous}. "
                "Answer again to replace that, or go on."
            )
        if copies:  # one that has an answer of its own keeps it
            answered = set(review.answers.table().query("~from_copy")["row"])
            copies = [each for each in copies if each[0] not in answered]
        _add(review, [line, *copies], label, body)
        said = {"previous": previous, "label": review.answers.said()[line]}
    if body.get("in_conflict"):
        conflicts = review.loop.identities.positions(review.answers.conflicts()["row"])
        return said | shown(review, view, next((int(each) for each in conflicts if each >= 0), None))
    return said | shown(review, view, position if body.get("seen") else None)


def undo(review: Review, view: View, body: Body) -> Body:
    """Unless the row has had another answer from this reviewer since, which stays."""
    position, label, (line, *copies) = _position(review, body), field(body, "label", str), _lines(review, body)
    with review.answers.locked():
        said = review.answers.said()
        if is_undone := said.get(line) == label:
            if (previous := field(body, "previous", str | None)) is None:
                copies.append(line)
            else:
                _add(review, [line], previous, body | {"is_new": True})
            review.withdraw(*(each for each in copies if said.get(each) == label))
    return {"undone": is_undone} | shown(review, view, position if is_undone else None, body["sampled"])


def skip(review: Review, view: View, body: Body) -> Body:
    review.skip(_position(review, body))
    return shown(review, view)


def unskip(review: Review, view: View, body: Body) -> Body:
    """One row, which is then shown, or all."""
    review.unskip(position := None if body.get("row") is None else _position(review, body))
    return shown(review, view, position, bool(body.get("sampled")))


def row(review: Review, view: View, body: Body) -> Body:
    """A row, or the one that this reviewer answered `step` after it. After the last answer comes the queue."""
    position = None if body.get("row") is None else _position(review, body)
    if not (step := field(body, "step", int | None)):
        return shown(review, view, position, bool(body.get("sampled")))
    answered = review.loop.identities.positions(own_answers(review)["row"]).tolist()
    place = max(0, (answered.index(position) if position in answered else len(answered)) + step)
    return shown(review, view, answered[place] if place < len(answered) else None)


def refit(review: Review, view: View, body: Body) -> Body:
    if review.refit:
        review.refit.start()
    return ACTIONS["overview"](review, view, body)


ACTIONS: dict[str, Callable[[Review, View, Body], Body]] = {
    "next": lambda review, view, _: shown(review, view),
    "overview": lambda review, view, body: overview(review, view, field(body, "most", int | None) or 0),
} | {each.__name__: each for each in (answer, undo, skip, unskip, row, refit)}


def field(body: Any, name: str, kind: Any) -> Any:
    if not isinstance(body, dict) or not isinstance(body.get(name), kind):
        abort(400)
    return body.get(name)


def _position(review: Review, body: Body) -> int:
    number, key = field(body, "row", int), field(body, "key", str | None)
    positions = np.flatnonzero(review.loop.examples.rows == number)
    if not len(positions) or key not in (None, review.loop.identities.keys[positions[0]]):
        raise InputError(f"Row {number} on this page is not one of {review.run}; reload the page.")
    return int(positions[0])


def _lines(review: Review, body: Body) -> list[Line]:
    """The answer's line, and those of the row's copies if they are dropped with it."""
    field(body, "key", str), field(body, "sampled", bool)
    copies = review.loop.copies_of(_position(review, body)) if body.get("with_copies") and body["label"] == DROP else []
    own = body["row"], review.reviewer, max(0, field(body, "settles", int | None) or 0)
    return [own, *((number, review.reviewer, 0) for number in review.loop.examples.rows[copies].tolist())]


def _add(review: Review, lines: list[Line], label: str, body: Body) -> None:
    rows, _, rounds = zip(*lines, strict=True)
    said = {"label": label, "settles": rounds, "sampled": [body["sampled"] and each == body["row"] for each in rows]}
    new_classes = review.loop.spelling.parts(label) if body.get("is_new") else []
    review.add(review.loop.identities.references(list(rows)).assign(**said), new_classes=new_classes)
