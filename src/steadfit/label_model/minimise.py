"""L-BFGS for the small models that are fitted to scores."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import optimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

THREAD_POOLS = ThreadpoolController()


def minimise(objective: Callable[[], Tensor], parameters: Sequence[Tensor], steps: int = 80) -> float:
    """Changes `parameters` in place, and returns the least value found."""

    def load(flat: np.ndarray) -> None:
        for parameter, values in zip(
            parameters, torch.tensor(flat).split([p.numel() for p in parameters]), strict=True
        ):
            parameter.data.copy_(values.view(parameter.shape))

    def value_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        load(flat)
        with torch.enable_grad():
            value = objective()
            gradients = torch.autograd.grad(value, parameters, allow_unused=True, materialize_grads=True)
        return value.item(), torch.cat([gradient.flatten() for gradient in gradients]).double().numpy()

    start = torch.cat([parameter.flatten() for parameter in parameters]).double().numpy()
    for parameter in parameters:
        parameter.requires_grad_(True)
    # SciPy's BLAS threads spin between its tiny products, and take the cores that torch's are waiting for.
    with THREAD_POOLS.limit(limits=1, user_api="blas"):
        found = optimize.minimize(
            value_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": steps, "ftol": 1e-7}
        )
    load(found.x)
    for parameter in parameters:
        parameter.requires_grad_(False)
    return float(found.fun)
