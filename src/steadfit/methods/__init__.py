"""The training methods, one file for each paper, and what you need to add your own."""

from steadfit.methods import cdr, ce, gss  # noqa: F401
from steadfit.methods.registry import register
from steadfit.training.method import Method

__all__ = ["Method", "register"]
