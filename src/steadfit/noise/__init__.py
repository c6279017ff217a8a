"""Label noise: making it, and measuring it. Arrays in, arrays out."""

from steadfit.noise.generators import asymmetric, instance, pairflip, symmetric

__all__ = ["asymmetric", "instance", "pairflip", "symmetric"]
