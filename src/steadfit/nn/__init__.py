"""Losses for noisy labels, for a training loop of your own."""

from steadfit.nn.switching import GradientSwitching

__all__ = ["GradientSwitching"]
