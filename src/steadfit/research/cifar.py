"""The official files of CIFAR-10, CIFAR-100 and CIFAR-N. They are pickles, read here without running their code."""

import codecs
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from steadfit.errors import InputError

FOLDERS = {"cifar10": "cifar-10-batches-py", "cifar100": "cifar-100-python"}
# The test set is the last.
BATCHES = {"cifar10": [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"], "cifar100": ["train", "test"]}
HUMAN_FILES = {"cifar10": "CIFAR-10_human.pt", "cifar100": "CIFAR-100_human.pt"}
HUMAN_LABELS = {
    "cifar10n-aggregate": ("cifar10", "aggre_label"),
    "cifar10n-random1": ("cifar10", "random_label1"),
    "cifar10n-random2": ("cifar10", "random_label2"),
    "cifar10n-random3": ("cifar10", "random_label3"),
    "cifar10n-worst": ("cifar10", "worse_label"),
    "cifar100n": ("cifar100", "noisy_label"),
}

_new_array: Any = np.empty(0).__reduce__()[0]
_ALLOWED: dict[str, Any] = {
    "numpy.core.multiarray._reconstruct": _new_array,
    "numpy._core.multiarray._reconstruct": _new_array,
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "_codecs.encode": codecs.encode,
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}")
        return _ALLOWED[f"{module}.{name}"]


def read_batches(paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the N×32×32×3 pixels and the labels."""
    images, labels = [], []
    for path in paths:
        try:
            with path.open("rb") as file:
                batch = _ArraysOnly(file, encoding="latin1").load()
            y = np.array(batch["labels"] if "labels" in batch else batch["fine_labels"], np.int64)
            images.append(np.asarray(batch["data"], np.uint8).reshape(len(y), 3, 32, 32).transpose(0, 2, 3, 1))
            labels.append(y)
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise InputError(f"{path} is not a batch of CIFAR's Python version ({error}); fetch it again.") from error
    return np.ascontiguousarray(np.concatenate(images)), np.concatenate(labels)


def read_human_labels(path: Path, key: str, truth: np.ndarray) -> np.ndarray:
    integers = [type(np.dtype(code)) for code in np.typecodes["AllInteger"]]
    try:
        with torch.serialization.safe_globals([*((known, name) for name, known in _ALLOWED.items()), *integers]):
            stored = torch.load(path, weights_only=True)
        clean, given = (np.asarray(stored[name], np.int64) for name in ("clean_label", key))
    except Exception as error:
        raise InputError(f"{path} is not CIFAR-N's file of plain arrays with {key}; fetch it again.") from error
    if not np.array_equal(clean, truth) or given.shape != truth.shape:
        raise InputError(f"The labels in {path} belong to other images, or another order; use CIFAR's own batches.")
    return given
