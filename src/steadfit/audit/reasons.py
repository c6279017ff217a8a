"""Why each flagged row is flagged, in words.

A reason is stored and shipped with the model, so it names columns, rows and noisy slices but quotes no other cell.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from steadfit.audit.finding import Evidence
from steadfit.audit.influence import Telling, has_columns, telling_columns
from steadfit.audit.slices import status_of
from steadfit.audit.typical import Cells, Typical
from steadfit.data.cells import cell_text
from steadfit.data.labels import class_numbers
from steadfit.wording import counted, listed

# What lies between these two needs the model or the features. It is kept while the suggestion stays the same.
OPENING, CHECKS = "It looks like ", " In the checks, "
BECAUSE = ", mostly because of "
MOST_ROWS_NAMED, NAME_LENGTH = 3, 80
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_ROWS = re.compile(r"(\(rows? )([\d, ]+)(?=\))")


def reasons_for(table: pd.DataFrame, evidence: Evidence, earlier: pd.DataFrame) -> np.ndarray:
    """Returns a reason for each flagged row of the audit's table, and "" for the others."""
    flagged = np.flatnonzero(table["flagged"])
    flagged = flagged[np.argsort(-table["p_wrong"].to_numpy()[flagged], kind="stable")]
    given, suggested = evidence.annotations.given, class_numbers(table["suggested"], evidence.classes)
    reasons, names = np.full(len(table), "", object), [_name(each) for each in evidence.classes.tolist()]
    if "reason" in earlier:
        kept = flagged[class_numbers(earlier["suggested"].iloc[flagged], evidence.classes) == suggested[flagged]]
        reasons[kept] = [
            "".join(text.partition(OPENING)[1:]).partition(CHECKS)[0] for text in earlier["reason"].iloc[kept]
        ]
    new = flagged[reasons[flagged] == ""]
    columns = _columns(table, evidence, new, suggested)
    copies, votes = _copies(evidence, new, suggested), _votes(evidence, new, suggested, names)
    for position, label, other in zip(new.tolist(), given[new].tolist(), suggested[new].tolist(), strict=True):
        sentences = [opening(names[label], names[other], columns.get(position, []))]
        if position in copies:
            sentences.append(f"A copy of it {_rows([copies[position]])} is labelled {names[other]}.")
        elif not columns.get(position):
            sentences += _similar_rows(evidence, position, label, other, names)
        if position in votes:
            sentences.append(votes[position])
        reasons[position] = " ".join(sentences)
    for positions, sentences in _checked_rows(evidence, flagged, suggested, names):
        reasons[positions] += np.array(sentences, object)
    return _with_names(reasons, evidence, suggested)


def _with_names(reasons: np.ndarray, evidence: Evidence, suggested: np.ndarray) -> np.ndarray:
    for rival in evidence.inference.beliefs.rivals:
        if rival.kind == "names" and rival.chance > 0.5:
            rows = rival.rows[rival.likeliest == suggested[rival.rows]]
            _put_in_front("The text fits the name of another class better. ", reasons, rows)
    return reasons


def with_slices(reasons: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Puts a row's noisy slice in front of its reason."""
    for rival in evidence.inference.beliefs.rivals:
        if rival.kind != "names" and status_of(rival) == "noisy":
            sentence = f"The labels where {listed([rival.column])} is {listed([rival.value])} are often wrong. "
            _put_in_front(sentence, reasons, rival.rows)
    return reasons


def _put_in_front(sentence: str, reasons: np.ndarray, rows: np.ndarray) -> None:
    rows = rows[reasons[rows] != ""]
    reasons[rows] = sentence + reasons[rows]


def opening(label: object, other: object, columns: Telling | None = None) -> str:
    named = [listed([name]) + (f" ({how})" if how else "") for name, how in columns or ()]
    because = BECAUSE + " and ".join(filter(None, [", ".join(named[:-1]), named[-1]])) if named else ""
    return f"{OPENING}{_name(other)} rather than {_name(label)}{because}."


def without_opening(reason: str, label: object, other: object) -> str:
    """Returns the rest of a reason, for a place that shows both classes already."""
    plain = opening(label, other)
    if reason.startswith(plain[:-1] + BECAUSE):
        return "Mostly" + reason.removeprefix(plain[:-1] + ", mostly")
    return reason.removeprefix(plain).strip()


def named_columns(reason: str) -> list[str]:
    """Returns the columns in a reason, each as `listed` quotes it."""
    return _QUOTED.findall(reason.partition(BECAUSE)[2])


def renumbered(reasons: pd.Series, row_now: Mapping[int, int]) -> pd.Series:
    """Returns them for the same rows in another order."""

    def moved(found: re.Match[str]) -> str:
        return found[1] + ", ".join(str(row_now.get(int(row), row)) for row in re.findall(r"\d+", found[2]))

    return reasons.str.replace(_ROWS, moved, regex=True)


def _name(label: object) -> str:
    text = " ".join(cell_text(label).split())
    return text if len(text) <= NAME_LENGTH else text[: NAME_LENGTH - 1] + "…"


def _rows(rows: Sequence[int]) -> str:
    return f"({'row' if len(rows) == 1 else 'rows'} {', '.join(map(str, rows[:MOST_ROWS_NAMED]))})"


def _columns(table: pd.DataFrame, evidence: Evidence, positions: np.ndarray, others: np.ndarray) -> dict[int, Telling]:
    examples = evidence.examples
    if evidence.predict is None or not len(positions) or not has_columns(examples):
        return {}
    typical = Typical(Cells(examples), evidence.annotations.given, table["p_wrong"].to_numpy() < 0.5)
    return telling_columns(examples, typical, positions, others[positions], evidence.predict)


def _copies(evidence: Evidence, positions: np.ndarray, suggested: np.ndarray) -> dict[int, int]:
    """Returns, by position, the row of a copy that has the suggested label."""
    if evidence.likeness is None:
        return {}
    groups, labels = evidence.likeness.originals, evidence.annotations.best_known
    at = np.flatnonzero(np.isin(groups, groups[positions]))[::-1]
    first = {(groups[i], labels[i]): int(evidence.examples.rows[i]) for i in at}
    return {i: first[groups[i], suggested[i]] for i in positions.tolist() if (groups[i], suggested[i]) in first}


def _votes(evidence: Evidence, positions: np.ndarray, suggested: np.ndarray, names: list[str]) -> dict[int, str]:
    """Returns a sentence for those of the rows that have a vote for their suggestion."""
    votes = evidence.annotations
    if votes.strengths is None:
        return {}
    is_for, is_given = (votes.labels == each[votes.positions] for each in (suggested, votes.given))
    records = (np.bincount(votes.annotators, is_for) / np.bincount(votes.annotators).clip(1))[votes.annotators]
    counts, sums = (
        np.stack(
            [
                np.bincount(votes.positions, side * (votes.strengths == 1) * each, len(suggested))
                for side in (is_for, is_given)
            ],
            1,
        )
        for each in (1, records)
    )
    return {
        at: f"It has {counted(int(counts[at, 0]), 'vote')} for {names[suggested[at]]} and {counts[at, 1]:,.0f} for "
        f"{names[votes.given[at]]}, from annotators who match the consensus "
        + "{:.0%} and {:.0%} of the time.".format(*sums[at] / counts[at])
        for at in positions[counts[positions].all(1)].tolist()
    }


def _similar_rows(evidence: Evidence, position: int, label: int, other: int, names: list[str]) -> Iterator[str]:
    if evidence.likeness is None:
        return
    near = evidence.likeness.neighbours[position]
    labels = evidence.annotations.best_known[near := near[near >= 0]]
    if rows := evidence.examples.rows[near[labels == other]].tolist():
        yield (
            f"Of the {len(near)} most similar rows, {counted(len(rows), 'is', 'are')} labelled {names[other]} "
            f"{_rows(rows)} and {(labels == label).sum() or 'none'} {names[label]}."
        )


def _checked_rows(
    evidence: Evidence, flagged: np.ndarray, suggested: np.ndarray, names: list[str]
) -> Iterator[tuple[np.ndarray, list[str]]]:
    """Yields the rows that are suspected of a mistake which checks have found, and a sentence for each."""
    given, checks, directions = evidence.annotations.given, evidence.annotations.checks, evidence.directions
    pairs = pd.Series(flagged).groupby([given[flagged], suggested[flagged]]).indices if len(checks) else {}
    for (label, other), at in pairs.items():
        has_label = given[checks.positions] == label
        if not len(alike := checks.positions[has_label & (checks.labels == other)]):
            continue
        own, verb = flagged[at], "was" if len(alike) == 1 else "were"
        likeness = np.zeros((len(own), len(alike))) if directions is None else directions[own] @ directions[alike].T
        nearest = evidence.examples.rows[alike[np.argsort(-likeness, 1, kind="stable")[:, :MOST_ROWS_NAMED]]]
        found = (
            f"{len(alike):,} of {counted(int(has_label.sum()), 'row')} labelled {names[label]} {verb} {names[other]}"
        )
        yield own, [f"{CHECKS}{found} {_rows(rows)}." for rows in nearest.tolist()]
