"""Accounts of some rows' true classes that the labels can neither prove nor refute. Only checks decide."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

Kind = Literal["names", "noisy", "question", "source"]
ARRAYS = ("classes", "probabilities", "combined")  # n×k each, or empty


@dataclass(frozen=True)
class Rival:
    """What the true classes of `rows` would be if the posterior were mistaken about them. By `kind`:

    - names: what the names of the classes say of all texts.
    - noisy: a slice that has confusions of its own. Its rival account is that its labels are as good as the others.
    - question: a slice whose labels differ from what is expected. Its rival account is that these are mistakes.
    - source: any other value of a source. It has no arrays, for its account is what the inputs alone say.
    """

    kind: Kind
    rows: np.ndarray  # positions, in order
    classes: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    probabilities: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    # Of the names: what they and the labels say together.
    combined: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    column: str = ""
    value: str = ""
    odd: str = ""  # what is odd about the slice
    rate_range: tuple[float, float] | None = None  # of its wrong labels, if it has confusions of its own
    is_scatter: bool = False  # whether a question's labels look more like scattered mistakes than like a real effect
    is_compared: bool = True  # False for a source that the search could not compare with the others
    chance: float = 0.0  # that it is right, by the checks
    is_open: bool = True  # whether the queue has yet to ask about it

    @property
    def likeliest(self) -> np.ndarray:
        return np.take_along_axis(self.classes, self.probabilities.argmax(1)[:, None], 1)[:, 0]

    def among(self, rows: np.ndarray) -> Self:
        """Returns it for these rows alone, which are numbered anew."""
        kept = np.flatnonzero(np.isin(rows, self.rows))
        at = np.searchsorted(self.rows, rows[kept])
        arrays = {name: each[at] for name in ARRAYS if (each := getattr(self, name)).size}
        return replace(self, rows=kept, **arrays)
