"""Which rows' answers would teach most."""

import numpy as np

from steadfit.label_model.gaussian_process import NOISE, Kernel

POOL, MOST_GREEDY, MOST_KNOWN = 1000, 200, 1000


def most_instructive(
    kernel: Kernel, probabilities: np.ndarray, checked: np.ndarray, is_open: np.ndarray, count: int
) -> np.ndarray:
    """All open positions, best first: uncertain rows whose answers would most lower the variance at other such rows.

    Each of the first `count` allows for the earlier ones, so a batch does not ask the same question twice.
    """
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    doubt = np.where(is_open, (1 - first + second).astype(float) ** 2 + 1e-12, 0)
    checked = checked[-MOST_KNOWN:]
    if not is_open.any():
        return np.zeros(0, np.int64)
    # A sample in proportion to the doubt, which depends on nothing but the number of answers.
    turns = np.random.default_rng(len(checked)).exponential(size=len(doubt))
    order = np.argsort(-doubt / turns)[: is_open.sum()]
    pool, cross = order[:POOL], kernel(order[:POOL], checked)
    known = kernel(checked, checked) + NOISE * np.eye(len(checked))
    covariance = kernel(pool, pool) - cross @ np.linalg.solve(known, cross.T).astype(np.float32)
    weights, picks = doubt[pool], list[int]()
    for _ in range(min(count, len(pool), MOST_GREEDY)):
        variance = covariance.diagonal().clip(0) + NOISE
        gains = weights * np.einsum("ij,ij->i", covariance, covariance) / variance
        gains[picks] = -1
        picks.append(best := int(gains.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return np.r_[pool[picks], np.delete(order, picks)]
