import json

import numpy as np
import pytest
from tiny_models import WORDS, save_image_model, save_trainable_bert

from steadfit import Classifier, load
from steadfit.io.objects import as_examples
from steadfit.pipeline import fine_tuning
from steadfit.pipeline.fine_tuning import is_clear_lead
from steadfit.pipeline.options import Options
from steadfit.pipeline.plan import make_plan

_RANDOM = np.random.default_rng(0)
TEXTS = [" ".join(_RANDOM.choice(WORDS[5:], 6)) for _ in range(500)]
# The mean of a random encoder's tokens hardly shows which word came first.
TRUTH = np.array([text.split()[0] in ("red", "green", "blue") for text in TEXTS], int)
LABELS = TRUTH ^ (_RANDOM.random(500) < 0.1)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    save_trainable_bert(folder := tmp_path_factory.mktemp("encoder"))
    return str(folder)


def fitted(encoder, rows=400, **settings):
    return Classifier(model=encoder, effort="quick", settings=settings).fit(TEXTS[:rows], LABELS[:rows])


def stored(model, folder):
    model.save(folder)
    return json.loads((folder / "run.json").read_text())


@pytest.fixture(scope="module")
def frozen(encoder):
    return fitted(encoder)


def test_an_encoder_that_is_clearly_better_is_kept_and_works_as_any_model(encoder, frozen, tmp_path):
    model = fitted(encoder, finetune=True, lr=0.01, epochs=8)
    assert model.score(TEXTS[400:], TRUTH[400:]) > frozen.score(TEXTS[400:], TRUTH[400:]) + 0.1
    assert "The fine-tuned encoder is kept" in stored(model, tmp_path)["reasons"][-1]
    assert np.array_equal(load(tmp_path).predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert model.audit_["p_wrong"].equals(frozen.audit_["p_wrong"])
    model.learn(dict(enumerate(TRUTH[:60].tolist())))
    assert model.score(TEXTS[400:], TRUTH[400:]) > frozen.score(TEXTS[400:], TRUTH[400:]) + 0.1


def test_a_ruined_encoder_leaves_the_frozen_default(encoder, frozen, tmp_path):
    model = fitted(encoder, finetune=True, lr=1.0)
    assert np.array_equal(model.predict_proba(TEXTS), frozen.predict_proba(TEXTS))
    assert "is not kept" in stored(model, tmp_path)["reasons"][-1]


def test_it_starts_from_a_trained_head_and_sees_no_held_out_row(encoder, monkeypatch):
    trained_on, train_network = [], fine_tuning.train_network
    monkeypatch.setattr(fine_tuning, "is_clear_lead", lambda *_: True)
    monkeypatch.setattr(fine_tuning, "train_network", lambda *a, **k: trained_on.extend(a[2]) or train_network(*a, **k))
    pets = [int(text.count("cat") + text.count("dog") > 1) for text in TEXTS]  # which frozen features do show
    unmoved = Classifier(model=encoder, settings={"finetune": True, "lr": 0.0, "epochs": 1, "folds": 2})
    assert unmoved.fit(TEXTS[:400], pets[:400]).score(TEXTS[400:], pets[400:]) > 0.85
    assert len(trained_on) == pytest.approx(320, abs=10)


def test_nothing_is_trained_where_too_few_rows_could_show_a_gain(encoder, tmp_path, monkeypatch):
    monkeypatch.delattr(fine_tuning, "train_network")
    assert "Fine-tuning was skipped" in stored(fitted(encoder, 30, finetune=True), tmp_path)["reasons"][-1]


def test_a_lead_must_exceed_chance_and_a_group_counts_once():
    gains = np.repeat([1.0, -1.0], [40, 20])
    assert is_clear_lead(gains, np.arange(60)) and not is_clear_lead(gains[10:], np.arange(50))
    assert not is_clear_lead(gains, np.arange(60) // 10) and not is_clear_lead(np.ones(5), np.arange(5))


def test_a_named_method_and_a_fit_that_an_older_version_began_train_the_encoder_alone(encoder):
    examples, settings = as_examples(TEXTS, LABELS), {"finetune": True}
    assert make_plan(examples, Options(model=encoder, settings=settings)).has_features
    assert make_plan(examples, Options(model=encoder, settings=settings), version=3).model == "pretrained"
    assert make_plan(examples, Options(model=encoder, settings=settings, method="ce")).model == "pretrained"


def test_an_encoder_of_images_is_fine_tuned_in_the_same_way(tmp_path, monkeypatch):
    monkeypatch.setattr(fine_tuning, "is_clear_lead", lambda *_: True)
    save_image_model(tmp_path / "vit", "vit")
    labels = np.arange(80) % 2
    images = (np.random.default_rng(0).integers(0, 100, (80, 32, 32, 3)) + 150 * labels[:, None, None, None]).astype(
        "u1"
    )
    model = Classifier(model=str(tmp_path / "vit"), effort="quick", settings={"finetune": True})
    run = stored(model.fit(images[:60], labels[:60]), tmp_path / "run")
    assert run["inputs"]["kind"] == "images" and load(tmp_path / "run").score(images[60:], labels[60:]) == 1
