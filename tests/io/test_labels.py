import json

import numpy as np
import pytest

from steadfit.data import limits
from steadfit.data.cells import object_array
from steadfit.data.labels import encode_labels, match_labels
from steadfit.errors import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("error::steadfit.errors.DataWarning")


@pytest.mark.parametrize(
    "classes",
    [
        ["NA", "None", "null"],
        [False, True],
        [3, 7, 400],
        [0.5, 1.0, 1.5],
        ["-1", "+1"],
        ["2", "007", "10"],
        ["1.1", "1.10"],
        ["A", "a"],
        ["[0, 5]", "[5, 9]"],
        ["goldfish, Carassius auratus", "tench, Tinca tinca"],
    ],
    ids=str,
)
def test_classes_are_sorted_and_keep_their_spelling_and_type(classes):
    labels = classes[::-1] * 3
    found, index = encode_labels(object_array(labels))
    assert repr(found.tolist()) == repr(classes)
    assert found[index].tolist() == labels


@pytest.mark.parametrize(
    ("labels", "merged"), [(["Cat", "cat", "cat ", "cat"], "cat"), (["1.0", "1", "1", "1.00"], "1")]
)
def test_spellings_merge_into_the_commonest(labels, merged):
    with pytest.warns(DataWarning, match="merge_spellings=false"):
        classes, index = encode_labels(object_array([*labels, "x", "x", "x"]))
    assert (classes.tolist(), index.tolist()) == ([merged, "x"], [0, 0, 0, 0, 1, 1, 1])


def test_spellings_can_be_kept_apart():
    assert encode_labels(np.array(["cat", "Cat"] * 3), merge_spellings=False)[0].tolist() == ["Cat", "cat"]


@pytest.mark.parametrize("missing", [None, np.nan, " "])
def test_missing_labels_are_counted(missing):
    with pytest.warns(DataWarning, match="No label in 2 rows"):
        classes, index = encode_labels(object_array([missing, 5, 5, 5, 9, 9, 9, missing]))
    assert (classes.dtype, index.tolist()) == (np.int64, [-1, 0, 0, 0, 1, 1, 1, -1])


def test_rare_classes_share_one_warning():
    with pytest.warns(DataWarning, match="'b', 'c'") as caught:
        classes, _ = encode_labels(np.array(list("aaaaaaabbc")))
    assert (len(classes), len(caught)) == (3, 1)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["cat", "Cat"], "one class"),
        ([None, None], "Every label is missing"),
        ([0.0, np.inf], "infinity"),
        (np.linspace(0, 1, 8), "continuous"),
        ([f"{i % 40 / 10}" for i in range(150)], "continuous"),
        ([f"user{i}" for i in range(30)], "look like ids"),
        (["cat", "dog", "cat; dog"], "several labels"),
        (["['cat', 'dog']", "['bird']"], "several labels"),
        ([["cat", "dog"], ["cat"]], "several labels"),
        (['{"choices": ["pos", "neg"]}', "pos", "neg"], "several labels"),
        ([{"choices": ["pos", "neg"]}, "pos"], "several labels"),
        (["['cat' 'dog']", "['cat']"], "several labels"),
    ],
)
def test_what_is_no_set_of_classes_gets_a_message(labels, message):
    with pytest.raises(InputError, match=message):
        encode_labels(object_array(labels))


@pytest.mark.parametrize(
    "wrap", [lambda x: [x], lambda x: np.array([x]), lambda x: str([x]), lambda x: json.dumps({"choices": [x]})]
)
def test_a_list_of_one_label_is_that_label(wrap):
    labels = object_array([*map(wrap, ["b", "a"] * 3), []])
    with pytest.warns(DataWarning, match="No label in 1 row"):
        classes, index = encode_labels(labels)
    assert (classes.tolist(), index.tolist()) == (["a", "b"], [1, 0] * 3 + [-1])
    assert match_labels(labels, classes)[0].tolist() == index.tolist()


@pytest.mark.parametrize("classes", [[-1, 0, 1, 2], ["-99", "1", "2"], [0, 1, 2, 255], ["?", "a", "b"]], ids=str)
def test_a_marker_for_no_label_gets_a_warning(classes):
    with pytest.warns(DataWarning, match="--unlabelled"):
        assert encode_labels(object_array(classes * 3))[0].tolist() == classes


@pytest.mark.parametrize("classes", [[-1, 1], [-2, -1, 0, 1, 2], list(range(300)), list(range(5, 900, 7))], ids=len)
def test_ordinary_numbered_classes_get_none(classes):
    assert encode_labels(np.array(classes * 3))[0].tolist() == classes


@pytest.mark.parametrize(("spread", "rows"), [(70, 442), (12, 3000)])
def test_whole_measurements_get_a_warning(spread, rows):
    with pytest.warns(DataWarning, match="look like measurements") as caught:
        encode_labels(np.random.default_rng(0).normal(250, spread, rows).astype(int))
    assert len(caught) == 1


def test_the_number_of_classes_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CLASSES", 4)
    with pytest.raises(InputError, match="5 classes and the limit is 4"):
        encode_labels(np.arange(20) % 5)


@pytest.mark.parametrize(
    ("labels", "classes", "index", "new"),
    [
        ([" CAT", None, "bird", "dog", "Bird"], ["cat", "dog"], [0, -1, 2, 1, 2], ["bird"]),
        (["1.0", "3", "5"], [1, 3], [0, 1, 2], [5]),
        ([3, 1, 4], ["1", "3"], [1, 0, 2], ["4"]),
        (["TRUE", "false", "1"], [False, True], [1, 0, 1], []),
        (["cat", "Cat"], ["Cat", "cat"], [1, 0], []),
        (["7", "1.1"], ["1.10", "007"], [1, 0], []),
    ],
)
def test_later_labels_find_their_class(labels, classes, index, new):
    found, unseen = match_labels(object_array(labels), np.array(classes))
    assert (found.tolist(), unseen) == (index, new)
