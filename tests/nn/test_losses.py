import math

import pytest
import torch
import torch.nn.functional as F

from steadfit.nn import apl_loss, dmi_loss, forward_loss, gce_loss, peer_loss, sl_loss

P, LABEL = torch.tensor([[0.5, 0.3, 0.2]]), torch.tensor([1])
TRANSITION = torch.tensor([[0.8, 0.2, 0], [0, 0.8, 0.2], [0.2, 0, 0.8]])
BINARY = torch.tensor([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8], [0.3, 0.7]]).log()
ROW_LOSSES = {
    "gce": gce_loss,
    "sl": sl_loss,
    "apl": apl_loss,
    "peer": peer_loss,
    "forward": lambda logits, labels: forward_loss(logits, labels, TRANSITION),
}


def close(expected):
    return pytest.approx(expected, abs=1e-5)


def value_and_gradient(loss, **settings):
    logits = P.log().requires_grad_()
    value = loss(logits, LABEL, **settings)
    return value.item(), torch.autograd.grad(value, logits)[0][0].tolist()


def random_batch(rows=12, classes=3):
    generator = torch.Generator().manual_seed(0)
    return 2 * torch.randn(rows, classes, generator=generator), torch.randint(classes, (rows,), generator=generator)


def test_gce():
    assert value_and_gradient(gce_loss) == (close(0.813555), close([0.215256, -0.301358, 0.086102]))


def test_gce_leads_from_cross_entropy_to_the_absolute_error():
    assert value_and_gradient(gce_loss, exponent=0) == (close(1.203973), close([0.5, -0.7, 0.2]))
    assert value_and_gradient(gce_loss, exponent=1e-7)[0] == close(1.203973)
    assert value_and_gradient(gce_loss, exponent=1)[0] == close(0.7)


def test_sl():
    assert value_and_gradient(sl_loss)[0] == close(6.567636)
    assert value_and_gradient(sl_loss, log_zero=-4) == (close(2.920397), close([0.65, -0.91, 0.26]))


def test_apl():
    assert value_and_gradient(apl_loss, passive_weight=0)[0] == close(0.343349)
    assert value_and_gradient(apl_loss)[0] == close(6.790587)


def test_apl_summed_over_all_labels_is_the_same_for_any_prediction():
    logits, _ = random_batch(classes=5)
    total = sum(apl_loss(logits, torch.full((12,), label), log_zero=-4) for label in range(5))
    assert total.tolist() == close([1 + 4 * 4] * 12)


def test_dmi():
    loss = dmi_loss(BINARY, torch.tensor([0, 0, 1, 1])).item()
    assert loss == close(2.079442)
    assert math.exp(-loss) * 4**2 == close(2)  # the determinant before it is scaled by the batch size


def test_dmi_ignores_the_order_of_the_classes():
    logits, labels = random_batch()
    assert dmi_loss(logits[:, [2, 0, 1]], labels).item() == close(dmi_loss(logits, labels).item())


@pytest.mark.parametrize("classes", [4, 50], ids=["more rows than classes", "fewer"])
def test_dmi_is_taken_over_the_labels_that_occur(classes):
    logits, labels = random_batch(6, classes)[0], torch.tensor([3, 0, 3, 3, 0, 0])
    joint = torch.stack([logits.softmax(1)[labels == label].sum(0) for label in (0, 3)]).double() / 6
    assert dmi_loss(logits, labels).item() == close(-torch.linalg.svdvals(joint).log().sum().item())


def test_dmi_survives_equal_predictions():
    logits = torch.zeros(6, 3, requires_grad=True)
    loss = dmi_loss(logits, torch.arange(6) % 3)
    assert loss.isfinite() and torch.autograd.grad(loss, logits)[0].abs().max() < 1


def test_peer(monkeypatch):
    draws = iter([torch.tensor([1, 0]), torch.tensor([0, 1])])
    monkeypatch.setattr(torch, "randperm", lambda *_, **__: next(draws))
    logits = torch.tensor([[0.5, 0.3, 0.2], [0.6, 0.1, 0.3]]).log()
    assert peer_loss(logits, torch.tensor([1, 0]), floor=0)[0].item() == close(-1.098612)


def test_peer_is_bounded_by_its_floor():
    torch.manual_seed(0)
    labels = torch.arange(30) % 3
    assert peer_loss(1e4 * F.one_hot(labels).float(), labels).min().item() == pytest.approx(math.log(1e-5), abs=1e-4)


def test_forward():
    assert value_and_gradient(forward_loss, transition=TRANSITION)[0] == close(1.078810)
    assert value_and_gradient(forward_loss, transition=torch.eye(3)) == (close(1.203973), close([0.5, -0.7, 0.2]))


@pytest.mark.parametrize("name", ROW_LOSSES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_extreme_logits_give_a_finite_float32_for_each_row(name, dtype):
    logits, labels = random_batch()
    logits = (1000 * logits).to(dtype).requires_grad_()
    losses = ROW_LOSSES[name](logits, labels)
    assert (losses.shape, losses.dtype) == ((12,), torch.float32)
    assert losses.isfinite().all() and torch.autograd.grad(losses.sum(), logits)[0].isfinite().all()
