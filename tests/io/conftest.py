import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def write(tmp_path):
    """Write text to a file, byte for byte."""

    def write(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.fixture
def pets(tmp_path):
    """A folder with three cats and three dogs, each a different picture."""
    random = np.random.default_rng(0)
    for name in ("cat/0.png", "cat/1.JPG", "cat/2.png", "dog/0.jpg", "dog/1.png", "dog/old/2.png"):
        path = tmp_path / "pets" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (40, 60, 3), dtype=np.uint8)).save(path)
    return tmp_path / "pets"
