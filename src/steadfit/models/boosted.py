"""LightGBM's trees as a module, which is stored like any other and predicts without LightGBM.

They are read from its text. Importing LightGBM for `dump_model` would double the time in which `predict` starts, and
calling that in a fit adds up to 40% to the boosting.
"""

import re
import zlib
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

# Only these lines of the text are kept. The others hold, among more, each column's smallest and largest training value.
_TREE_LINES = re.compile(r"\n(?:num_leaves|split_feature|threshold|left_child|right_child|leaf_value)=.*")
_WALKED_AT_ONCE = 2**17  # trees times rows, which then stay in the processor's cache


class Nodes(NamedTuple):
    """All trees' nodes in one table, as in `Forest`. A tree's splits come first, each before its children."""

    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    branches: np.ndarray
    values: np.ndarray

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads LightGBM's text, which numbers leaves from -1 downwards. The features have no gaps or categories."""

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
        # A float32 is at most a float64 if it is at most that number rounded down.
        near = nodes.thresholds.astype(np.float32)
        return nodes._replace(thresholds=np.where(near > nodes.thresholds, np.nextafter(near, -np.inf), near))

    def leaf_values(self, x: np.ndarray) -> np.ndarray:
        """Returns trees × rows. All rows meet each split in turn, which is far faster than following each row."""
        by_column, last = np.ascontiguousarray(x.T), np.append(self.roots[1:], len(self.values)) - 1
        # Each row's node, counted from its tree's root. The trees are small enough for a byte.
        at = np.zeros((len(self.roots), len(x)), np.int8)
        for number in range((last - self.roots).max() // 2):
            node = np.minimum(self.roots + number, last)
            left, right = (self.branches[node] - node[:, None]).T[:, :, None].astype(np.int8)
            goes_right = by_column[self.columns[node]] > self.thresholds[node, None]
            at += (at == number) * (left + goes_right * (right - left))
        return self.values[self.roots[:, None] + at]


class BoostedTrees(nn.Module):
    """The trees see the first `columns` features. One tree a round for two classes gives the second's logit."""

    text: Tensor
    bias: Tensor

    def __init__(self, classes: int, columns: int, size: int, outputs: int | None = None) -> None:
        super().__init__()
        self.architecture = {"family": "boosted trees", "classes": classes, "columns": columns, "size": size}
        self.columns, self.outputs = columns, outputs or (1 if classes == 2 else classes)
        self.architecture["outputs"] = self.outputs
        self.register_buffer("text", torch.zeros(size, dtype=torch.uint8))  # compressed
        self.register_buffer("bias", torch.zeros(classes))

    @classmethod
    def of(cls, text: str, columns: int, bias: Tensor, outputs: int | None = None) -> Self:
        kept = "".join(_TREE_LINES.findall(text))
        packed = torch.frombuffer(bytearray(zlib.compress(kept.encode(), 1)), dtype=torch.uint8)
        trees = cls(len(bias), columns, len(packed), outputs)
        trees.load_state_dict({"text": packed, "bias": bias})
        return trees

    @property
    def is_shared(self) -> bool:
        return self.outputs < len(self.bias)

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes.parse(zlib.decompress(self.text.cpu().numpy().tobytes()).decode())

    def forward(self, x: Tensor) -> Tensor:
        chunks = x[:, : self.columns].cpu().split(max(256, _WALKED_AT_ONCE // len(self.nodes.roots)))
        sums = [self.nodes.leaf_values(rows.numpy()).reshape(-1, self.outputs, len(rows)).sum(0) for rows in chunks]
        logits = torch.from_numpy(np.hstack(sums).T).float().to(x.device)
        return (torch.cat([-logits, logits], 1) / 2 if self.is_shared else logits) + self.bias
