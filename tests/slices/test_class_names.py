"""The names of the classes as evidence on texts. Here they are read as character n-grams."""

import numpy as np
import pandas as pd
import pytest

import steadfit
from steadfit.errors import DataWarning, InputError
from steadfit.io.class_descriptions import as_descriptions
from steadfit.pipeline.class_names import as_words

TOPICS = np.array(["refund", "delivery", "password"])
FILLERS = ["please", "help", "today", "again", "thanks", "hello", "why", "my", "the", "now", "about", "still"]


def tickets():
    """A rule gives every urgent ticket the first label, whatever its topic."""
    random = np.random.default_rng(0)
    truth, is_urgent = random.choice(TOPICS, 300), random.random(300) < 0.4
    texts = [
        " ".join(random.permutation([topic, *["urgent"] * int(urgent), *random.choice(FILLERS, 5)]))
        for topic, urgent in zip(truth, is_urgent, strict=True)
    ]
    return texts, np.where(is_urgent, TOPICS[0], truth), truth


def fitted(texts, labels, **more):
    return steadfit.Classifier(effort="quick", pretrained=False).fit(texts, labels, **more)


def answered(model, truth):
    return model.learn({int(row): truth[row] for row in model.queue(10)["row"]})


def test_names_change_nothing_alone_and_find_a_rule_with_ten_checks():
    texts, labels, truth = tickets()
    model, misled = (
        fitted(texts, labels),
        fitted(texts, labels, descriptions=dict(zip(TOPICS, np.roll(TOPICS, 1), strict=True))),
    )
    np.testing.assert_array_equal(model.predict_proba(texts), misled.predict_proba(texts))
    pd.testing.assert_frame_equal(model.audit_, misled.audit_)
    picks = model.queue(6).query("not sampled")["row"]
    assert model.score(texts, truth) < 0.8 and (labels[picks] != truth[picks]).all()
    assert answered(model, truth).score(texts, truth) > 0.95
    assert model.suspects()["reason"].iloc[0].startswith("The text fits the name of another class better.")


def test_misleading_names_are_dismissed():
    texts, _, truth = tickets()
    model = fitted(texts, truth, descriptions=dict(zip(TOPICS, np.roll(TOPICS, 1), strict=True)))
    before = model.predict_proba(texts)
    np.testing.assert_array_equal(answered(model, truth).predict_proba(texts), before)
    assert model._fitted.audit.names == "dismissed" and not model.audit_["flagged"].any()


def test_names_that_agree_with_every_label_are_not_dismissed():
    topics = np.resize(TOPICS, 60)
    audit = fitted([f"help with my {topic}, ticket {n}" for n, topic in enumerate(topics)], topics)._fitted.audit
    assert (audit.names, audit.disputed) == ("untried", 0)


def test_a_described_class_that_no_row_has_is_learned_from_checks():
    texts, _, truth = tickets()
    codes = pd.Series(truth).map({"refund": "A", "delivery": "B", "password": "C"}).to_numpy(object)
    with pytest.warns(DataWarning, match="add 1 class that no row has yet: 'C'"):
        model = fitted(texts, np.where(codes == "C", "A", codes), descriptions=dict(zip("ABC", TOPICS, strict=True)))
    assert "C" not in model.predict(texts)
    assert answered(model, codes).score(texts, codes) > 0.9


def test_a_class_that_no_row_has_is_not_among_the_equal_ones():
    labels = np.arange(600) % 3
    inputs = np.random.default_rng(0).normal(size=(600, 3)) + 1.8 * np.eye(3)[labels]
    model = steadfit.Classifier(effort="quick", settings={"equal_classes": True})
    with pytest.warns(DataWarning, match="add 1 class"):
        model.fit(inputs, labels, descriptions={0: "", 3: ""})
    assert model.audit_["flagged"].sum() < 6


def test_names_become_words():
    assert {as_words(name) for name in ("card_arrival", "CardArrival", "card-arrival ")} == {"card arrival"}


def test_descriptions_are_read_from_a_file(tmp_path):
    (path := tmp_path / "classes.csv").write_bytes("\ufeffLabel;Description\r\n1;où\r\n2;\r\n;\r\n".encode())
    assert as_descriptions(path) == {"1": "où", "2": ""}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pd.DataFrame({"name": ["a"], "text": ["b"]}), "needs the columns label and description"),
        (pd.DataFrame({"label": ["refund"] * 2, "description": ["b", "c"]}), "describes 'refund' twice"),
        ({"": "money back"}, "without a label"),
        ({"Rückgabe": "money back"}, "name each class as the labels do"),
        (["refund"], "pass a dict"),
    ],
)
def test_faulty_descriptions_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        fitted(*tickets()[:2], descriptions=given)
