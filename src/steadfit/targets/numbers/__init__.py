"""One number a row."""

from steadfit.targets.numbers.target import Numbers

__all__ = ["Numbers"]
