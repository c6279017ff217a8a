import pytest
import torch
from torch import nn

from steadfit.optim.muon import Muon, orthogonalised
from steadfit.training.optimizers import new_optimizer
from steadfit.training.recipe import Recipe


@pytest.mark.parametrize("shape", [(8, 72), (72, 8)])
def test_singular_values_come_near_one_and_the_directions_stay(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
    assert values.diag().min() > 0.65 and values.diag().max() < 1.25


def test_a_step_in_bfloat16_turns_the_filters_as_one_in_float32_does():
    start, gradient = torch.randn(2, 32, 16, 3, 3, generator=torch.Generator().manual_seed(0))
    start *= 32**0.5 / start.norm()
    steps = []
    for dtype in (torch.float32, torch.bfloat16):
        filters = nn.Parameter(start.clone())
        filters.grad = gradient
        Muon([filters], 0.1, 0.7, dtype).step()
        steps.append(filters.detach() - start)
    assert 0 < (steps[0] - steps[1]).norm() < 0.05 * steps[0].norm()


@pytest.mark.parametrize(
    ("precision", "is_fast", "dtype"),
    [("auto", True, torch.bfloat16), ("auto", False, torch.float32), ("float32", True, torch.float32)],
)
def test_bfloat16_is_taken_where_it_is_fast_unless_the_user_forbids_it(monkeypatch, precision, is_fast, dtype):
    monkeypatch.setattr("steadfit.training.optimizers.is_fast_at_bfloat16", lambda _: is_fast)
    recipe = Recipe(optimizer="muon", precision=precision)
    assert new_optimizer(recipe, list(nn.Conv2d(128, 128, 3).parameters()), 0).dtype == dtype
