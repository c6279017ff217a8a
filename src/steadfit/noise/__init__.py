"""Synthetic label noise. Arrays in, arrays out."""

from steadfit.noise.generators import asymmetric, instance, pairflip, symmetric

__all__ = ["asymmetric", "instance", "pairflip", "symmetric"]
