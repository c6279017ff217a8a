"""How far each row lies from the rest. No one measure shows every kind of stray, so several are taken.

A lone stray is far from its nearest rows. Strays of one kind are each other's neighbours, but they are too few to
fill a sample of the data, so they and their neighbours are all far from that.
"""

import numpy as np
import torch
from scipy.special import logsumexp

from steadfit.audit.search import BLOCK, Neighbours
from steadfit.audit.spaces import Points

NEAREST, NEAR = 3, 10  # neighbours
LANDMARKS, STRAY_SHARE = 400, 0.03
COVARIANCE_ROWS, SHRINKAGE = 4000, 0.05
LIFT = 0.7
LONG_TAIL = 1.15  # of tables and thumbnails, beside an encoder's features
THICK = 0.15  # the share of the rows that lie in the thick of the data, and so are no strays
SPAN_DISCOUNT = 0.4  # in a table, a large value is less often a stray than an odd mixture is
FEWEST_ROWS = 50


def remoteness_of(space: Points, neighbours: Neighbours) -> np.ndarray:
    """0 at the 95th percentile, and above 1 for few rows but strays."""
    points, lengths, are_thumbnails = space
    if len(points) < FEWEST_ROWS:
        return np.zeros(len(points))
    at, distances = neighbours.positions, neighbours.distances
    norms = np.sqrt(np.einsum("ij,ij->i", points, points)).clip(1e-6)
    from_sample = _from_sample(points, norms, norms if lengths is None else lengths)
    far_by_angle, far = (each + each[at[:, :NEAREST]].mean(1) for each in from_sample)
    if lengths is not None:  # each of these has a short tail, so any one may speak alone
        signs = list(map(_on_tail, [_angle_to_nearest(norms, distances, at), far_by_angle, far]))
        return np.max(signs, 0) / (LONG_TAIL if are_thumbnails else 1)
    views = (norms, distances), _whitened(points, at)
    angles = [_angle_to_nearest(_lifted(norms), distances, at) for norms, distances in views]
    spans = np.nan_to_num(distances[:, :NEAR], posinf=0).mean(1), far
    signs = [*map(_on_tail, angles), *(_on_tail(np.log(span + 1e-6)) - SPAN_DISCOUNT for span in spans)]
    remoteness = _on_tail(logsumexp(signs, 0)) / LONG_TAIL
    return np.where(far < np.quantile(far, THICK), remoteness.clip(max=0), remoteness)


def _on_tail(values: np.ndarray) -> np.ndarray:
    """-1 at the upper quartile and 0 at the 95th percentile: the longer the tail, the less a row stands out."""
    high, highest = np.quantile(values, [0.75, 0.95])
    return (values - highest) / max(highest - high, 0.01 * abs(highest), 1e-6)


def _lifted(norms: np.ndarray) -> np.ndarray:
    """As seen from above the centre. From the centre itself, the most ordinary rows lie at the widest angles."""
    return np.hypot(norms, LIFT * np.median(norms) + 1e-6)


def _angle_to_nearest(norms: np.ndarray, distances: np.ndarray, at: np.ndarray) -> np.ndarray:
    """As a chord, by the law of cosines."""
    squares = (distances**2 - (norms[:, None] - norms[at]) ** 2) / (norms[:, None] * norms[at])
    return np.sqrt(np.sort(squares, 1)[:, :NEAREST].clip(0, 4)).mean(1)


def _from_sample(points: np.ndarray, norms: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The angle, and the distance, within which a small share of all rows lie."""
    sample = np.random.default_rng(0).permutation(len(points))[:LANDMARKS]
    rank, directions = max(NEAREST, round(STRAY_SHARE * len(sample))), points[sample] / norms[sample, None]
    angles, distances = np.empty((2, len(points)), np.float32)
    for start in range(0, len(points), step := BLOCK // len(sample)):
        rows = slice(start, start + step)
        cosines = points[rows] @ directions.T / norms[rows, None]
        squares = lengths[sample] ** 2 - 2 * lengths[rows, None] * lengths[sample] * cosines
        angles[rows] = 2 - 2 * np.partition(cosines, -rank - 1)[:, -rank - 1]
        distances[rows] = np.partition(squares, rank)[:, rank] + lengths[rows] ** 2
    return np.sqrt(angles.clip(0)), np.sqrt(distances.clip(0))


def _whitened(points: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Norms and distances once the columns are uncorrelated. They show a row whose cells do not go together."""
    sample = points[:: -(-len(points) // COVARIANCE_ROWS)]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(sample.T)))
    whitening = (axes / np.sqrt(variances.clip(0) + SHRINKAGE * variances.mean() + 1e-12)).astype(np.float32)
    white = torch.from_numpy(points @ whitening).sub_(torch.from_numpy(sample.mean(0) @ whitening))
    step = max(1, BLOCK // 8 // (at.shape[1] * points.shape[1]))
    distances = torch.empty(at.shape)
    for own, near, out in zip(*(each.split(step) for each in (white, torch.from_numpy(at), distances)), strict=True):
        out[:] = torch.embedding(white, near % len(at)).sub_(own[:, None]).norm(dim=2)
    return white.norm(dim=1).numpy(), distances.numpy()
