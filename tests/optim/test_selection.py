import pytest
import torch

from steadfit.optim import select_critical


def with_gradient(values, gradient, dtype=torch.float32):
    weight = torch.tensor(values, dtype=dtype, requires_grad=True)
    weight.grad = torch.tensor(gradient, dtype=dtype)
    return weight


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["fused", "portable"])
def test_only_weights_with_a_score_are_ranked(dtype):
    weight = with_gradient([[1, -2, 0.5, 0.1]], [[0.1, 0.3, -0.4, 1.5]], dtype)
    unused_words = with_gradient([[1.0] * 20], [[0.0] * 20], dtype)
    new_adapter, bias = with_gradient([[0.0, 0.0]], [[2.0, 4.0]], dtype), with_gradient([1.0], [1e-6], dtype)
    select_critical([weight, unused_words, new_adapter, bias, torch.ones(2, 2)], 0.5)
    assert weight.grad[0].tolist() == pytest.approx([0, 0.15, -0.2, 0])
    assert new_adapter.grad.tolist() == [[1, 2]] and bias.grad.item() == pytest.approx(1e-6)


def test_an_overflow_stays_for_the_gradient_scaler_to_find():
    weight = with_gradient([[1.0, 1, 1, 1]], [[float("inf"), float("nan"), 1, 2]])
    select_critical([weight], 0.5)
    assert weight.grad.isfinite().tolist() == [[False, False, True, True]]


def test_a_rate_is_a_share():
    with pytest.raises(ValueError, match="below 1"):
        select_critical([], 20)
