import copy
import json
import pickle
import urllib.request

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import steadfit
from steadfit import Classifier
from steadfit.errors import InputError


def check(model, truth, rounds=4):
    for _ in range(rounds):
        model.learn({row: truth.iloc[row] for row in model.queue(10)["row"]})
    return model


def test_forty_answers_mend_a_consistent_mistake(model, ruled, unseen):
    _, given, truth = ruled
    assert model.score(*unseen) < 0.87 and len(model.suspects()) < 10
    check(model, truth)
    assert model.score(*unseen) > 0.96
    assert model.noise_range_[0] < (given != truth).mean() < model.noise_range_[1]
    assert (len(model.checked_), model.queue(400)["row"].isin(model.checked_["row"]).any()) == (40, False)

    suspects = model.suspects()
    assert suspects["p_wrong"].is_monotonic_decreasing and (given != truth)[suspects.index].mean() > 0.9
    assert suspects["reason"].iloc[0].startswith("It looks like ant") and "labelled bee" in suspects["reason"].iloc[0]
    only_checked = given.where(~np.isin(np.arange(400), model.checked_["row"]), truth)
    assert model.corrected().to_dict() == only_checked.to_dict()
    assert (model.corrected(accept=0.6) == truth).mean() > 0.96

    progress = model.progress()
    assert progress.accuracy[1] < model.score(*unseen) <= progress.accuracy[2] and progress.sampled >= 13
    assert (progress.checked, progress.goal) == (40, 100)


def test_answers_that_confirm_the_labels_change_no_prediction(model, ruled, unseen):
    before = model.predict_proba(unseen[0])
    check(model, ruled[1], rounds=10)
    assert np.array_equal(model.predict_proba(unseen[0]), before)
    assert model.progress().advice.startswith("You can stop")


def test_changed_answers_leave_no_trace(model, _model, ruled, unseen):
    check(model, ruled[2]).learn({row: ruled[1].iloc[row] for row in model.checked_["row"]})
    assert np.array_equal(model.predict_proba(unseen[0]), _model.predict_proba(unseen[0]))


def test_every_form_of_answers_means_the_same(model, ruled):
    queue, truth = model.queue(9), ruled[2]
    assert queue.index.equals(truth.index[queue["row"]]) and queue["sampled"].tolist() == [False, False, True] * 3
    labels = truth[queue.index]
    forms = [
        labels,
        labels.set_axis(queue["row"]),
        queue.assign(label=labels),
        dict(zip(queue["row"], labels, strict=True)),
    ]
    for form in forms:
        answers = copy.deepcopy(model).learn(form).checked_
        assert answers[["row", "label", "sampled"]].equals(
            forms[2][["row", "label", "sampled"]].astype({"label": object}).reset_index(drop=True)
        )


def test_bad_answers_are_refused_whole(model, ruled):
    queue = model.queue(9)
    by_index = ruled[2][queue.index].to_dict()
    bad = {"but the classes are": {0: "ant", 1: "wasp"}, "rows run from": {400: "ant"}, "the index;": by_index}
    for message, answers in (bad | {"not in X's index": pd.Series({5: "ant"})}).items():
        with pytest.raises(InputError, match=message):
            model.learn(answers)
    assert model.learn({}).learn({3: None}).checked_.empty


def test_what_was_learned_is_saved_and_pickled_without_the_data(model, ruled, unseen, tmp_path):
    check(model, ruled[2]).save(tmp_path / "run")
    for again in (steadfit.load(tmp_path / "run"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(again.predict_proba(unseen[0]), model.predict_proba(unseen[0]))
        assert again.suspects()["reason"].tolist() == model.suspects()["reason"].tolist()
        with pytest.raises(InputError, match="checked=model"):
            again.queue()
    assert Classifier(effort="quick").fit(*ruled[:2], checked=again.checked_).score(*unseen) > 0.96


def test_a_pickle_holds_no_input(tmp_path):
    texts = [f"it {('purrs', 'barks')[row % 2]} at the door of number {row}" for row in range(40)]
    model = Classifier(effort="quick", pretrained=False).fit(texts, [(row + (row < 4)) % 2 for row in range(40)])
    model.learn({0: 0}).save(tmp_path / "run")
    assert texts[1] in (tmp_path / "run/report.html").read_text("utf-8")
    for each in (model, steadfit.load(tmp_path / "run")):
        pickled = pickle.dumps(each)
        assert b"door of" not in pickled
        pickle.loads(pickled).save(tmp_path / "again", overwrite=True)
        assert steadfit.load(tmp_path / "again").checked_.equals(model.checked_)
        assert "saved without its data" in (tmp_path / "again/report.html").read_text("utf-8")


@pytest.mark.parametrize("options", [{"model": LogisticRegression()}, {"effort": "quick"}], ids=["own", "auto"])
def test_sorting_x_in_place_after_a_fit_changes_nothing(ruled, unseen, options):
    x, y = ruled[0].to_numpy().copy(), ruled[1].to_numpy().copy()
    model = Classifier(**options).fit(x, y)
    x.sort(0), y.sort()
    assert check(model, ruled[2]).score(unseen[0].to_numpy(), unseen[1]) > 0.93


def test_a_loaded_run_learns_from_its_file(ruled_run, ruled, unseen):
    assert check(steadfit.load(ruled_run), ruled[2]).score(*unseen) > 0.96


@pytest.mark.parametrize(
    "options",
    [{"model": LogisticRegression()}, {"method": "ce", "model": "linear", "epochs": 30}, {"class_weight": "balanced"}],
    ids=["own", "named", "weighted"],
)
def test_other_models_follow_too(ruled, unseen, options):
    model = Classifier(effort="quick", **options).fit(*ruled[:2])
    assert check(model, ruled[2]).score(*unseen) > 0.93
    assert model.audit(*unseen)["flagged"].mean() < 0.03


def test_unlabelled_rows_are_asked_for(ruled, unseen):
    x, given, truth = ruled
    with pytest.warns(match="No label"):
        model = Classifier(effort="quick").fit(x, truth.where(given == truth))
    asked = check(model, truth).checked_
    assert not asked["sampled"][(given != truth).to_numpy()[asked["row"]]].all()
    assert model.score(*unseen) > 0.96


def test_the_page_teaches_the_model_in_memory(model, ruled, unseen, capsys, monkeypatch, tmp_path):
    def post(action, body):
        request = urllib.request.Request(
            page.url + action, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)["item"]

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with model.review(port=0, wait=False) as page:
        assert page.url in capsys.readouterr().out and page.url in page._repr_html_()
        check(model, ruled[2], rounds=3)
        item = post("next", {})
        for _ in range(10):
            item = post("answer", item | {"label": ruled[2].iloc[item["row"]]})
    assert len(model.checked_) == 40 and model.score(*unseen) > 0.96
    with pytest.raises(OSError):
        post("next", {})


def test_other_rows_are_audited_under_their_own_index(model, ruled, unseen):
    check(model, ruled[2])
    x, labels = (pd.concat([new, old[:1].set_axis([7])]) for new, old in zip(unseen, ruled[::2], strict=True))
    wrong = labels.index[:30]
    labels[wrong] = labels[wrong].map({"ant": "fly", "bee": "fly", "fly": "ant"})
    probabilities = pd.DataFrame(model.predict_proba(x), x.index, model.classes_)
    found = model.audit(x, labels)
    assert found["leak_of"].dropna().to_dict() == {7: 0}
    for each in (
        found,
        *(steadfit.audit_labels(labels, p) for p in (probabilities.iloc[:, ::-1], probabilities.to_numpy())),
    ):
        assert len(set(each.index[each["flagged"]]) ^ set(wrong)) <= 4
        assert each.attrs["noise_rate"] == pytest.approx(0.1, abs=0.02)
    for message, bad in {
        "add up to 1": np.log(probabilities),
        "300": probabilities[1:],
        "another order": probabilities[::-1],
    }.items():
        with pytest.raises(InputError, match=message):
            steadfit.audit_labels(labels, bad)
