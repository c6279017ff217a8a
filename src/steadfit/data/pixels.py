"""Images from files or arrays, at one size and one scale."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.data.augment import lighting_of
from steadfit.data.batches import Pixels
from steadfit.data.examples import Column, Levels
from steadfit.data.images import load_pixels, survey_images, whole_white
from steadfit.data.stores import Computed, decoded_images

SAMPLE_VALUES = 8_000_000
GREY = (0.299, 0.587, 0.114)


def native_shape(column: Column) -> tuple[int, int, int]:
    """Return height, width and channels. For files, they are the typical ones."""
    return survey_images(column.values) if column.kind == "image" else column.values.shape[1:]


def fitted_within(shape: tuple[int, int, int], longest: int) -> tuple[int, int, int]:
    shrink = min(1.0, longest / max(shape[:2]))
    return max(1, round(shape[0] * shrink)), max(1, round(shape[1] * shrink)), shape[2]


@dataclass(frozen=True)
class PixelFormat:
    """`mean` and `std` are on a scale on which white is 1. `white` is for float arrays, and `levels` for files."""

    height: int
    width: int
    channels: int
    mean: list[float]
    std: list[float]
    white: float | None = None
    levels: Levels | None = None

    @classmethod
    def fit(
        cls,
        column: Column,
        shape: tuple[int, int, int],
        mean: list[float] | None = None,
        std: list[float] | None = None,
    ) -> Self:
        """Choose the format for a column, and measure `mean` and `std` unless they are given."""
        white = _white(column.values) if column.kind == "pixels" and column.values.dtype != np.uint8 else None
        fitted = cls(*shape, mean or [0.0] * shape[2], std or [1.0] * shape[2], white, column.levels)
        if mean is not None:
            return fitted
        sample = fitted.inputs(replace(column, values=column.values[_sample(len(column.values), int(np.prod(shape)))]))
        spread, centre = torch.std_mean(sample.take(torch.arange(len(sample))).double(), dim=(0, 2, 3), correction=0)
        return replace(fitted, mean=centre.tolist(), std=torch.where(spread > 1e-6, spread, 1).tolist())

    def inputs(self, column: Column, *, read_once: bool = False) -> Pixels:
        """With `read_once`, files are decoded as they are asked for, and not kept."""
        values, shape = column.values, (len(column.values), self.height, self.width, self.channels)
        white, store = 255.0, values
        if column.kind == "image":
            keep, size = Computed if read_once else decoded_images, (self.height, self.width)
            store = keep(shape, lambda rows: load_pixels(values[rows], size, self.channels, self.levels))
        else:
            white = 255.0 if values.dtype == np.uint8 else self.white or _white(values)
            if values.shape != shape:
                store = Computed(shape, lambda rows: self._reshaped(values[rows]))
        return Pixels(store, [white * mean for mean in self.mean], [white * std for std in self.std])

    def _reshaped(self, images: np.ndarray) -> np.ndarray:
        pixels = torch.tensor(images, dtype=torch.float32)
        if pixels.shape[3] != self.channels:
            colour = pixels[..., :3] if pixels.shape[3] >= 3 else pixels[..., :1].expand(-1, -1, -1, 3)
            pixels = (
                colour
                if self.channels == 3
                else (colour @ torch.tensor(GREY))[..., None].expand(-1, -1, -1, self.channels)
            )
        resized = F.interpolate(pixels.permute(0, 3, 1, 2), (self.height, self.width), mode="bicubic", antialias=True)
        return resized.permute(0, 2, 3, 1).numpy()

    def state(self) -> dict[str, Any]:
        return asdict(self)


def _sample(rows: int, values_per_row: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[: max(32, min(4000, SAMPLE_VALUES // values_per_row))])


def _white(images: np.ndarray) -> float:
    sample = images[_sample(len(images), images[0].size)]
    return whole_white(sample.max()) if sample.min() >= 0 and sample.max() > 16 else 1.0


def _labelled_sample(pixels: Pixels, labels: np.ndarray) -> tuple[Tensor, np.ndarray]:
    labelled = np.flatnonzero(labels >= 0)
    rows = labelled[_sample(len(labelled), int(np.prod(pixels.shape)))]
    return pixels.take(torch.tensor(rows)).cpu(), labels[rows]


def mirroring_keeps_classes(pixels: Pixels, labels: np.ndarray) -> bool:
    """Whether each class's mean image resembles its mirror image, as photographs' do and letters' do not.

    The means come from two separate halves of a sample, so that what they share by chance does not count.
    """
    images, given = _labelled_sample(pixels, labels)
    images, classes = F.adaptive_avg_pool2d(images, 8), torch.tensor(given)
    images = images - images.mean(0)
    first, second = (
        images.new_zeros(int(labels.max()) + 1, *images.shape[1:]).index_add_(0, classes[half::2], images[half::2])
        for half in (0, 1)
    )
    return bool((first * second.flip(3)).sum() > 0.9 * (first * second).sum() > 0)


def harmless_relighting(pixels: Pixels, labels: np.ndarray) -> Tensor:
    """How far contrast, brightness and colour may change: by about a third of how much they vary within a class.

    That is read from the closest quarter of pairs with one label, which wrong labels hardly reach. So where the
    lighting tells the classes apart, it stays nearly as it is.
    """
    images, given = _labelled_sample(pixels, labels)
    lighting = lighting_of(images)
    order = np.lexsort((np.random.default_rng(0).permutation(len(given)), given))
    differences = lighting[order].diff(dim=0).abs()[np.diff(given[order]) == 0]
    return 1.35 * differences.quantile(0.25, dim=0) if len(differences) else torch.zeros(lighting.shape[1])
