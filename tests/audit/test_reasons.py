import copy

import numpy as np
import pandas as pd
import pytest

from steadfit import Classifier, load
from steadfit.audit.influence import telling_columns
from steadfit.audit.reasons import named_columns, opening, renumbered
from steadfit.audit.typical import Cells, Typical
from steadfit.data.examples import Column, Examples, Schema


def test_the_columns_are_those_that_move_the_model_and_not_those_that_differ_most():
    labels = np.r_[0, 0, np.arange(40) % 2]
    columns = (
        Column("unused", "number", np.r_[900, 900, 900.0 * labels[2:]]),
        Column("gain", "number", np.r_[15_024, np.nan, np.zeros(40)]),  # nearly all rows of both classes have 0
        Column("job", "category", np.array(["chef", "chef", *["clerk"] * 40], object)),
    )

    def predict(examples):
        _, gain, job = (column.values for column in examples.inputs)
        chance = 1 / (1 + np.exp(2 - 5 * (gain > 5000) - 2 * (job == "chef") - 1.5 * np.isnan(gain)))
        return np.c_[1 - chance, chance]

    examples = Examples(columns, None, np.arange(42), np.arange(42).astype(str), Schema({}))
    typical = Typical(Cells(examples), labels, np.arange(42) > 1)
    found = telling_columns(examples, typical, np.array([0, 1]), np.array([1, 1]), predict)
    assert found == {0: [("gain", "high"), ("job", "")], 1: [("job", ""), ("gain", "empty")]}
    assert columns[1].values[0] == 15_024


def test_a_reason_gives_back_its_columns_and_follows_its_rows():
    reason = opening("=1+1", "it's", [("a, 'b'", "low"), ("c", "")])
    assert reason == """It looks like it's rather than =1+1, mostly because of "a, 'b'" (low) and 'c'."""
    assert named_columns(reason) == ['''"a, 'b'"''', "'c'"]
    moved = renumbered(pd.Series(["2 are labelled 1 (rows 1, 2).", ""]), {1: 7, 2: 0})
    assert moved.tolist() == ["2 are labelled 1 (rows 7, 0).", ""]


@pytest.fixture(scope="module")
def loans():
    """A loan is good if the income is high or there is a house. Every tenth label is wrong."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(500, 4)).round(3), columns=["age", "height", "income", "shoes"])
    table["income"] += np.sign(table["income"])
    table["owns"] = random.choice(["a secret villa", "nothing"], 500, p=[0.15, 0.85])
    truth = np.where((table["income"] > 0) | (table["owns"] != "nothing"), "good", "bad")
    given = np.where(np.arange(500) % 10, truth, np.where(truth == "good", "bad", "good"))
    return table, truth, Classifier(effort="quick").fit(table, given)


def test_a_tables_flags_name_the_deciding_column_and_no_cell(loans, tmp_path):
    table, _, model = loans
    audit, suspects = model.audit_, model.suspects()
    assert ((audit["reason"] != "") == audit["flagged"]).all() and len(suspects) > 40
    is_rich, has_house = (table["income"] > 0)[suspects.index], (table["owns"] != "nothing")[suspects.index]
    first = suspects["reason"].map(lambda reason: named_columns(reason)[0])
    assert (first[~has_house] == "'income'").all() and (first[has_house & ~is_rich] == "'owns'").all()
    assert suspects["reason"][is_rich & ~has_house].str.contains("good rather than bad, .* 'income' .high").all()
    assert not audit["reason"].str.contains("villa").any()

    model.save(tmp_path)
    written = pd.read_csv(tmp_path / "labels.csv", keep_default_na=False).sort_values("row")
    assert written["reason"].tolist() == load(tmp_path).audit_["reason"].tolist() == audit["reason"].tolist()


def test_checks_add_to_a_reason_and_take_it_from_an_answered_row(loans):
    _, truth, model = loans
    before = model.suspects().query("suggested == 'good'")
    (first, second, third), kept = before.index[:3], before["reason"].iloc[2]
    after = copy.deepcopy(model).learn({first: truth[first]}).learn({second: truth[second]}).audit_["reason"]
    assert after[first] == "" and after[third].count("In the checks") == 1
    assert after[third].startswith(f"{kept} In the checks, 2 of 2 rows labelled bad were good (rows ")


def test_with_votes_it_says_whose_they_are():
    truth = np.arange(120) % 2
    votes = pd.DataFrame({"first": truth, "second": truth, "third": truth, "fourth": truth})
    votes.loc[:29, "third"], votes.loc[[0, *range(30, 59)], "fourth"] = 1 - truth[:30], 1 - truth[[0, *range(30, 59)]]
    votes.loc[0, "second"] = np.nan
    x = np.random.default_rng(0).normal(8 * truth[:, None], size=(120, 2))
    assert (
        Classifier(effort="quick")
        .fit(x, votes=votes)
        .audit_["reason"][0]
        .endswith("It has 1 vote for 0 and 2 for 1, from annotators who match the consensus 100% and 75% of the time.")
    )


def test_without_columns_the_reason_is_the_similar_rows():
    truth = np.arange(200) % 2
    given = np.where(np.arange(200) < 12, 1 - truth, truth)
    embeddings = np.random.default_rng(0).normal(truth[:, None] - 0.5, size=(200, 128))
    reason = Classifier(effort="quick").fit(embeddings, given).audit_["reason"][0]
    assert reason.startswith("It looks like 0 rather than 1. Of the 10 most similar rows, ")
    rows = list(map(int, reason.partition("(rows ")[2].partition(")")[0].split(", ")))
    assert len(rows) == 3 and (given[rows] == 0).all()
