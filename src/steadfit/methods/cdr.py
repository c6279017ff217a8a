"""Xia, Liu, Han, Gong, Wang, Ge and Chang, "Robust early-learning", ICLR 2021. The selection is in `optim.cdr`."""

from steadfit.methods.ce import CrossEntropy
from steadfit.methods.registry import register


@register("cdr")
class RobustEarlyLearning(CrossEntropy):
    """Only the critical weights follow the gradient; stopped early."""

    needs_noise_rate = True
    selects_weights = True
