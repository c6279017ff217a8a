"""`PixelFormat` as a graph: images of any size in, and a network's inputs out."""

import json

import numpy as np
import PIL

from steadfit.data.examples import Kind
from steadfit.data.pixels import PixelFormat
from steadfit.onnx_export.graph import Graph, Value


def standardised_pixels(graph: Graph, name: str, kind: Kind, form: PixelFormat, is_encoded: bool) -> Value:
    """From N×H×W×C to N×C×H×W. For an encoder, arrays may be grey or have an alpha channel, as in training."""
    converts = is_encoded and kind == "pixels"
    pixels = graph.input(name, np.float32, "height", "width", "channels" if converts else form.channels)
    if form.levels:  # only the caller can tell which files have more than 8 bits, so the graph cannot apply these
        graph.note(f"{pixels.name}.levels", json.dumps(list(form.levels)))
    pixels = pixels.op("Transpose", perm=[0, 3, 1, 2])
    if converts:
        is_grey = pixels.op("Shape", start=1, end=2) < 3
        pixels = pixels.op("Gather", is_grey.where([0, 0, 0], [0, 1, 2]), axis=1)
    size = np.array([form.height, form.width])
    pixels = _as_pillow_resizes(pixels, size) if kind == "image" else _resized(pixels, size)
    white = form.white or 255.0
    graph.note("white", f"{white:g}")
    mean, std = ((white * np.array(each)).astype(np.float32)[:, None, None] for each in (form.mean, form.std))
    return (pixels - mean) / std


def _as_pillow_resizes(pixels: Value, size: np.ndarray) -> Value:
    """One side after the other, rounding to bytes each time."""
    given = pixels.op("Shape", start=2)
    is_first: Value | list[bool] = [False, True]
    if int(PIL.__version__.split(".")[0]) >= 13:  # the height goes first if it shrinks much more than the width
        rows, columns = ((given - size).op("Gather", side) for side in (0, 1))
        is_first = ((columns * 2).op("Max", 0) < rows).op("Xor", is_first)
    for step in (pixels.graph.op("Where", is_first, size, given), size):
        pixels = _resized(pixels, step).op("Round").op("Clip", np.float32(0), np.float32(255))
    return pixels


def _resized(pixels: Value, size: Value | np.ndarray) -> Value:
    sizes = pixels.op("Shape", end=2).op("Concat", size, axis=0)
    return pixels.op("Resize", None, None, sizes, mode="cubic", cubic_coeff_a=-0.5, antialias=1, exclude_outside=1)
