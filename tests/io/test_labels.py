import json

import numpy as np
import pandas as pd
import pytest

from steadfit.data import limits
from steadfit.data.cells import object_array
from steadfit.data.examples import Columns
from steadfit.data.labels import encode_labels, match_labels, with_described_classes
from steadfit.errors import DataWarning, InputError
from steadfit.io.objects import as_examples
from steadfit.io.read import read_data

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


@pytest.mark.parametrize(
    ("classes", "marker"),
    [([0, 1, 2], -1), ([1, 2], -99), ([0, 1], -100), (["a", "b"], "?"), (["a", "b"], "Unlabeled"), (["a", "b"], "-1")],
    ids=str,
)
def test_a_marker_for_no_label_is_no_class(write, classes, marker):
    labels = [*classes, marker]
    path = write("size,label\n" + "".join(f"0.5,{label}\n" for label in labels))
    with pytest.warns(DataWarning, match='is read as "no label"'):
        from_file, from_python = read_data(path), as_examples(np.eye(len(labels)), labels)
    assert from_file.labels.tolist() == from_python.labels.tolist() == [*classes, None]
    assert read_data(path, schema=from_file.schema).labels.tolist() == [*classes, None]
    assert read_data(path, Columns(unlabelled=("",))).labels.tolist() == labels


@pytest.mark.parametrize("classes", [[-1, 1], [-1, 0, 1], [-1, 0], [-2, -1, 0, 1, 2], ["!", ".", "?"]], ids=str)
def test_scales_and_punctuation_have_no_marker(classes):
    assert as_examples(np.eye(len(classes)), classes).labels.tolist() == classes


def test_a_number_far_above_the_classes_must_be_explained(write):
    path = write("size,label\n0.5,0\n0.5,1\n0.5,255\n")
    with pytest.raises(InputError, match="--unlabelled 255"):
        read_data(path)
    assert read_data(path, Columns(unlabelled=("255",))).labels.tolist() == [0, 1, None]


@pytest.mark.parametrize(
    ("written", "read"),
    [("0 1", [0, 1]), ("0.5 1.0", [0.5, 1.0]), ("-1 +1", ["-1", "+1"]), ("007 8", ["007", "8"]), ("1.10 1.2", None)],
)
def test_labels_in_a_text_file_are_numbers_if_that_keeps_their_spelling(write, written, read):
    path = write("size,label\n" + "".join(f"0.5,{label}\n" for label in written.split()))
    assert repr(read_data(path).labels.tolist()) == repr(read or written.split())


@pytest.mark.parametrize(
    ("counts", "classes"),
    [
        ({"CO": 20, "Co": 18, "Ni": 20}, ["CO", "Co", "Ni"]),
        ({"mW": 20, "MW": 20}, ["MW", "mW"]),
        ({"CO": 20, "Co": 2, "Ni": 20}, ["CO", "Ni"]),
        ({"cat": 20, "Cat": 18, "dog": 20}, ["cat", "dog"]),
        ({"yes": 20, "YES": 18, "no": 20, "NO": 18}, ["no", "yes"]),
    ],
)
def test_equally_common_symbols_that_differ_in_case_stay_apart(counts, classes):
    labels = np.repeat(list(counts), list(counts.values()))
    with pytest.warns(DataWarning, match="equally common" if len(classes) == len(counts) else "were merged"):
        found, index = encode_labels(labels)
    assert found.tolist() == classes and match_labels(labels, found)[0].tolist() == index.tolist()


@pytest.mark.parametrize("classes", [[-1, 1], [-2, -1, 0, 1, 2], list(range(300)), list(range(5, 900, 7))], ids=len)
def test_ordinary_numbered_classes_get_no_warning(classes):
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


def test_described_classes_never_change_the_type_of_the_others():
    with pytest.warns(DataWarning, match="The descriptions add 1 class"):
        assert with_described_classes(np.array([0, 1]), ["0", "2"]).tolist() == [0, 1, 2]
    for classes in ([0, 1], [False, True]):
        with pytest.raises(InputError, match="add 'other', but the labels are not text"):
            with_described_classes(np.array(classes), [str(classes[0]), "other"])


def test_a_warning_in_python_names_the_argument_and_not_the_flag():
    frame = pd.DataFrame({"user_id": [f"u{row}" for row in range(40)], "size": np.sin(np.arange(40))})
    with pytest.warns(DataWarning, match=r"To use it, pass keep=\['user_id'\]"):
        as_examples(frame, np.arange(40) % 2)
    assert "user_id" in as_examples(frame, np.arange(40) % 2, keep=["user_id"]).schema.inputs
