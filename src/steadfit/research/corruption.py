"""Synthetic noise on any data that steadfit reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import torch

from steadfit.data.cells import cell_text, object_array
from steadfit.data.examples import Examples
from steadfit.data.images import load_pixels
from steadfit.data.labels import match_labels
from steadfit.errors import InputError
from steadfit.noise import generators
from steadfit.pipeline.options import Options
from steadfit.pipeline.plan import make_plan
from steadfit.ranks import Ranks
from steadfit.training.scoring import scan
from steadfit.wording import listed

Kind = Literal["symmetric", "asymmetric", "pairflip", "instance"]
KINDS = get_args(Kind)
THUMBNAIL = 32, 32
WIDEST = 256  # wider features, such as n-grams, are projected down to this many


@dataclass(frozen=True)
class Noise:
    """`map` is for asymmetric noise: the names of the papers' maps, or FROM:TO pairs of class names."""

    kind: str
    rate: float
    map: tuple[str, ...] = ()
    inclusive: bool = False

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"There is no noise called {self.kind!r}; choose from {', '.join(KINDS)}.")
        if not 0 <= self.rate <= 1:
            raise InputError(f"The noise rate must be from 0 to 1, such as 0.4 for 40%, not {self.rate:g}.")
        if self.inclusive and self.kind != "symmetric":
            raise InputError(f"--inclusive is for symmetric noise, not {self.kind}; leave it out.")
        if self.map and self.kind != "asymmetric":
            raise InputError(f"--map is for asymmetric noise, not {self.kind}; leave it out.")
        remedy = f"give FROM:TO pairs of classes, or one of {', '.join(generators.MAPS)}"
        if self.kind == "asymmetric" and not self.map:
            raise InputError(f"Asymmetric noise needs a map (--map); {remedy}.")
        for entry in self.map:
            if entry not in generators.MAPS and ":" not in entry:
                raise InputError(f"There is no map called {entry!r}; {remedy}.")

    def applied(self, examples: Examples, classes: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
        """Returns a corrupted copy of `labels`, which are class numbers. A missing label, -1, stays missing."""
        known, count, corrupted = labels >= 0, len(classes), labels.copy()
        y = labels[known]
        if self.kind == "symmetric":
            y = generators.symmetric(y, self.rate, num_classes=count, inclusive=self.inclusive, seed=seed)
        elif self.kind == "asymmetric":
            y = generators.asymmetric(y, self.rate, class_map(self.map, classes), seed=seed)
        elif self.kind == "pairflip":
            y = generators.pairflip(y, self.rate, num_classes=count, seed=seed)
        else:
            x = _numbers(examples)
            y = generators.instance(y, self.rate, x if known.all() else x[known], num_classes=count, seed=seed)
        corrupted[known] = y
        return corrupted


def class_map(entries: Sequence[str], classes: np.ndarray) -> dict[int, int]:
    mapping: dict[int, int] = {}
    for entry in entries:
        for source, target in _named_map(entry, classes) if entry in generators.MAPS else [_pair(entry, classes)]:
            if mapping.setdefault(source, target) != target:
                raise InputError(f"The map sends the class {cell_text(classes[source])!r} to two classes; keep one.")
    return mapping


def _named_map(name: str, classes: np.ndarray) -> list[tuple[int, int]]:
    count = 100 if name.startswith("cifar100") else 10
    # CIFAR's class names sort in the order of their numbers; Fashion-MNIST's do not.
    is_numbered = list(map(cell_text, classes.tolist())) == list(map(str, range(count)))
    if not (is_numbered or (name.startswith("cifar") and len(classes) == count)):
        raise InputError(
            f"The map {name} is for the classes 0 to {count - 1}, and the data has {listed(classes.tolist())}; "
            "give FROM:TO pairs instead."
        )
    return list(generators.MAPS[name].items())


def _pair(entry: str, classes: np.ndarray) -> tuple[int, int]:
    # A class name may itself hold a colon.
    for cut in (i for i, letter in enumerate(entry) if letter == ":"):
        (source, target), unknown = match_labels(object_array([entry[:cut], entry[cut + 1 :]]), classes)
        if not unknown and min(source, target) >= 0 and source != target:
            return int(source), int(target)
    raise InputError(f"The map's pair {entry!r} must name two different classes of {listed(classes.tolist(), 20)}.")


def _numbers(examples: Examples) -> np.ndarray:
    """Returns what instance noise depends on: the stored pixels or numbers, or else features made offline."""
    column, *others = examples.inputs
    if not others and column.kind == "image":
        return load_pixels(column.values, THUMBNAIL, 3, column.levels)
    if not others and (column.kind == "pixels" or (column.kind == "vectors" and np.isfinite(column.values).all())):
        return column.values
    ranks = Ranks(torch.device("cpu"))
    inputs = make_plan(examples, Options(pretrained=False)).representation.fit_transform(examples, ranks)
    width = inputs.shape[0]
    projection = torch.randn(width, WIDEST, generator=torch.Generator().manual_seed(0)) if width > WIDEST else None
    return scan(
        inputs, torch.arange(len(inputs)), lambda x, _: x if projection is None else x @ projection, ranks
    ).numpy()
