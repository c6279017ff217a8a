import pytest
import torch
import torch.nn.functional as F

from steadfit.kernels.fused_conv import ConvPoolReLU


@pytest.mark.parametrize(
    ("shape", "filters", "padding"),
    [((3, 1, 28, 28), 6, 2), ((2, 6, 14, 14), 16, 0), ((1, 3, 13, 9), 6, 2), ((2, 2, 6, 7), 11, 0)],
)
def test_matches_the_three_separate_layers(shape, filters, padding):
    torch.manual_seed(0)
    tensors = [torch.randn(s, requires_grad=True) for s in (shape, (filters, shape[1], 5, 5), (filters,))]
    expected = F.max_pool2d(F.conv2d(*tensors, padding=padding), 2).relu()
    fused = ConvPoolReLU.apply(*tensors, padding)
    upstream = torch.randn_like(expected)
    torch.testing.assert_close(fused, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(
        torch.autograd.grad(fused, tensors, upstream),
        torch.autograd.grad(expected, tensors, upstream),
        atol=1e-3,
        rtol=1e-4,
    )
