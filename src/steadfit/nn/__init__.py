"""Losses for noisy labels, for a training loop of your own.

The functions return one value for each row (`dmi_loss` has one for the batch). The modules keep state for each training
row, so they take the rows' indices, and return the batch's mean.
"""

from steadfit.nn.elr import ELR
from steadfit.nn.losses import apl_loss, dmi_loss, forward_loss, gce_loss, peer_loss, sl_loss
from steadfit.nn.sop import SOP
from steadfit.nn.switching import GradientSwitching

__all__ = [
    "ELR",
    "SOP",
    "GradientSwitching",
    "apl_loss",
    "dmi_loss",
    "forward_loss",
    "gce_loss",
    "peer_loss",
    "sl_loss",
]
