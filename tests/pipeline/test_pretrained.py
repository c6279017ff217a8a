"""With the default text encoder itself."""

import json

import numpy as np
import pytest

from steadfit import Classifier, load
from steadfit.features.encoding import Encoding

pytestmark = pytest.mark.usefixtures("text_encoder")

FOODS, PLACES = "bread cheese soup rice pasta butter salad cake", "Paris Spain Rome Japan Berlin India Cairo Peru"
TEXTS = [f"{opening} {word}" for word in f"{FOODS} {PLACES}".split() for opening in ("I like", "We discussed")]
LABELS = ["food"] * 16 + ["place"] * 16


def test_meaning_carries_over_to_unseen_words_and_the_revision_is_recorded(tmp_path, text_encoder):
    Classifier().fit(TEXTS, LABELS).save(tmp_path)
    assert load(tmp_path).predict(["I like noodles", "I like Portugal"]).tolist() == ["food", "place"]
    [block] = json.loads((tmp_path / "run.json").read_text())["inputs"]["config"]["blocks"]
    assert block["backbone"]["revision"] == text_encoder.revision and len(text_encoder.revision) == 40


def test_nothing_is_encoded_twice(tmp_path, monkeypatch):
    # After training in a lower precision, rows to predict are encoded anew.
    monkeypatch.setattr("steadfit.features.blocks.fastest_precision", lambda *_: "float32")
    monkeypatch.setenv("STEADFIT_CACHE", str(tmp_path))
    first, encoded, original = Classifier(effort="quick").fit(TEXTS, LABELS), [], Encoding.encoded
    monkeypatch.setattr(Encoding, "encoded", lambda self, rows: encoded.extend(rows) or original(self, rows))
    second = Classifier(effort="quick").fit(TEXTS, LABELS)
    assert np.array_equal(first.predict_proba(TEXTS), second.predict_proba(TEXTS)) and not encoded
    second.predict([TEXTS[0], "Nobody wrote this before", "Nobody wrote this before"])
    assert encoded == [1]


def test_a_language_that_the_encoder_does_not_know_gets_n_grams(capsys):
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("qzkwxy"), 7)) for _ in range(60)]
    texts = [" ".join([*random.choice(words, 3), ("zzqqzz", "kkwwkk")[row % 2]]) for row in range(40)]
    model = Classifier(effort="quick", verbose=True).fit(texts, np.arange(40) % 2)
    assert "does not know most of its words" in capsys.readouterr().err
    assert model.predict(["xy zzqqzz", "xy kkwwkk"]).tolist() == [0, 1]
