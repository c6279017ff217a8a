"""Optimizers, for the engine or for a training loop of your own."""

from steadfit.optim.cdr import CDR
from steadfit.optim.selection import select_critical

__all__ = ["CDR", "select_critical"]
