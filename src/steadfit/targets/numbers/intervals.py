"""Blending the models, and calibrating their intervals on the held-out rows."""

from dataclasses import asdict

import numpy as np
import torch

from steadfit.label_model.optimise import maximise
from steadfit.label_model.residuals import blend
from steadfit.models.links import LEVELS, NO_FLOOR, NumberLink, spread_signals
from steadfit.models.scale import Scale

SLOPE_SPREADS = np.array([10, 0.3, 0.3, 1])  # prior deviations


def link_for(
    scores: np.ndarray, bent: int, scale: Scale, values: np.ndarray, weights: np.ndarray, blends: bool = True
) -> NumberLink:
    """The `values` are ones that were really seen, each weighted by the chance that it is right.

    One that the judges have supplied would make them look better than they are.
    """
    link, counted = NumberLink(scores.shape[1], bent, asdict(scale)), weights > weights[weights > 0].mean() / 100
    standard, logits = scale.standard(torch.tensor(values)), torch.tensor(scores).float()
    weights = weights * counted / weights[counted].mean()
    link.bounds.copy_(torch.stack(scale.bent(standard[counted]).aminmax()))
    link.floor.fill_(-scale.origin / scale.unit if (values[counted] > -1e-9 * scale.unit).all() else NO_FLOOR)
    found = blend(link.estimates(logits).double().numpy(), standard.numpy(), weights) if blends else np.array([0, 1])
    link.weights.copy_(torch.tensor(found))

    outputs = link(logits[:, None]).double()
    centres = scale.bent(outputs[:, 0].clamp(link.floor.double()))
    residuals, signals = (scale.bent(standard) - centres).numpy(), spread_signals(centres, outputs[:, 1]).numpy()
    slopes = _spread_slopes(signals, np.abs(residuals) + 1e-4, weights)
    deviations = residuals / np.exp((signals @ slopes).clip(max=3))
    link.slopes.copy_(torch.tensor(slopes))
    shares = np.linspace(0, 1, LEVELS).clip(1e-3, 1 - 1e-3)
    link.quantiles.copy_(torch.tensor(np.quantile(deviations, shares, weights=weights, method="inverted_cdf")))
    return link


def _spread_slopes(signals: np.ndarray, sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns those of the log of the mean size, by Laplace's likelihood."""
    scaled, start = signals * SLOPE_SPREADS, np.log(np.average(sizes, weights=weights))

    def objective(slopes: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        ratios = sizes * np.exp(-(logs := (start + scaled @ slopes).clip(-30, 30)))
        return (
            -weights @ (ratios + logs) - slopes @ slopes / 2,
            (weights * (ratios - 1)) @ scaled - slopes,
            scaled.T @ (scaled * (weights * ratios)[:, None]) + np.eye(len(slopes)),
        )

    return SLOPE_SPREADS * maximise(objective, np.zeros(len(SLOPE_SPREADS))) + np.eye(1, len(SLOPE_SPREADS))[0] * start
