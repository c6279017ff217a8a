"""Sites and periods whose labels are at odds with the rest, and real effects that must not pass for them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score

import steadfit
from steadfit.errors import InputError
from steadfit.io.objects import as_examples
from steadfit.label_model.odd_labels import Expected, mistakes_of, shift_of
from steadfit.slices.candidates import one_for_each_column, partitions_of

ROWS, SITES = 1500, ["west", "north", "south", "east", "centre"]


def table(effect=0.0, rows=ROWS):
    """Two classes that two numbers nearly decide. `effect` shifts their odds in the west."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"]).assign(site=random.choice(SITES, rows))
    logits = 4 * (frame.a + frame.b) - 1 + effect * (frame.site == "west")
    return frame, np.where(random.random(rows) < expit(logits), "yes", "no"), random.random(rows)


def flipped(labels, which):
    return np.where(which, np.where(labels == "yes", "no", "yes"), labels)


def fitted(frame, labels, **more):
    return steadfit.Classifier(effort="quick").fit(frame, labels, **more)


def with_status(model, status):
    return sorted(model.slices_.query("status == @status")["value"])


def answer(model, truth, count):
    for _ in range(count // 5):
        model.learn({int(row): truth[row] for row in model.queue(5)["row"]})
    return model


@pytest.fixture(scope="module")
def bad_site():
    frame, truth, draw = table()
    labels = flipped(truth, (frame.site == "west") & (draw < 0.4))
    return frame, labels, truth, fitted(frame, labels)


def test_a_bad_site_is_named_unasked(bad_site):
    frame, labels, truth, model = bad_site
    is_wrong, worst = labels != truth, model.slices_.iloc[0]
    assert model.verdict_ == "contradicted" and with_status(model, "noisy") == ["west"]
    assert sorted(model.slices_["value"]) == sorted(SITES) and worst["rows"] == (frame.site == "west").sum()
    assert worst["wrong_low"] < is_wrong[frame.site == "west"].mean() < worst["wrong_high"]
    assert model.noise_range_[0] < is_wrong.mean() < model.noise_range_[1]
    assert f1_score(is_wrong, model.audit_["flagged"]) > 0.8
    assert model.suspects()["reason"].iloc[0].startswith("The labels where 'site' is 'west' are often wrong.")
    assert model.score(frame[frame.site == "west"], truth[frame.site == "west"]) > 0.85


def test_a_run_keeps_its_slices(bad_site, tmp_path):
    *_, model = bad_site
    model.save(tmp_path)
    pd.testing.assert_frame_equal(steadfit.load(tmp_path).slices_, model.slices_)
    assert pd.read_csv(tmp_path / "slices.csv").loc[0, ["column", "value"]].tolist() == ["site", "west"]
    assert json.loads((tmp_path / "run.json").read_text())["verdict"] == "contradicted"


def test_checks_can_clear_a_site_whose_outcomes_are_only_unpredictable(bad_site):
    frame, labels, _, _ = bad_site
    model = answer(fitted(frame, labels), labels, 20)
    assert with_status(model, "answered") == ["west"] and model.audit_["flagged"].sum() < 5


def test_a_bad_month_is_named():
    frame, truth, draw = table(rows=2400)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(frame)) * 7919 % 366, "D")
    model = fitted(
        frame.assign(site=days).rename(columns={"site": "day"}), flipped(truth, (days.month == 3) & (draw < 0.4))
    )
    assert with_status(model, "noisy") == ["2024-03"]


def test_two_bad_sources_are_found_and_are_no_feature():
    frame, truth, draw = table()
    model = fitted(frame, flipped(truth, frame.site.isin(["west", "east"]) & (draw < 0.35)), sources="site")
    assert with_status(model, "noisy") == ["east", "west"] and with_status(model, "untried") == [
        "centre",
        "north",
        "south",
    ]
    assert list(model.feature_names_in_) == ["a", "b", "c"] and model.score(frame.drop(columns="site"), truth) > 0.88
    assert with_status(answer(model, truth, 15), "untried") == []


@pytest.mark.parametrize("sources", [None, "site"])
def test_a_real_effect_is_only_a_question_and_checks_settle_it(sources):
    frame, truth, _ = table(effect=-3.5)
    model = fitted(frame, truth, sources=sources)
    assert model.verdict_ == "unverified" and with_status(model, "question") == ["west"]
    assert "of its labels are 'no', where similar rows elsewhere have" in model.slices_["odd"][0]
    assert with_status(answer(model, truth, 25), "answered") == ["west"] and model.audit_["flagged"].sum() < 30


def test_a_site_with_a_rule_of_its_own_is_not_noisy():
    frame, truth, _ = table()
    model = fitted(frame, np.where(frame.site == "west", np.where(frame.c > 0, "yes", "no"), truth))
    assert with_status(model, "noisy") == [] and model.audit_["flagged"].mean() < 0.02


def test_a_site_that_misses_a_class_is_found_by_a_few_checks():
    frame, truth, draw = table()
    labels = np.where((frame.site == "west") & (draw < 0.8), "no", truth)
    model = fitted(frame, labels)
    assert with_status(model, "question") == ["west"] and (frame.site[model.queue(2)["row"]] == "west").all()
    answer(model, truth, 15)
    found = model.audit_["flagged"] | (model.corrected() != labels)
    assert with_status(model, "noisy") == ["west"] and f1_score(labels != truth, found) > 0.7


def test_a_class_that_only_one_source_has_keeps_its_labels():
    frame, truth, draw = table()
    is_new = (frame.site == "west") & (frame.c > 0.5)
    truth = np.where(is_new, "new", truth)
    frame["c"] = np.where(is_new, frame.c + 3, frame.c.clip(upper=0.5))
    labels = np.where(is_new, truth, flipped(truth, (frame.site == "west") & (draw < 0.4)))
    model = fitted(frame, labels, sources="site")
    assert with_status(model, "noisy") == ["west"] and model.audit_["flagged"][is_new].mean() < 0.05
    assert model.score(frame[is_new], truth[is_new]) > 0.9


def test_two_misses_of_a_model_that_was_calibrated_on_few_rows_contradict_nothing():
    random, classes, sites = np.random.default_rng(3), np.arange(100) % 2, np.arange(100) // 2 % 3
    classes[86:], sites[86:] = 2, np.arange(14) % 2  # a class with seven rows in each of two sites
    x = np.c_[classes * 5 + random.uniform(-1, 1, 100), random.normal(size=100)].round(4)
    model = fitted(pd.DataFrame(x).add_prefix("f"), classes, sources=np.array(list("nse"))[sites])
    assert model.verdict_ == "unverified" and not with_status(model, "question")


def test_sources_may_be_an_array_beside_an_array(bad_site):
    frame, labels, _, _ = bad_site
    model = fitted(frame[["a", "b"]].to_numpy(), labels, sources=frame.site.map(SITES.index).to_numpy())
    assert with_status(model, "noisy") == ["0"]
    with pytest.raises(InputError, match="sources has 3"):
        fitted(frame, labels, sources=[1, 2, 3])
    with pytest.raises(InputError, match="is the label, so it cannot be the source"):
        fitted(frame.assign(label=labels), "label", sources="label")


def test_an_array_of_sources_hides_no_input_and_small_sources_crowd_none_out(bad_site, monkeypatch):
    frame, labels, _, _ = bad_site
    monkeypatch.setattr("steadfit.slices.search.MOST_SCREENED", 100)
    model = fitted(frame.rename(columns={"site": "source"}), labels, sources=np.arange(ROWS) % 250)
    assert with_status(model, "noisy") == ["west"] and len(with_status(model, "not compared")) == 250


def test_a_source_with_most_rows_is_not_called_like_the_rest():
    frame, truth, draw = table(rows=600)
    is_main = np.arange(600) < 510
    model = fitted(frame, flipped(truth, is_main & (draw < 0.3)), sources=np.where(is_main, "main", "other"))
    assert with_status(model, "not compared") == ["main"] and with_status(model, "untried") == ["other"]


def test_three_sources_are_compared_though_each_is_a_group():
    frame, truth, draw = table()
    frame["site"] = np.resize(SITES[:3], ROWS)
    model = fitted(frame, flipped(truth, (frame.site == "west") & (draw < 0.4)), sources="site", groups="site")
    assert with_status(model, "noisy") == ["west"]


def test_a_rule_of_its_own_is_no_noise_where_the_site_is_one_group():
    frame, truth, _ = table()
    labels = np.where(frame.site == "west", np.where(frame.c > 0, "yes", "no"), truth)
    model = fitted(frame, labels, groups=frame.site.to_numpy())
    assert with_status(model, "noisy") == [] and with_status(model, "question") == ["west"]


def test_evenly_spread_mistakes_name_no_slice():
    frame, truth, draw = table()
    assert fitted(frame, flipped(truth, draw < 0.2)).slices_.empty


def test_spellings_are_one_slice_and_rare_values_are_pooled():
    sites = ["West"] * 20 + ["west "] * 20 + [""] * 6 + ["seldom", "once"]
    [partition] = partitions_of(
        as_examples(pd.DataFrame({"x": np.sqrt(np.arange(48))}), np.arange(48) % 2, sources=sites)
    )
    assert {each.value: len(each.rows) for each in partition.slices} == {"West": 40, "(empty)": 6, "(rare values)": 2}


def test_a_source_of_nothing_but_rare_values_is_still_listed():
    [partition] = partitions_of(as_examples(np.arange(40.0)[:, None], np.arange(40) % 2, sources=np.arange(40)))
    assert [(each.value, len(each.rows)) for each in partition.slices] == [("(rare values)", 40)]


def test_dates_are_cut_into_periods():
    days = pd.Series(pd.date_range("2023-01-01", "2023-12-31")).mask(np.arange(365) == 0)
    partitions = partitions_of(as_examples(np.arange(365.0)[:, None], np.arange(365) % 2, sources=days))
    assert [len(each.slices) for each in partitions] == [2, 5, 13, 53]
    months = one_for_each_column(partitions)[0].slices
    assert {each.value: len(each.rows) for each in months}.items() >= {("2023-02", 28), ("(empty)", 1)}


def test_dates_over_centuries_are_cut_into_years():
    days = pd.Series(pd.date_range("1800-01-01", periods=400, freq="6MS"))
    [years] = partitions_of(as_examples(np.arange(400.0)[:, None], np.arange(400) % 2, sources=days))
    assert [each.value for each in years.slices] == [str(year) for year in range(1800, 2000)]


def expected_of(labels, chances):
    logits = np.log(np.column_stack([1 - chances, chances]))
    return Expected(np.tile([0, 1], (len(labels), 1)), logits, labels.astype(int), np.ones(len(labels)), 2)


def test_each_account_wins_on_its_own_labels_and_finds_its_parameter():
    random = np.random.default_rng(0)
    logits, draws = random.normal(0, 4, 4000), random.random((2, 4000))
    noisy = expected_of((draws[0] < expit(logits)) ^ (draws[1] < 0.3), expit(logits))
    shifted = expected_of(draws[0] < expit(logits + 2), expit(logits))
    mistakes, shift = mistakes_of(noisy), shift_of(shifted)
    assert mistakes.kind == "even" and mistakes.confusions.floor == pytest.approx([0.3, 0.3], abs=0.02)
    assert np.diff(shift.bias) == pytest.approx(2, abs=0.15) and shift.power == pytest.approx(1, abs=0.06)
    assert mistakes.evidence > shift_of(noisy).evidence + 20 and shift.evidence > mistakes_of(shifted).evidence + 20
