"""What must hold for every registered method, through the real engine."""

import math
import signal
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import nn

from steadfit.data.batches import Inputs, Pixels
from steadfit.methods.registry import METHODS
from steadfit.models.catalogue import build, design
from steadfit.models.network import Ensemble, Network
from steadfit.pipeline.options import General
from steadfit.ranks import Ranks
from steadfit.settings import describe_settings, settings_for
from steadfit.training.checkpoints import Checkpoints, Stopped
from steadfit.training.context import Task
from steadfit.training.engine import Runtime, train
from steadfit.training.recipe import Recipe
from steadfit.training.rows import LeadingEntries

NAMES = sorted(name for name, method in METHODS.items() if method.__module__.startswith("steadfit."))
# Settings that switch on code which no default reaches.
VARIANTS = {
    "pes semi-supervised": ("pes", {"semi_supervised": True}),
    "elr+ corrected": ("elr+", {"correct_labels": True, "regulariser_ramp": 0.5}),
    "dividemix smoothed": ("dividemix", {"loss_momentum": 0.5, "entropy_bonus": 1}),
    "gss-ssl mixed": ("gss-ssl", {"mixup": 1}),
    "gss-sb renormalised": ("gss-sb", {"renormalise": True, "confidence": "given"}),
}
CPU = Ranks(torch.device("cpu"))
every_method = pytest.mark.parametrize("name", NAMES)
every_variant = pytest.mark.parametrize("name", [*NAMES, *VARIANTS])


class SmallConvNet(Network):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 16, 4, stride=4), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten())
        self.head = nn.Linear(16, 3)


@dataclass(frozen=True)
class Problem:
    task: Task
    truth: np.ndarray
    recipe: Recipe
    model: str = "mlp"

    def new_network(self):
        if isinstance(self.task.inputs, Pixels):
            return SmallConvNet()
        return build(design(self.model, self.task.inputs.shape, self.task.num_classes, width=32))

    def train(self, method, seed=0, checkpoints=None, new_network=None, observer=None):
        recipe, runtime = replace(self.recipe, **method.recipe), Runtime(CPU, seed, checkpoints)
        return train(self.task, method, recipe, new_network or self.new_network, runtime, observer=observer)

    def with_task(self, **changes):
        return replace(self, task=replace(self.task, **changes))

    def recall(self, trained):
        """Of each true class."""
        with torch.no_grad():
            right = Ensemble(trained.networks)(self.task.inputs.take(torch.arange(len(self.truth)))).argmax(1).numpy()
        return np.bincount(self.truth, right == self.truth) / np.bincount(self.truth)


def problem(counts, *, images=False, model="mlp", wrong=0.1, **recipe):
    """Classes that lie well apart."""
    random, classes = np.random.default_rng(0), len(counts)
    truth = np.repeat(np.arange(classes), counts)
    rows = np.arange(len(truth))
    shifted = (truth + random.integers(1, classes, len(truth))) % classes
    labels = np.where(rows % round(1 / wrong) == 1, shifted, truth) if wrong else truth
    if images:  # a class is a colour, which no shift or flip changes
        pixels = 60 + 120 * np.eye(3)[truth][:, None, None] + random.integers(-30, 30, (len(truth), 8, 8, 3))
        inputs = Pixels(pixels.astype(np.uint8), [100.0] * 3, [60.0] * 3)
    else:
        x = random.normal(size=(classes, 16))[truth] + 0.2 * random.normal(size=(len(truth), 16))
        inputs = Inputs(x.astype(np.float32))
    task = Task(inputs, labels, classes, rows, rows[:0], wrong)
    return Problem(task, truth, Recipe(precision="float32", **recipe), model)


FEATURES = problem([40, 40, 40], epochs=8, batch_size=30)
IMAGES = problem([32, 32, 32], images=True, epochs=8, batch_size=32, lr=0.1, augment="shift-flip")
IMBALANCED = problem([150, 30], model="linear", epochs=8, batch_size=36, lr=0.05)
MANY_CLASSES = problem([2] * 210, model="linear", wrong=0, epochs=3, batch_size=210)
UNSTOPPED = problem([16, 16, 16], wrong=0.25, epochs=5, batch_size=16)
BRIEF = UNSTOPPED.with_task(train_rows=np.flatnonzero(np.arange(48) % 6), validation_rows=np.arange(0, 48, 6))


def method(name, **settings):
    name, variant = VARIANTS.get(name, (name, {}))
    return METHODS[name](**({"trials": 3} if name == "s2e" else {}) | variant | settings)


@cache
def brief(name):
    return BRIEF.train(method(name))


def weights(trained):
    return torch.cat([t.flatten().float() for network in trained.networks for t in network.state_dict().values()])


def first_parameters(trained):
    return nn.utils.parameters_to_vector(trained.networks[0].parameters())


def without_times(trained):
    return [{key: value for key, value in line.items() if key != "seconds"} for line in trained.history]


def test_the_registry_holds_the_papers_methods():
    expected = """apl cdr ce ciw co-teaching co-teaching+ dividemix dmi eg elr elr+ forward gce gss-adaptive gss-db
        gss-sb gss-ssl joint mentornet peer pes s2e sel-cl sl sop sop+ t-revision"""
    assert expected.split() == NAMES


@every_method
def test_has_a_one_line_summary_and_legal_described_settings(name):
    summary, settings = METHODS[name].__doc__.splitlines()[0], describe_settings(METHODS[name])
    assert summary.endswith(".") and all(each["about"] for each in settings)
    defaults = {each["name"]: each["default"] for each in settings}
    assert settings_for(METHODS[name], {key: str(value) for key, value in defaults.items()}) == defaults
    # One --set must not reach two owners.
    assert not defaults.keys() & {each["name"] for owner in (Recipe, General) for each in describe_settings(owner)}


@every_variant
def test_learns_features(name):
    assert FEATURES.recall(FEATURES.train(method(name))).min() >= 0.9


@every_method
def test_learns_augmented_images(name):
    assert IMAGES.recall(IMAGES.train(method(name))).min() >= 0.9


@every_method
def test_keeps_the_rarer_of_two_classes(name):
    # With no noise rate to bound it, s2e sets aside the rows with a large loss, which a rare class has.
    least = 0.5 if name == "s2e" else 0.8
    assert IMBALANCED.recall(IMBALANCED.train(method(name))).min() >= least


@every_method
def test_many_classes_take_bounded_state_for_each_row(name):
    def state(run):
        own = [state for key, state in run.row_states.items() if key.startswith("method.")]
        return {
            "bytes": sum(tensor[0].nbytes for state in own for tensor in state.tensors.values()),
            "compressed": any(isinstance(state, LeadingEntries) for state in own),
        }

    trained = MANY_CLASSES.train(method(name), observer=state)
    assert trained.history[-1]["bytes"] <= 820 and weights(trained).isfinite().all()
    assert trained.history[-1]["compressed"] == name.startswith(("gss", "elr", "sop", "joint"))


@every_variant
def test_survives_equal_losses_and_nothing_to_select(name):
    # The last class has no row, and the first is every row's prediction but none's label.
    blank = BRIEF.with_task(
        inputs=Inputs(np.zeros((48, 16), np.float32)), labels=BRIEF.task.labels + 1, num_classes=5, noise_rate=0.99
    )
    blank = replace(blank, recipe=replace(blank.recipe, lr=0))
    trained = blank.train(
        method(name), new_network=lambda: _with_equal_logits(blank.new_network()), observer=_all_finite
    )
    assert all(line["finite"] for line in trained.history)


def _with_equal_logits(network):
    for parameter in network.head.parameters():
        nn.init.zeros_(parameter)
    network.head.reset_parameters = None  # which would tell a second network from the first
    return network


def _all_finite(run):
    tensors = run.modules.state_dict() | run.row_tensors()
    return {"finite": all(tensor.isfinite().all() for tensor in tensors.values())}


@every_method
@pytest.mark.parametrize("epochs", [1, 2])
def test_the_shortest_runs_take_the_epochs_asked_for(name, epochs):
    trained = replace(UNSTOPPED, recipe=replace(BRIEF.recipe, epochs=epochs)).train(method(name))
    assert [line["chosen"] for line in trained.history] == [False] * (epochs - 1) + [True]
    assert all(math.isfinite(line["loss"]) for line in trained.history)


@every_variant
def test_the_same_seed_gives_the_same_weights(name):
    expected = brief(name)
    torch.rand(1)
    assert torch.equal(weights(BRIEF.train(method(name))), weights(expected))


def test_another_seed_gives_other_weights():
    assert not torch.equal(weights(BRIEF.train(method("gss-sb"), seed=1)), weights(brief("gss-sb")))


class Crashing(Checkpoints):
    """Saves after every epoch, and the process dies there."""

    def is_due(self):
        return True

    def save(self, name, snapshot):
        super().save(name, snapshot)
        raise Stopped(signal.SIGKILL)


def interrupted_at_once(method):
    step = method.step

    def interrupted(batch):
        signal.raise_signal(signal.SIGTERM)
        return step(batch)

    method.step = interrupted
    return method


@every_variant
def test_resumes_exactly_from_every_epoch_and_from_within_one(name, tmp_path):
    expected, stops = brief(name), 0
    while True:
        fresh = interrupted_at_once(method(name)) if stops % 3 == 1 else method(name)
        try:
            resumed = BRIEF.train(fresh, checkpoints=Crashing(tmp_path, {}))
            break
        except Stopped:
            stops += 1
    assert stops > len(expected.history)
    assert torch.equal(weights(resumed), weights(expected))
    assert without_times(resumed) == without_times(expected)


# With these settings and a noise rate of zero, the first network is trained as ce trains it.
SWITCHED_OFF = {
    "cdr": {},
    "ciw": {"warmup": 1},
    "co-teaching": {},
    "co-teaching+": {"warmup": 1},
    "dividemix": {"warmup": 1},
    "eg": {"step_size": 0},
    "elr": {"regulariser_weight": 0},
    "elr+": {"regulariser_weight": 0, "mixup": 0},
    "gce": {"exponent": 0},
    "gss-db": {"warmup": 1},
    "gss-sb": {"warmup": 1},
    "gss-ssl": {"warmup": 1},
    "mentornet": {"warmup": 1},
    "peer": {"peer_weight": 0, "floor": 1e-30},
    "sl": {"ce_weight": 1, "reverse_weight": 0},
    "sop": {"start": 0},
    "sop+": {"start": 0, "consistency_weight": 0, "prior_weight": 0},
}


@cache
def plain_parameters():
    return first_parameters(UNSTOPPED.train(method("ce")))


@pytest.mark.parametrize("name", SWITCHED_OFF)
def test_is_plain_training_with_its_mechanism_switched_off(name):
    trained = UNSTOPPED.with_task(noise_rate=0).train(method(name, **SWITCHED_OFF[name]))
    torch.testing.assert_close(first_parameters(trained), plain_parameters(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "ce"])
def test_its_mechanism_changes_the_update(name):
    """Against cross-entropy through the same stages, since a restart alone would change the weights."""
    trained, plain = UNSTOPPED.train(own := method(name)), method("ce")

    def stages(epochs):
        vars(own)["run"] = plain.run
        return own.stages(epochs)

    plain.stages = stages
    assert (first_parameters(trained) - first_parameters(UNSTOPPED.train(plain))).abs().max() > 1e-3


# Each setting that scales a term of the loss, or what it is computed from, and the value that takes it out.
TERMS = {
    "co-teaching": {"forget_ramp": 1},
    "co-teaching+": {"warmup": 1},
    "dividemix": {"unlabelled_weight": 0, "prior_weight": 0, "mixup": 0, "temperature": 1},
    "elr+": {"regulariser_weight": 0, "mixup": 0, "average_epochs": 0},
    "gss-db": {"predicted_weight": 0, "random_weight": 0},
    "gss-ssl": {"unlabelled_weight": 0, "prior_weight": 0, "direction_weight": 0, "unlabelled_random_weight": 0},
    "gss-ssl mixed": {"mixup": 0},
    "pes semi-supervised": {"unlabelled_weight": 0, "mixup": 0},
}


@pytest.mark.parametrize("name", TERMS)
def test_every_term_moves_the_weights(name):
    whole = first_parameters(UNSTOPPED.train(method(name)))
    for key, off in TERMS[name].items():
        assert (first_parameters(UNSTOPPED.train(method(name, **{key: off}))) - whole).abs().max() > 1e-4, key


def test_a_checkpoint_from_before_gss_ssl_kept_guesses_repeats_its_epoch(tmp_path):
    def stop_within_the_third_epoch(run):
        if len(run.history) == 1:
            interrupted_at_once(first)
        return {}

    checkpoints, first = Checkpoints(tmp_path, {}), method("gss-ssl")
    with pytest.raises(Stopped):
        FEATURES.train(first, checkpoints=checkpoints, observer=stop_within_the_third_epoch)
    tensors, facts = checkpoints.load("training")
    del tensors["live/method.guesses.values"]
    streams = {f"orders/{i}": tensors["orders/0"] for i in range(4)}  # it had DivideMix's
    checkpoints.save("training", (tensors | streams, facts))
    resumed = FEATURES.train(method("gss-ssl"), checkpoints=checkpoints)
    assert facts["position"][2] > 0 and len(resumed.history) == 8 and FEATURES.recall(resumed).min() >= 0.9


def test_pes_trains_only_the_parts_that_it_renewed():
    def parts(run):
        return {"parts": [nn.utils.parameters_to_vector(p.parameters()) for p in run.networks[0].parts()]}

    history = UNSTOPPED.train(method("pes"), observer=parts).history
    changed = {
        after["stage"]: [not torch.equal(*pair) for pair in zip(before["parts"], after["parts"], strict=True)]
        for before, after in pairwise(history)
    }
    assert changed == {"last part": [False, True, True], "head": [False, False, True], "selection": [True] * 3}
