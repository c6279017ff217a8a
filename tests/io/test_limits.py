"""Small files that are broken, or that would fill the memory."""

import gzip
import json
import subprocess
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook
from pyarrow import feather

from steadfit.data import limits
from steadfit.errors import InputError
from steadfit.io.read import read_data

ONE_LONG_TEXT = pa.table({"label": pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), ["x" * 100_000])})


def text(contents):
    return lambda path: path.write_text(contents)


def endless_rows(path):
    path.write_bytes(gzip.compress(b"x,label\n") + gzip.compress(b"1,a\n" * 2**18) * 4000)


def stray_cell(name):
    def save(path):
        book = Workbook()
        book.active["A1"] = book.active[name] = "label"
        book.save(path)

    return save


def with_password(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a.csv", "x,label\n")
        archive.filelist[0].flag_bits |= 1


CASES = {
    "rows.csv.gz": (endless_rows, "100 times its size"),
    "texts.parquet": (lambda path: pq.write_table(ONE_LONG_TEXT, path, store_schema=False), "100 times its size"),
    "texts.arrow": (lambda path: feather.write_feather(ONE_LONG_TEXT, path), "100 times its size"),
    "keys.jsonl": (text("".join(f'{{"k{i}": 1}}\n' for i in range(2000))), "give the records the same keys"),
    "keys.json": (text(json.dumps({f"k{i}": {i: 1} for i in range(2000)})), "give the records the same keys"),
    "lists.jsonl": (text(json.dumps({"v": [0] * 2000, "label": 1}) + '\n{"label": 0}' * 2000), "cells for each value"),
    "short.csv": (text("a,label" + "," * 2000 + "\n1,a" * 2000), "cells for each value"),
    "far.xlsx": (stray_cell("BH1000000"), "stray cell"),
    "farthest.xlsx": (stray_cell("XFD1048576"), "stray cell"),
    "deep.json": (text("[" * 100_000), "more than 100 deep"),
    "deep.jsonl": (text('{"x": ' + "[" * 900 + "]" * 900 + "}"), "line 1, nests"),
    "deep.csv": (text("x,label\n1," + "[" * 900 + "]" * 900), "more than 100 deep"),
    "digits.json": (text('[{"x": ' + "9" * 5000 + "}]"), "thousands of digits"),
    "locked.csv.zip": (with_password, "has a password"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_message_names_the_limit_or_the_fault(tmp_path, name):
    save, message = CASES[name]
    save(tmp_path / name)
    with pytest.raises(InputError, match=message):
        read_data(tmp_path / name)


def test_brackets_in_a_text_are_no_nesting(write):
    path = write(json.dumps([{"text": '"[' * 500, "label": "a"}]), "data.json")
    assert read_data(path).inputs[0].values.tolist() == ['"[' * 500]


def test_a_line_may_not_be_endless(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE_CHARACTERS", 100)
    with pytest.raises(InputError, match="line 2, has more than 100 characters"):
        read_data(write("text,label\n" + "x" * 200))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_fit_refuses_within_three_gigabytes(tmp_path):
    endless_rows(tmp_path / "rows.csv.gz")
    program = "import resource as r; r.setrlimit(r.RLIMIT_AS, (3 * 10**9,) * 2); from steadfit.cli import main; main()"
    command = [sys.executable, "-c", program, "fit", tmp_path / "rows.csv.gz", "--out", tmp_path / "run"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and "100 times its size" in result.stderr
