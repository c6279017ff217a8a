"""A table that is written under any supported conventions reads back as the same values."""

import csv
import gzip
import io
import json
from datetime import date, timedelta

import numpy as np
import pytest
from openpyxl import Workbook

from steadfit.data.examples import Columns
from steadfit.io.read import read_data

pytestmark = pytest.mark.filterwarnings("error::steadfit.errors.DataWarning", "ignore:.*but in training it was")

ROWS = 12
MARKS = [(".", ""), (".", ","), (".", " "), (".", "'"), (",", ""), (",", "."), (",", "\u202f")]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def random_table(random):
    """Its first row settles the notation, as some row of a real table does."""
    return {
        "amount": [0.25, *(random.normal(size=ROWS - 1) * 10 ** random.integers(0, 7)).round(random.integers(1, 5))],
        "count": [7, 7, *random.integers(-5000, 5000, ROWS - 2).tolist()],
        "day": [date(2024, 3, 25) + timedelta(int(days)) for days in [0, *random.integers(0, 900, ROWS - 1)]],
        "city": [pick(random, ["Köln", "NA", "a,b", "c;d", 'e"f', "01067"]) for _ in range(ROWS - 1)] + ["Köln"],
        "label": [pick(random, ["thé", "007", "None"]) for _ in range(ROWS)],
    }


def saved(table, folder, random):
    (mark, thousands), date_format, gap = pick(random, MARKS), pick(random, DATES), pick(random, ["", "NA", "n/a"])
    suffix, encoding = pick(random, ["csv", "csv", "csv.gz", "jsonl", "json", "xlsx"]), None
    is_typed = "csv" not in suffix and random.random() < 0.5

    def written(value):
        if value is None:
            return None if is_typed else gap
        if isinstance(value, date):
            return value if is_typed and suffix == "xlsx" else value.strftime(date_format)
        if isinstance(value, str) or is_typed:
            return value
        return f"{value:,}".translate({ord(","): thousands, ord("."): mark})

    names = [pick(random, [str, str.upper, " {} ".format])(name) for name in table]
    order = random.permutation(len(names))
    header, *rows = [
        [row[i] for i in order] for row in [names, *zip(*(map(written, c) for c in table.values()), strict=True)]
    ]
    above, path = pick(random, [[], [["Sales"], []]]), folder / f"table.{suffix}"
    if suffix == "xlsx":
        book = Workbook()
        for row in [*above, header, *rows]:
            book.active.append(row)
        book.save(path)
        return path, None
    text = io.StringIO()
    if "csv" in suffix:
        dialect = {"delimiter": pick(random, ",;\t|"), "lineterminator": pick(random, ["\n", "\r\n"])}
        csv.writer(text, quoting=pick(random, [csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), **dialect).writerows(
            [*above, header, *rows]
        )
    else:
        records = [dict(zip(header, row, strict=True)) for row in rows]
        text.write(json.dumps(records) if suffix == "json" else "\n".join(map(json.dumps, records)))
    encoding = pick(random, ["utf-8", "utf-8-sig", "utf-16", "utf-8" if thousands == "\u202f" else "cp1252"])
    contents = text.getvalue().encode(encoding)
    path.write_bytes(gzip.compress(contents) if suffix.endswith("gz") else contents)
    return path, None if encoding.startswith("utf-8") else encoding


@pytest.mark.parametrize("seed", range(60))
def test_a_table_reads_back_the_same_for_training_and_for_prediction(tmp_path, seed):
    random, schema = np.random.default_rng(seed), None
    for _ in ("training", "prediction"):
        table = random_table(random)
        table["amount"][3] = table["day"][4] = None
        path, encoding = saved(table, tmp_path, random)
        examples = read_data(path, Columns(encoding=encoding), schema=schema)
        read, schema = {column.name.lower(): column.values for column in examples.inputs}, examples.schema
        table["day"] = [day and (day - date(1970, 1, 1)).days for day in table["day"]]
        for name in ("amount", "count", "day"):
            np.testing.assert_array_equal(read[name], np.array(table[name], float), err_msg=name)
        assert (read["city"].tolist(), examples.labels.tolist()) == (table["city"], table["label"])
