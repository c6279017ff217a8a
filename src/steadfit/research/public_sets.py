"""The public data sets that the shipped recipes name: how to get each, and how large it is."""

from pathlib import Path
from typing import NamedTuple

from steadfit.research.cifar import HUMAN_FILES, HUMAN_LABELS


class Size(NamedTuple):
    rows: int
    shape: tuple[int, ...]
    classes: int


_GREY, _COLOUR = (28, 28), (32, 32, 3)
_SIZES = {
    "mnist": Size(60_000, _GREY, 10),
    "fashion-mnist": Size(60_000, _GREY, 10),
    "fashion10k-sym40": Size(10_000, _GREY, 10),
    "fashion10k-pair40": Size(10_000, _GREY, 10),
    "cifar10": Size(50_000, _COLOUR, 10),
    "cifar100": Size(50_000, _COLOUR, 100),
}
_IN_TORCHVISION = {"mnist": "MNIST", "fashion-mnist": "FashionMNIST", "cifar10": "CIFAR10", "cifar100": "CIFAR100"}
_PARTS_OF_FASHION = {"fashion10k-sym40": "symmetric", "fashion10k-pair40": "pairflip"}
_FROM_THEIR_MAKERS = {
    "food101": "Download it with torchvision.datasets.Food101",
    "webvision": "Download Google's resized images and the validation set from "
    "https://data.vision.ee.ethz.ch/cvl/webvision/download.html, and ILSVRC12's from https://www.image-net.org",
    "clothing1m": "Ask its authors for it, as https://github.com/Cysu/noisy_label describes",
}


def size_of(name: str) -> Size | None:
    return _SIZES.get(HUMAN_LABELS.get(name, (name,))[0])


def how_to_get(name: str, root: Path) -> str | None:
    """Returns what to do so that the set lies in `root`, or None if it is no public set."""
    if name in _IN_TORCHVISION:
        call = f"torchvision.datasets.{_IN_TORCHVISION[name]}({root.as_posix()!r}, download=True)"
        return f'Download it with: python -c "import torchvision; {call}"'
    if name in HUMAN_LABELS:
        images = HUMAN_LABELS[name][0]
        return (
            f"Copy data/{HUMAN_FILES[images]} there from https://github.com/UCSC-REAL/cifar-10-100n. "
            f"It also needs {images}. {how_to_get(images, root)}"
        )
    if name in _PARTS_OF_FASHION:
        return (
            f"Save 10,000 training images of Fashion-MNIST as x and y in an .npz, and its test set as "
            f"{root / name / 'test.npz'}. Then run: steadfit corrupt IMAGES.npz --noise {_PARTS_OF_FASHION[name]} "
            f"--rate 0.4 --out {root / name / 'train.npz'} --truth {root / name / 'truth.csv'}"
        )
    if name in _FROM_THEIR_MAKERS:
        return f"{_FROM_THEIR_MAKERS[name]}. List the images in {root / name}, as docs/research.md describes."
    return None
