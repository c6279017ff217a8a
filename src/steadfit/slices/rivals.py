"""What the search has found, as accounts that checks can test."""

import numpy as np

from steadfit.label_model.rivals import Rival
from steadfit.slices.candidates import Partition, Slice, one_for_each_column
from steadfit.slices.examination import Odd
from steadfit.wording import listed


def rivals_of(
    found: list[Odd], compared: set[Slice], partitions: list[Partition], classes: np.ndarray
) -> tuple[Rival, ...]:
    """Returns one for each odd slice, and for the other values of every source. A noisy slice's column is a source."""
    rivals = [
        Rival(
            "noisy" if odd.is_noisy else "question",
            odd.rows,
            odd.expected.classes,
            odd.posterior,
            column=odd.slice.column,
            value=odd.slice.value,
            odd=what_is_odd(odd, classes),
            rate_range=odd.mistakes.rate_range,
            is_scatter=odd.is_scatter,
        )
        for odd in found
    ]
    with_noisy = [each for each in partitions if any(odd.is_noisy and odd.slice in each.slices for odd in found)]
    sources = {each.column: each for each in [*one_for_each_column(partitions), *with_noisy[::-1]]}
    for partition in sources.values():
        if partition.is_source or partition in with_noisy:
            rivals += [
                Rival("source", each.rows, column=each.column, value=each.value, is_compared=each in compared)
                for each in partition.slices
                if not any(each is odd.slice for odd in found)
            ]
    return tuple(rivals)


def what_is_odd(odd: Odd, classes: np.ndarray) -> str:
    rows, count = odd.expected, len(classes)
    if odd.mistakes.kind == "even":
        return "Its labels often differ from those of similar rows elsewhere, even where the class is easy to tell."
    if odd.mistakes.kind == "pairs":
        cells = rows.classes * count + rows.labels[:, None]
        mistaken = odd.posterior * ~rows.is_label
        true, given = (
            listed([classes[each]]) for each in divmod(np.bincount(cells.ravel(), mistaken.ravel()).argmax(), count)
        )
        return f"Rows that would be labelled {true} elsewhere are often labelled {given} here."
    at, total = np.abs(rows.excess).argmax() if count > 2 else rows.excess.argmax(), rows.weights.sum()
    seen, expected = (rows.counted(each)[at] / total for each in (rows.is_label, rows.chances))
    return f"{seen:.0%} of its labels are {listed([classes[at]])}, where similar rows elsewhere have {expected:.0%}."
