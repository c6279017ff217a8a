"""The one optimiser of the small models that are fitted to scores."""

from collections.abc import Callable

import numpy as np
from scipy import optimize
from scipy.special import log_softmax

# From the parameters: the value, its gradient, and minus its Hessian or an estimate of that.
Objective = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]


def maximise(objective: Objective, start: np.ndarray, tolerance: float = 1e-4) -> np.ndarray:
    """By Newton's method in a trust region, until a full step would gain fewer nats than `tolerance`."""
    known: dict[bytes, tuple[float, np.ndarray, np.ndarray]] = {}

    def at(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        if (key := parameters.tobytes()) not in known:
            known[key] = objective(parameters)
        return known[key]

    def stop_at_the_top(parameters: np.ndarray) -> None:
        _, gradient, curvature = at(parameters)
        if gradient @ np.linalg.solve(curvature, gradient) < 2 * tolerance:
            raise StopIteration

    return optimize.minimize(
        lambda x: (-at(x)[0], -at(x)[1]),
        start,
        method="trust-exact",
        jac=True,
        hess=lambda x: at(x)[2],
        callback=stop_at_the_top,
        options={"maxiter": 30, "initial_trust_radius": 2.0},
    ).x


def softmax_regression(
    signals: np.ndarray, targets: np.ndarray, means: np.ndarray, spreads: np.ndarray
) -> tuple[np.ndarray, float]:
    """Returns the likeliest weights of N×k×S signals under a normal prior, and the log evidence by Laplace's method."""
    signals, offset = signals * spreads, signals @ means
    flat, mass = signals.reshape(-1, len(means)), targets.sum(1, keepdims=True)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        chances = np.exp(log_chances := log_softmax(offset + signals @ weights, 1))
        centres = np.einsum("nk,nks->ns", chances, signals)
        return (
            (targets * log_chances).sum() - weights @ weights / 2,
            (targets - mass * chances).ravel() @ flat - weights,
            flat.T @ (flat * (mass * chances).reshape(-1, 1)) - centres.T @ (mass * centres) + np.eye(len(means)),
        )

    value, _, curvature = objective(weights := maximise(objective, np.zeros(len(means))))
    return means + spreads * weights, value - np.linalg.slogdet(curvature)[1] / 2
