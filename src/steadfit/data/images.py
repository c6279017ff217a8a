"""Decoding image files."""

import io
import os
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from steadfit.data import limits
from steadfit.errors import InputError

_SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|jp2|png|bmp|gif|tiff?|webp|avif|heic|he?if|p[pgb]m)$", re.IGNORECASE)
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, IndexError, RuntimeError, struct.error)
_SURVEYED = 64
_BLOCK = 1024

Source = str | Path | bytes | Image.Image
Sources = Sequence[Any] | np.ndarray
Result = TypeVar("Result")


class UnreadableImage(InputError):
    def __init__(self, path: object, reason: str) -> None:
        super().__init__(f"The image {image_name(path)} cannot be read ({reason}); restore or remove it.")
        self.reason = reason


def has_image_suffix(name: str) -> bool:
    return _SUFFIX.search(name[-5:]) is not None


def image_name(source: object) -> str:
    return "in a cell" if isinstance(source, bytes) else str(source)


def is_image(contents: bytes) -> bool:
    try:
        with _opened(contents):
            return True
    except UnreadableImage:
        return False


def open_image(path: Source, at_least: tuple[int, int] | None = None) -> Image.Image:
    """The picture in RGB as a person sees it. With `at_least`, a JPEG may be decoded at a fraction of its size."""
    if isinstance(path, Image.Image):
        return _as_seen(path)
    with _opened(path) as image:
        if at_least:
            # The longer side serves for both, since the picture may yet be turned.
            image.draft(None, (max(at_least), max(at_least)))
        return _as_seen(image)


def load_pixels(images: Sources, size: tuple[int, int], channels: int) -> np.ndarray:
    """Images as one N×H×W×C uint8 array. `size` is (height, width), and `channels` is 1 or 3."""
    height, width = size

    def load(source: Source) -> np.ndarray:
        image = open_image(source, size)
        image = (image.convert("L") if channels == 1 else image).resize((width, height), Image.Resampling.BICUBIC)
        return np.asarray(image).reshape(height, width, channels)

    pixels = np.empty((len(images), height, width, channels), dtype=np.uint8)
    for position, picture in enumerate(_in_threads(load, images)):
        pixels[position] = picture
    return pixels


def survey_images(paths: Sources) -> tuple[int, int, int]:
    """The median height and width of a fixed sample, and 1 channel if all of it is grey, else 3."""

    def measure(source: Source) -> tuple[int, int, bool]:
        image = open_image(source)
        colours = np.asarray(image.resize((32, 32), Image.Resampling.NEAREST))
        return image.height, image.width, bool(np.ptp(colours, axis=2).max() <= 2)

    chosen = np.random.default_rng(0).permutation(len(paths))[:_SURVEYED]
    heights, widths, grey = zip(*_in_threads(measure, [paths[i] for i in chosen]), strict=True)
    return int(np.median(heights)), int(np.median(widths)), 1 if all(grey) else 3


def find_faults(paths: Sources) -> dict[int, str]:
    """Why each unreadable image is so, by its position."""
    return {position: fault for position, fault in enumerate(_in_threads(_fault, paths)) if fault}


def _fault(path: str | bytes) -> str | None:
    if not path:
        return "no path is given"
    try:
        with _opened(path) as image:
            if image.format == "PNG":
                image.verify()  # its checksums are quicker than decoding
            else:
                image.draft(None, (1, 1))
                image.load()
    except UnreadableImage as error:
        return error.reason
    return None


@cache
def _register_heif() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener()


@contextmanager
def _opened(path: str | Path | bytes) -> Iterator[Image.Image]:
    _register_heif()
    try:
        with Image.open(io.BytesIO(path) if isinstance(path, bytes) else path) as image:
            if image.format == "EPS":  # Pillow would run it through Ghostscript
                raise UnidentifiedImageError
            limits.check_image_size(image_name(path), image.width * image.height)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        limits.check_image_size(image_name(path), limits.MAX_IMAGE_PIXELS + 1)
    except FileNotFoundError as error:
        raise UnreadableImage(path, "the file is missing") from error
    except PermissionError as error:
        raise UnreadableImage(path, "permission is denied") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(path, "not a known image format") from error
    except _DECODING_ERRORS as error:
        raise UnreadableImage(path, "truncated or damaged") from error


def _as_seen(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips deep images at 255, which leaves them white.
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
        brightest = levels.max()
        white = 65535 if image.mode.startswith("I;16") or brightest > 255 else 255 if brightest > 1 else 1
        image = Image.fromarray(np.rint(np.clip(levels / white, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _in_threads(work: Callable[[Any], Result], items: Sources) -> Iterator[Result]:
    """Results in order, a block at a time, so that pending work takes little memory."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(items), _BLOCK):
            yield from pool.map(work, items[start : start + _BLOCK])
