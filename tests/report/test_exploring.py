"""The report in Chromium."""

import numpy as np
import pandas as pd
import pytest

from steadfit.audit.finding import row_numbers
from steadfit.audit.summary import Audit
from steadfit.data.examples import Column, Examples, Schema
from steadfit.data.keys import row_keys
from steadfit.pipeline.outcome import DataFacts, Facts
from steadfit.report.excerpts import Leaks, excerpts_of
from steadfit.report.page import render
from steadfit.run.folder import Findings, load_findings
from steadfit.run.source import source_of

ROWS = np.arange(400)
GIVEN = np.array(["cat"] * 200 + ["dog"] * 190 + ["émeu"] * 10, object)
# Suspected: 100 cats, 20 dogs and 8 emus, the emus least. Rows 100 and 101 are confirmed, and 203 and 204 repeat row 0.
SUGGESTED = np.array(["dog"] * 102 + ["cat"] * 118 + ["dog"] * 170 + ["cat"] * 5 + ["dog"] * 3 + ["émeu"] * 2, object)


def examples_of(*inputs, labels=GIVEN):
    rows = np.arange(len(labels))
    return Examples(inputs, labels, rows, np.array([f"pet-{row}" for row in rows], object), Schema({}))


def report_of(examples, test=None):
    originals = np.full(400, -1)
    originals[[203, 204, 301]] = 0, 0, 300
    table = pd.DataFrame({"row": ROWS, "id": examples.ids, "given": GIVEN, "suggested": SUGGESTED}).assign(
        p_wrong=(GIVEN != SUGGESTED) * np.linspace(0.99, 0.6, 400),
        flagged=(GIVEN != SUGGESTED) & ~np.isin(ROWS, [100, 101]),
        duplicate_of=row_numbers(originals),
        reason="",
        outlier=np.isin(ROWS, [150, 250]),
    )
    audit = Audit(table, np.eye(3), 0.3, checked=2, model_range=(0.28, 0.32), confirmed=(100, 101), remotest=(250, 150))
    leaks = test and Leaks(test, examples, np.array([-1, 7]))
    findings = Findings(np.unique(GIVEN), Schema({"x": "text"}), audit, pd.DataFrame(), Facts(DataFacts(None, 400)))
    return render(findings, excerpts_of(examples, audit, row_keys(examples), leaks))


@pytest.fixture(scope="module")
def notes():
    texts = np.array([f"Note {row}: seen in {'Zürich' if row % 50 == 0 else 'Bern'}" for row in ROWS], object)
    test = examples_of(Column("x", "text", np.array(["new", "Note 7, again"], object)), labels=GIVEN[:2])
    return report_of(examples_of(Column("x", "text", texts)), test)


@pytest.fixture
def opened(chromium, tmp_path):
    def opened(report, **settings):
        (tmp_path / "report.html").write_text(report, encoding="utf-8")
        pages.append(page := chromium.new_page(**settings))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((tmp_path / "report.html").as_uri())
        return page

    pages, errors = [], []
    yield opened
    for page in pages:
        page.close()
    assert errors == []


def rows(page, section="suspects"):
    return [
        int(id_.removeprefix("pet-")) for id_ in page.locator(f"#{section} footer p:nth-child(3)").all_inner_texts()
    ]


def test_filters_search_and_confusions_open_all_their_rows(opened, notes):
    page = opened(notes)
    assert "2 labels are confirmed wrong, and 128 more" in page.inner_text("h1")
    assert rows(page) == list(range(12))
    page.click("#suspects .more")
    assert rows(page) == list(range(60))

    page.select_option("#suspects [name=given]", label="émeu (8)")
    assert rows(page) == list(range(390, 398)) and page.inner_text("#suspects output") == "8 of 130 rows"
    page.click(".grid button[data-given=émeu][data-suggested=dog]")
    assert rows(page) == [395, 396, 397] and not page.is_visible("#suspects .more")

    page.click("#suspects [type=reset]")
    for query, found in {"zurich cat": [0, 50, 200, 100], "row 5": [5], "pet-391": [391], "nowhere": []}.items():
        page.fill("#suspects input", query)
        assert rows(page) == found
    page.click(".grid button[data-given=cat]:not([data-suggested])")
    page.select_option("#suspects [name=kind]", label="Confirmed by a check (2)")
    assert rows(page) == [100, 101]


def test_duplicates_outliers_and_leaks(opened, notes):
    page = opened(notes)
    assert (rows(page, "duplicates"), rows(page, "outliers")) == ([0, 203, 204, 300, 301], [250, 150])
    page.select_option("#duplicates [name=kind]", label="Labels disagree (1)")
    assert page.locator("#duplicates .card .given").all_inner_texts() == ["cat", "dog", "dog"]
    assert page.locator("#outliers .suggested").count() == 0
    assert page.locator("#leaks .text").all_inner_texts() == ["Note 7, again", "Note 7: seen in Bern"]


def test_a_table_fits_a_phone_and_shows_where_duplicates_differ(opened):
    columns = [Column(f"a rather long name for column {i}", "number", np.ones(400)) for i in range(6)]
    report = report_of(examples_of(*columns, Column("kg", "number", np.where(ROWS == 250, 900.0, ROWS % 5 + 1))))
    page = opened(report, viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#duplicates tr").nth(1).inner_text().split() == ["kg", "1", "4", "5"]
    assert page.locator("#outliers tr").nth(1).inner_text().split() == ["kg", "900", "3"]


def test_without_scripts_the_most_suspect_rows_are_still_there(opened, notes):
    assert rows(opened(notes, java_script_enabled=False)) == list(range(12))


def test_markup_stays_text(run, opened, markup):
    findings = load_findings(run)
    examples, _ = source_of(findings, None)
    page = opened(render(findings, excerpts_of(examples, findings.audit, row_keys(examples))))
    assert page.inner_text("#suspects .text").startswith("<script>window.hacked=1</script> note 0")
    assert markup in page.inner_text("#suspects .cards") and markup in page.inner_text("#confusion")
    assert page.locator("img").count() == 0 and page.evaluate("window.hacked") is None
