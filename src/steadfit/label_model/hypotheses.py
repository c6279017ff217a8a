"""Weighing hypotheses about the noise, from none at all to as much as the labels allow.

Right labels on classes that overlap can look just like wrong labels on classes that separate. So no single transition
matrix is estimated. Many are fitted, and each counts as much as Bayes' rule says.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import torch
from scipy.special import expit, logsumexp, softmax
from torch import Tensor

from steadfit.label_model.in_sample import InSample
from steadfit.label_model.likelihood import Fit, Rows, calibrated
from steadfit.label_model.pairs import MOST_CLASSES_WITH_PAIRS, fit_pairs, on_hard_rows, plateau

# The kinds of noise and their prior shares. A wrong label is drawn evenly from all classes or in proportion to them, is
# the default class (the likeliest to be one, or the next), or depends on the true class.
PRIORS = {"none": 0.55, "even": 0.28, "proportional": 0.04, "default": 0.04, "second default": 0.01, "pairs": 0.08}
# Of the share of labels that is drawn anew. The grid is refined wherever the likelihood changes fast.
GRID, MOST_UNEVEN = (0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9), 0.6
FINEST, COARSEST_AT_PEAK = 0.005, 0.06  # steps of the grid
NEGLIGIBLE = 6.0  # nats below the best
# Data sets are collected because their inputs say something about the classes. So the prior rises with a power of the
# share of the classes' entropy that they explain.
POWER, LEAST_EXPLAINED = 1.25, 0.008
FLOOR_POWER = 2.0
OVERLAP_SCALE, MOST_GAP_EVIDENCE = 0.06, 8.0
SEPARATED = 0.6  # that share, where classes count as separate
LEAST_PLATEAU = 0.2  # the noise among the most confident rows, as a share of all
# Whoever labels a picture, a text or a sound judges the very input that we see, so there the input all but fixes the
# class. Once mistakes are evident, this is the chance that most of what looks like overlap is mistakes too. Below the
# given rate, they may be no more than unusual rows.
JUDGED, LEAST_JUDGED = 0.9, 0.04
SHARPNESS_OF_SEPARATED = 0.05
ON_HARD_ROWS = 0.85  # the chance that labellers who confuse similar classes do so most on hard rows


@dataclass(frozen=True)
class Weighed:
    kind: str
    fit: Fit
    share: float  # of the belief
    reach: float = 0.0  # how far on either side of its rate it stands for others like it


def weighed(
    rows: Rows, clean: Fit, kinds: dict[str, float] | None, perceptual: bool, in_sample: InSample | None
) -> list[Weighed]:
    """`kinds` are the shares that each kind of noise has earned already, if it has."""
    groups = {"none": [Weighed("none", clean, 1.0)]}
    evidence = {"none": _plausibility(rows, clean)}
    for kind, direction in _directions(rows).items():
        if kinds is None or kinds.get(kind, 0) > 0.01:
            rival = max(evidence.values()) if kinds is None else -math.inf
            evidence[kind], groups[kind] = _along(rows, clean, kind, direction, rival)
    log_odds = {kind: value + math.log(PRIORS[kind]) for kind, value in evidence.items()}
    shares = kinds or dict(zip(log_odds, softmax(list(log_odds.values())), strict=True))
    groups = {kind: _towards_the_floor(group, 1 - shares["none"]) for kind, group in groups.items()}
    start = max(groups[max(log_odds, key=log_odds.__getitem__)], key=lambda each: each.share).fit
    has_pairs, without_pairs = rows.num_classes <= MOST_CLASSES_WITH_PAIRS, shares

    if has_pairs and kinds is None:
        chance = 0.0
        if rows.num_classes > 2:
            fit, cost = fit_pairs(rows, start.hypothesis)
            lead = _plausibility(rows, fit) - cost + math.log(PRIORS["pairs"]) - logsumexp(list(log_odds.values()))
            chance = expit(lead) * _chance_of_real_pairs(rows, fit)
            if in_sample:
                chance = in_sample.confirmed(chance, PRIORS["pairs"], fit, start)
            groups["pairs"] = _with_hard_rows(rows, fit, not in_sample and chance > 0.01)
        shares = {kind: share * (1 - chance) for kind, share in shares.items()} | {"pairs": chance}
        if perceptual:
            judged = JUDGED * (1 - shares["none"]) ** 4 * min(start.rate / LEAST_JUDGED, 1) ** 4
            moved = {kind: judged * share for kind, share in shares.items() if kind not in ("none", "pairs")}
            shares = {kind: share - moved.get(kind, 0) for kind, share in shares.items()}
            shares["pairs"] += sum(moved.values())
    if has_pairs and shares.get("pairs", 0) > 0.01 and (kinds or perceptual):
        groups["pairs"] = _with_hard_rows(
            rows, fit_pairs(rows, start.hypothesis, SHARPNESS_OF_SEPARATED)[0], not in_sample
        )
    if in_sample and "pairs" in groups:
        trust = in_sample.trust_in(groups["pairs"][0].fit)
        shares = {kind: trust * share + (1 - trust) * without_pairs.get(kind, 0) for kind, share in shares.items()}
    total = sum(shares[kind] for kind in groups)
    return [replace(each, share=each.share * shares[kind] / total) for kind, group in groups.items() for each in group]


def _towards_the_floor(group: list[Weighed], chance_of_noise: float) -> list[Weighed]:
    """The likelihood bounds the noise sharply from above, and hardly from below.

    Once there are mistakes, a floor under the labels is more likely to be all theirs than partly overlap as well.
    """
    power = FLOOR_POWER * chance_of_noise**2
    shares = np.array([each.share * max(each.fit.explained, LEAST_EXPLAINED) ** power for each in group])
    return [replace(each, share=share) for each, share in zip(group, shares / shares.sum(), strict=True)]


def _chance_of_real_pairs(rows: Rows, fit: Fit) -> float:
    """Classes that overlap with their neighbours, such as grades, mimic confusions between pairs at any number of rows.

    So those are believed only where the true classes would separate, and where the most confident rows show them too.
    """
    share, error = plateau(rows, fit)
    separation, level = fit.explained / SEPARATED, (share - error) / max(fit.rate, 1e-9) / LEAST_PLATEAU
    return float(expit(24 * (separation - 1)) * expit(10 * (level - 1)))


def _with_hard_rows(rows: Rows, fit: Fit, is_possible: bool) -> list[Weighed]:
    harder = on_hard_rows(rows, fit) if is_possible else None
    fits = [(fit, 1 - ON_HARD_ROWS), (harder, ON_HARD_ROWS)] if harder else [(fit, 1.0)]
    return [Weighed("pairs", each, share, 0.1 * each.rate) for each, share in fits]


def _plausibility(rows: Rows, fit: Fit) -> float:
    """Classes with a gap between them cannot overlap by much more than the rows that lie in it."""
    evidence, within_gap = rows.gap
    excess = -math.expm1(-max(fit.overlap - within_gap, 0) / OVERLAP_SCALE)
    prior = POWER * math.log(max(fit.explained, LEAST_EXPLAINED)) - min(2 * evidence, MOST_GAP_EVIDENCE) * excess
    return fit.log_likelihood + prior


def _directions(rows: Rows) -> dict[str, Tensor]:
    """For each kind, the classes' shares of the labels that are drawn anew."""
    classes = rows.num_classes
    shares = torch.bincount(rows.labels, minlength=classes) / len(rows)
    # A default class shows as a high floor under its probability.
    floors = shares if rows.is_partial else rows.per_class(rows.given).kthvalue(1 + len(rows) // 10).values
    first, second = (torch.zeros(classes).index_fill_(0, default, 1) for default in floors.topk(2).indices)
    return {
        "even": torch.full((classes,), 1 / classes),
        "proportional": shares,
        "default": first,
        "second default": second,
    }


def _along(rows: Rows, clean: Fit, kind: str, direction: Tensor, rival: float) -> tuple[float, list[Weighed]]:
    """The log evidence for a kind, by quadrature over the share drawn anew, whose prior falls evenly to zero."""
    most = 1.0 if kind == "even" else MOST_UNEVEN
    fits, values = {0.0: clean}, {0.0: _plausibility(rows, clean)}

    def add(share: float, near: float) -> None:
        fits[share] = calibrated(rows, replace(fits[near].hypothesis, floor=share * direction))
        values[share] = _plausibility(rows, fits[share])

    for previous, share in pairwise((0.0, *(share for share in GRID if share < most - 0.05))):
        add(share, previous)
        if values[share] < max(values.values()) - NEGLIGIBLE:
            break

    def is_steep(low: float, high: float) -> bool:
        top, peak = max(values[low], values[high]), max(values.values())
        matters = top > peak - 2 and peak > rival - 3 * NEGLIGIBLE and (low > 0 or values[high] > top - 3 * NEGLIGIBLE)
        if top == peak and low > 0 and high - low > COARSEST_AT_PEAK and peak > values[0.0] + 1:
            return matters
        return matters and high - low > 2 * FINEST and abs(values[low] - values[high]) > 4

    while steep := [pair for pair in pairwise(sorted(values)) if is_steep(*pair)]:
        for pair in steep:
            add(sum(pair) / 2, max(pair, key=values.__getitem__))
    grid = np.array(sorted(values))
    edges = np.r_[0, (grid[1:] + grid[:-1]) / 2, grid[-1]]
    log_weights = np.log(-np.diff((1 - edges / most) ** 2)) + [values[share] for share in grid]
    reaches = (np.diff(edges) / 2 / grid.clip(FINEST)).clip(max=1)
    points = zip(grid, softmax(log_weights), reaches, strict=True)
    return logsumexp(log_weights), [
        Weighed(kind, fits[at], share, reach * fits[at].rate) for at, share, reach in points
    ]
