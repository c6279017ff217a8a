"""LightGBM's trees as a module, so that they are stored and run like any other model. They are text, and no pickle."""

import sys
import zlib
from typing import Any, Self

import torch
from torch import Tensor, nn


class BoostedTrees(nn.Module):
    """They see the first `columns` features. With two classes, they give the second's logit."""

    text: Tensor
    bias: Tensor

    def __init__(self, classes: int, columns: int, size: int) -> None:
        super().__init__()
        self.architecture = {"family": "boosted trees", "classes": classes, "columns": columns, "size": size}
        self.columns = columns
        self._booster: Any = None
        self.register_buffer("text", torch.zeros(size, dtype=torch.uint8))  # compressed
        self.register_buffer("bias", torch.zeros(classes))

    @classmethod
    def of(cls, text: str, columns: int, bias: Tensor) -> Self:
        packed = torch.frombuffer(bytearray(zlib.compress(text.encode(), 1)), dtype=torch.uint8)
        trees = cls(len(bias), columns, len(packed))
        trees.load_state_dict({"text": packed, "bias": bias})
        return trees

    @property
    def booster(self) -> Any:
        import lightgbm

        if self._booster is None:
            self._booster = lightgbm.Booster(model_str=zlib.decompress(self.text.cpu().numpy().tobytes()).decode())
        return self._booster

    def forward(self, x: Tensor) -> Tensor:
        # On macOS, LightGBM's and torch's copies of OpenMP crash if both start threads.
        threads = 1 if sys.platform == "darwin" else torch.get_num_threads()
        raw = self.booster.predict(x[:, : self.columns].cpu().numpy(), raw_score=True, num_threads=threads)
        logits = torch.from_numpy(raw).float().to(x.device)
        return (torch.stack([-logits, logits], 1) / 2 if logits.ndim == 1 else logits) + self.bias
