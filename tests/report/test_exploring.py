"""The report in Chromium."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from steadfit.audit.finding import row_numbers
from steadfit.audit.summary import Audit
from steadfit.data.examples import Column, Examples, Schema
from steadfit.data.keys import row_keys
from steadfit.data.votes import Votes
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


def report_of(examples, test=None, given=GIVEN, reason="", **more):
    originals = np.full(400, -1)
    originals[[203, 204, 301]] = 0, 0, 300
    table = pd.DataFrame({"row": ROWS, "id": examples.ids, "given": given, "suggested": SUGGESTED}).assign(
        p_wrong=(GIVEN != SUGGESTED) * np.linspace(0.99, 0.6, 400),
        flagged=(GIVEN != SUGGESTED) & ~np.isin(ROWS, [100, 101]),
        duplicate_of=row_numbers(originals),
        reason=reason,
        p_suggested=np.linspace(0.99, 0.6, 400),
        outlier=np.isin(ROWS, [150, 250]),
    )
    audit = Audit(table, np.eye(3), 0.3, checked=2, model_range=(0.28, 0.32), confirmed=(100, 101), remotest=(250, 150))
    audit = replace(audit, **more)
    leaks = test and Leaks(test, examples, np.array([-1, 7]))
    findings = Findings(np.unique(GIVEN), Schema({"x": "text"}), audit, pd.DataFrame(), Facts(DataFacts(None, 400)))
    return render(findings, excerpts_of(examples, audit, row_keys(examples), leaks))


@pytest.fixture(scope="module")
def notes():
    texts = np.array([f"Note {row}: seen in {'Zürich' if row % 50 == 0 else 'Bern'}" for row in ROWS], object)
    test = examples_of(Column("x", "text", np.array(["new", "Note 7, again"], object)), labels=GIVEN[:2])
    return report_of(examples_of(Column("x", "text", texts)), test)


@pytest.fixture(scope="module")
def pets():
    """A table with votes. Annotator 0 always votes for émeu, and 43 others for the suggestion."""
    columns = [Column(f"a rather long name for column {i}", "number", np.ones(400)) for i in range(6)]
    columns += [Column("kg", "number", np.where(ROWS == 250, 900.0, ROWS % 5 + 1))]
    columns += [Column("school", "category", np.where(ROWS % 40 == 7, "Bachelors", "Below 50").astype(object))]
    names, said = tuple(map(str, range(44))), np.c_[np.full(400, "émeu"), SUGGESTED].ravel()
    votes = Votes(ROWS.repeat(2), np.c_[0 * ROWS, 1 + ROWS % 43].ravel(), said, np.ones(800), names)
    accuracy = np.r_[0.02, np.full(43, 0.9)]
    annotators = pd.DataFrame({"annotator": names, "votes": np.bincount(votes.annotators), "accuracy": accuracy})
    annotators = annotators.assign(accuracy_low=accuracy, accuracy_high=accuracy, **{"confuses": None, "with": None})
    reason = "It looks like dog rather than cat, mostly because of 'kg' (low)."
    given = np.where(ROWS < 398, GIVEN, None)
    return report_of(replace(examples_of(*columns), votes=votes), None, given, reason, annotators=annotators)


@pytest.fixture
def opened(chromium, tmp_path):
    def opened(report, width=1280, **settings):
        (tmp_path / "report.html").write_text(report, encoding="utf-8")
        pages.append(page := chromium.new_page(viewport={"width": width, "height": 720}, **settings))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((tmp_path / "report.html").as_uri())
        return page

    pages, errors = [], []
    yield opened
    for page in pages:
        page.close()
    assert errors == []


each_width = pytest.mark.parametrize("width", [1280, 360], ids=["laptop", "phone"])


def rows(page, section="suspects"):
    return [
        int(id_.removeprefix("pet-")) for id_ in page.locator(f"#{section} footer p:nth-child(3)").all_inner_texts()
    ]


def follow(page, link):
    page.click(link)
    page.wait_for_function("() => document.activeElement.matches('.clear')")


def is_in_view(page, selector):
    return -1 <= page.locator(selector).first.bounding_box()["y"] < 720


def test_filters_search_and_confusions_open_all_their_rows(opened, notes):
    page = opened(notes)
    assert "2 labels are confirmed wrong, and 128 more" in page.inner_text("h1")
    assert rows(page) == list(range(12))
    page.click("#suspects .more")
    assert rows(page) == list(range(60))

    page.select_option("#suspects [name=given]", label="émeu (8)")
    assert rows(page) == list(range(390, 398)) and page.inner_text("#suspects output") == "8 of 130 rows"
    follow(page, ".grid a[title$='émeu that look like dog']")
    assert rows(page) == [395, 396, 397] and not page.is_visible("#suspects .more")

    page.click("#suspects .clear")
    for query, found in {"zurich cat": [0, 50, 200, 100], "row 5": [5], "pet-391": [391], "nowhere": []}.items():
        page.fill("#suspects input", query)
        assert rows(page) == found
    follow(page, ".grid a[title$='labelled cat']")
    page.select_option("#suspects [name=kind]", label="Confirmed by a check (2)")
    assert rows(page) == [100, 101]


@each_width
def test_duplicates_outliers_and_leaks(opened, notes, width):
    page = opened(notes, width)
    assert (rows(page, "duplicates"), rows(page, "outliers")) == ([0, 203, 204, 300, 301], [250, 150])
    page.select_option("#duplicates [name=kind]", label="Labels disagree (1)")
    assert page.locator("#duplicates .card .given").all_inner_texts() == ["cat", "dog", "dog"]
    assert page.inner_text(".likelier") == "The likelier label is cat"  # since both dogs look like cats
    assert "What to do" in page.inner_text("#duplicates")
    for query, count in {"test row 1": 1, "test row 7": 0, "training row 7": 1}.items():
        page.fill("#leaks input", query)
        assert page.locator("#leaks .card").count() == count
    assert page.locator("#outliers .suggested").count() == 0
    assert page.locator("#leaks .text").all_inner_texts() == ["Note 7, again", "Note 7: seen in Bern"]


@each_width
def test_filters_live_in_the_address(opened, notes, width):
    def is_showing(count, given, search):
        expect(page.locator("#suspects output")).to_have_text(count)
        return [page.input_value(f"#suspects [name={name}]") for name in ("given", "search")] == [given, search]

    page = opened(notes, width)
    page.click("nav >> text=Confused classes")
    assert is_in_view(page, "#confusion h2")
    follow(page, ".grid a[title$='émeu that look like dog']")
    assert is_in_view(page, "#suspects form")
    page.type("#suspects input", "396")
    assert is_showing("1 of 130 rows", "émeu", "396")
    page.go_back()
    assert is_showing("3 of 130 rows", "émeu", "")
    page.go_back()
    assert is_showing("130 rows", "", "") and is_in_view(page, "#confusion .grid")
    page.go_forward()
    page.reload()
    assert is_showing("3 of 130 rows", "émeu", "") and rows(page) == [395, 396, 397]


@each_width
def test_a_card_has_the_deciding_column_and_every_cell_is_searched(opened, pets, width):
    page = opened(pets, width)
    card = page.locator("#suspects .card").first
    assert card.locator("tr").all_inner_texts()[1:] == ["kg\t1\t3"]
    assert card.locator(".why").inner_text() == "Mostly because of 'kg' (low)."
    card.get_by_text("Whole row").click()
    assert card.locator("tr").count() == 8 and "Below 50" in card.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == width

    page.fill("#suspects input", "bachelors")
    assert rows(page) == [7, 47, 87, 207]
    page.fill("#suspects input", "900")
    assert rows(page) == [] and page.is_visible("#suspects .none")
    page.fill("#suspects input", "5")  # the row, and then those of 5 kg, but none for its "Below 50"
    assert rows(page)[:4] == [5, 4, 9, 14] and 0 not in rows(page)


@each_width
def test_annotators_and_rows_without_a_label(opened, pets, width):
    page = opened(pets, width)
    assert "Annotator '0' is little better than chance" in page.inner_text("#verdict")
    assert page.locator("#annotators .records tr").count() == 45 and page.locator("#annotators .poor").count() == 1
    follow(page, "#annotators .poor a")
    assert page.inner_text("#annotators output") == "398 of 398 rows" and is_in_view(page, "#annotators form")
    assert "émeu: 1 vote (annotator 0)" in page.inner_text("#annotators .card")
    page.click("nav >> text=Without a label")
    assert rows(page, "unlabelled") == [398, 399]


def test_a_slice_opens_its_flagged_rows(opened):
    site = Column("site", "category", np.where(ROWS % 4, "east", "west").astype(object))
    line = {"column": "site", "value": "west", "rows": 100, "flagged": 32, "checked": 0, "status": "noisy", "odd": ""}
    slices = pd.DataFrame([line]).assign(wrong=0.3, wrong_low=0.2, wrong_high=0.4)
    page = opened(report_of(examples_of(site), slices=slices), 360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    follow(page, "#slices .noisy a")
    assert rows(page) == list(range(0, 96, 4))


def test_a_table_fits_a_phone_and_shows_where_duplicates_differ(opened, pets):
    page = opened(pets, 360)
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
