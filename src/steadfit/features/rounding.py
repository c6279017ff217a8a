"""Which weights of a frozen encoder are rounded to 16-bit integers."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from steadfit.kernels.int16 import Int16Products, RoundedWeight, rounded_weights
from steadfit.models.pretrained import Backbone, Body

MOST_ERROR = 0.02  # of the distance between the two probes' features
PROBE_TEXTS = "Thank you!", "The parcel came two days late, and nobody answered my calls."

_known = WeakKeyDictionary[Body, dict[Tensor, RoundedWeight]]()


def weights_to_round(body: Body) -> dict[Tensor, RoundedWeight]:
    """Returns those of the linear layers, or none if that changes the features of two probes.

    A few huge activations would leave too few bits for the rest of their row.
    """
    if body not in _known:
        weights = rounded_weights(layer.weight for layer in body.modules() if isinstance(layer, nn.Linear))
        _known[body] = weights if weights and probe_error(body, weights) <= MOST_ERROR else {}
    return _known[body]


@torch.inference_mode()
@torch.autocast("cpu", enabled=False)
def probe_error(body: Body, weights: dict[Tensor, RoundedWeight]) -> float:
    probes = _probes(body.backbone)
    exact = torch.cat([body(probe) for probe in probes])
    with Int16Products(weights):
        rounded = torch.cat([body(probe) for probe in probes])
    return float((rounded - exact).norm() / (exact[0] - exact[1]).norm())


def _probes(backbone: Backbone) -> list[Tensor]:
    if backbone.takes == "text":
        encoded = backbone.tokenizer()(PROBE_TEXTS, truncation=True, max_length=backbone.max_tokens)
        return [torch.tensor([ids or [0]]) for ids in encoded["input_ids"]]
    random = torch.Generator().manual_seed(0)
    blurs = (torch.randn(1, 3, side, side, generator=random) for side in (3, 32))
    return [nn.functional.interpolate(blur, backbone.size, mode="bilinear") for blur in blurs]
