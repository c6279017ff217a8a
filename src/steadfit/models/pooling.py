"""From a transformers model's last hidden states to one vector for each row.

A pooling is named in a RUN, so a name never changes its meaning. None is the plain one: the mean of a text's tokens,
and an image's first token or the mean of its feature map.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from steadfit.errors import InputError

OWN = "own"  # for images: what the architecture's own classifier reads
_PLAIN_IS_OWN = ("dinov2", "vit", "resnet")


def _weighted_mean(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights[:, :, None]).sum(1) / weights.sum(1, keepdim=True)


def _last_token(states: Tensor, mask: Tensor) -> Tensor:
    return _weighted_mean(states, mask & (mask.cumsum(1) == mask.sum(1, keepdim=True)))


# As sentence-transformers names them, and in the order in which it joins them. Padding is on the right.
_TEXT_POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: states.masked_fill(~mask[:, :, None], -torch.inf).amax(1),
    "mean": _weighted_mean,
    "mean_sqrt_len_tokens": lambda states, mask: _weighted_mean(states, mask) * mask.sum(1, keepdim=True).sqrt(),
    "weightedmean": lambda states, mask: _weighted_mean(states, mask.cumsum(1) * mask),
    "lasttoken": _last_token,
}


def text_pooling(config: dict[str, Any]) -> str | None:
    """Reads the config of a sentence-transformers Pooling module, which names its modes or has a flag for each."""
    modes = config.get("pooling_mode") or [
        mode
        for mode in _TEXT_POOLINGS
        if any(config.get(f"pooling_mode_{mode}{ending}") for ending in ("", "_token", "_tokens"))
    ]
    modes = [modes] if isinstance(modes, str) else modes
    if unknown := set(modes) - set(_TEXT_POOLINGS):
        raise InputError(f"The model pools its tokens by {min(unknown)!r}, which steadfit lacks; choose another.")
    return None if modes in ([], ["mean"]) else "+".join(modes)


def image_pooling(config: dict[str, Any]) -> str | None:
    return None if config.get("model_type") in _PLAIN_IS_OWN else OWN


def pool_text(states: Tensor, mask: Tensor, pooling: str | None) -> Tensor:
    return torch.cat([_TEXT_POOLINGS[mode](states, mask) for mode in (pooling or "mean").split("+")], 1)


def pool_image(model: nn.Module, output: Any, pooling: str | None) -> Tensor:
    states, pooled = output.last_hidden_state, getattr(output, "pooler_output", None)
    # ViT's kind of pooler has a dense layer, which classifiers skip and most checkpoints leave random.
    if pooling == OWN and pooled is not None and not hasattr(getattr(model, "pooler", None), "dense"):
        return pooled.flatten(1)
    if states.ndim == 4:
        return states.mean((2, 3))
    if pooling == OWN and not hasattr(getattr(model, "embeddings", None), "cls_token"):
        return states.mean(1)
    return states[:, 0]
