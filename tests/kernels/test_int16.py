import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from steadfit.kernels.int16 import BLOCK, LENGTH, Int16Products, RoundedWeight, lanes, rounded_weights

pytestmark = pytest.mark.skipif(not lanes(), reason="this processor keeps to float32")


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 2, 32), (7, 384, 64), (2 * BLOCK + 1, 1536, 96)])
def test_the_error_is_that_of_rounding_both_factors_whatever_the_scale_of_a_row(rows, inputs, outputs):
    x = normal(rows, inputs) * torch.logspace(-6, 6, rows)[:, None]
    weight = normal(outputs, inputs, seed=1) * torch.logspace(-3, 3, outputs)[:, None]
    error = RoundedWeight.of(weight).linear(x, None) - F.linear(x.double(), weight.double())
    in_steps = LENGTH * error / (x.norm(dim=1)[:, None] * weight.norm(dim=1))
    assert in_steps.square().mean().sqrt() == pytest.approx(math.sqrt(2 / 12), rel=0.5 if rows == 1 else 0.1)


def test_the_largest_entries_and_sums_do_not_overflow():
    weight = torch.cat([torch.ones(1, 4096), -torch.ones(1, 4096), torch.eye(30, 4096)])
    x = torch.cat([weight, -weight, torch.zeros(1, 4096)])
    torch.testing.assert_close(RoundedWeight.of(weight).linear(x, None), F.linear(x, weight), rtol=2e-3, atol=0)


def test_a_row_gets_the_same_outputs_in_any_batch_and_layout():
    rounded, x, bias = RoundedWeight.of(normal(32, 48)), normal(48, 5, 41, seed=1).permute(1, 2, 0), normal(32, seed=2)
    x[0, 0, 0], x[0, 1] = torch.nan, 0
    whole = rounded.linear(x, bias)
    assert whole[0, 0].isnan().all() and torch.equal(whole[0, 1], bias)
    assert torch.equal(whole[3, 7], rounded.linear(x[3, 7], bias))


def test_only_layers_of_whole_tiles_are_rounded_and_only_for_the_duration():
    fitting, narrow, odd = torch.nn.Linear(16, 32), torch.nn.Linear(16, 31), torch.nn.Linear(15, 32)
    weights, x = rounded_weights(layer.weight for layer in (fitting, narrow, odd)), normal(9, 16)

    def outputs():
        return [layer(x[:, : layer.in_features]).detach() for layer in (fitting, narrow, odd)]

    with Int16Products(weights):
        during = outputs()
    assert list(map(torch.equal, during, outputs())) == [False, True, True]
    np.testing.assert_allclose(during[0], outputs()[0], atol=2e-4)
