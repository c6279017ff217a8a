"""What a fit believed of each row, kept so that answers can be learned without training again."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from steadfit.label_model.rivals import Rival

CHUNK = 8192

Change = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Beliefs:
    """The arrays are N×k: each row's candidates, and their probabilities of being its true class."""

    classes: np.ndarray
    prior: np.ndarray  # from the inputs alone, out of fold and without checks
    posterior: np.ndarray  # from those and the given label
    predicted: np.ndarray  # by the fitted model, out of fold; it differs from the prior once that has learned checks
    num_classes: int
    rivals: tuple[Rival, ...] = ()
    compared: bool = False  # whether the labels of slices were compared

    @classmethod
    def of_suggestions(
        cls, given: np.ndarray, suggested: np.ndarray, p_suggested: np.ndarray, p_wrong: np.ndarray, num_classes: int
    ) -> Self:
        """As much as labels.csv tells, for a RUN that stored no more. The other classes share what is left."""
        width, rows = min(num_classes, 32), np.arange(len(given))
        classes = (suggested[:, None] + np.arange(width)) % num_classes
        classes[:, -1] = np.where((classes == given[:, None]).any(1) | (given < 0), classes[:, -1], given)
        is_given = classes == given[:, None]
        is_named = is_given | (np.arange(width) == 0)
        posterior = (is_given * (1 - p_wrong[:, None])).astype(np.float32)
        posterior[rows, 0] = p_suggested
        left = (1 - posterior.sum(1, keepdims=True)).clip(0) / (~is_named).sum(1, keepdims=True).clip(1)
        posterior = normalised(np.where(is_named, posterior, left))
        return cls(classes, posterior, posterior, posterior, num_classes)

    def __len__(self) -> int:
        return len(self.classes)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        """Without the rivals, whose rows would have to be numbered anew."""
        return replace(self._changed(self.classes[rows], lambda each: each[rows]), rivals=())

    @property
    def log_posterior(self) -> np.ndarray:
        return np.log(self.posterior.clip(1e-37))  # near the least that float32 holds

    def likeliest(self, posterior: np.ndarray) -> np.ndarray:
        """Returns a number for each row's likeliest label under this posterior, by which two can be compared."""
        return np.take_along_axis(self.classes, posterior.argmax(1)[:, None], 1)[:, 0]

    def share_wrong(self, labels: np.ndarray) -> float:
        """Returns the expected share of wrong ones among these labels, with -1 for none."""
        return float((self.posterior * (self.classes != labels[:, None]))[labels >= 0].sum(1).mean())

    def compact(self) -> Self:
        """Returns them as they are stored, in a third of the room."""
        whole = np.uint8 if self.num_classes <= 256 else np.int32
        return self._retyped(lambda each: each.astype(whole, order="C"), lambda each: each.astype("f2", order="C"))

    def widened(self) -> Self:
        return self._retyped(lambda each: each.astype(np.int64), normalised)

    def _retyped(self, classes: Change, chances: Change) -> Self:
        rivals = (
            replace(r, classes=classes(r.classes), probabilities=chances(r.probabilities), combined=chances(r.combined))
            for r in self.rivals
        )
        return replace(self._changed(classes(self.classes), chances), rivals=tuple(rivals))

    def among(self, classes: np.ndarray) -> Self:
        """Returns the same beliefs about other candidates."""
        return self._changed(classes, lambda each: moved_to(classes, self.classes, each))

    def _changed(self, classes: np.ndarray, change: Change) -> Self:
        chances = {name: change(getattr(self, name)) for name in ("prior", "posterior", "predicted")}
        return replace(self, classes=classes, **chances)  # type: ignore[arg-type]

    def including(self, positions: np.ndarray, labels: np.ndarray, given: np.ndarray) -> Self:
        """Returns them with these classes among these rows' candidates, if need be for the least likely one."""
        is_absent = ~(self.classes[positions] == labels[:, None]).any(1)
        if not is_absent.any():
            return self
        at, classes = positions[is_absent], self.classes.copy()
        classes[at, (self.posterior[at] + (classes[at] == given[at, None])).argmin(1)] = labels[is_absent]
        return replace(self, classes=classes)

    def dense(self, values: np.ndarray) -> np.ndarray:
        """Returns N×K, from values of the candidates."""
        dense = np.zeros((len(self), self.num_classes), values.dtype)
        np.put_along_axis(dense, self.classes, values, 1)
        return dense


def normalised(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float32) + np.float32(1e-20)
    return values / values.sum(1, keepdims=True)


def chunks(count: int) -> list[slice]:
    return [slice(start, start + CHUNK) for start in range(0, count, CHUNK)]


def moved_to(classes: np.ndarray, old_classes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Returns the probabilities of `classes`, from those of `old_classes`."""
    if np.array_equal(classes, old_classes):
        return probabilities
    parts = [
        np.einsum("nij,nj->ni", classes[rows, :, None] == old_classes[rows, None], probabilities[rows])
        for rows in chunks(len(classes))
    ]
    return normalised(np.concatenate(parts))
