"""LightGBM's trees as a module, so that they are stored and run like any other model. They are text, and no pickle."""

import re
import sys
import zlib
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

FEW_ROWS = 64  # for which NumPy is done before LightGBM, which brings scikit-learn, has been imported


class Nodes(NamedTuple):
    """All trees' nodes in one table, as in `Forest`. A leaf is its own child."""

    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    branches: np.ndarray
    values: np.ndarray

    @classmethod
    def parse(cls, text: str) -> Self:
        """Of LightGBM's text, for features without gaps or categories. It numbers leaves from -1 downwards."""

        def field(name: str, dtype: type) -> np.ndarray:
            return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), dtype)

        splits = field("num_leaves", int) - 1
        sizes = 2 * splits + 1
        roots, trees = sizes.cumsum() - sizes, np.repeat(np.arange(len(sizes)), sizes)
        every = np.arange(len(trees))
        is_split = every - roots[trees] < splits[trees]
        children, owners = np.stack([field("left_child", int), field("right_child", int)], 1), trees[is_split, None]
        nodes = cls(roots, 0 * every, np.zeros(len(every)), np.stack([every, every], 1), np.zeros(len(every)))
        nodes.columns[is_split], nodes.thresholds[is_split] = field("split_feature", int), field("threshold", float)
        nodes.branches[is_split] = roots[owners] + np.where(children < 0, splits[owners] - 1 - children, children)
        nodes.values[~is_split] = field("leaf_value", float)
        return nodes

    def leaf_values(self, x: np.ndarray) -> np.ndarray:
        """Rows × trees."""
        rows, at = np.arange(len(x))[:, None], np.broadcast_to(self.roots, (len(x), len(self.roots)))
        while ((onward := self.branches[at, 1 * (x[rows, self.columns[at]] > self.thresholds[at])]) != at).any():
            at = onward
        return self.values[at]


class BoostedTrees(nn.Module):
    """They see the first `columns` features. With two classes, they give the second's logit."""

    text: Tensor
    bias: Tensor

    def __init__(self, classes: int, columns: int, size: int) -> None:
        super().__init__()
        self.architecture = {"family": "boosted trees", "classes": classes, "columns": columns, "size": size}
        self.columns, self.outputs = columns, 1 if classes == 2 else classes
        self._booster: Any = None
        self.register_buffer("text", torch.zeros(size, dtype=torch.uint8))  # compressed
        self.register_buffer("bias", torch.zeros(classes))

    @classmethod
    def of(cls, text: str, columns: int, bias: Tensor) -> Self:
        packed = torch.frombuffer(bytearray(zlib.compress(text.encode(), 1)), dtype=torch.uint8)
        trees = cls(len(bias), columns, len(packed))
        trees.load_state_dict({"text": packed, "bias": bias})
        return trees

    def _unpacked(self) -> str:
        return zlib.decompress(self.text.cpu().numpy().tobytes()).decode()

    @property
    def booster(self) -> Any:
        import lightgbm

        if self._booster is None:
            self._booster = lightgbm.Booster(model_str=self._unpacked())
        return self._booster

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes.parse(self._unpacked())

    def forward(self, x: Tensor) -> Tensor:
        table = x[:, : self.columns].cpu().numpy()
        if len(table) <= FEW_ROWS and self._booster is None:
            raw = self.nodes.leaf_values(table).reshape(len(table), -1, self.outputs).sum(1)
        else:
            # On macOS, LightGBM's and torch's copies of OpenMP crash if both start threads.
            threads = 1 if sys.platform == "darwin" else torch.get_num_threads()
            raw = self.booster.predict(table, raw_score=True, num_threads=threads).reshape(-1, self.outputs)
        logits = torch.from_numpy(raw).float().to(x.device)
        return (torch.cat([-logits, logits], 1) / 2 if self.outputs == 1 else logits) + self.bias
