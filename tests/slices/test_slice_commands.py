"""--source, --classes and evaluate by slice, on the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit

QUICK = "--effort", "quick", "--no-pretrained"
BAD = "=west\n<b>"
SITES = [BAD, "007", "7", "NA"]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(rows, seed=0):
    """Two numbers decide the class."""
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)).round(4), columns=["a", "b"])
    return frame.assign(site=np.resize(SITES, rows), label=np.where(frame.a + frame.b > 0, "yes", "no"))


def with_bad_site(frame):
    """Two in five of its labels are wrong."""
    is_wrong = (frame.site == BAD) & (frame.index % 5 < 2)
    return frame.assign(label=frame.label.mask(is_wrong, frame.label.map({"yes": "no", "no": "yes"})))


def slices():
    return pd.read_csv("run/slices.csv", dtype={"value": str}, keep_default_na=False).set_index("value")


def test_a_bad_source_is_named_measured_and_kept_by_a_refit(tmp_path):
    truth = table(800)
    with_bad_site(truth).assign(label=lambda frame: frame.label.mask(frame.index == 1)).to_csv("data.csv", index=False)
    printed = steadfit("fit", "data.csv", "--source", "Site", "--out", "run", "--json", *QUICK)
    assert json.loads(printed.out)["verdict"] == "contradicted" and "not a feature" in printed.err
    assert slices()["status"].to_dict() == {f"'{BAD}": "noisy", "007": "untried", "7": "untried", "NA": "untried"}
    assert "=west\n<b>" not in (tmp_path / "run" / "report.html").read_text()

    with_bad_site(table(200, 1)).to_csv("test.csv", index=False)
    worst, *others = json.loads(steadfit("evaluate", "run", "test.csv", "--json").out)["per_slice"]
    assert (worst["column"], worst["value"], worst["rows"]) == ("site", BAD, 50) and len(others) == 3
    assert worst["low"] < 0.6 < worst["high"] < min(each["low"] for each in others)
    assert steadfit("evaluate", "run", "test.csv").out.splitlines()[-4].startswith("site = =west <b> ")
    table(50, 2).drop(columns="site").to_csv("new.csv", index=False)
    assert json.loads(steadfit("evaluate", "run", "new.csv", "--json").out)["per_slice"] == []

    # The first answer is on a row of the bad site, and the second on the row without a label.
    truth.loc[:1, ["label"]].to_csv("answers.csv", index_label="row")
    steadfit("refit", "run", "--checked", "answers.csv")
    assert slices().iloc[0][["status", "checked"]].tolist() == ["noisy", 1]


def test_later_dates_of_a_source_are_read_in_the_order_of_the_first():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(100) % 31, "D")
    table(100).assign(site=days.strftime("%d/%m/%Y")).to_csv("data.csv", index=False)
    table(20, 1).assign(site=["01/04/2024", "02/04/2024"] * 10).to_csv("test.csv", index=False)
    steadfit("fit", "data.csv", "--source", "site", "--out", "run", *QUICK)
    found = json.loads(steadfit("evaluate", "run", "test.csv", "--json").out)["per_slice"]
    assert {each["value"] for each in found} == {"2024-04-01", "2024-04-02"}


def test_a_source_must_be_a_column_and_not_the_label():
    table(40).to_csv("data.csv", index=False)
    fit = "fit", "data.csv", "--out", "run", "--dry-run", "--label", "label", "--source"
    assert "no column 'vendor' for --source" in refusal(*fit, "vendor")
    assert "cannot be the source" in refusal(*fit, "label")


def test_descriptions_give_codes_a_meaning_and_outlast_a_refit(tmp_path):
    texts = [f"please help me with my {topic} today, ticket {n}" for n, topic in enumerate(["refund", "parcel"] * 30)]
    pd.DataFrame({"text": texts, "label": ["A", "B"] * 30}).to_csv("data.csv", index=False)
    (tmp_path / "classes.csv").write_text("label,description\nA,parcel\nB,refund\nC,\n")
    printed = steadfit("fit", "data.csv", "--classes", "classes.csv", "--out", "run", *QUICK)
    assert "add 1 class that no row has yet: 'C'" in printed.err
    (tmp_path / "classes.csv").unlink()
    (tmp_path / "answers.csv").write_text("row,label\n0,A\n")
    steadfit("refit", "run", "--checked", "answers.csv")
    assert "60 rows would get another label" in (tmp_path / "run" / "report.html").read_text()


def test_descriptions_without_texts_are_said_to_be_unused(tmp_path):
    table(40).to_csv("data.csv", index=False)
    (tmp_path / "classes.csv").write_text("label,description\nyes,bought again\n")
    printed = steadfit("fit", "data.csv", "--classes", "classes.csv", "--out", "run", "--dry-run")
    assert "descriptions of the classes are not used" in printed.err
