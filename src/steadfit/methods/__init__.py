"""The training methods, one file for each paper, and what you need to add your own."""

from steadfit.methods import (  # noqa: F401
    apl,
    cdr,
    ce,
    ciw,
    co_teaching,
    co_teaching_plus,
    dividemix,
    dmi,
    eg,
    elr,
    forward,
    gce,
    gss,
    gss_adaptive,
    joint,
    mentornet,
    peer,
    pes,
    s2e,
    sel_cl,
    sl,
    sop,
    t_revision,
)
from steadfit.methods.registry import register
from steadfit.training.method import Method

__all__ = ["Method", "register"]
