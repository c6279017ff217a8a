from dataclasses import replace

import numpy as np
import pytest
import torch

from steadfit import noise
from steadfit.data.batches import Inputs
from steadfit.methods.gss_adaptive import AdaptiveSwitching, contradicted_share, gap_between
from steadfit.methods.registry import METHODS
from steadfit.models.simple import MLP
from steadfit.ranks import Ranks
from steadfit.training.context import Task
from steadfit.training.engine import Runtime, train
from steadfit.training.recipe import Recipe

ROWS = np.arange(500)
TRUTH = ROWS % 4
FEATURES = np.random.default_rng(0).normal(5 * np.eye(4, 20)[TRUTH]).astype(np.float32)
NOISY = Task(Inputs(FEATURES), noise.symmetric(TRUTH, 0.4), 4, ROWS[:400], ROWS[400:])


def curves(name, task, epochs=40, **settings):
    """Returns the strength, and the share of the wrong training labels that are predicted, after each epoch."""
    method, is_wrong = METHODS[name](**settings), torch.tensor((task.labels != TRUTH)[task.train_rows])

    def measure(run):
        agrees = run.scan(lambda x, _: run.networks[0](x).argmax(1)) == run.labels
        return {"strength": float(getattr(method, "strength", 0)), "memorised": agrees[is_wrong].float().mean().item()}

    recipe, runtime = Recipe(epochs=epochs, batch_size=100, lr=0.1, schedule="constant"), Runtime(Ranks.alone("cpu"))
    _, history = train(task, method, recipe, lambda: MLP([20], 4, [32, 32], 0.0), runtime, observer=measure)
    return ([line[key] for line in history] for key in ("strength", "memorised"))


def test_the_gap_and_the_noise_rate():
    # Ten rows of each predicted class, the most confident first. Two of the eight anchors are contradicted.
    predicted, confidence = torch.arange(2).repeat_interleave(10), torch.linspace(1, 0.5, 10).repeat(2)
    is_wrong = torch.tensor([0, 1, 0, 0, 1, 1, 0, 0, 1, 1]).repeat(2)
    assert contradicted_share(confidence, predicted, predicted ^ is_wrong) == pytest.approx(0.25)
    assert gap_between(0.9, 0.5, 20) == pytest.approx(0.9 - 0.5 - (0.25 / 20) ** 0.5)


def test_a_dip_of_the_held_out_accuracy_is_not_memorising(monkeypatch):
    predictions = AdaptiveSwitching.unseen_predictions

    def with_a_bad_epoch(method):
        confidence, predicted, labels = predictions(method)
        return confidence, (predicted + (method.run.epoch == 4)) % 4, labels

    monkeypatch.setattr(AdaptiveSwitching, "unseen_predictions", with_a_bad_epoch)
    strengths, _ = curves("gss-adaptive", replace(NOISY, labels=TRUTH), 6)
    assert max(strengths) == 0


@pytest.mark.parametrize("held_out", [100, 0])
def test_it_holds_back_the_memorising(held_out):
    task = replace(NOISY, validation_rows=NOISY.validation_rows[:held_out])
    (strengths, memorised), (_, plainly) = curves("gss-adaptive", task), curves("ce", task)
    assert strengths[0] == 0 < strengths[-1] <= 1 and strengths == sorted(strengths)
    assert memorised[-1] < 0.6 * plainly[-1]


def test_without_gain_it_is_plain_training():
    (_, memorised), (_, plainly) = curves("gss-adaptive", NOISY, 20, gain=0), curves("ce", NOISY, 20)
    assert memorised == plainly and plainly[-1] > 0


def test_right_labels_are_never_switched():
    strengths, _ = curves("gss-adaptive", replace(NOISY, labels=TRUTH))
    assert max(strengths) == 0


def test_the_length_of_the_run_does_not_set_the_strength():
    (short, _), (long, _) = curves("gss-adaptive", NOISY, 20), curves("gss-adaptive", NOISY, 40)
    assert short == long[:20] and short[-1] > 0
