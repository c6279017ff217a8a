import copy
import math

import numpy as np
import pytest
import torch
from torch import nn

from steadfit.optim import CDR, fused

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def sorted_mask(weights, grads, noise_rate):
    """The released code's rule: sort every score, and keep those from the k-th largest up."""
    scores = [(w * g).abs() for w, g in zip(weights, grads, strict=True)]
    ranked = torch.cat([s.flatten() for s in scores]).sort(descending=True).values
    k = math.floor((1 - noise_rate) * len(ranked) + 1e-6)
    return [s >= (ranked[k - 1] if k else math.inf) for s in scores]


def stepped(weights, grads, **options):
    parameters = [nn.Parameter(w.clone()) for w in weights]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = grad.clone()
    optimizer = CDR(parameters, **options)
    optimizer.step()
    return parameters, optimizer


@pytest.mark.parametrize(
    ("rule", "expected"), [("paper", [0.999, -2.014, 0.519, 0.099]), ("code", [0.999, -2.013, 0.5195, 0.0999])]
)
def test_worked_example(rule, expected):
    weight, grad = torch.tensor([[1, -2, 0.5, 0.1]]), torch.tensor([[0.1, 0.3, -0.4, 1.5]])
    [after], _ = stepped([weight], [grad], lr=0.1, noise_rate=0.5, weight_decay=0.01, rule=rule)
    assert after[0].tolist() == pytest.approx(expected, abs=1e-6)


LAYOUTS = {
    "random": lambda n: torch.randn(n),
    "ties": lambda n: torch.randint(-2, 3, (n,)).float(),
    "mostly zero": lambda n: torch.randn(n) * (torch.rand(n) < 0.3),
    "all equal": lambda n: torch.ones(n),
    "ascending": lambda n: torch.arange(n).float(),
    "periodic": lambda n: (torch.arange(n) % 9).float() ** 4 + torch.rand(n),
    "wide range": lambda n: 10 ** (30 * torch.rand(n) - 20),
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["fused", "portable"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_mask_is_that_of_a_full_sort(layout, dtype, device):
    torch.manual_seed(0)
    shapes = [(64, 32, 3, 3), (7, 1), (100, 301), (5, 3, 11)]
    weights = [LAYOUTS[layout](math.prod(shape)).view(shape).to(device, dtype) for shape in shapes]
    weights[0] = weights[0].contiguous(memory_format=torch.channels_last)
    grads = [torch.randint(1, 3, shape).to(device, dtype) for shape in shapes]
    for noise_rate in (0.0, 1e-4, 0.2, 0.5, 0.8, 0.99999):
        parameters, optimizer = stepped(weights, grads, noise_rate=noise_rate, momentum=0.9)
        for parameter, mask in zip(parameters, sorted_mask(weights, grads, noise_rate), strict=True):
            assert torch.equal(optimizer.state[parameter]["momentum_buffer"] != 0, mask)


@pytest.mark.parametrize("misleading", [0.0, 1e-9, 1e9])
def test_a_sample_that_misleads_still_gives_the_exact_mask(monkeypatch, misleading):
    monkeypatch.setattr(fused.FusedStep, "sample", lambda self, stride: np.full(500, misleading, np.float32))
    torch.manual_seed(0)
    weight, grad = torch.randn(2, 200, 200)
    [after], _ = stepped([weight], [grad], lr=1.0, noise_rate=0.4)
    torch.testing.assert_close(after.data, weight - 0.6 * grad * sorted_mask([weight], [grad], 0.4)[0])


def test_several_threads_give_the_same_step(monkeypatch):
    torch.manual_seed(0)
    weight, grad = torch.randn(2, 333, 101)
    [alone], _ = stepped([weight], [grad], noise_rate=0.4)
    monkeypatch.setattr(fused, "WEIGHTS_PER_THREAD", 100)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    [shared], _ = stepped([weight], [grad], noise_rate=0.4)
    assert torch.equal(alone, shared)


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 3))


def train(network, optimizer, steps, scaler=None, scheduler=None):
    for step in steps:
        optimizer.zero_grad()
        loss = network(torch.randn(8, 2, 4, 4, generator=torch.Generator().manual_seed(step))).square().mean()
        if scaler:
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        else:
            loss.backward()
            optimizer.step()
        if scheduler:
            scheduler.step()
    return network.state_dict()


def test_no_noise_is_plain_sgd_under_a_scheduler():
    results = []
    for kind, options in ((CDR, {"noise_rate": 0}), (torch.optim.SGD, {})):
        network = small_network()
        optimizer = kind(network.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01, **options)
        results.append(train(network, optimizer, range(6), scheduler=torch.optim.lr_scheduler.StepLR(optimizer, 2)))
    torch.testing.assert_close(*results)


def test_state_dict_resumes_exactly_and_scaling_changes_nothing():
    def new(network):
        return CDR(network.parameters(), noise_rate=0.4, momentum=0.9)

    expected = train(whole := small_network(), new(whole), range(6))
    train(first := small_network(), optimizer := new(first), range(3))
    resumed = new(second := copy.deepcopy(first))
    resumed.load_state_dict(optimizer.state_dict())
    torch.testing.assert_close(train(second, resumed, range(3, 6)), expected, rtol=0, atol=0)
    torch.testing.assert_close(
        train(scaled := small_network(), new(scaled), range(6), torch.GradScaler("cpu")), expected
    )


def test_biases_are_not_masked_and_groups_share_one_ranking():
    small, large, bias, unused = (nn.Parameter(torch.ones(shape)) for shape in ((1, 2), (1, 2), (2,), (1, 50)))
    small.grad, large.grad, bias.grad = torch.ones(1, 2), torch.full((1, 2), 4.0), torch.full((2,), 0.1)
    CDR([{"params": [small, bias, unused]}, {"params": [large], "lr": 0.25}], lr=1.0, noise_rate=0.5).step()
    assert [p.flatten()[0].item() for p in (small, large, bias, unused)] == pytest.approx([1, 0.5, 0.9, 1])


def test_rate_out_of_range_is_refused():
    with pytest.raises(ValueError, match="noise_rate must be at least 0 and below 1"):
        CDR(small_network().parameters(), noise_rate=40)
