"""Plain training, the baseline of both papers."""

from steadfit.methods.registry import register
from steadfit.training.method import Method


@register("ce")
class CrossEntropy(Method):
    """Cross-entropy on the given labels, stopped early."""

    stops_early = True
