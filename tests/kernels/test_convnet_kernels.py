import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from steadfit.kernels.fused_norm import activated_norm
from steadfit.kernels.products import MOST_TERMS, combine, multiply
from steadfit.kernels.winograd import convolve, cook_toom
from steadfit.models.convnet import ConvNet


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=[1, 3])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


def assert_near(actual, expected, error=2e-4):
    assert actual.shape == expected.shape
    assert (actual - expected).norm() <= error * expected.norm()


@pytest.mark.parametrize("columns", [8, 16, 40, 184])
def test_products_of_every_height_fill_their_own_entries_and_no_others(columns):
    for rows in range(1, 15):
        a, b = torch.randn(3, 5, rows).mT, torch.randn(3, 5, columns)
        room = torch.ones(3, rows + 1, columns + 3)
        multiply(room[:, :rows, :columns].numpy(), a.numpy(), b.numpy(), False)
        multiply(room[:, :rows, :columns].numpy(), a.flip(0).numpy(), b.numpy(), True)
        torch.testing.assert_close(room, F.pad(a @ b + a.flip(0) @ b, (0, 3, 0, 1), value=1))


@pytest.mark.parametrize("columns", [8, 24, 88])
def test_combinations_of_every_length_fill_their_own_entries_and_no_others(columns):
    for terms in range(1, MOST_TERMS + 1):
        (first, second), b = torch.randn(2, 7, terms), torch.randn(terms, 3, columns).transpose(0, 1)
        room = torch.ones(3, 8, columns + 3)
        combine(room[:, :7, :columns].numpy(), first.numpy(), b.numpy(), False)
        combine(room[:, :7, :columns].numpy(), second.numpy(), b.numpy(), True)
        torch.testing.assert_close(room, F.pad((first + second) @ b, (0, 3, 0, 1), value=1))


@pytest.mark.parametrize("outputs", range(1, 8))
def test_cook_toom_matrices_correlate(outputs):
    a, g, b = cook_toom(outputs)
    signal, taps = np.random.default_rng(0).normal(size=outputs + 2), np.array([2.0, -3.0, 5.0])
    assert a.T @ (g @ taps * (b @ signal)) == pytest.approx(np.correlate(signal, taps))


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("pool", [False, True])
@pytest.mark.parametrize("shape", [(2, 24, 31, 31), (29, 8, 7, 7), (17, 16, 2, 3), (3, 8, 9, 22), (1, 40, 15, 4)])
def test_winograd_matches_the_ordinary_convolution(shape, pool):
    tensors = [torch.randn(s, requires_grad=True) for s in (shape, (24, shape[1], 3, 3))]
    expected = F.conv2d(*tensors, padding=1)
    if pool:
        # Where two outputs nearly tie, rounding decides which gets the gradient.
        top = F.unfold(expected, 2, stride=2).unflatten(1, (-1, 4)).topk(2, dim=2).values
        expected = F.max_pool2d(expected, 2)
        upstream = torch.randn_like(expected) * (top[:, :, 0] - top[:, :, 1] > 0.05).view(expected.shape)
    else:
        upstream = torch.randn_like(expected)
    actual, _ = convolve(*tensors, pool)
    assert_near(actual, expected)
    for ours, stock in zip(*(torch.autograd.grad(y, tensors, upstream) for y in (actual, expected)), strict=True):
        assert_near(ours, stock)


@pytest.mark.usefixtures("threads")
@pytest.mark.parametrize("activation", [nn.ReLU(), nn.Hardswish()])
def test_activated_norm_matches_the_two_layers_far_from_zero(activation):
    maps, norm = (torch.randn(20, 11, 5, 3) * 2 + 30).requires_grad_(), nn.BatchNorm2d(11, momentum=0.3)
    nn.init.normal_(norm.weight), nn.init.normal_(norm.bias)
    twin, upstream = copy.deepcopy(norm), torch.randn(maps.shape)
    actual, expected = activated_norm(maps, norm, norm.bias, activation), activation(twin(maps))
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close((norm.running_mean, norm.running_var), (twin.running_mean, twin.running_var))
    torch.testing.assert_close(
        torch.autograd.grad(actual, [maps, *norm.parameters()], upstream),
        torch.autograd.grad(expected, [maps, *twin.parameters()], upstream),
        atol=1e-4,
        rtol=1e-4,
    )


def counted_step(network, images):
    with FlopCounterMode(display=False) as counter:
        logits = network(images)
        logits.logsumexp(1).sum().backward()
    return logits, counter


@pytest.mark.parametrize("layers", [{}, {"bias_scale": 11.0, "pools_mean": True, "smooth": True}])
def test_convnet_learns_and_counts_the_same_with_and_without_the_kernels(layers):
    images, ours = torch.randn(8, 3, 16, 12), ConvNet([3, 16, 12], 5, [32, 64], patch=2, stride=1, **layers)
    ours.calibrate(images)
    stock = copy.deepcopy(ours).double()
    (actual, counter), (expected, stock_counter) = counted_step(ours, images), counted_step(stock, images.double())
    assert torch.ops.steadfit.winograd in counter.get_flop_counts()["Global"]
    assert torch.ops.steadfit.winograd not in stock_counter.get_flop_counts()["Global"]
    assert counter.get_total_flops() == stock_counter.get_total_flops()
    assert_near(actual, expected)
    for mine, theirs in zip(ours.parameters(), stock.parameters(), strict=True):
        if mine.requires_grad:
            assert_near(mine.grad, theirs.grad, error=1e-2)
    assert_near(ours.eval()(images), stock.eval()(images.double()))


def test_a_scaled_bias_learns_faster_by_the_square_of_its_scale():
    images, shifts = torch.randn(8, 3, 8, 8), []
    for scale in (1.0, 11.0):
        torch.manual_seed(0)
        network = ConvNet([3, 8, 8], 5, [32], patch=2, stride=1, bias_scale=scale)
        network.calibrate(images)
        counted_step(network, images)
        torch.optim.SGD(network.parameters(), 0.1).step()
        shifts.append(network.body[1][2].shift)
    assert shifts[0].norm() > 0
    assert_near(shifts[1], 121 * shifts[0])
