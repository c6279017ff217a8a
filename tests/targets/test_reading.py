"""Tags and numbers as people write them."""

import json

import numpy as np
import pandas as pd
import pytest

from steadfit.data.examples import Columns
from steadfit.data.identity import NO_ROW
from steadfit.data.labels import encode_labels
from steadfit.data.mended import with_spent
from steadfit.errors import DataWarning, InputError
from steadfit.io.read import read_data
from steadfit.io.spellings import SPELLINGS
from steadfit.io.spellings.detection import target_of

SETS = [["a"], ["a", "b"], [], ["b", "c"], ["c"], ["b"], ["a", "b", "c"], ["a", "c"]] * 5
SPELLED = ["|".join(tags) or "[]" for tags in SETS]
X = np.arange(40) / 7


@pytest.fixture
def read(tmp_path):
    def read(labels, name="data.csv", separator=",", **said):
        frame, path = (
            pd.DataFrame({"x": X} | (labels if isinstance(labels, dict) else {"label": labels})),
            tmp_path / name,
        )
        if name.endswith(".csv"):
            frame.to_csv(path, index=False, sep=separator, decimal="," if separator == ";" else ".")
        elif name.endswith(".jsonl"):
            frame.to_json(path, orient="records", lines=True)
        else:
            frame.to_parquet(path)
        return read_data(path, Columns(**{"target": None} | said))

    return read


@pytest.mark.parametrize("separator", ["|", ";", ",", ", ", " ; "])
def test_joined_tags_are_found_and_an_empty_cell_is_asked_about(read, separator):
    cells = [separator.join(reversed(tags)) for tags in SETS]
    with pytest.raises(InputError, match=r"5 rows with an empty cell .first: row 2.*--empty no-tags"):
        read(cells)
    assert read(cells, empty="no-tags").labels.tolist() == SPELLED
    assert read(cells, empty="no-label").labels.tolist() == [None if each == "[]" else each for each in SPELLED]


@pytest.mark.parametrize("separator", ["#", " ", "+", "/"])
def test_a_doubtful_separator_needs_the_target(read, separator):
    cells = [separator.join(tags) or "[]" for tags in SETS]
    assert read(cells, target="tags").labels.tolist() == SPELLED
    if separator == "#":
        with pytest.raises(InputError, match="could be tags or classes; say which with --target tags"):
            read(cells)
    else:
        assert read(cells).schema.target == "class"


@pytest.mark.parametrize(
    ("name", "written"), [("data.csv", str), ("data.csv", json.dumps), ("data.jsonl", list), ("data.parquet", list)]
)
def test_an_empty_list_has_no_tags_and_a_missing_one_no_label(read, name, written):
    assert read([*map(written, SETS[:-1]), None], name).labels.tolist() == [*SPELLED[:-1], None]


@pytest.mark.parametrize(("yes", "no"), [(1, 0), (True, False), ("x", None)])
def test_a_column_for_each_tag(read, yes, no):
    columns = {tag: [yes if tag in tags else no for tags in SETS] for tag in "cab"}
    with pytest.raises(InputError, match=r"could each mark a tag, or hold an annotator's votes.*--target"):
        read(columns, voters=tuple(columns))
    examples = read(columns, voters=tuple(columns), target="tags", empty="no-tags")
    assert examples.labels.tolist() == SPELLED and examples.schema.tag_columns == ["c", "a", "b"]
    assert list(examples.schema.inputs) == ["x"]


def test_columns_that_go_together_are_votes_only_if_their_names_or_their_gaps_say_so(read):
    marks = [(np.arange(40) % 2) ^ (np.arange(40) % 7 == turn) for turn in range(3)]
    names = "rude", "insult", "needs_review"
    with pytest.raises(InputError, match="could each mark a tag, or hold an annotator's votes"):
        read(dict(zip(names, marks, strict=True)), voters=names)
    assert len(read(dict(zip(names, marks, strict=True)), voters=names, target="class").votes) == 120
    gaps = [np.where(np.arange(40) % 3 == turn, np.nan, each) for turn, each in enumerate(marks)]
    assert len(read(dict(zip(names, gaps, strict=True)), voters=names).votes) == 80
    names = "rater_a", "ann2", "expert"
    assert len(read(dict(zip(names, marks, strict=True)), voters=names).votes) == 120


def test_label_studios_choices(tmp_path):
    def task(number, tags):
        result = [{"from_name": "topic", "type": "choices", "value": {"choices": tags}}]
        return {"id": number, "data": {"text": f"text {number} of all"}, "annotations": [{"result": result}]}

    (path := tmp_path / "tasks.json").write_text(json.dumps([task(*each) for each in enumerate(filter(None, SETS))]))
    assert read_data(path, Columns(target=None)).labels.tolist() == [each for each in SPELLED if each != "[]"]


@pytest.mark.parametrize(
    "labels",
    [
        ["tench, Tinca tinca", "goldfish, Carassius auratus"] * 20,
        ["Paris, France", "Lyon, France", "Singapore, Singapore", "Singapore"] * 10,
        ["Doe, Jo", "Doe, Al", "Roe, Jo", "Roe, Al", "Doe, Jo, Jr", "Roe, Jo, Jr", "Roe, Al, Jr", "Poe"] * 5,
        ["a", "a|x", "a|y", "a|x|1", "a|x|2", "a|y|1", "a|y|2", "b|x"] * 5,
        ["C#", "F#", "C", "F"] * 10,
        [f"{size}|{colour}" for size in "SML" for colour in "rgb"] * 4 + ["S|r"] * 4,
        [0.5, 1, 1.5, 2] * 10,
        ["[0, 5]", "[5, 10]"] * 20,
        list(range(10)) * 4,
    ],
)
def test_classes_stay_classes(read, labels):
    assert read(labels).schema.target == "class"


@pytest.mark.parametrize(
    "labels",
    [
        ["cat", "dog", "owl"] * 13 + ["cat, dog"],
        ["1", "1,3", "1,7", "2", "3"] * 8,
        ["a", "a|x", "a|y", "a|x|z", "a|y|z", "a|z", "b|x", "b|z"] * 5,
    ],
    ids=["a stray cell", "grades", "paths with a name at two depths"],
)
def test_joined_cells_that_may_be_classes_are_asked_about(read, labels):
    with pytest.raises(InputError, match="could be tags or classes"):
        read(labels)
    assert read(labels, target="class").labels.tolist() == labels


@pytest.mark.parametrize(("separator", "written"), [(",", float), (";", float), (",", "${:,.2f}".format)])
def test_measurements_are_numbers(read, separator, written):
    values = np.r_[-1, 999, np.arange(38) * 40.25 + 1000]
    examples = read([written(each) for each in abs(values)], separator=separator)
    assert examples.schema.target == "number" and examples.labels.tolist() == abs(values).tolist()
    assert read(values).labels.tolist() == values.tolist()  # -1 and 999 are values like any other


def test_whole_amounts_need_the_target(read):
    amounts = np.arange(40) * 1250 + 90_000
    with pytest.raises(InputError, match=r"40 whole numbers from 90000 to 138750.*--target number or --target class"):
        read(amounts)
    assert read(amounts, target="number").labels.tolist() == amounts.tolist()


@pytest.mark.parametrize("count", [60, 300])
def test_decimal_codes_need_the_target_and_rounded_amounts_do_not(count):
    random = np.random.default_rng(0)
    shares = 1 / np.arange(1, count + 1)
    for known in (random.choice(99_999, count, replace=False) / 100, random.permutation(count) / 10 + 400):
        codes = pd.Series(np.r_[known, random.choice(known, 10 * count, p=shares / shares.sum())])
        with pytest.raises(InputError, match=f"{count} recurring values such as .*--target number or --target class"):
            target_of(codes, "data")
        with pytest.warns(DataWarning, match="Only one or two rows"):
            assert encode_labels(codes.to_numpy())[0].tolist() == sorted(known)
    amounts = random.normal(count, count / 50, 10 * count).round(1)
    for each in (amounts, np.r_[amounts, np.zeros(5 * count)], np.log1p(amounts), random.random(2000).round(2)):
        assert target_of(pd.Series(each), "data") == "number"


def test_what_is_no_number_is_no_label(read):
    with pytest.warns(DataWarning, match="1 cell without a number .'ask'. counted as no label"):
        labels = read(["n/a", "ask", *X[2:] + 0.5], target="number").labels
    assert np.isnan(labels).tolist() == [True, True] + [False] * 38
    with pytest.raises(InputError, match="should hold numbers, but has 'a'"):
        read(["a", "b"] * 20, target="number")
    with pytest.raises(InputError, match="infinity or a value too large, in row 39"):
        read([*X[1:] + 0.5, np.inf], target="number")


def test_votes_come_to_each_tags_majority_or_to_the_median(read):
    tags = read({"p": ["a|b"] * 40, "q": ["a", "c"] * 20, "r": ["a|c"] * 40}, voters=tuple("pqr"))
    assert tags.labels.tolist() == ["a", "a|c"] * 20
    numbers = read({"p": X + 1, "q": X + 100, "r": X + 2}, voters=tuple("pqr"))
    assert numbers.labels == pytest.approx(X + 2)


@pytest.mark.parametrize(
    ("labels", "units", "said"),
    [
        ({"label": ["|".join(tags) for tags in SETS]}, "", {"empty": "no-tags"}),
        ({"label": ["|".join(tags) or "a" for tags in SETS]}, "", {}),
        ({tag: ["x" * (tag in tags) for tags in SETS] for tag in "abc"}, "", {"empty": "no-tags", "target": "tags"}),
        ({"label": X + 0.5}, "EUR", {}),
    ],
    ids=["beside rows without tags", "the only empty cell", "a column for each tag", "numbers"],
)
def test_a_row_of_units_is_skipped(tmp_path, labels, units, said):
    frame = pd.DataFrame({"x": ["cm", *X]} | {name: [units, *cells] for name, cells in labels.items()})
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    with pytest.warns(DataWarning) as caught:
        examples = read_data(path, Columns(**{"target": None} | said, voters=tuple(labels) * (len(labels) > 1)))
    assert [str(each.message) for each in caught] == [f"Skipped 1 row of {path}: row 0, a row of units."]
    assert examples.rows.tolist() == list(range(1, 41)) and not pd.isna(examples.labels).any()


@pytest.mark.parametrize(
    ("target", "then", "answer", "now", "is_spent"),
    [
        ("tags", "a", "b, a", "a|b", True),
        ("tags", "a|b", "b, a", None, False),
        ("number", "12", "1,250.5", 1250.5, True),
        ("number", "12.5", "12.50", None, False),
        ("number", "cat", "(drop)", None, False),
    ],
)
def test_a_mended_or_removed_row_is_noticed_however_its_answer_is_written(target, then, answer, now, is_spent):
    line = {"row": NO_ROW if now is None else 0, "given": then, "label": answer}
    lines = pd.DataFrame([line]).assign(sampled=True, before_mending=False)
    assert with_spent(lines, pd.Series([now]), SPELLINGS[target]().answer)["before_mending"].item() == is_spent


@pytest.mark.parametrize(
    ("label", "shown", "answer", "confirms"),
    [
        (1 / 3, None, "0.333333333333333", True),
        (1 / 3, None, "0,333333", True),
        (float(np.float32(0.1)), None, "0.1", True),
        (1 / 3, "0.33", "0.33", True),
        (2.675, "2.68", "2.68", True),
        (1 / 3, None, "0.33", False),
        (1011.25, "1011.25", "1011", False),
        (1 / 3, "0.5", "0.5", False),
        (1_000_004.0, None, "1000000", False),
        (1 / 3, "0.33", "(drop)", False),
    ],
)
def test_a_number_that_was_only_rounded_confirms_its_label(label, shown, answer, confirms):
    lines = pd.DataFrame({"row": [7], "label": [answer], "given": [shown]})
    said = SPELLINGS["number"]().unrounded(lines, pd.Series({7: label}))["label"].item()
    assert said == (repr(label) if confirms else answer)
