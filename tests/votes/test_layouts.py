import json

import numpy as np
import pandas as pd
import pytest

from steadfit.data.annotations import annotations_of
from steadfit.data.examples import Columns
from steadfit.errors import DataWarning, InputError
from steadfit.io.objects import as_examples
from steadfit.io.read import read_data
from steadfit.io.votes import with_votes

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")

DATA = pd.DataFrame({"id": ["a", "b", "c", "d"], "size": [1.5, 2.5, 3.5, 4.5]})
WIDE = pd.DataFrame(
    {"ann": ["cat", "dog", None, None], "bob": ["cat", "cat", "dog", None], "cyd": ["dog", "dog", None, None]}
)
LINES = WIDE.rename_axis("row").reset_index().melt("row", var_name="annotator", value_name="label").dropna()
SAID = {(row, who, label) for row, who, label in LINES.to_numpy()}


@pytest.fixture(autouse=True)
def _data(_in_a_folder):
    DATA.to_csv("data.csv", index=False)


def said(examples):
    votes = examples.votes
    return set(zip(votes.positions(examples.rows), np.array(votes.names)[votes.annotators], votes.labels, strict=True))


def read(frame, **columns):
    frame.to_csv("table.csv", index=False)
    return read_data("table.csv", Columns(**columns))


def apart(frame):
    frame.to_csv("votes.csv", index=False)
    return read_data("data.csv", Columns(votes="votes.csv"))


def long_table():
    return DATA.reset_index(names="row").merge(LINES, how="left").drop(columns="row")


def in_memory(votes, X=DATA):
    return with_votes(as_examples(X), votes, Columns(), index=X.index)


LAYOUTS = {
    "columns": lambda: read(DATA.join(WIDE), voters=("Ann", "bob", "cyd")),
    "lines by id": lambda: read(long_table(), annotator="annotator"),
    "lines by inputs": lambda: read(long_table().drop(columns="id"), annotator="annotator"),
    "lines with ids of their own": lambda: read(long_table().assign(id=range(8)), annotator="annotator"),
    "lines with times": lambda: read(long_table().assign(seconds=np.arange(8) / 3), annotator="annotator"),
    "file by row": lambda: apart(LINES[::-1]),
    "file by id": lambda: apart(LINES.assign(id=DATA["id"][LINES["row"]].to_numpy()).drop(columns="row")),
    "file of crowd-kit": lambda: apart(long_table().set_axis(["task", "size", "worker", "label"], axis=1)),
    "file of columns": lambda: apart(WIDE.assign(id=DATA["id"])[::-1]),
    "frame of lines": lambda: in_memory(LINES),
    "frame of columns": lambda: in_memory(WIDE),
    "frame by its index": lambda: in_memory(WIDE.set_axis([7, 5, 9, 3])[::-1], DATA.set_axis([7, 5, 9, 3])),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_votes(layout):
    examples = LAYOUTS[layout]()
    assert said(examples) == SAID
    assert examples.labels.tolist() == ["cat", "dog", "dog", None]
    assert [(column.name, column.values.tolist()) for column in examples.inputs] == [("size", DATA["size"].tolist())]


def test_an_example_has_the_row_of_its_first_line():
    assert read(long_table(), annotator="annotator").rows.tolist() == [0, 3, 6, 7]


def test_the_datas_own_labels_are_unused_beside_votes():
    DATA.assign(label="fox").to_csv("data.csv", index=False)
    examples = apart(LINES)
    assert annotations_of(examples)[0].tolist() == ["cat", "dog"] and list(examples.schema.inputs) == ["size"]


def test_ties_favour_no_class_and_no_order():
    X, votes = pd.DataFrame({"x": np.linspace(0, 1, 400)}), pd.DataFrame({"a": [0] * 400, "b": [1] * 400, "c": 5})
    first, second = (in_memory(votes[list(order)], X) for order in ("abc", "cba"))
    assert np.array_equal(first.labels, second.labels) and np.unique(first.labels, return_counts=True)[1].min() > 100
    classes, annotations = annotations_of(first)
    assert np.array_equal(classes[annotations.given], first.labels)


def test_an_annotator_may_be_spelled_in_several_ways():
    assert len(apart(LINES.assign(annotator=["ann", "Ann ", "bob", "BOB", "bob", "cyd", "cyd"])).votes.names) == 3


def test_only_the_last_of_repeated_votes_counts():
    again = pd.DataFrame({"row": [0, 2], "annotator": ["ann", "bob"], "label": ["dog", "dog"]})
    with pytest.warns(DataWarning, match="2 repeated votes"):
        examples = apart(pd.concat([LINES, again]))
    assert len(examples.votes) == 7 and examples.labels[0] == "dog"


@pytest.mark.parametrize(
    ("votes", "cause"),
    [
        (LINES.assign(row=LINES["row"] + 2), r"1 vote on rows that the data does not have \('4'\).*from 0 to 3"),
        (pd.DataFrame({"id": ["a", "x", "x"], "annotator": [1, 2, 3], "label": "cat"}), r"2 votes on rows.*\('x'\)"),
        (LINES.rename(columns={"annotator": "who"}), "ambiguous"),
        (LINES.drop(columns="row"), "no column row or id"),
        (LINES.rename(columns={"label": "what"}), "no column label"),
        (WIDE[:3], "3 lines for 4 rows"),
    ],
)
def test_votes_that_cannot_be_placed_are_refused(votes, cause):
    with pytest.raises(InputError, match=cause):
        apart(votes)


def test_other_ambiguous_layouts_are_refused():
    with pytest.raises(InputError, match="only one"):
        read(long_table(), annotator="annotator", votes="votes.csv")
    with pytest.raises(InputError, match="different inputs"):
        read(long_table().assign(size=np.arange(8) / 3), annotator="annotator")
    reused = pd.DataFrame({"id": np.arange(40) // 2, "who": ["ann", "bob"] * 20, "label": ["cat", "dog"] * 20})
    with pytest.raises(InputError, match="differ in 'size'"):
        read(reused.assign(size=np.r_[9, np.arange(1, 40) // 2] + 0.5), annotator="who")
    X = pd.DataFrame({"x": np.linspace(0, 1, 30)})
    with pytest.raises(InputError, match="column 'note'"):
        in_memory(pd.DataFrame({"a": ["cat", "dog"] * 15, "note": [f"note {i}" for i in range(30)]}), X)


def test_abstentions_leave_whole_numbers_whole():
    examples = in_memory(pd.DataFrame({"a": [1, np.nan, 0, 0], "b": [1, 1, np.nan, 0]}))
    assert examples.labels.dtype == np.int64 and examples.labels.tolist() == [1, 1, 0, 0]


def test_minus_one_abstains_for_rules_but_not_on_a_scale():
    rules = np.array([[0, -1, -1], [-1, 1, 1], [-1, -1, -1], [0, -1, 0]])
    assert in_memory(rules).labels.tolist() == [0, 1, None, 0]
    assert in_memory(np.array([[-1, -1], [0, 0], [1, 1], [1, 1]])).labels.tolist() == [-1, 0, 1, 1]
    marked = read(DATA.join(WIDE.fillna("?")), voters=tuple(WIDE), unlabelled=("?",))
    assert said(marked) == SAID


CHANCES = pd.DataFrame({"cat": [0.9, 0.25, 0.0, np.nan], "dog": [0.1, 0.75, 1.0, np.nan]})


def records():
    return [json.dumps(line.to_dict()) if line.notna().all() else None for _, line in CHANCES.iterrows()]


def in_an_archive():
    np.savez("soft.npz", x=DATA[["size"]].to_numpy(), y=CHANCES.to_numpy())
    return read_data("soft.npz")


@pytest.mark.parametrize(
    ("reader", "classes"),
    [
        (lambda: read(DATA.join(CHANCES), voters=("cat", "dog")), ["cat", "dog"]),
        (lambda: read(DATA.assign(label=records())), ["cat", "dog"]),
        (lambda: read(DATA.assign(label=["[0.9, 0.1]", "[0.25, 0.75]", "[0, 1]", ""])), [0, 1]),
        (lambda: as_examples(DATA, CHANCES), ["cat", "dog"]),
        (lambda: as_examples(DATA[["size"]].to_numpy(), CHANCES.to_numpy()), [0, 1]),
        (lambda: in_memory(CHANCES), ["cat", "dog"]),
        (in_an_archive, [0, 1]),
    ],
)
def test_probabilities_are_fractions_of_a_vote(reader, classes):
    found, annotations = annotations_of(reader())
    dense = np.zeros((4, 2))
    dense[annotations.positions, annotations.labels] = annotations.strengths
    assert found.tolist() == classes and np.allclose(dense, CHANCES.fillna(0))
    assert annotations.given.tolist() == [0, 1, 1, -1]


SHARES = np.array([[4, 1, 0], [0, 5, 0], [1, 1, 3]] * 10)


@pytest.mark.parametrize("cells", [SHARES, 20 * SHARES, (SHARES > 2) * 1], ids=["counts", "percentages", "one-hot"])
@pytest.mark.parametrize("empty", [0, np.nan])
def test_a_column_for_each_class_is_no_annotator(cells, empty):
    table = pd.DataFrame(np.r_[cells, [[empty] * 3]], columns=["cat", "dog", "owl"]).assign(size=np.arange(31) / 3)
    assert read(table, voters=("cat", "dog", "owl")).labels.tolist() == ["cat", "dog", "owl"] * 10 + [None]


def test_counts_with_uneven_totals_and_a_status_are_refused_and_votes_in_numbers_are_not():
    X, random = pd.DataFrame({"x": np.linspace(0, 1, 30)}), np.random.default_rng(0)
    with pytest.raises(InputError, match="look like counts"):
        in_memory(SHARES * random.integers(1, 3, (30, 1)), X)
    with pytest.raises(InputError, match="column 'status'"):
        in_memory(pd.DataFrame({"a": ["cat", "dog"] * 15, "b": "cat", "status": ["done"] * 29 + ["open"]}), X)
    in_turns = np.where(np.eye(3)[np.arange(30) % 3], np.arange(30)[:, None] % 5 > 0, np.nan)
    for votes in (in_turns, (np.arange(30)[:, None] + (random.random((30, 3)) < 0.3)) % 3):
        assert in_memory(votes, X).votes.names == ("0", "1", "2")


def test_probabilities_that_do_not_add_up_are_refused():
    with pytest.raises(InputError, match=r"row 1 add up to 0\.5"):
        as_examples(DATA, CHANCES.assign(dog=[0.1, 0.25, 1.0, np.nan]))
    with pytest.raises(InputError, match="no rows"):
        read(DATA.join(CHANCES)[:0], voters=("cat", "dog"))


def test_one_annotator_is_the_case_of_one_label_a_row():
    annotations = annotations_of(in_memory(WIDE[["bob"]]))[1]
    assert not annotations.are_votes and annotations.given.tolist() == [0, 0, 1, -1]
