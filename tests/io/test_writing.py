import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from steadfit.data.examples import Columns
from steadfit.errors import InputError
from steadfit.io.answers import read_answers
from steadfit.io.read import read_data
from steadfit.io.rewrite import write_relabelled
from steadfit.io.write import escape, unescape, write_table

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning")


@settings(database=None, deadline=None)
@given(st.text("'=+-@1.e \ta"))
def test_escaping_is_reversible(text):
    assert unescape(escape(text)) == text
    assert not escape(text).startswith(("=", "@", "\t"))


def test_csv_holds_no_formula(tmp_path):
    frame = pd.DataFrame({"=a": ["=SUM(A1)", "-1", "-1+2"], "flag": [True, False, True], "p": np.float32([0.1, 1, -2])})
    write_table(frame, tmp_path / "new/out.csv")
    assert (tmp_path / "new/out.csv").read_text() == "'=a,flag,p\n'=SUM(A1),true,0.1\n-1,false,1.0\n'-1+2,true,-2.0\n"


def test_text_stays_text_in_a_workbook(tmp_path):
    write_table(pd.DataFrame({"a": ["=SUM(A1)"]}), tmp_path / "out.xlsx")
    cell = load_workbook(tmp_path / "out.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=SUM(A1)", "s")


def test_a_failed_write_leaves_the_old_file(write):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    path = write("old")
    with pytest.raises(RuntimeError):
        write_table(pd.DataFrame({"a": [Unprintable()]}), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "jsonl", "xlsx"])
def test_answers_come_back_unchanged(tmp_path, suffix):
    answers = {
        "row": [4, 0, 2, 9, 7],
        "label": ["=SUM(A1)", "007", None, 'a "b"\nc', "NA"],
        "key": ["a1", "a2", "a3", None, "a5"],
        "sampled": [True, False, False, True, False],
    }
    write_table(pd.DataFrame(answers).assign(text="<script>"), tmp_path / f"queue.{suffix}")
    assert read_answers(tmp_path / f"queue.{suffix}")[list(answers)].to_dict("list") == answers


def test_answers_may_come_from_a_spreadsheet(write):
    answers = read_answers(write("\ufeffLabel;Row;Sampled\r\ncat;1.234;WAHR\r\n;;\r\ndog;3,0;\r\n"))
    assert answers[["row", "label", "sampled"]].values.tolist() == [[1234, "cat", True], [3, "dog", False]]
    assert read_answers(write("row,label\n")).empty


@pytest.mark.parametrize(
    ("text", "message"),
    [("id,label\n1,a\n", "no column 'row'"), ("row,label\n-1,a\n", "'-1'"), ("row,label,sampled\n1,a,?\n", "sampled")],
)
def test_faulty_answers_get_a_message(write, text, message):
    with pytest.raises(InputError, match=message):
        read_answers(write(text))


def relabel(source, out, changes, **extra):
    write_relabelled(read_data(source), Columns(), out, changes, extra)
    return out


def test_only_the_changed_label_cells_differ(pets, write, tmp_path):
    source = write(
        "photo; Weight;note;Label\n"
        'pets/cat/0.png;1,50;=A1;cat\ngone.png;007;"a;b";cat\npets/dog/1.png;2,0; x ;-dog\npets/cat/2.png;;;cat\n'
    )
    out = relabel(source, tmp_path / "out.csv", {0: "-dog", 3: "=new"}, weight=[0.5, 1, 1], was=["cat", "-dog", "cat"])
    assert out.read_text() == (
        "photo; Weight;note;Label;weight_2;was\n"
        'pets/cat/0.png;1,50;=A1;-dog;0,5;cat\ngone.png;007;"a;b";cat;;\n'
        "pets/dog/1.png;2,0; x ;-dog;1;-dog\npets/cat/2.png;;;'=new;1;cat\n"
    )


def test_parquet_keeps_its_types(tmp_path):
    table = pa.table({"a": pa.array([2**60 + 1, None]), "label": pa.array([1, 2], pa.int8())})
    pq.write_table(table, tmp_path / "data.parquet")
    written = pq.read_table(relabel(tmp_path / "data.parquet", tmp_path / "out.parquet", {0: "2"}, kept=[False, True]))
    assert written.schema.types == [pa.int64(), pa.int8(), pa.bool_()]
    assert written.to_pydict() == {"a": [2**60 + 1, None], "label": [2, 2], "kept": [False, True]}


def test_json_lines_keep_their_types(write, tmp_path):
    source = write('{"a": 1, "b": {"c": [1]}, "label": true}\n{"a": 2.0, "b": null, "label": false}\n', "data.jsonl")
    out = relabel(source, tmp_path / "out.jsonl", {1: np.True_})
    assert out.read_text() == source.read_text().replace("false", "true")
    assert json.loads(relabel(source, out, {}, was=np.array([1, 2])).read_text().splitlines()[1])["was"] == 2


def test_a_label_in_a_list_stays_in_one(write, tmp_path):
    source = write('{"a": 1.5, "label": ["x"]}\n{"a": 2.5, "label": ["y"]}\n', "data.jsonl")
    assert relabel(source, tmp_path / "out.jsonl", {0: "y"}).read_text() == source.read_text().replace("x", "y")
    source = write("a,label\n1.5,['x']\n2.5,['y']\n")
    assert relabel(source, tmp_path / "out.csv", {0: "y"}).read_text() == source.read_text().replace("x", "y")


def test_the_manifest_of_a_folder_can_be_trained_on(pets, tmp_path):
    examples = read_data(relabel(pets, tmp_path / "elsewhere/out.csv", {1: "dog"}))
    assert examples.schema.inputs == {"image": "image"}
    assert examples.labels.tolist() == ["cat", "dog", "cat", "dog", "dog", "dog"]
    assert examples.inputs[0].values[1].endswith("pets/cat/1.JPG")


def test_arrays_are_written_as_they_came(tmp_path):
    x = np.arange(32, dtype=np.float32).reshape(2, 4, 4)
    np.savez(tmp_path / "data.npz", x=x, y=np.uint8([3, 7]))
    with np.load(relabel(tmp_path / "data.npz", tmp_path / "out.npz", {0: 7})) as written:
        np.testing.assert_array_equal(written["x"], x, strict=True)
        np.testing.assert_array_equal(written["y"], np.uint8([7, 7]), strict=True)
    assert relabel(tmp_path / "data.npz", tmp_path / "out.csv", {0: 7}).read_text() == "row,id,label\n0,0,7\n1,1,7\n"


def test_the_source_is_never_overwritten(write, tmp_path):
    source = write("a,label\n1.5,x\n2.5,y\n")
    (tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(InputError, match="never changed"):
        relabel(source, tmp_path / "link.csv", {0: "y"})
