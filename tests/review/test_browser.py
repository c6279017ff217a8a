import copy
import re
import shutil
import signal
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from commands import steadfit
from PIL import Image
from playwright.sync_api import expect
from processes import started

from steadfit import Classifier
from steadfit.review.server import Page
from steadfit.review.state import Review
from steadfit.run.folder import load_findings
from steadfit.run.source import stored_answers

expect.set_options(timeout=30_000)
LAPTOP, PHONE = {"width": 1280, "height": 720}, {"width": 375, "height": 740}
on_both = pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])


@pytest.fixture
def new_tab(chromium):
    def new_tab(server, size=LAPTOP):
        page = context.new_page()
        page.set_viewport_size(size)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(getattr(server, "url", server))
        settle(page)
        return page

    errors = []
    with chromium.new_context() as context:
        yield new_tab
    assert errors == []


@pytest.fixture
def serve():
    """In this process, which spares most tests the start of another. A second server takes the first one's place."""
    servers = []

    def serve(run):
        port = urlsplit(servers[-1].url).port if servers else 0
        for server in servers:
            server.close()
        servers.append(Page(run if isinstance(run, Review) else Review(run), port))
        return servers[-1]

    yield serve
    for server in servers:
        server.close()


def settle(page):
    page.wait_for_selector("main:not([aria-busy=true])")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def tap(page, *selectors):
    for selector in selectors:
        page.click(selector)
        settle(page)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def row_on(page):
    return int(re.match(r"Row (\d+)", page.inner_text("#about"))[1])


def saved(run):
    return stored_answers(run, load_findings(run)).labels()


def write_answers(run, labels, **more):
    pd.DataFrame({"row": range(len(labels)), "label": list(labels), **more}).to_csv(run / "checked.csv", index=False)


def test_answer_skip_undo_and_reload(run, serve, new_tab, markup):
    page = new_tab(serve(run))
    assert (row_on(page), page.inner_text("#given")) == (0, "cat")
    press(page, "s")
    assert "\n0,'=SUM(A1)," in (run / "checked.csv").read_text()
    second = row_on(page)
    press(page, "3")
    skipped = row_on(page)
    press(page, "Space")
    fourth = row_on(page)

    page.reload()
    settle(page)
    assert row_on(page) == fourth != skipped
    press(page, "1")
    assert saved(run) == {0: "=SUM(A1)", second: "cat", fourth: markup}
    for row in (fourth, skipped, second, 0):
        press(page, "u")
        assert row_on(page) == row
    assert saved(run) == {}


@on_both
def test_an_old_answer_is_changed_without_losing_the_place(run, serve, new_tab, markup, size):
    write_answers(run, ["cat"] * 29)
    page = new_tab(serve(run), size)
    waiting, answers = row_on(page), page.locator("#answers button")
    answers.nth(20).click()
    expect(page.locator("#why")).to_contain_text("You answered cat")
    scrolled = page.evaluate("answers.scrollTop")
    tap(page, "#class-1")
    expect(answers.nth(20)).to_contain_text(f"Row 8: kept {markup}")
    assert saved(run) == dict.fromkeys(range(29), "cat") | {8: markup} and row_on(page) == 8
    assert page.evaluate("answers.scrollTop") == scrolled > 0
    tap(page, "#back")
    assert row_on(page) == 7
    tap(page, "#skip")
    assert row_on(page) == waiting


def test_two_tabs_get_other_rows_and_a_clash_is_shown(run, serve, new_tab, markup):
    server = serve(run)
    one, two = new_tab(server), new_tab(server)
    for page in (one, two) * 3:
        assert row_on(one) != row_on(two)
        press(page, "3")
    assert len(saved(run)) == 6
    for page in (one, two):
        press(page, "ArrowLeft")
    row = row_on(one)
    press(one, "1")
    press(two, "2")
    expect(two.locator("#error")).to_contain_text("answered elsewhere")
    assert saved(run)[row] == markup
    settle(two)
    press(two, "2")
    press(one, "u")
    assert saved(run)[row] == "=SUM(A1)" and "changed elsewhere" in one.inner_text("#last")


def test_skips_outlast_a_restart(run, serve, new_tab):
    press(new_tab(serve(run)), "Space")
    page = new_tab(serve(run))
    assert row_on(page) != 0 and page.inner_text("#aside") == "1 skipped row"
    press(page, "r", "f", *"cat", "Enter")
    assert row_on(page) == 0


def test_no_gesture_answers_a_row_unseen(run, serve, new_tab):
    page = new_tab(serve(run))
    page.hover("#keep")
    for count in (1, 2):  # the second click of the pair comes after the next row
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        settle(page)
    second = row_on(page)
    press(page, "ArrowLeft")
    assert row_on(page) == 0
    press(page, "ArrowRight")
    assert (saved(run), row_on(page)) == ({0: "cat"}, second)
    page.focus("#class-3")
    press(page, "Space")
    assert saved(run) == {0: "cat", second: "cat"}


def test_a_tab_of_another_run_is_refused(run, serve, new_tab, tmp_path):
    page = new_tab(serve(run))
    serve(other := shutil.copytree(run, tmp_path / "other"))
    press(page, "k")
    expect(page.locator("#error")).to_contain_text("another RUN")
    assert saved(run) == saved(other) == {}


def test_a_refit_from_the_page_brings_new_suggestions(run, serve, new_tab):
    write_answers(run, ["cat"])
    page = new_tab(serve(run))
    press(page, "f", *"sum", "Enter")
    assert row_on(page) == 1 and page.is_enabled("#take")
    page.click("#refit")
    expect(page.locator("#last")).to_contain_text("has a new model", timeout=120_000)
    assert row_on(page) == 1 and page.is_disabled("#take") and load_findings(run).audit.checked == 1


def test_progress_follows_the_answers(ruled_run, ruled, serve, new_tab):
    page, truth = new_tab(serve(ruled_run)), ruled[2].tolist()
    for count in range(32):
        if count == 2:
            expect(page.locator("#goal")).to_have_text("2 of 100 checked")
            assert "%" not in page.inner_text("#figures")
            assert page.is_disabled("#take") and page.is_enabled("#keep")  # drawn at random, and not suspect
        press(page, str(1 + ["ant", "bee", "fly"].index(truth[row_on(page)])))
    expect(page.locator("#figures")).to_contain_text(re.compile("Wrong labels: .*interval.*Accuracy.*other rows"))

    write_answers(ruled_run, truth[:200])
    expect(page.locator("#advice")).to_contain_text("Go on with 30 more random rows")
    write_answers(ruled_run, truth[:200], sampled=True)
    expect(page.locator("#advice")).to_contain_text("You can stop")
    write_answers(ruled_run, truth)
    expect(page.locator("#figures")).to_contain_text(f"exactly {(ruled[1] != ruled[2]).mean():.1%}")


@pytest.fixture(scope="module")
def with_slips(ruled):
    x, _, truth = ruled
    others = truth.map({"ant": "bee", "bee": "fly", "fly": "ant"})
    return Classifier(effort="quick").fit(x, truth.mask(np.arange(400) % 10 == 0, others))


@on_both
def test_a_table_row_has_the_evidence_first_and_keeps_the_choice(with_slips, ruled, serve, new_tab, size, tmp_path):
    session = with_slips._session
    page = new_tab(serve(Review(tmp_path, opened=(session.loop, session.answers.kept_in(tmp_path)))), size)
    names = page.locator("#inputs tr:not(.title) > th")
    evidence, rest = names.all_inner_texts()[:4], names.all_inner_texts()[4:]
    assert f"mostly because of '{evidence[0]}'" in page.inner_text("#why")
    assert rest == [name for name in ruled[0] if name not in evidence]
    tap(page, "#all-columns", "#take")
    assert names.count() == 4


def test_votes_are_spelled_out(ruled, new_tab, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    labels = ruled[2][:45]
    votes = pd.DataFrame({"35": labels, "7": labels, "12": labels.map({"ant": "bee", "bee": "fly", "fly": "ant"})})
    with Classifier(effort="quick").fit(ruled[0][:45], votes=votes).review(port=0, wait=False) as server:
        said = new_tab(server, PHONE).locator("#votes > span").all_inner_texts()
    assert [text[3:] for text in said] == [": 2 votes (annotators 35, 7)", ": 1 vote (annotator 12)"]


@on_both
def test_a_row_comes_with_its_question_reason_and_confidence(run, serve, new_tab, size):
    def places():
        return [page.locator(name).bounding_box() for name in ("#keep", "#take", "#drop", "#skip", "#undo")]

    page = new_tab(serve(run), size)
    assert page.inner_text("#question") == "Is this cat?" and page.inner_text("#why").startswith("Flagged")
    assert (page.inner_text("#given-chance"), page.inner_text("#suggested-chance")) == ("1%", "99%")
    first = places()
    assert first[0]["y"] + first[0]["height"] <= size["height"]
    tap(page, "#keep", "#keep")
    assert page.inner_text("#why").startswith("Drawn at random") and page.is_disabled("#take") and places() == first


@on_both
def test_a_row_is_dropped_or_gets_a_new_class(run, serve, new_tab, size):
    def type_class(name):
        tap(page, "#choose")
        press(page, *name, "Enter")

    page = new_tab(serve(run), size)
    tap(page, "#drop")
    second = row_on(page)
    type_class("at")  # which "cat" only contains
    assert page.locator("#matches button").all_inner_texts() == ["No, it is cat", "Yes, add at"]
    assert saved(run) == {0: "(drop)"}
    tap(page, "text=Yes, add at")
    third = row_on(page)
    type_class("cta")
    tap(page, "text=No, it is cat")
    fourth = row_on(page)
    tap(page, "#class-4")
    assert saved(run) == {0: "(drop)", second: "at", third: "cat", fourth: "at"}
    expect(page.locator("#refit-advice")).to_contain_text("new class 'at', and to train without 1 dropped row")


@on_both
def test_copies_are_shown_and_reached(with_copies, new_tab, size, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    model = copy.deepcopy(with_copies)
    with model.review(port=0, wait=False) as server:
        page = new_tab(server, size)
        while row_on(page) < 100:
            tap(page, "#skip")
        assert "also goes to 14 identical rows" in page.inner_text("#notes")
        tap(page, "#drop-all")
        assert page.inner_text("#tally").endswith("15 dropped")
        tap(page, "#undo", "#class-3")
        assert page.inner_text("#tally") == "1 checked · 1 changed" and row_on(page) < 100
    assert set(model.corrected()[100:]) == {"fly"}


def test_an_answer_that_is_undone_is_not_the_suggestion(ruled_run, serve, new_tab):
    page = new_tab(server := serve(ruled_run), PHONE)
    before = page.inner_text("#editor")
    tap(page, f"#digits button:not(:text('{page.inner_text('#given')}')) >> nth=-1")
    server.review.caught_up()
    tap(page, "#back")
    assert page.inner_text("#editor") == before
    tap(page, "#undo")
    assert page.inner_text("#editor") == before and saved(ruled_run) == {}


@on_both
def test_random_rows_lead_to_the_verdict_the_report_and_the_export(ruled_run, ruled, serve, new_tab, size):
    steadfit("review", ruled_run, "--random", 28, "--out", sheet := ruled_run.parent / "q.csv")
    truth, lines = ruled[2].to_numpy(), pd.read_csv(sheet)
    lines.assign(label=truth[lines["row"]]).to_csv(ruled_run / "checked.csv", index=False)
    page = new_tab(serve(ruled_run), size)
    expect(page.locator("#headline")).to_contain_text("Contradicted")  # by the test set
    tap(page, "#verify")
    expect(page.locator("#goal")).to_have_text("28 of 30 random rows checked")
    for _ in range(2):
        tap(page, f"#digits :text('{truth[row_on(page)]}')")
    expect(page.locator("#headline")).to_contain_text("Verified")

    with page.expect_download() as download:
        page.click("#download")
    changed = pd.read_csv(download.value.path()).dropna(subset="changed_by")["label"]
    assert download.value.suggested_filename == "data-corrected.csv"
    assert (
        changed.to_dict() == {row: name for row, name in saved(ruled_run).items() if name != ruled[1].iloc[row]} != {}
    )
    with page.expect_popup() as report:
        page.click("#report")
    expect(report.value.locator("body")).to_contain_text(page.inner_text("#headline").partition(": ")[2][:30])


def test_the_banner_goes_when_the_server_is_back(run, serve, new_tab):
    page = new_tab(server := serve(run), PHONE)
    server.close()
    tap(page, "#skip")
    assert "does not answer" in page.inner_text("#error")
    serve(run)
    expect(page.locator("#error")).to_be_hidden()


def test_a_filter_counts_its_suspects_and_says_where_they_end(run, serve, new_tab):
    page = new_tab(serve(run))
    press(page, "f")
    assert page.locator("#matches .soft").all_inner_texts() == ["6 suspects", *["2 suspects"] * 3]
    press(page, *"cat", "Enter")
    assert page.inner_text("#suspects").startswith("2 suspects left")
    press(page, "Space", "Space")
    assert "labelled cat, none is flagged" in page.inner_text("#suspects")


def test_picking_among_a_thousand_classes_leaves_the_row_in_view(run, serve, new_tab):
    review, names = Review(run), [f"kind {i}" for i in reversed(range(1000))]
    review.choices = lambda: review.names + names
    page = new_tab(serve(review))
    press(page, "c")
    row, picker = (page.locator(name).bounding_box() for name in ("#inputs", "#picker"))
    assert 0 <= row["y"] < row["y"] + row["height"] <= picker["y"] and page.locator("#matches button").count() == 1003
    page.click("#cancel")
    press(page, "c", "k", "Escape", "c", *"12", "Enter")
    assert saved(run) == {0: "kind 12"}


def test_a_slow_or_cut_save_is_told_truly(run, serve, new_tab):
    page, held = new_tab(serve(run)), []
    page.route("**/answer", lambda route: held.append(route))
    page.keyboard.press("k")
    expect(page.locator("#busy")).to_be_visible()
    page.keyboard.press("s")
    assert "was not used" in page.inner_text("#last")
    held[0].fetch()  # it arrives, and its reply is lost
    held[0].abort()
    expect(page.locator("#last")).to_have_text("Row 0 was saved, as cat.")
    settle(page)
    page.route("**/answer", lambda route: route.abort())
    press(page, "3")
    expect(page.locator("#error")).to_contain_text(f"Row {row_on(page)} was not saved")
    assert saved(run) == {0: "cat"}


def test_an_image_that_has_moved_cannot_be_answered(serve, new_tab, tmp_path):
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (12, 16, 16, 3), np.uint8)):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    options = ["--method", "ce", "--model", "lenet", "--epochs", 1, "--no-pretrained"]
    steadfit("fit", tmp_path / "photos", "--out", tmp_path / "run", *options)
    page = new_tab(serve(tmp_path / "run"))
    assert page.is_visible("#inputs img")
    (tmp_path / "photos").rename(tmp_path / "moved")
    press(page, "k", "k", "1")
    assert "cannot be read" in page.inner_text("#inputs") and len(saved(tmp_path / "run")) == 1


def test_two_reviewers_and_a_sheet_lose_nothing_when_a_server_is_killed(run, new_tab, tmp_path):
    def serving(port):
        servers.append(started("review", run, "--port", port, "--reviewer", "first", watched="stdout"))
        return re.search(r"http://127\.0\.0\.1:(\d+)/\w+/", servers[-1].printed.readline())

    def give(name, page, key, label):
        given[row_on(page), name] = label
        press(page, key)

    servers, given, other = [], {}, Page(Review(run, reviewer="second"), 0)
    try:
        first, second = new_tab((address := serving("0"))[0]), new_tab(other, PHONE)
        for _ in range(4):
            give("first", first, "3", "cat")
            give("second", second, "2", "=SUM(A1)")
        steadfit("review", run, "--reviewer", "third", "--queue", 5, "--out", tmp_path / "q.csv")
        servers[0].stopped_by(signal.SIGKILL)
        press(first, "3")
        assert "may or may not be saved" in first.inner_text("#error")
        for _ in range(6):
            is_shared = "second opinion" in second.inner_text("#why")
            give("second", second, "2", "=SUM(A1)")
        assert is_shared  # the tenth

        serving(address[1])
        expect(first.locator("#error")).to_contain_text("was not saved")
        give("first", first, "3", "cat")
        (sheet := pd.read_csv(tmp_path / "q.csv").assign(label="cat")).to_csv(tmp_path / "q.csv", index=False)
        given |= {(row, "third"): "cat" for row in sheet["row"]}
        steadfit("review", run, "--checked", tmp_path / "q.csv")
        assert {line[:2]: label for line, label in stored_answers(run, load_findings(run)).said().items()} == given
        assert len(given) == 20 and len(saved(run)) == 18

        for page in (first, second):
            expect(page.locator("#open-conflicts")).to_have_text("1 conflict")
        # The sheet made a new model, and a click is not used while the page loads its suggestions.
        expect(second.locator("#last")).to_contain_text("has a new model")
        settle(second)
        tap(second, "#conflicts button")
        assert "second: =SUM(A1)" in second.inner_text("#why") and "cat" in second.inner_text("#why")
        tap(second, "#class-3")
        expect(first.locator("#disputed")).to_be_hidden()
        assert len(pd.read_csv(run / "checked.csv")) == 21
        assert "now follow the answers" in servers[1].stopped_by(signal.SIGINT)[1]
        assert load_findings(run).audit.checked == 19
    finally:
        other.close()
        for server in servers:
            server.process.kill()


def test_markup_stays_text(run, serve, new_tab, markup):
    page = new_tab(serve(run))
    press(page, "f", *"img")
    assert page.inner_text("#matches").startswith(markup)
    press(page, "Enter", "k")
    assert page.inner_text("#given") == page.inner_text("#only") == markup
    assert page.inner_text("#inputs").startswith("<script>window.hacked=1</script> note")
    expect(page.locator("#answers")).to_contain_text(f"kept {markup} <script>")
    assert page.locator("body img, body script").count() == 0 and page.evaluate("window.hacked") is None
