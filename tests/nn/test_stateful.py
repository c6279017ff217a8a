import copy
import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from steadfit.nn import ELR, SOP, GradientSwitching
from steadfit.nn.sop import sop_terms, starting_size
from steadfit.nn.switching import draw_directions, opinion_of, updated_pool

LOGITS, LABEL, ROW = torch.tensor([[0.5, 0.3, 0.2]]).log(), torch.tensor([1]), torch.tensor([0])
EPOCHS = 40
CRITERIA = {
    "switching": lambda labels, classes: GradientSwitching(labels, classes, EPOCHS),
    "elr": ELR,
    "sop": lambda labels, classes: SOP(labels, classes, EPOCHS),
}
every_criterion = pytest.mark.parametrize("new", CRITERIA.values(), ids=CRITERIA)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def close(expected):
    return pytest.approx(expected, abs=1e-5)


def call(criterion, logits, index, epoch=EPOCHS // 2):
    return criterion(logits, index, epoch) if isinstance(criterion, GradientSwitching) else criterion(logits, index)


def same_state(criterion, state):
    return all(torch.equal(tensor, state[name]) for name, tensor in criterion.state_dict().items())


@pytest.mark.parametrize(
    ("weights", "settings", "expected"),
    [
        ((2, 1), {}, [0.5, 1.15, 0.5]),
        ((2, 1), {"renormalise": True}, [0.232558, 0.534884, 0.232558]),
        ((2, 1), {"confidence": "given"}, [0.3, 1.15, 0.5]),
        ((0.2, 0.5), {}, [0.05, 1.15, 0.25]),
    ],
)
def test_pool_update(weights, settings, expected):
    start, opinion = torch.tensor([[0.0, 1, 0]]), opinion_of(LOGITS, LABEL)
    pool = updated_pool(start, opinion, LABEL, 0.5, *weights, random_classes=torch.tensor([2]), **settings)
    assert pool[0].tolist() == close(expected)


def test_directions_are_drawn_in_proportion_to_the_pool():
    drawn = draw_directions(torch.tensor([0, 0.5, 0, 1.15, 0.5, 0]).expand(50_000, -1))
    shares = torch.bincount(drawn, minlength=6) / 50_000
    assert shares[[1, 3, 4]].tolist() == pytest.approx([0.232558, 0.534884, 0.232558], abs=0.01)
    assert not shares[[0, 2, 5]].any()


def test_switching_trains_towards_the_pool_and_then_adds_to_it():
    criterion, logits = GradientSwitching([0, 1], 3, epochs=10, random_weight=0), LOGITS.clone().requires_grad_()
    criterion.pool[1] = torch.tensor([0.0, 0, 1])
    criterion(logits, torch.tensor([1]), 4).backward()  # the fifth epoch of ten
    assert logits.grad[0].tolist() == close([0.5, 0.3, -0.8])
    assert criterion.pool.flatten().tolist() == close([1, 0, 0, 0.5, 0.15, 1])


def test_switching_starts_after_fifteen_epochs_of_two_hundred():
    criterion = GradientSwitching(LABEL, 3, epochs=200)
    assert criterion(LOGITS, ROW, 14).item() == close(1.203973)
    assert criterion.pool.tolist() == [[0, 1, 0]]
    criterion(LOGITS, ROW, 15)
    assert criterion.pool.sum().item() == close(1 + 0.3 * 0.92 + 0.5 * 2 * 0.08 + 0.08)


def test_epochs_beyond_the_last_never_make_a_pool_negative():
    criterion = GradientSwitching(LABEL, 3, epochs=2, random_weight=0)
    criterion(LOGITS, ROW, 50)
    assert criterion.pool[0].tolist() == close([1, 1, 0])


def test_elr():
    criterion, logits = ELR(LABEL, 3), LOGITS.clone().requires_grad_()
    loss = criterion(logits, ROW)
    loss.backward()
    assert criterion.targets[0].tolist() == close([0.15, 0.09, 0.06])
    assert loss.item() == close(0.840858)
    assert logits.grad[0].tolist() == close([0.439052, -0.675621, 0.236569])


def test_sop_terms():
    u, v = torch.tensor([0.5], requires_grad=True), torch.tensor([[0.4, 0.4, 0.1]], requires_grad=True)
    likelihood, residual, corrected = sop_terms(LOGITS, LABEL, u, v)
    (likelihood + residual).backward()
    assert corrected[0].tolist() == close([0.314815, 0.509259, 0.175926])
    assert [likelihood.item(), residual.item()] == close([0.674798, 1.2682])
    assert [u.grad.item(), *v.grad[0].tolist()] == close([-2.392256, -1.344, 0, 0.004])


def test_sop_steps_each_row_on_its_own_loss_whatever_the_batch():
    criterion = SOP([1, 1], 3, epochs=10, u_lr=0.1, v_lr=0.01)
    criterion.u[:], criterion.v[:] = 0.5, torch.tensor([0.4, 0.4, 0.1])
    assert criterion(LOGITS.expand(2, -1), torch.arange(2)).item() == close(0.674798 + 1.2682)
    assert criterion.u.tolist() == close([0.7392256] * 2)
    assert criterion.v[1].tolist() == close([0.41344, 0.4, 0.09996])


def test_sop_starts_at_the_papers_size_in_a_long_run_and_larger_in_a_short_one():
    assert [starting_size(epochs) for epochs in (300, 75, 1)] == pytest.approx([1e-8, 1e-4, 0.1])


def wrong_labels_learned(new):
    """The share that a plain loop ends up predicting."""
    torch.manual_seed(0)
    truth = torch.arange(240) % 4
    x = torch.randn(240, 40) + 4 * F.one_hot(truth, 40)
    labels = torch.where(torch.rand(240) < 0.3, (truth + torch.randint(1, 4, (240,))) % 4, truth)
    network = torch.nn.Sequential(torch.nn.Linear(40, 64), torch.nn.ReLU(), torch.nn.Linear(64, 4))
    optimizer, criterion = torch.optim.SGD(network.parameters(), 0.03, momentum=0.9), new and new(labels, 4)
    for epoch in range(EPOCHS):
        for index in torch.randperm(240).split(48):
            logits = network(x[index])
            loss = call(criterion, logits, index, epoch) if new else F.cross_entropy(logits, labels[index])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return (network(x).argmax(1) == labels)[labels != truth].float().mean().item()


def test_cross_entropy_memorises_in_a_plain_loop():
    assert wrong_labels_learned(None) > 0.8


@every_criterion
def test_a_plain_loop_does_not_memorise(new):
    assert wrong_labels_learned(new) < 0.4  # half of cross-entropy's share


@every_criterion
def test_eval_mode_is_cross_entropy_and_changes_nothing(new):
    criterion = new(LABEL, 3)
    call(criterion, LOGITS, ROW)
    state, generator = copy.deepcopy(criterion.state_dict()), torch.get_rng_state()
    assert call(criterion.eval(), LOGITS, ROW).item() == close(1.203973)
    assert same_state(criterion, state) and torch.equal(generator, torch.get_rng_state())
    call(criterion.train(), LOGITS, ROW)
    assert not same_state(criterion, state)


@every_criterion
def test_a_loaded_state_continues_alike(new):
    labels, logits, index = torch.arange(50) % 3, torch.randn(50, 3), torch.arange(50)
    first, second, file = new(labels, 3), new(labels, 3), io.BytesIO()
    for _ in range(3):
        call(first, logits, index)
    torch.save(first.state_dict(), file)
    second.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    losses = []
    for criterion in (first, second):
        torch.manual_seed(1)
        losses.append(call(criterion, logits, index))
    assert losses[0] == losses[1] and same_state(second, first.state_dict())


@every_criterion
def test_state_stays_float32_and_outside_the_graph(new):
    criterion = new(LABEL, 3)
    call(criterion, LOGITS.bfloat16().requires_grad_(), ROW).backward()
    assert {(b.dtype, b.requires_grad) for b in criterion.buffers()} == {(torch.int64, False), (torch.float32, False)}


@pytest.mark.parametrize("labels", [[2, 0], np.array([2, 0], np.uint8), torch.tensor([2.0, 0.0])])
def test_labels_come_in_any_container(labels):
    assert GradientSwitching(labels, 3, 10).pool.tolist() == [[0, 0, 1], [1, 0, 0]]


@every_criterion
@pytest.mark.parametrize("labels", [[0, 3], [-1, 0], [0.5, 1], [float("nan"), 1], [[0, 1, 0]]])
def test_bad_labels(new, labels):
    with pytest.raises(ValueError, match="one class from 0 to 2"):
        new(labels, 3)


@pytest.mark.parametrize(
    "bad", [{"epochs": 0}, {"confidence": "max"}, {"warmup": 15}, {"predicted_weight": -1}, {"random_weight": np.nan}]
)
def test_bad_settings(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        GradientSwitching(LABEL, 3, **{"epochs": 10} | bad)


@every_criterion
@pytest.mark.parametrize(("logits", "index"), [(torch.zeros(1, 4), ROW), (torch.zeros(2, 3), ROW), (LOGITS, ROW[None])])
def test_mismatched_shapes(new, logits, index):
    with pytest.raises(ValueError, match="one index and 3 logits"):
        call(new(LABEL, 3), logits, index)


@every_criterion
def test_the_audit_weighs_the_nth_visit_by_one_over_n(new):
    criterion, index = new([1, 0, 2], 3), torch.tensor([0, 1])
    for probabilities in ([0.7, 0.1, 0.2], [0.1, 0.7, 0.2]):
        call(criterion, torch.tensor([probabilities] * 2).log(), index)
    audit = criterion.audit()  # of the mean (0.5, 0.3, 0.2)
    assert audit[["row", "given", "suggested", "flagged"]].to_numpy(int).tolist() == [
        [0, 1, 0, 1],
        [1, 0, 0, 0],
        [2, 2, 2, 0],
    ]
    assert audit["p_wrong"][:2].tolist() == close([5 / 8, 3 / 8]) and np.isnan(audit["p_wrong"][2])
    assert audit["p_suggested"][:2].tolist() == close([0.5, 0.5])


def test_an_overflow_does_not_spoil_the_audit():
    criterion = GradientSwitching(LABEL, 3, EPOCHS)
    for logits in (LOGITS, torch.full((1, 3), torch.inf)):
        criterion(logits, ROW, 0)
    assert criterion.audit()["p_wrong"][0] == close(5 / 8)


@every_criterion
def test_a_row_whose_label_changes_starts_afresh(new):
    criterion, fresh = new([1, 1], 3), new([1, 2], 3).state_dict()
    call(criterion, LOGITS.expand(2, -1), torch.arange(2))
    trained = copy.deepcopy(criterion.state_dict())
    criterion.relabel([0, 1], [1, 2])
    assert same_state(criterion, {name: torch.stack([trained[name][0], fresh[name][1]]) for name in fresh})


def test_a_state_from_before_the_audit_loads_and_has_nothing_to_audit():
    model = torch.nn.ModuleDict({"loss": GradientSwitching(LABEL, 3, EPOCHS)})
    model.load_state_dict({"loss.labels": LABEL, "loss.pool": torch.ones(1, 3)})
    assert model["loss"].pool.tolist() == [[1, 1, 1]]
    with pytest.raises(ValueError, match="nothing to audit yet"):
        model["loss"].audit()
