"""Optimizers, for the engine or for a training loop of your own."""

from steadfit.optim.cdr import CDR

__all__ = ["CDR"]
