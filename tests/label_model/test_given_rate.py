import numpy as np
import pandas as pd
import pytest

from steadfit import Classifier, noise
from steadfit.errors import DataWarning
from steadfit.label_model.beliefs import Beliefs
from steadfit.label_model.inference import Inference
from steadfit.sources.given_rate import GivenRate

TRUTH = np.arange(900) % 3
X = np.random.default_rng(0).normal(3 * np.eye(3, 5)[TRUTH])
LABELS = noise.symmetric(TRUTH, 0.15, seed=1)


@pytest.fixture(scope="module")
def untold():
    return Classifier(effort="quick").fit(X, LABELS)


def tilted(posterior, labels, rate):
    count = posterior.shape[1]
    beliefs = Beliefs(np.tile(np.arange(count), (len(labels), 1)), posterior, posterior, posterior, count)
    before = Inference(beliefs, np.ones(len(labels)), (0, 1), True)
    return before.observing(GivenRate(np.array(labels), rate)).beliefs.posterior


def test_the_odds_of_every_label_change_by_one_factor_and_rows_without_a_label_stay():
    posterior = np.float32([[0.9, 0.06, 0.04], [0.1, 0.5, 0.4], [0.2, 0.3, 0.5]])
    tripled = [[0.75, 0.15, 0.1], [0.15, 0.25, 0.6], [0.2, 0.3, 0.5]]
    np.testing.assert_allclose(tilted(posterior, [0, 1, -1], 0.5), tripled, rtol=1e-5)


@pytest.mark.parametrize("rate", [1e-6, 0.3, 0.99])
def test_any_rate_is_reached_from_certainty(rate):
    held = tilted(np.float32([[1, 0], [0, 1], [1, 0]]), [0, 0, 0], rate)
    assert held[:, 1].mean() == pytest.approx(rate, rel=1e-3)


@pytest.mark.parametrize("rate", [0.05, 0.15, 0.45])
def test_a_rate_sets_the_level_of_the_audit_but_not_its_order_or_the_classifier(untold, rate, recwarn):
    told = Classifier(effort="quick", noise_rate=rate).fit(X, LABELS)
    np.testing.assert_array_equal(told.predict_proba(X), untold.predict_proba(X))
    p_wrong = told.audit_["p_wrong"]
    assert p_wrong.mean() == pytest.approx(rate, abs=1e-5) and told.noise_range_ == (rate, rate)
    assert p_wrong[p_wrong > 1e-5].corr(untold.audit_["p_wrong"], method="spearman") > 0.999
    assert any("below the given" in str(each.message) for each in recwarn) == (rate > 0.3)


def test_checked_rows_stay_certain():
    rows = np.arange(0, 900, 90)
    checked = pd.DataFrame({"row": rows, "label": TRUTH[rows]})
    with pytest.warns(DataWarning, match="below the given 45.0%"):
        told = Classifier(effort="quick", noise_rate=0.45).fit(X, LABELS, checked=checked)
    assert told.audit_["p_wrong"][rows].tolist() == (LABELS != TRUTH)[rows].tolist()


@pytest.mark.parametrize("by", ["fit", "learn"])
def test_once_every_row_is_checked_the_count_replaces_the_given_rate(by):
    model, answers = Classifier(effort="quick", noise_rate=0.05), dict(enumerate(TRUTH[:150]))
    model.fit(X[:150], LABELS[:150], checked=answers if by == "fit" else None)
    if by == "learn":
        model.learn(answers)
    counted = np.mean(LABELS[:150] != TRUTH[:150])
    assert counted > 0.1 and (model.noise_rate_, *model.noise_range_) == pytest.approx([counted] * 3)
