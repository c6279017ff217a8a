from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from steadfit.data.cells import row_names
from steadfit.data.checks import located
from steadfit.data.identity import Identities
from steadfit.errors import DataWarning, InputError
from steadfit.io.answers import as_answers
from steadfit.io.spellings import Spelling
from steadfit.run.checked import Answers

ROWS = Identities(np.arange(10), row_names(10), False, np.array([f"a{row}" for row in range(10)]))


def opened(folder):
    return Answers(ROWS, ROWS.rows, folder)


def lines(given):
    return located(as_answers(given), ROWS)


def test_no_file_an_empty_file_and_a_header_hold_no_answers(tmp_path):
    assert opened(tmp_path).labels() == {}
    for text in ("", "row,label,key,sampled\n", "row,label\n3,\n"):
        (tmp_path / "checked.csv").write_text(text)
        assert opened(tmp_path).labels() == {}


def test_a_later_answer_takes_the_earlier_ones_place_and_an_empty_one_changes_nothing(tmp_path):
    first = {"row": [1, 2, 3], "label": ["NA", "007", "b"], "key": ["a1", "a2", None], "sampled": [True, False, False]}
    opened(tmp_path).add(lines(pd.DataFrame(first)))
    opened(tmp_path).add(lines({1: "x; y", 2: None, 4: "-1"}))
    assert opened(tmp_path).table()[["row", "label", "key"]].to_numpy().tolist() == [
        [1, "x; y", "a1"],
        [2, "007", "a2"],
        [3, "b", "a3"],
        [4, "-1", "a4"],
    ]
    assert opened(tmp_path).table().set_index("row")["sampled"][1]


def test_edits_in_a_spreadsheet_are_kept(tmp_path):
    answers = opened(tmp_path)
    answers.add(lines({9: "cat"}))
    answers.path.write_text("\ufeffNote;Row;Label;sampled\r\nblurry;1;cat;WAHR\r\n'=ask;2;;\r\n;3;dog;\r\n", "utf-8")
    answers.add(lines({1: "dog", 4: "cat"}))
    header, rest = "row,label,key,sampled,id,reviewer,Note\n", "2,,a2,false,,,'=ask\n3,dog,a3,false,,,\n"
    assert answers.path.read_text() == f"{header}1,dog,a1,true,,,blurry\n{rest}4,cat,a4,false,,,\n"
    answers.withdraw((1, "", 0), (4, "", 0))
    assert answers.path.read_text() == f"{header}1,,a1,true,,,blurry\n{rest}"


@pytest.mark.parametrize(("line", "message"), [("first,cat", "'first' in its row column"), (",cat", "row column")])
def test_a_file_that_cannot_be_understood_is_not_replaced(tmp_path, line, message):
    (tmp_path / "checked.csv").write_text(f"row,label\n{line}\n")
    with pytest.raises(InputError, match=message):
        opened(tmp_path).add(lines({1: "dog"}))
    assert (tmp_path / "checked.csv").read_text() == f"row,label\n{line}\n"


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: opened(tmp_path).add(lines({row: "cat"})), range(8)))
    assert sorted(opened(tmp_path).labels()) == list(range(8))


def test_conflicts_in_one_file_are_shown_and_a_tie_is_no_answer():
    given = pd.DataFrame({"row": [1, 1, 1, 2, 2, 3, 3], "label": ["cat", "Cat", "dog", "cat", "dog", "owl", "owl"]})
    with pytest.warns(DataWarning, match=r"conflict on 2 rows \(row 1: 'cat', 'Cat', 'dog'.*row '2' stays unanswered"):
        assert lines(given)[["row", "label"]].to_numpy().tolist() == [[1, "cat"], [3, "owl"]]


def test_a_second_sheet_that_disagrees_is_shown():
    answers = opened(None)
    answers.add(lines({1: "cat", 2: "dog"}), "first.csv")
    with pytest.warns(DataWarning, match=r"second.csv conflicts with 1 earlier answer \(row 1: 'cat', now 'owl'\)"):
        answers.add(lines({1: "owl", 2: "DOG"}), "second.csv")
    assert answers.labels() == {1: "owl", 2: "DOG"}


def test_a_sheet_counts_as_taken_in_though_a_spreadsheet_has_made_numbers_of_its_classes():
    answers = opened(None)
    answers.spelling = Spelling(classes=np.array(["007", "1.10"], object))
    answers.add(lines({1: "007", 2: "1.10", 3: "(drop)"}))
    assert answers.holds(lines({1: "7", 2: "1.1", 3: "(Drop)"})) and not answers.holds(lines({1: "1.1"}))
