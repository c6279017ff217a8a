"""Decoding image files."""

import io
import os
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from steadfit.data import limits
from steadfit.data.examples import Levels
from steadfit.errors import InputError

_SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|jp2|png|bmp|gif|tiff?|webp|avif|heic|he?if|p[pgb]m)$", re.IGNORECASE)
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, IndexError, RuntimeError, struct.error)
_HEIF_OPENING = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1)", re.DOTALL)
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


def open_image(path: Source, at_least: tuple[int, int] | None = None, levels: Levels | None = None) -> Image.Image:
    """Return the picture in RGB as a person sees it. With `at_least`, a JPEG may be decoded at a smaller size."""
    if isinstance(path, Image.Image):
        return _as_seen(path, levels)
    with _opened(path) as image:
        if at_least:
            # The longer side serves for both, since the picture may yet be turned.
            image.draft(None, (max(at_least), max(at_least)))
        return _as_seen(image, levels)


def load_pixels(images: Sources, size: tuple[int, int], channels: int, levels: Levels | None = None) -> np.ndarray:
    """Return images as one N×H×W×C uint8 array. `size` is (height, width), and `channels` is 1 or 3."""
    height, width = size

    def load(source: Source) -> np.ndarray:
        image = open_image(source, size, levels)
        image = (image.convert("L") if channels == 1 else image).resize((width, height), Image.Resampling.BICUBIC)
        return np.asarray(image).reshape(height, width, channels)

    pixels = np.empty((len(images), height, width, channels), dtype=np.uint8)
    for position, picture in enumerate(_in_threads(load, images)):
        pixels[position] = picture
    return pixels


def survey_images(paths: Sources) -> tuple[int, int, int]:
    """Return the median height and width of a fixed sample, and 1 channel if all of it is grey, else 3."""

    def measure(source: Source) -> tuple[int, int, bool]:
        image = open_image(source)
        colours = np.asarray(image.resize((32, 32), Image.Resampling.NEAREST))
        return image.height, image.width, bool(np.ptp(colours, axis=2).max() <= 2)

    chosen = np.random.default_rng(0).permutation(len(paths))[:_SURVEYED]
    heights, widths, grey = zip(*_in_threads(measure, [paths[i] for i in chosen]), strict=True)
    return int(np.median(heights)), int(np.median(widths)), 1 if all(grey) else 3


def inspect_images(paths: Sources) -> tuple[dict[int, str], Levels | None]:
    """Return the fault of each unreadable image by its position, and the black and white of the deep ones."""
    found = list(_in_threads(_inspected, paths))
    faults = {position: each for position, each in enumerate(found) if isinstance(each, str)}
    return faults, _widest(each for each in found if not isinstance(each, str))


def levels_of(images: Iterable[Image.Image]) -> Levels | None:
    return _widest(map(_own_levels, images))


def _widest(levels: Iterable[Levels | None]) -> Levels | None:
    deep = [each for each in levels if each]
    if not deep:
        return None
    black, white = min(each[0] for each in deep), max(each[1] for each in deep)
    # Fractions have their white at 1, unless they stay far below it.
    return [black, 1.0 if 1 / 4 < white < 1 or white <= black else white]


def _own_levels(image: Image.Image) -> Levels | None:
    """Return black and white, or None for 8 bits. For whole numbers, white is the top of their bits, such as 4095."""
    if not _is_deep(image):
        return None
    values = np.asarray(image)
    values = values[np.isfinite(values) & (values > -9999)]  # maps mark their gaps with -9999 or less
    darkest, brightest = float(values.min(initial=0)), float(values.max(initial=0))
    return [darkest, brightest if image.mode == "F" else whole_white(brightest)]


def whole_white(brightest: float) -> float:
    return 2.0 ** max(8, int(brightest).bit_length()) - 1


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _inspected(path: str | bytes) -> str | Levels | None:
    """Return the image's fault, or else its levels."""
    if not path:
        return "no path is given"
    try:
        with _opened(path) as image:
            if _is_deep(image):
                return _own_levels(image)
            if image.format == "PNG":
                image.verify()  # its checksums are quicker than decoding
            else:
                image.draft(None, (1, 1))
                image.load()
    except UnreadableImage as error:
        return error.reason
    return None


def _load_heif_plugin(path: object) -> None:
    try:
        from pillow_heif import register_heif_opener
    except ImportError as error:
        raise InputError(
            f"The image {image_name(path)} is HEIC, which needs the extra heic; "
            "run pip install pillow-heif, or convert such images to JPEG."
        ) from error
    register_heif_opener()


@contextmanager
def _opened(path: str | Path | bytes) -> Iterator[Image.Image]:
    try:
        with io.BytesIO(path) if isinstance(path, bytes) else Path(path).open("rb") as file:
            opening = file.read(32)
            if _HEIF_OPENING.match(opening) and b"avi" not in opening:  # Pillow reads AVIF, in the same container
                _load_heif_plugin(path)
        with Image.open(io.BytesIO(path) if isinstance(path, bytes) else path) as image:
            if image.format == "EPS":  # Pillow would run it through Ghostscript
                raise UnidentifiedImageError
            if image.width * image.height > limits.MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        fault = f"has more than {limits.MAX_IMAGE_PIXELS:,} pixels, the limit"
        raise InputError(f"The image {image_name(path)} {fault}; shrink or remove it.") from error
    except FileNotFoundError as error:
        raise UnreadableImage(path, "the file is missing") from error
    except PermissionError as error:
        raise UnreadableImage(path, "permission is denied") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(path, "not a known image format") from error
    except _DECODING_ERRORS as error:
        raise UnreadableImage(path, "truncated or damaged") from error


def _as_seen(image: Image.Image, levels: Levels | None) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if _is_deep(image):
        # Pillow's own conversion clips deep images at 255, which leaves them white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        brightest = values.max()
        usual = 65535 if image.mode.startswith("I;16") or brightest > 255 else 255 if brightest > 1 else 1
        black, white = levels or (0, usual)
        image = Image.fromarray(np.rint((values.clip(black, white) - black) / (white - black) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _in_threads(work: Callable[[Any], Result], items: Sources) -> Iterator[Result]:
    """Yield results in order, a block at a time, so that pending work takes little memory."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(items), _BLOCK):
            yield from pool.map(work, items[start : start + _BLOCK])
