"""The gradient analysis of GSS's supplement (Yu et al., CVPR 2023, section B).

At the last convolution, or the last hidden layer, a is the layer's input and d_k = ∂z_k/∂(its output) is the gradient
direction of class k. Training a row on class k moves the layer's weights along a ⊗ d_k.
"""

from collections import deque

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadfit.models.network import Network

KEPT_COORDINATES = 2048  # of a and d, for each row and epoch


def probed_layer(network: Network) -> nn.Conv2d | nn.Linear:
    modules = list(network.body.modules())
    convolutions = [module for module in modules if isinstance(module, nn.Conv2d)]
    linears = [module for module in modules if isinstance(module, nn.Linear)]
    return convolutions[-1] if convolutions else (linears or [network.head])[-1]


def features_and_directions(network: Network, x: Tensor, *class_weights: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Returns a, and Σ_k w_k·d_k for each rows×classes table w. The network must be in eval mode."""
    seen: list[Tensor] = []

    def tap(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        seen[:] = inputs[0].detach(), output.detach().requires_grad_()
        return seen[1].clone()  # an activation may work in place

    with probed_layer(network).register_forward_hook(tap), torch.enable_grad():
        logits = network(x)
    return seen[0], [torch.autograd.grad(logits, seen[1], w.to(logits), retain_graph=True)[0] for w in class_weights]


def summed_product(layer: nn.Conv2d | nn.Linear, a: Tensor, d: Tensor) -> Tensor:
    """Returns the sum of all entries of |a| ⊗ |d| for each row, without forming that product."""
    if isinstance(layer, nn.Linear):
        reach = a.abs().sum(-1, keepdim=True)
    else:
        ones = torch.ones_like(layer.weight)
        reach = F.conv2d(a.abs(), ones, None, layer.stride, layer.padding, layer.dilation, layer.groups)
    return (reach * d.abs()).flatten(1).sum(1)


class Bias:
    """Δg = μ·a ⊗ |Σ_e (d_label(e) - d_true)| over the last `window` epochs, averaged over some wrong rows."""

    def __init__(self, x: Tensor, truth: Tensor, classes: int, lr: float, window: int) -> None:
        self.x, self.truth, self.lr = x, F.one_hot(truth, classes), lr
        self.past: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=window)

    def after_epoch(self, network: Network, trained_on: Tensor) -> dict[str, float]:
        """`bias` takes a and d from this epoch (Eq. 14), and `bias_unfrozen` lets them change (Eq. 13)."""
        error = F.one_hot(trained_on, self.truth.shape[1]) - self.truth
        errors = torch.stack([*(past[0] for past in self.past), error][-(self.past.maxlen or 1) :]).sum(0)
        a, (now, frozen) = features_and_directions(network, self.x, error, errors)
        self.past.append((error, a, now))
        if len(self.past) != self.past.maxlen:
            return {}
        _, features, directions = (torch.stack(each) for each in zip(*self.past, strict=True))
        pairs = {"bias": (a, frozen), "bias_unfrozen": (features.mean(0), directions.sum(0))}
        return {
            name: self.lr * summed_product(probed_layer(network), *pair).mean().item() for name, pair in pairs.items()
        }


class Drift:
    """How a, and d of the true class, change over the epochs for a few rows."""

    def __init__(self, x: Tensor, truth: Tensor, classes: int, window: int) -> None:
        self.x, self.truth, self.window = x, F.one_hot(truth, classes), window
        self.recent: deque[Tensor] = deque(maxlen=window + 1)
        self.epochs: dict[str, list[Tensor]] = {"features": [], "directions": []}

    def after_epoch(self, network: Network) -> dict[str, float]:
        """Returns Table S2's difference: Σ|d - d of `window` epochs ago|, averaged over the rows."""
        a, (d,) = features_and_directions(network, self.x, self.truth)
        for past, values in zip(self.epochs.values(), (a.flatten(1), d.flatten(1)), strict=True):
            kept = torch.randperm(values.shape[1], generator=torch.Generator().manual_seed(0))[:KEPT_COORDINATES]
            past.append(F.normalize(values.cpu()[:, kept], dim=1))
        self.recent.append(d)
        if len(self.recent) <= self.window:
            return {}
        return {"direction_difference": (d - self.recent[0]).abs().sum().item() / len(d)}

    def distances(self) -> dict[str, Tensor]:
        """Returns the cosine distances between any two epochs, as rows×epochs×epochs."""
        stacked = {name: torch.stack(past, 1) for name, past in self.epochs.items()}
        return {name: torch.cdist(values, values).square() / 2 for name, values in stacked.items()}
