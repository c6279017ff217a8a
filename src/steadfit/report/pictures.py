"""A row's image, from a file or an array, ready for a page."""

import base64
import io

import numpy as np
from PIL import Image

from steadfit.data.examples import Column
from steadfit.data.images import UnreadableImage, open_image

LARGEST_LOSSLESS = 64  # pixels on a side
SURVEYED = 64


def picture_of(column: Column, position: int, side: int) -> Image.Image | None:
    """Returns the picture, at most `side` pixels long, or None if its file can no longer be read."""
    try:
        if column.kind == "image":
            image = open_image(column.values[position], (side, side), column.levels)
        else:
            image = _from_array(column, position)
    except UnreadableImage:
        return None
    image.thumbnail((side, side))
    return image


def data_url(image: Image.Image) -> str:
    kind, buffer = "png" if max(image.size) <= LARGEST_LOSSLESS else "jpeg", io.BytesIO()
    image.info = {}  # a colour profile or a comment can outweigh the pixels
    image.save(buffer, kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _from_array(column: Column, position: int) -> Image.Image:
    pixels = np.nan_to_num(np.asarray(column.values[position], dtype=np.float32))
    if column.kind == "tensor" and pixels.shape[0] in (1, 3):
        pixels = pixels.transpose(1, 2, 0)
    # Arrays come on any scale. Other rows help to set it, so that a dark image stays dark.
    others = np.nan_to_num(column.values[:: max(1, len(column.values) // SURVEYED)])
    low, high = min(0.0, float(others.min()), pixels.min()), max(float(others.max()), pixels.max())
    levels = np.rint(255 * (pixels - low) / (high - low or 1)).astype(np.uint8)
    return Image.fromarray(levels[..., :3] if levels.shape[2] >= 3 else levels[..., 0])
