"""Table S1 of the GSS supplement gives each method's dL/dz in closed form. Here autograd must agree with it."""

import pytest
import torch
import torch.nn.functional as F

ROWS, CLASSES = 20, 4
_generator = torch.Generator().manual_seed(0)
Z, OTHER, EARLIER = torch.randn(3, ROWS, CLASSES, generator=_generator)
Y = torch.randint(CLASSES, (ROWS,), generator=_generator)
P, Q = Z.softmax(1), F.one_hot(Y, CLASSES).float()
P_Y = (P * Q).sum(1, keepdim=True)
LOSS = -P_Y.log()


def check(gradient, expected):
    torch.testing.assert_close(gradient, expected, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings", "weight"),
    [
        ("ce", {}, 1 / ROWS),
        ("gce", {}, P_Y**0.7 / ROWS),
        ("sl", {"ce_weight": 0.1, "reverse_weight": 2, "log_zero": -4}, (0.1 + 2 * 4 * P_Y) / ROWS),
        ("eg", {"step_size": 0.1, "retention": 0.9}, F.normalize(P_Y**0.09, p=1, dim=0)),
        ("ciw", {"divergence": 0.1}, F.normalize((0.9 * LOSS + 0.1) ** (-1 / 0.9), p=1, dim=0)),
    ],
)
def test_a_multiple_of_cross_entropys_gradient(frozen, name, settings, weight):
    check(frozen(name, Z, Y, **settings).gradient(), weight * (P - Q))


def test_elr(frozen):
    elr = frozen("elr", Z, Y)
    elr.method.targets[elr.run.every_row] = EARLIER.softmax(1)
    t = 0.7 * EARLIER.softmax(1) + 0.3 * P
    inner = (P * t).sum(1, keepdim=True)
    check(elr.gradient(), (P - Q + 3 * P * (inner - t) / (1 - inner)) / ROWS)


def test_peer(frozen):
    peer = frozen("peer", Z, Y, peer_weight=1, floor=1e-30)
    torch.manual_seed(1)
    rows, labels = torch.randperm(ROWS), torch.randperm(ROWS)
    torch.manual_seed(1)
    # The peer's part reaches the peer's logits, and the loss is divided by 1 + α.
    check(peer.gradient(), (P - Q).index_add(0, rows, P[rows] - Q[labels], alpha=-1) / ROWS / 2)


def test_co_teaching(frozen):
    others = F.cross_entropy(OTHER, Y, reduction="none")[:, None]
    small = others <= others.kthvalue(12, dim=0).values
    check(frozen("co-teaching", [Z, OTHER], Y, noise_rate=0.4).gradient(), small * (P - Q) / 12)


def test_dividemix(frozen):
    """The table's row is the labelled term, without mixup or refinement."""
    clean = torch.arange(ROWS) % 3 > 0
    other = 8 * F.one_hot(torch.where(clean, Y, (Y + 1) % CLASSES)).float()
    dividemix = frozen("dividemix", [Z, other], Y, mixup=0, unlabelled_weight=0, prior_weight=0)
    dividemix.method.begin_epoch()
    check(dividemix.gradient(*dividemix.method.streams()), clean[:, None] * (P - Q) / clean.sum())


def test_gradient_switching_turns_the_direction_and_leaves_the_weight(frozen):
    gss, directions = frozen("gss-sb", Z, Y), F.one_hot((Y + 1) % CLASSES).float()
    gss.method.pools[0][gss.run.every_row] = directions
    check(gss.gradient(), (P - directions) / ROWS)
