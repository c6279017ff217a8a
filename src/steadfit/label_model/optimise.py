"""The one optimiser of the small models that are fitted to scores."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax

# From the parameters: the value, its gradient, and minus its Hessian or an estimate of that.
Objective = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]


def maximise(objective: Objective, start: np.ndarray, tolerance: float = 1e-4) -> np.ndarray:
    """By Newton's method in a trust region, until a full step would gain fewer nats than `tolerance`.

    A fit calls this about a hundred times, and SciPy's "trust-exact" would spend longer on itself than on `objective`.
    """
    parameters, radius = start, 2.0
    value, gradient, curvature = objective(parameters)
    for _ in range(30):
        step, is_cut = _step_within(radius, gradient, curvature)
        gain, promised = (there := objective(parameters + step))[0] - value, step @ (gradient - curvature @ step / 2)
        if gain > 0.15 * promised:
            parameters, (value, gradient, curvature) = parameters + step, there
        if gradient @ np.linalg.solve(curvature, gradient) < 2 * tolerance:
            break
        if is_cut and gain > 0.75 * promised:
            radius *= 2
        elif not gain >= 0.25 * promised:  # or is NaN
            radius /= 4
    return parameters


def _step_within(radius: float, gradient: np.ndarray, curvature: np.ndarray) -> tuple[np.ndarray, bool]:
    """Returns Newton's step, damped to about the radius as by Moré and Sorensen, and whether it had to be."""
    damped, step = curvature, np.linalg.solve(curvature, gradient)
    while (length := np.linalg.norm(step)) > 1.1 * radius:
        damping = (length / radius - 1) * length**2 / (step @ np.linalg.solve(damped, step))
        step = np.linalg.solve(damped := damped + damping * np.eye(len(step)), gradient)
    return step, damped is not curvature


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
