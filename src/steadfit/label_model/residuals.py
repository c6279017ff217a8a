"""Which numbers are wrong, from how far each lies from what the other rows let one expect.

A right value scatters around its centre as a skewed Student t, with a spread that depends on the row. A wrong one comes
from one of a few kinds of mistake, each at a rate of its own. All is fitted together, on the bent scale.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage, optimize
from torch import Tensor

from steadfit.label_model import priors
from steadfit.models.links import spread_signals
from steadfit.models.scale import Scale

FACTORS = np.array([1, 10, 100, 1000, 0.1, 0.01, 0.001, -1])  # by which a value was multiplied; the first is no slip
ZERO, KINDS = len(FACTORS), len(FACTORS) + 3  # and then: a zero, another row's value, and anything at all
MOST_FITTED = 5000  # rows
BINS = 512


@dataclass(frozen=True)
class Mixture:
    chances: np.ndarray  # N×KINDS: of each account of each value
    rates: np.ndarray  # of those accounts
    centres: np.ndarray
    spreads: np.ndarray
    error: float  # the standard error of the share of wrong values


def blend(scores: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns the intercept and the models' weights, none negative, with the least squared error."""
    weights, count = weights / weights.sum(), scores.shape[1]
    means, mean = weights @ scores, weights @ values
    system, wanted = ((scores - means).T * np.sqrt(weights)).T, (values - mean) * np.sqrt(weights)
    # A few rows' worth of belief in the plain mean of the models
    pull = math.sqrt(priors.PRIOR_ROWS / np.count_nonzero(weights) * np.square(system).sum() / count + 1e-12)
    found = optimize.nnls(np.r_[system, pull * np.eye(count)], np.r_[wanted, np.full(count, pull / count)])[0]
    return np.r_[mean - means @ found, found]


def robust_centres(scores: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns a blend of the models' scores in which far values have little say."""
    centres, counted = scores.mean(1), weights > 0
    for _ in range(5):
        misses = np.abs(values - centres)
        found = blend(scores, values, weights / (1 + (misses / (4 * np.median(misses[counted]) + 1e-6)) ** 2))
        centres = found[0] + scores @ found[1:]
    return centres


def log_density(deviations: Tensor, skew: Tensor, degrees: Tensor) -> Tensor:
    """Student's t, stretched by e^skew on the right and shrunk by as much on the left."""
    constant = torch.lgamma((degrees + 1) / 2) - torch.lgamma(degrees / 2) - (math.pi * degrees).log() / 2
    squares = deviations.square() * torch.where(deviations > 0, (-2 * skew).exp(), (2 * skew).exp())
    return constant - skew.cosh().log() - (degrees + 1) / 2 * (squares / degrees).log1p()


def fit_mixture(
    values: np.ndarray, centres: np.ndarray, misses: np.ndarray, weights: np.ndarray, scale: Scale, may_be_zero: bool
) -> Mixture:
    """`values` are as given, and `centres` are bent. `may_be_zero` says whether a zero can be a kind of mistake."""
    counted, factors = np.flatnonzero(weights), torch.tensor(FACTORS)
    standard = scale.standard(torch.tensor(values)[:, None] / factors)
    bent, centre = scale.bent(standard), torch.tensor(centres)
    stretch = scale.log_slope(standard) - scale.log_slope(standard[:, :1]) - factors.abs().log()
    stretch[values == 0, 1:] = -math.inf
    stretch[torch.tensor(_too_coarse(values, counted, scale.unit))] = -math.inf
    residuals, signals = bent - centre[:, None], spread_signals(centre, torch.tensor(misses))
    signals[:, 1:] -= signals[counted, 1:].mean(0)
    # Whole numbers are no more exact than their steps.
    least = max(0.4 * float(np.median(np.diff(np.unique(bent[counted, 0]))) if np.ptp(values[counted]) else 1), 1e-3)
    is_zero = torch.tensor(np.where((values == 0) & may_be_zero, 0, -math.inf))
    anything = log_density(residuals[:, 0] / priors.WILD_SPREAD, torch.zeros(()), torch.ones(()))
    others = torch.stack([_marginal(bent[:, 0], counted, least), anything - math.log(priors.WILD_SPREAD)], 1)
    missed, varied = (
        each[counted, 0].abs().clamp(max=3).mean() for each in (residuals, bent - bent[counted, 0].median())
    )
    if missed > priors.MOST_UNEXPLAINED * varied:
        others[:, 0] = -math.inf

    def parts(parameters: Tensor, rows: np.ndarray | slice) -> tuple[Tensor, Tensor]:
        """Returns the log-probability of each value together with each account, and the spreads."""
        (shift, skew, tails), slopes, rates = parameters.split([3, 4, KINDS - 1])
        spreads = ((signals[rows] @ slopes).exp().square() + least**2).sqrt()[:, None]
        own = log_density(residuals[rows] / spreads - shift, skew, priors.FEWEST_DEGREES + tails.exp()) + stretch[rows]
        joint = torch.cat([torch.cat([own, is_zero[rows, None]], 1) - spreads.log(), others[rows]], 1)
        return joint + torch.cat([rates.new_zeros(1), rates]).log_softmax(0), spreads[:, 0]

    usual = math.log(float(residuals[counted, 0].abs().median()) + least)
    means, deviations = (
        torch.tensor([*priors.SCATTER, (usual, 3.0), *priors.SPREAD_SLOPES, *priors.MISTAKES]).double().T
    )
    sample = np.random.default_rng(0).permutation(counted)[:MOST_FITTED]
    mass, steps = torch.tensor(weights[sample]), torch.ones(len(means)).double()
    steps[:7] = min(1, 10 / math.sqrt(len(sample)))  # the scatter is pinned down by every row, and a rate by few

    def loss(start: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            offsets = (free := torch.tensor(start, requires_grad=True)) * steps
            value = (offsets / deviations).square().sum() / 2 - mass @ parts(means + offsets, sample)[0].logsumexp(1)
            value.backward()
        assert free.grad is not None
        return value.item(), free.grad.numpy()

    start = np.r_[np.zeros(7), np.full(KINDS - 1, 1.5)]
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 60, "ftol": 1e-6}).x
    parameters = means + torch.tensor(found) * steps
    joint, spreads = parts(parameters, slice(None))
    chances = joint.softmax(1).numpy()
    # The information on the share is that of counting, less what the doubt about each row takes away.
    wrong = 1 - chances[counted, 0]
    error = wrong.mean() * (1 - wrong.mean()) / math.sqrt(np.square(wrong - wrong.mean()).sum() + 1)
    rates = torch.cat([torch.zeros(1), parameters[1 - KINDS :]]).softmax(0).numpy()
    return Mixture(chances, rates, centres, spreads.numpy(), error)


def _too_coarse(values: np.ndarray, counted: np.ndarray, unit: float) -> np.ndarray:
    """Returns, for each value and factor, whether the value has too few digits to show that slip.

    On a scale of 1 to 10, a tenth of any usual value rounds to 1. That account would win on any heap of ones.
    """
    gaps = np.diff(np.unique(values[counted]))
    step = np.quantile(gaps, 0.5, method="lower") if len(gaps) else unit
    is_on_a_step = np.abs(values / step - np.round(values / step)) < 1e-6
    return is_on_a_step[:, None] & (np.abs(FACTORS) < 1) & (step > unit * np.abs(FACTORS))


def _marginal(values: Tensor, counted: np.ndarray, least: float) -> Tensor:
    """Returns the log-density of each value among the other rows' values, by a kernel estimate on a grid."""
    width = max(0.9 * len(counted) ** -0.2, 2 * least)
    low, high = np.quantile(values[counted], [0.002, 0.998]) + np.array([-3, 3]) * width
    counts, edges = np.histogram(values[counted], BINS, (max(low, -10), min(high, 10)))
    step = edges[1] - edges[0]
    smooth = ndimage.gaussian_filter1d(counts / step, width / step, mode="constant")
    density = np.interp(values, edges[1:] - step / 2, smooth, 0, 0) - 1 / (width * math.sqrt(2 * math.pi))
    return torch.tensor(density.clip(1e-12) / len(counted)).log()
