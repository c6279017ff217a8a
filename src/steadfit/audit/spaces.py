"""Rows as points, so that rows which are alike lie close together."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from steadfit.audit.cells import SURVEYED, steps_between_values
from steadfit.data.batches import Inputs
from steadfit.data.examples import Column, Examples
from steadfit.errors import DataWarning
from steadfit.features.blocks import TABULAR, Block, Features
from steadfit.ranks import Ranks

# Wider rows are projected at random, which keeps their distances; the more rows, the further.
WIDEST, NARROWEST, MOST_NUMBERS = 512, 64, 2**27
FEWEST_PERCEPTUAL = 100  # entries of a vector
UNEVEN = 10  # an embedding's largest entries, over its usual ones
HUGE = 1e15  # whose squares still add up in float32
COLOUR = 0.3  # the weight of a thumbnail's hues, beside its shades
BLOCK = 2**21  # numbers


class Points(NamedTuple):
    coordinates: np.ndarray
    lengths: np.ndarray | None  # where rows are compared by angle, and the coordinates are their directions
    are_thumbnails: bool = False

    def taken(self, rows: np.ndarray) -> "Points":
        if len(rows) == len(self.coordinates):
            return self
        return Points(self.coordinates[rows], None if self.lengths is None else self.lengths[rows], self.are_thumbnails)


def spaces_of(sets: Sequence[Examples], features: Sequence[Inputs] | None) -> list[list[Points]]:
    """In each space, the points of each set. The first space says most about what a row means.

    `features` are each set's frozen ones, if there are any.
    """
    first = sets[0]
    width = max(NARROWEST, min(WIDEST, MOST_NUMBERS // len(first)))
    if _is_on_one_scale(first):  # an encoder's own angles are those that it was trained for
        features = [Inputs(examples.inputs[0].values) for examples in sets]
    spaces = []
    if features or not is_image(first):
        features = features or _plain_features(sets)
        spaces.append([_points(inputs, width, by_angle=is_perceptual(first)) for inputs in features])
    if is_image(first):  # an encoder sees through cropping and mirroring, but is thrown by blur, unlike thumbnails
        thumbnail = Block.of(first.inputs[0], None).pixel_format
        assert thumbnail is not None
        images = (thumbnail.inputs(examples.inputs[0], read_once=True) for examples in sets)
        spaces.append([_points(each, width // 2, by_angle=True, are_thumbnails=True) for each in images])
    return spaces


def is_image(examples: Examples) -> bool:
    return len(examples.inputs) == len(examples.of_kind("image", "pixels")) == 1


def _is_on_one_scale(examples: Examples) -> bool:
    """Whether the rows are an embedding, rather than many measurements in units of their own."""
    column, *others = examples.inputs
    if others or not _is_embedding(column) or sparse.issparse(column.values) or not column.values.dtype.isnative:
        return False
    sample = np.asarray(column.values[:: -(-len(examples) // SURVEYED)], np.float64)
    with np.errstate(all="ignore"):
        return bool(1e-6 < np.sqrt((sample**2).mean(0)).max() < min(1e6, UNEVEN * np.median(sample.std(0))))


def is_perceptual(examples: Examples) -> bool:
    """Whether the rows are pictures or texts, or vectors that were probably made from such."""
    return all(column.kind not in TABULAR or _is_embedding(column) for column in examples.inputs)


def _is_embedding(column: Column) -> bool:
    """As opposed to a table's few columns, or its many one-hot ones."""
    if column.kind != "vectors" or (width := column.values.shape[1]) < FEWEST_PERCEPTUAL:
        return False
    # Constant columns do not count.
    return width > WIDEST or bool(((steps_between_values(column) > 0).sum(0) > 1).sum() >= FEWEST_PERCEPTUAL)


def _plain_features(sets: Sequence[Examples]) -> list[Inputs]:
    """Those that need no encoder."""
    first, *others = (replace(each, inputs=tuple(map(_flat, each.inputs))) for each in sets)
    blocks = [Block.of(column, None) for column in first.of_kind("text", "image", "pixels")]
    if tabular := first.of_kind(*TABULAR):
        blocks.append(Block([column.name for column in tabular]))
    features, ranks = Features(blocks), Ranks(torch.device("cpu"))
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # no model learns from these
        return [features.fit_transform(first, ranks), *(features.transform(each, ranks) for each in others)]


def _flat(column: Column) -> Column:
    values = column.values
    if column.kind == "tensor":
        return Column(column.name, "vectors", values.reshape(len(values), -1))
    if column.kind == "tokens":
        rows, places = np.nonzero(values >= 0)
        counts = sparse.csr_matrix((np.ones(len(rows)), (rows, values[rows, places] % 2**16)), (len(values), 2**16))
        return Column(column.name, "vectors", counts.sqrt())
    return column


def _points(inputs: Inputs, width: int, *, by_angle: bool, are_thumbnails: bool = False) -> Points:
    size, random = math.prod(inputs.shape), np.random.default_rng(0)
    if size <= width and isinstance(inputs.store, torch.Tensor) and not by_angle:
        return Points(inputs.store.float().flatten(1).numpy(), None)
    # A count sketch: each entry is added to, or taken from, one coordinate.
    signs, places = random.choice(np.array([-1, 1], np.float32), size), random.permutation(size) % width
    sketch = sparse.csr_matrix((signs, (np.arange(size), places))) if size > width else sparse.eye(size, format="csr")
    points = np.empty((len(inputs), min(size, width)), np.float32)
    for rows in torch.arange(len(inputs)).split(max(1, BLOCK // (width if inputs.is_sparse else size))):
        if inputs.is_sparse:
            block = (inputs.store[rows.numpy()] @ sketch).toarray()
        else:
            taken = inputs.take(rows)
            block = (_contrasts(taken) if are_thumbnails else taken).flatten(1).float().numpy()
            block = np.nan_to_num(block @ sketch if size > width else block, posinf=0, neginf=0)
        points[rows.numpy()] = block.clip(-HUGE, HUGE)
    if not by_angle:
        return Points(points, None)
    lengths = np.sqrt(np.einsum("ij,ij->i", points, points))
    return Points(np.divide(points, lengths[:, None].clip(1e-12), out=points), lengths, are_thumbnails)


def _contrasts(images: torch.Tensor) -> torch.Tensor:
    """Without their brightness, or all pictures of an empty sky would be alike."""
    shades = images.mean(1, keepdim=True)
    return shades - shades.mean((2, 3), keepdim=True) + COLOUR * (images - shades)
