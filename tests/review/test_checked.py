from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from steadfit.errors import InputError
from steadfit.io.answers import as_answers
from steadfit.run.checked import CheckedFile, merge_answers, stored_answers


def test_no_file_an_empty_file_and_a_header_hold_no_answers(tmp_path):
    assert stored_answers(tmp_path) is None
    for text in ("", "row,label,key,sampled\n", "row,label\n3,\n"):
        (tmp_path / "checked.csv").write_text(text)
        assert stored_answers(tmp_path) is None


def test_later_answers_win_and_empty_ones_change_nothing(tmp_path):
    first = {"row": [1, 2, 3], "label": ["NA", "007", "b"], "key": ["a1", "a2", None], "sampled": [True, False, False]}
    merge_answers(tmp_path, as_answers(pd.DataFrame(first)))
    merge_answers(tmp_path, as_answers({1: "x; y", 2: None, 4: "-1"}))
    assert stored_answers(tmp_path).to_numpy().tolist() == [
        [2, "007", "a2", False],
        [3, "b", None, False],
        [1, "x; y", "a1", True],
        [4, "-1", None, False],
    ]


def test_edits_in_a_spreadsheet_are_kept(tmp_path):
    file = CheckedFile(tmp_path)
    file.merge(as_answers({9: "cat"}))
    file.path.write_text("\ufeffNote;Row;Label;sampled\r\nblurry;1;cat;WAHR\r\n'=ask;2;;\r\n;3;dog;\r\n", "utf-8")
    file.merge(as_answers({1: "dog", 4: "cat"}))
    assert file.path.read_text() == (
        "row,label,key,sampled,Note\n2,,,false,'=ask\n3,dog,,false,\n1,dog,,true,blurry\n4,cat,,false,\n"
    )
    file.withdraw(1)
    file.withdraw(4)
    assert file.path.read_text() == "row,label,key,sampled,Note\n2,,,false,'=ask\n3,dog,,false,\n1,,,true,blurry\n"


def test_a_file_that_cannot_be_understood_is_not_replaced(tmp_path):
    (tmp_path / "checked.csv").write_text("row,label\nfirst,cat\n")
    with pytest.raises(InputError, match="'first' in its row column"):
        merge_answers(tmp_path, as_answers({1: "dog"}))
    assert (tmp_path / "checked.csv").read_text() == "row,label\nfirst,cat\n"


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: merge_answers(tmp_path, as_answers({row: "cat"})), range(8)))
    assert sorted(stored_answers(tmp_path)["row"]) == list(range(8))
