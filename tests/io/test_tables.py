from contextlib import nullcontext
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from steadfit.data import limits
from steadfit.data.examples import Columns, Schema
from steadfit.errors import DataWarning, InputError
from steadfit.io.description import describe
from steadfit.io.objects import as_examples
from steadfit.io.read import read_data
from steadfit.io.table_files import read_table

pytestmark = pytest.mark.filterwarnings("error::steadfit.errors.DataWarning")

CLEAN = "size,weight,label\n1.5,2.25,cat\n-3.5,1200.5,dog\n7,0.5,cat\n"
SEMICOLONS = "size;weight;label\n1,5;2,25;cat\n-3,5;1.200,5;dog\n7;0,5;cat\n"


def inputs(examples):
    return {column.name.lower(): column.values.tolist() for column in examples.inputs}


def table(tmp_path, **columns):
    count = len(next(iter(columns.values())))
    pd.DataFrame({"label": np.resize(["cat", "dog"], count), **columns}).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def assert_clean(examples):
    assert inputs(examples) == {"size": [1.5, -3.5, 7], "weight": [2.25, 1200.5, 0.5]}
    assert examples.labels.tolist() == ["cat", "dog", "cat"]
    assert examples.rows.tolist() == [0, 1, 2]


SAME = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Pets\n\n" + CLEAN,
    "padded title": "Pets,,\n" + CLEAN,
    "title with another separator": "Pets, March 2024\n" + SEMICOLONS,
    "separator hint": "sep=;\n" + SEMICOLONS,
    "header case and spaces": CLEAN.replace("size,weight,label", " SIZE ,Weight,Label "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("7,", "size,weight,label\n7,"),
    "formatted numbers": 'size,weight,label\n150%,$2.25,cat\n(3.5),"$1,200.50",dog\n+7,.5,cat\n',
}


@pytest.mark.parametrize("case", SAME)
def test_a_file_reads_the_same_however_it_was_saved(write, case):
    assert_clean(read_data(write(SAME[case])))


def test_a_file_name_is_no_pattern(write):
    write("other,label\n1,x\n", "données 1.CSV")
    assert_clean(read_data(write(CLEAN, "données [1].CSV")))


def test_every_format_reads_the_same(tmp_path, write):
    frame = pd.read_csv(write(CLEAN))
    frame.to_parquet(tmp_path / "data.parquet")
    frame.to_json(tmp_path / "data.jsonl", orient="records", lines=True)
    book = Workbook()
    for row in (["Pets"], [], [None, *frame.columns], *([None, *row] for row in frame.values)):
        book.active.append(row)
    book.save(tmp_path / "data.xlsx")
    for suffix in ("parquet", "jsonl", "xlsx"):
        assert_clean(read_data(tmp_path / f"data.{suffix}"))


@pytest.mark.parametrize("separator", ",;\t")
def test_quoted_line_breaks_stay_in_their_cell(write, separator):
    path = write(f'text{separator}label\r\n"one,\r\n""two"""{separator}a\r\nthree{separator}b\r\n')
    assert inputs(read_data(path)) == {"text": ['one,\n"two"', "three"]}


def test_quotation_marks_in_an_unquoted_tsv_are_text(write):
    path = write('text\tlabel\n"Great" film\ta\n"never closed\tb\nfine\ta\n', "data.tsv")
    assert inputs(read_data(path)) == {"text": ['"Great" film', '"never closed', "fine"]}


def test_stray_quotation_marks_swallow_no_rows(write):
    texts = ['"so it opens', "plain", 'and closes at 5"', "last"]
    lines = "text,label\n" + "".join(f"{text},a\n" for text in texts)
    path = write(lines.replace(",", "\t"), "data.tsv")
    assert inputs(read_data(path))["text"] == read_table(path).frame["text"].tolist() == texts
    with pytest.raises(InputError, match="line 2: a quoted cell is not closed"):
        read_data(write(lines))


@pytest.mark.parametrize("separator", ",\t")
def test_quotation_marks_may_be_escaped_as_spark_does(write, separator):
    lines = ["text|label", r'"he said \"no\", twice"|a', r"C:\temp|b", r'"5\""|a']
    path = write("\n".join(lines).replace("|", separator))
    assert inputs(read_data(path)) == {"text": ['he said "no", twice', r"C:\temp", '5"']}


@pytest.mark.parametrize("label", [None, "pos"])
@pytest.mark.parametrize("cells", ["film {} was fine", "{}\t0.25", "north\t{}"])
def test_a_table_without_a_header_gets_a_message(write, cells, label):
    lines = [f"{cells.format(row)}\t{name}\n" for row, name in enumerate(["pos", "neg", "pos"])]
    with pytest.raises(InputError, match="add a first line that names the columns"):
        read_data(write("".join(lines), "data.tsv"), Columns(label=label))


@pytest.mark.parametrize("header", ["0,1,2", "2023,2024,kind"])
def test_numbers_may_be_names(write, header):
    examples = read_data(write(f"{header}\n5,7,1\n6,8,0\n"), Columns(label=header.split(",")[-1]))
    assert examples.labels.tolist() == [1, 0]


def test_one_column_of_texts_is_not_split(write):
    texts = ["a; b; c", "d, e", "f | g; h"]
    path = write('text\na; b; c\n"d, e"\nf | g; h\n')
    assert inputs(read_data(path, schema=Schema({"text": "text"}), labelled=False)) == {"text": texts}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,label\n\n"1\n",x\n2,y,3\n4,x\n', "line 5, has 3 cells"),
        ("a,label\n" + "1,x\n" * 30_000 + "2,y,3\n", "line 30002, has 3 cells"),
        ('a,label\n1,x\n"2,y\n3,x\n', "line 3: a quoted cell is not closed"),
        ("height,species\n1,x\n2,y\n", "--label.*'height', 'species'"),
        ("a,class,target\n1,x,x\n2,y,y\n", "plainly the label"),
        ("1.5,2,0\n2.5,3,1\n", "names the columns"),
        ("a,b,label\n1,2,x\n3,4", "line 3, has 2 cells.*cut off"),
        ("text,label\nthe first of them,x\nthe sec", "line 3, has 1 cell.*cut off"),
        ("a,label\n", "no rows"),
        ("", "is empty"),
        ("label\nx\ny\n", "no column to learn from"),
    ],
    ids=range(11),
)
def test_a_faulty_table_gets_a_message(write, text, message):
    with pytest.raises(InputError, match=message):
        read_data(write(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(write, encoding):
    path = write("a,label\n1,café\n2,thé\n", encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        read_data(path)
    assert read_data(path, Columns(encoding=encoding)).labels.tolist() == ["café", "thé"]


def test_labels_are_read_as_typed_and_only_an_empty_one_is_missing(write):
    labels = ["yes", "no", "1.10", "007", "NA", "None", "null", ""]
    path = write("a,label\n" + "".join(f"0.5,{label}\n" for label in labels))
    assert read_data(path).labels.tolist() == [*labels[:-1], None]


def test_a_late_decimal_or_word_is_read(tmp_path):
    whole = [str(i % 50) for i in range(30_000)]
    with pytest.warns(DataWarning, match="'b' holds numbers, so 1 other cell"):
        read = inputs(read_data(table(tmp_path, a=[*whole, "2.5"], b=[*whole, "many"])))
    np.testing.assert_array_equal([read["a"][-2:], read["b"][-2:]], [[49, 2.5], [49, np.nan]])


def test_each_kind_of_column_is_recognised(tmp_path):
    path = table(
        tmp_path,
        amount=["1", "", "inf", "n/a"],
        constant=[5, 5, 5, 5],
        paid=["TRUE", "false", "True", ""],
        day=["31/01/1970", "02/01/1970", "", "1970-01-03 12:00"],
        country=["NA", "DE", "NA", ""],
        postcode=["01067", "10115", "01067", "10115"],
        note=["it came a week too late", "", "все было очень хорошо и быстро", "what a fine thing it is"],
    )
    examples = read_data(path)
    read = inputs(examples)
    np.testing.assert_array_equal(read["amount"], [1, np.nan, np.inf, np.nan])
    np.testing.assert_array_equal(read["paid"], [1, 0, 1, np.nan])
    np.testing.assert_array_equal(read["day"], [30, 1, np.nan, 2.5])
    assert read["country"] == ["NA", "DE", "NA", ""]
    assert describe(examples) == [
        "amount: numbers (2 empty cells)",
        "constant: numbers",
        "paid: numbers (1 empty cell)",
        "day: dates (1 empty cell)",
        "country: 2 categories (1 empty cell)",
        "postcode: 2 categories",
        "note: text (1 empty cell)",
        "label: the label",
    ]


def test_typed_parquet_columns_are_recognised(tmp_path):
    columns = {
        "day": [date(1970, 1, 2), None],
        "moment": [datetime(1970, 1, 1, 12), None],
        "price": [Decimal("1.50"), None],
        "wait": pd.to_timedelta(["1min", None]),
        "colour": pd.Categorical(["red", None]),
        "embedding": [[1.0, 2.0], [3.0, 4.0]],
        "label": pd.array([7, None], dtype="Int64"),
    }
    pd.DataFrame(columns).to_parquet(tmp_path / "data.parquet")
    examples = read_data(tmp_path / "data.parquet")
    assert list(examples.schema.inputs.values()) == ["date", "date", "number", "number", "category", "vectors"]
    assert [values[0] for values in inputs(examples).values()] == [1, 0.5, 1.5, 60, "red", [1, 2]]
    assert examples.labels.tolist() == [7, None]


@pytest.mark.parametrize(("cell", "separator"), [("1,234", "\t"), ("1.234", ";"), ("01/02/1970", ",")])
def test_a_cell_that_nothing_settles_gets_a_message(write, cell, separator):
    with pytest.raises(InputError, match=f"column 'a', holds {cell}"):
        read_data(write(f"a{separator}label\n{cell}{separator}x\n"))


def test_the_separator_speaks_for_a_decimal_mark(tmp_path):
    with pytest.warns(DataWarning, match="1,234 was read as 1234"):
        assert inputs(read_data(table(tmp_path, a=["1,234"] * 2))) == {"a": [1234, 1234]}


def test_a_bound_is_the_end_of_the_range(tmp_path):
    read = inputs(read_data(table(tmp_path, dose=["<0.5", "2.25", ">1000", "≤ 1"], rooms=["1", "2", "3", ">3"])))
    assert read == {"dose": [0.5, 2.25, 1000, 1], "rooms": ["1", "2", "3", ">3"]}


def test_years_of_two_digits_lie_ahead_only_in_a_column_of_recent_dates(tmp_path, write):
    soon = date.today().year + 2
    years = {"born": [soon - 100, soon - 70], "due": [soon, soon - 5]}
    examples = read_data(table(tmp_path, **{name: [f"31/03/{y % 100:02}" for y in ys] for name, ys in years.items()}))
    days = {name: [(date(year, 3, 31) - date(1970, 1, 1)).days for year in each] for name, each in years.items()}
    assert inputs(examples) == days
    later = write(f"born,due\n31/03/{soon % 100},31 Mar {soon % 100}\n")
    assert inputs(read_data(later, schema=examples.schema, labelled=False)) == {name: days[name][:1] for name in days}


def test_names_of_files_that_cannot_be_read_are_not_learned(tmp_path):
    names = [f"clips/{label}_{row}.wav" for row, label in enumerate(["cat", "dog"] * 15)]
    with pytest.raises(InputError, match=r"'clip', names files that cannot be read.*--keep clip"):
        read_data(table(tmp_path, clip=names))
    with pytest.raises(InputError, match="names files that cannot be read"):
        as_examples(names)
    assert list(read_data(tmp_path / "data.csv", Columns(keep=("clip",))).schema.inputs) == ["clip"]
    with pytest.warns(DataWarning, match="'clip' was left out"):
        assert list(read_data(table(tmp_path, clip=names, pitch=np.arange(30) / 7)).schema.inputs) == ["pitch"]


RANDOM = np.random.default_rng(0)
LABELS = np.resize(["cat", "dog"], 200)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ID", RANDOM.permutation(900)[:200]),
        ("passengerId", np.arange(200) + 892),
        ("n", np.arange(200) + 1),
        ("", np.arange(200)),
        ("ticket", [f"T-{3 * i}" for i in range(200)]),
    ],
)
def test_an_id_names_the_rows_and_is_no_feature(tmp_path, name, values):
    with pytest.warns(DataWarning, match="left out"):
        examples = read_data(table(tmp_path, **{name: values}, size=RANDOM.random(200)))
    assert list(examples.schema.inputs) == ["size"]
    assert examples.ids.tolist() == list(map(str, values))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("animal", np.char.upper(LABELS)),
        ("code", 4 + (LABELS == "cat")),
        ("original_label", RANDOM.permutation(LABELS)),
    ],
)
def test_a_copy_of_the_label_is_left_out(tmp_path, name, values):
    with pytest.warns(DataWarning, match="copies the label"):
        examples = read_data(table(tmp_path, **{name: values}, size=RANDOM.random(200)))
    assert list(examples.schema.inputs) == ["size"]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("review", [f"this is review number {i}" for i in range(200)], "text"),
        ("评论", [f"这部电影{chr(0x4E00 + i)}很好看" for i in range(200)], "text"),
        ("income", np.sort(RANDOM.permutation(90_000)[:200]), "number"),
        ("year", np.arange(1800, 2000), "number"),
        ("heat_index", RANDOM.permutation(900)[:200], "number"),
        ("barks", (LABELS == "dog") ^ (np.arange(200) < 3), "number"),
        ("height", (LABELS == "dog") + RANDOM.random(200) / 10, "number"),
        ("store_id", RANDOM.integers(0, 9, 200), "category"),
    ],
)
def test_a_real_feature_is_kept(tmp_path, name, values, kind):
    examples = read_data(table(tmp_path, **{name: values}, size=RANDOM.random(200)))
    assert examples.schema.inputs == {name: kind, "size": "number"}


def test_the_user_can_say_what_columns_are(write):
    path = write("Code,Who,Tag,Junk,Kind\nx1,ann,5,0,a\nx2,ann,6,0,b\nx3,,7,0,a\n")
    examples = read_data(path, Columns(label="kind", text=("tag",), id="code", group="who", ignore=("junk",)))
    assert inputs(examples) == {"tag": ["5", "6", "7"]}
    assert describe(examples)[1:] == [
        "Kind: the label",
        "Code: the id, not a feature",
        "Who: 2 groups, each kept in one fold",
        "Junk: left out, as you asked to ignore it",
    ]
    with pytest.raises(InputError, match="no column 'type' for --label"):
        read_data(path, Columns(label="type"))


def test_many_numeric_columns_are_described_in_one_line(tmp_path):
    examples = read_data(table(tmp_path, **{f"f{i}": [0.5, 1.5] for i in range(30)}))
    assert describe(examples) == ["f0 … f29: 30 columns of numbers", "label: the label"]


def test_later_data_is_read_as_the_training_data_was(write):
    schema = Schema({"size": "number", "code": "category"}, label="label")
    examples = read_data(write("Extra;CODE;Size\nx;12;1,5\n"), schema=schema, labelled=False)
    assert list(inputs(examples).items()) == [("size", [1.5]), ("code", ["12"])]
    assert examples.labels is None
    with pytest.raises(InputError, match="lacks 'code'"):
        read_data(write("size,other\n1,2\n"), schema=schema, labelled=False)
    with pytest.raises(InputError, match="'size', should hold numbers"):
        read_data(write("size,code\nbig,2\n"), schema=schema, labelled=False)


@pytest.mark.parametrize(
    ("training", "later", "value", "is_a_guess"),
    [
        ("0,5", "v;n\n1,234;3", 1.234, False),
        ("0,5", "v;n\n1.234;3", 1234, True),
        ("0,5", "v,n\n1.234,3", 1.234, True),
        ("0,5", "v\tn\n1,234\t3", 1.234, True),
        ("0.5", "v;n\n1,250;3", 1.25, True),
        ("0.5", "v;n\n1,234;0.5", 1234, True),
        ("0.5", 'v,n\n"1,234",3', 1234, False),
        ("0.5", "v,n\n1.234,3", 1.234, False),
        ("0.5", "v;n\n1,5;3", 1.5, False),
        ("25/01/1970", "v\n02/01/1970", 1, True),
        ("01/25/1970", "v\n02/01/1970", 31, True),
        ("01/25/1970", "v\n02.01.1970", 1, True),
        ("01.25.1970", "v\n02.01.1970", 31, True),
        ("25.01.1970", "v\n02.01.1970", 1, False),
        ("1970-01-25", "v\n02.01.1970", 1, False),
    ],
)
def test_a_cell_that_could_be_either_is_never_guessed_silently(write, training, later, value, is_a_guess):
    schema = read_data(write(f"v;label\n{training};cat\n{training};dog\n")).schema
    with pytest.warns(DataWarning, match="In column 'v'") if is_a_guess else nullcontext():
        assert inputs(read_data(write(later), schema=schema, labelled=False)) == {"v": [value]}


def test_training_data_is_read_again_as_it_was(write):
    schema = Schema({"kg": "number", "day": "date"}, "label", notation={"kg": ".", "day": "month first"})
    examples = read_data(write("kg;day;label\n1,250;02.01.1970;a\n"), schema=schema, is_training_data=True)
    assert inputs(examples) == {"kg": [1250], "day": [31]}


def test_one_column_of_dates_settles_the_others(write):
    assert inputs(read_data(write("a,b,label\n02/01/1970,25/01/1970,x\n"))) == {"a": [1], "b": [24]}
    with pytest.raises(InputError, match="both orders"):
        read_data(write("a,label\n01/25/1970,x\n25/01/1970,y\n"))


SHOPS = "".join(f"{'xy'[i % 2]},{i},{2 * i},{'ab'[i // 5]}\n" for i in range(1, 9))


@pytest.mark.parametrize(
    ("top", "bottom", "skipped"),
    [
        (",kg,cm,\n", "", {0: "units"}),
        ("", "Total,,,\n", {8: "totals"}),
        ("", "Source: a survey\n", {8: "note"}),
        ("", ",36,72,\n", {8: "totals"}),
        ("", "x,36,72,b\n", {8: "totals"}),
        (
            "Subtotal,1,2,\n",
            "Mean,4.5,9,\n,36,72,Total\nSource: a survey\n",
            {0: "totals", 9: "totals", 10: "totals", 11: "note"},
        ),
    ],
)
def test_a_row_of_units_or_totals_is_skipped(write, top, bottom, skipped):
    clean = read_data(write(f"shop,weight,height,label\n{SHOPS}"))
    with pytest.warns(DataWarning, match="Skipped"):
        examples = read_data(write(f"shop,weight,height,label\n{top}{SHOPS}{bottom}"))
    assert (inputs(examples), examples.labels.tolist()) == (inputs(clean), clean.labels.tolist())
    assert {each.row: each.reason.split()[-1] for each in examples.skipped} == skipped
    assert examples.rows[0] == bool(top)


@pytest.mark.parametrize("last", ["x,500,3,", "Total,3,4,a", "z,,,"])
def test_an_unusual_last_row_is_an_example(write, last):
    assert len(read_data(write(f"shop,weight,height,label\n{SHOPS}{last}\n"))) == 9


def test_a_long_text_without_a_label_is_no_note(write):
    lines = "".join(f"film number {row} was quite fine,{'ab'[row % 2]}\n" for row in range(8))
    longest = "this one has more words than any of those above"
    assert read_data(write(f"text,label\n{lines}{longest},\n")).labels.tolist() == [*"abababab", None]
    with pytest.raises(InputError, match="cut off"):
        read_data(write(f"text,label\n{lines}{longest}"))


def test_a_table_may_not_go_on_in_another_sheet(tmp_path):
    book = Workbook()
    for sheet in (book.active, book.create_sheet("More")):
        for line in CLEAN.splitlines():
            sheet.append(line.split(","))
    book.create_sheet("Notes", 0)["A1"] = "x"
    book.save(tmp_path / "data.xlsx")
    with pytest.raises(InputError, match=r"'Sheet', 'More' .* have the same columns"):
        read_data(tmp_path / "data.xlsx")
    book["More"].sheet_state = "hidden"
    book.save(tmp_path / "data.xlsx")
    with pytest.warns(DataWarning, match="'Notes' left out"):
        assert_clean(read_data(tmp_path / "data.xlsx"))


def test_a_schema_from_before_the_strict_rules_reads_as_it_did(write):
    schema = Schema({"note": "text", "dose": "number", "day": "date"}, "label")
    rows = ['"a\t1\t\t0', 'b"\t<0.5\t31/03/65\t-1', *["c\t2\t\t1"] * 4, "d\t3", "Total\t11\t\t"]
    examples = read_data(write("\n".join(["note\tdose\tday\tlabel", *rows]), "data.tsv"), schema=schema)
    assert examples.labels.tolist() == ["-1", "1", "1", "1", "1", None, None]
    assert (examples.unread, inputs(examples)["day"][0]) == ({"dose": ["<0.5"]}, 34788)  # in 2065


def test_a_table_may_be_wide_but_not_endless(write, monkeypatch):
    path = write(";".join(f"g{i}" for i in range(1200)) + ";label\n" + "0,5;" * 1200 + "a\n" + "2;" * 1200 + "b\n")
    assert [column.values.tolist() for column in read_data(path).inputs] == [[0.5, 2]] * 1200
    monkeypatch.setattr(limits, "MAX_COLUMNS", 1000)
    with pytest.raises(InputError, match="1,201 columns and the limit is 1,000"):
        read_data(path)


def test_later_data_may_plainly_use_another_notation(write):
    schema = read_data(write("a;b;day;label\n0,5;1,5;25/01/1970;cat\n")).schema
    with pytest.warns(DataWarning, match="01/31/1970 has the month first, but in training it was day first"):
        examples = read_data(write("a,b,day\n1.234,0.5,01/31/1970\n"), schema=schema, labelled=False)
    assert inputs(examples) == {"a": [1.234], "b": [0.5], "day": [30]}
    with pytest.warns(DataWarning, match="1,234 was read as 1.234"):
        typed = read_data(write('{"a": 1.234, "b": "1,234", "day": null}', "a.jsonl"), schema=schema, labelled=False)
    assert (inputs(typed)["a"], inputs(typed)["b"]) == ([1.234], [1.234])


def test_a_suspect_column_can_be_kept(tmp_path):
    path = table(tmp_path, day=np.arange(40), sound=["meow", "woof"] * 20, site=list("abcde") * 8, size=[0.5] * 40)
    with pytest.warns(DataWarning, match="To use it, pass --keep (day|sound)"):
        assert list(read_data(path).schema.inputs) == ["site", "size"]
    examples = read_data(path, Columns(group="site", keep=("Day", "sound", "site")))
    assert examples.schema.inputs == {"day": "number", "sound": "category", "site": "category", "size": "number"}


def test_a_cell_may_be_long_but_not_endless(write, monkeypatch):
    path = write(f"text,label\n{'word ' * 600_000}end,a\nshort,b\n")
    assert len(read_data(path).inputs[0].values[0]) == 3_000_003
    monkeypatch.setattr(limits, "MAX_CELL_CHARACTERS", 1000)
    with pytest.raises(InputError, match="more than 1,000 characters"):
        read_data(path)


def test_a_workbook_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    Workbook().save(tmp_path / "data.xlsx")
    monkeypatch.setattr(limits, "MAX_XLSX_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to"):
        read_data(tmp_path / "data.xlsx")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "jsonl", "npz", "docx"])
def test_a_file_of_another_format_gets_a_message(write, suffix):
    with pytest.raises(InputError, match=f"data.{suffix}"):
        read_data(write(CLEAN, f"data.{suffix}"))
