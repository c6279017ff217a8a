"""What the review page shows of a review: a row with the reasons for asking it, the tally and the lists."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.audit.reasons import named_columns
from steadfit.data.annotations import Checks
from steadfit.data.cells import cell_text
from steadfit.data.checks import are_drops
from steadfit.data.reviewers import told
from steadfit.report.row_views import Size, clipped
from steadfit.review.asking import open_rows
from steadfit.review.loop import ReviewState
from steadfit.review.progress import refit_advice
from steadfit.review.state import Review
from steadfit.run.holds import read_holds

FULL = Size(side=768, texts=20, characters=20_000, cells=100_000)
WIDEST_LISTED, CELLS_OF_VECTORS = 256, 8  # the entries of a wider vector mean nothing to a person
HOLD_SECONDS = 150  # for which a silent tab's row is kept from the others; one in the background calls each minute


@dataclass(frozen=True)
class View:
    """What a tab says of itself."""

    tab: str | None = None
    only: int | None = None  # the class that it is filtered by
    sample: int | None = None  # it gets random rows until so many are checked


def shown(review: Review, view: View, position: int | None = None, is_draw: bool = False) -> dict[str, Any]:
    """Returns the tally, and the next row or that at `position`."""
    checks = review.checks()
    with review.answers.locked():  # so that two reviewers do not take the same row
        if position is None:
            position, is_draw = _next(review, view, checks)
        if view.tab and position is not None and not _is_closed(review, position):
            review.hold(view.tab, np.array([position]), HOLD_SECONDS, _asked_for(review, view, checks), is_draw)
    item = None if position is None else _item(review, view, position, is_draw, checks)
    return {"item": item} | _tally(review, checks)


def overview(review: Review, view: View, most: int) -> dict[str, Any]:
    """Returns what the checks have gained, the conflicts, and this reviewer's latest answers."""
    own = read_holds(review.run).get(view.tab or "")
    if view.tab and own and own.until < time.time() + HOLD_SECONDS / 2:
        review.hold(view.tab, review.loop.identities.positions(own.rows), HOLD_SECONDS, own.view, own.is_draw)
    checks, is_learning, progress = review.checks(), review.learning.is_busy, review.progress()
    mine, conflicts, refit = own_answers(review), review.answers.conflicts(), review.refit
    return _tally(review, checks) | {
        "learning": is_learning,
        "verdict": vars(progress.verdict),
        "goal": progress.goal,
        "figures": progress.figures,
        "advice": progress.advice,
        "answers": [_listed(review, line.row) | {"label": line.label} for line in mine[::-1][:most].itertuples()],
        "conflicts": [_listed(review, line.row) | {"answers": line.answers} for line in conflicts.itertuples()],
        "refit_advice": refit_advice(review.loop, review.answers),
        "refit": refit and {"running": refit.is_running, "message": refit.message},
        "version": str(review.opened_version),
    }


def own_answers(review: Review) -> pd.DataFrame:
    """Returns this reviewer's latest answer for each row, in the order in which they first met the rows."""
    table = review.answers.table()
    mine = table[(table["reviewer"] == review.reviewer) & ~table["from_copy"]]
    mine = mine[review.loop.identities.positions(mine["row"]) >= 0]
    latest = mine.sort_values("settles", kind="stable").drop_duplicates("row", keep="last").set_index("row")
    return latest.loc[mine["row"].unique()].reset_index()


def _tally(review: Review, checks: Checks) -> dict[str, Any]:
    loop, asked, skipped = review.loop, checks.asked, review.skipped()
    table = review.answers.table()
    is_open = ~np.isin(loop.examples.rows, table["row"])
    is_suspect = review.learning.snapshot.state.audit.table["flagged"].to_numpy() & is_open
    is_suspect[skipped] = False
    return {
        "checked": len(asked),
        "changed": int((asked.labels != loop.given[asked.positions]).sum()),
        "dropped": len(checks.dropped),
        "drawn": loop.sample_size(checks),
        "own": int(table["row"][(table["reviewer"] == review.reviewer) & ~table["from_copy"]].nunique()),
        "put_aside": int(is_open[skipped].sum()),
        "suspects": loop.target.rows_of_each(is_suspect).tolist(),
        "all_suspects": int(is_suspect.sum()),
        "added": review.choices()[len(loop.classes) :],
    }


def _is_closed(review: Review, position: int) -> bool:
    """Whether this reviewer has no more to say on the row. A second opinion is still open."""
    table = review.answers.table()
    lines = table[table["row"] == review.loop.examples.rows[position]]
    is_theirs = ~lines["reviewer"].isin([review.reviewer, ""]) & ~lines["from_copy"]
    return len(lines) > bool(review.reviewer and is_theirs.all())


def _asked_for(review: Review, view: View, checks: Checks) -> list[Any]:
    return [view.only, review.loop.sample_size(checks) < (view.sample or 0), len(review.loop.given)]


def _next(review: Review, view: View, checks: Checks) -> tuple[int | None, bool]:
    """And whether it is drawn at random, which within one class none is."""
    loop, skipped, asked_for = review.loop, review.skipped(), _asked_for(review, view, checks)
    if (own := read_holds(review.run).get(view.tab or "")) and own.view == asked_for:
        position = int(loop.identities.positions(own.rows)[0])
        if position >= 0 and position not in skipped and not _is_closed(review, position):
            return position, own.is_draw
    for held in (review.held(but=view.tab), []):  # the last rows go to whoever asks
        if view.only is None:
            found = review.next_rows(1, random=int(asked_for[1]), held=held)
        else:
            waiting = [*loop.examples.rows[skipped], *(row for each in held for row in each.rows)]
            is_free, suspects = open_rows(loop, review.answers, waiting), review.learning.snapshot.suspects
            found = pd.Series(False, suspects[(is_free & loop.target.has_class(view.only))[suspects]][:1])
        if len(found):
            return int(found.index[0]), bool(found.iloc[0])
    return None, False


def _given(review: Review, position: int) -> str | None:
    return cell_text(review.loop.audit.table["given"].iloc[position]) or None


def _listed(review: Review, row: int) -> dict[str, Any]:
    examples, position = review.loop.examples, int(review.loop.identities.positions([row])[0])
    texts, name = examples.of_kind("text"), examples.ids[position]
    about = texts[0].values[position] if texts else "" if name == str(row) else name
    return {"row": row, "given": _given(review, position), "about": clipped(about)}


def _item(review: Review, view: View, position: int, is_draw: bool, checks: Checks) -> dict[str, Any]:
    loop, viewer = review.loop, review.viewer
    state = loop.without(review.learning.snapshot.state, np.array([position]))
    viewer.table, line = state.audit.table, state.audit.table.iloc[position]
    has_columns = loop.examples.of_kind("number", "date", "category") or 0 < len(viewer.entries) <= WIDEST_LISTED
    look = viewer.look(position, FULL if has_columns else replace(FULL, cells=CELLS_OF_VECTORS))
    places = {name: place for place, name in enumerate(clipped(column.name) for column in loop.examples.inputs)}
    places |= {name: len(places) + place for place, (name, _) in enumerate(viewer.entries) if name not in places}
    answered = _answered(review, look.row)
    return vars(look) | answered | {
        "cells": [vars(cell) | {"place": places.get(cell.name, len(places))} for cell in look.cells],
        "key": loop.identities.keys[position],
        "sampled": is_draw or bool(checks.sampled[checks.positions == position].any()),
        "given": _given(review, position),
        "suggested": cell_text(line["suggested"]) if state.can_suggest else None,
        "p_suggested": float(line["p_suggested"]),
        "has_evidence": bool(named_columns(look.reason)),
        "flagged": bool(line["flagged"]),
        "interval": [cell_text(line[end]) for end in ("low", "high") if end in line],
        "why": answered["why"] or _why(state, view, position, is_draw),
        "notes": loop.findings_on(position),
        "copies": len(loop.copies_of(position)),
        "is_missing": viewer.picture is not None and look.picture is None,
    }  # fmt: skip


def _answered(review: Review, row: int) -> dict[str, Any]:
    """The others' answers are shown only where they differ, so that a second opinion is the reviewer's own."""
    table = review.answers.table()
    lines = table[table["row"] == row]
    mine = [line for line in lines.itertuples() if line.reviewer == review.reviewer and not line.from_copy]
    answer = max(mine, key=lambda line: line.settles).label if mine else None
    is_open = row in review.answers.disputed()
    settles = int(lines["settles"].max()) + 1 if is_open or lines["settles"].any() else 0
    if settles:
        why = f"{'The reviewers disagree, and your answer settles it' if is_open else 'Settled'}. {told(lines)}."
    elif answer is not None:
        is_drop = are_drops(pd.Series([answer]), review.loop.classes)[0]
        why = f"You {'dropped this row' if is_drop else f'answered {answer}'}. Choose again to change that."
    else:
        why = "A second opinion, to measure how well the reviewers agree." * (not lines["from_copy"].all())
    return {"answer": answer, "settles": settles, "in_conflict": is_open, "why": why}


def _why(state: ReviewState, view: View, position: int, is_draw: bool) -> str:
    if is_draw:
        return "Drawn at random, to measure how many labels are wrong."
    if state.audit.table["flagged"].iloc[position]:
        return "Flagged as probably wrong."
    if position in state.checked.questions:
        return "Its answer helps to tell whether a whole group of labels is wrong."
    if view.only is not None:
        return "Not flagged, but the most doubtful row left under this filter."
    return "Not flagged, but its answer would teach the model most."
