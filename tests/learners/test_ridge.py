import numpy as np
import pytest

from steadfit.data.batches import Inputs
from steadfit.data.scores import Targets
from steadfit.learners import ridge


@pytest.mark.parametrize("kept_bytes", [0, ridge.MOST_KEPT_BYTES])
def test_each_rounds_scores_solve_the_normal_equations_without_the_rows_fold(monkeypatch, kept_bytes):
    monkeypatch.setattr(ridge, "MOST_KEPT_BYTES", kept_bytes)
    random, folds = np.random.default_rng(0), np.arange(200) % 4
    x, learner = random.normal(size=(200, 5)).astype(np.float32), ridge.KernelRidge(50, 0, bandwidths=(0.0,))
    for labels in (x[:, :3].argmax(1), random.integers(3, size=200), x[:, 2:].argmax(1)):
        fitted = learner.cross_fit(Inputs(x), Targets.hard(labels, 3), folds, labels[:, None])
        centred, y, scores = x - x.mean(0), np.eye(3)[labels], fitted.scores.in_class_order().logits[:, :, 0].numpy()
        for fold in range(4):
            seen, penalty = centred[folds != fold], fitted.settings["ridge_penalty"] * np.eye(5)
            slopes = np.linalg.solve(seen.T @ seen + penalty, seen.T @ (y - y.mean(0))[folds != fold])
            np.testing.assert_allclose(scores[folds == fold], centred[folds == fold] @ slopes + y.mean(0), atol=1e-5)
