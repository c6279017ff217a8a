import re
import shutil
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
from commands import steadfit
from PIL import Image
from playwright.sync_api import expect

from steadfit.review.server import Page
from steadfit.review.state import Review
from steadfit.run.folder import load_findings
from steadfit.run.source import stored_answers

expect.set_options(timeout=30_000)


@pytest.fixture
def new_tab(chromium):
    def new_tab(server):
        page = context.new_page()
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


def row_on(page):
    return int(re.match(r"Row (\d+)", page.inner_text("#about"))[1])


def saved(run):
    return stored_answers(run, load_findings(run)).labels()


def write_answers(run, labels):
    pd.DataFrame({"row": range(len(labels)), "label": list(labels)}).to_csv(run / "checked.csv", index=False)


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


def test_any_earlier_answer_can_be_changed_from_a_new_tab(run, serve, new_tab, markup):
    write_answers(run, ["cat"] * 29)
    page = new_tab(serve(run))
    waiting = row_on(page)
    page.locator("#answers button").nth(10).click()
    expect(page.locator("#about")).to_contain_text("Row 18 · answered cat")
    press(page, "1")
    assert saved(run) == dict.fromkeys(range(29), "cat") | {18: markup} and row_on(page) == waiting
    expect(page.locator("#answers button").first).to_contain_text(f"Row 18: cat → {markup}")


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
    assert row_on(page) == 1 and page.is_visible("#take")
    page.click("#refit")
    expect(page.locator("#last")).to_contain_text("those of the new fit", timeout=120_000)
    assert row_on(page) == 1 and page.is_hidden("#take") and load_findings(run).audit.checked == 1


def test_progress_follows_the_answers(ruled_run, ruled, serve, new_tab):
    page, truth = new_tab(serve(ruled_run)), ruled[2].tolist()
    for count in range(32):
        if count == 2:
            expect(page.locator("#goal")).to_have_text("2 of 100 checked")
            assert "%" not in page.inner_text("#figures")
            assert page.is_hidden("#take") and page.is_visible("#keep")  # drawn at random, and not suspect
        press(page, str(1 + ["ant", "bee", "fly"].index(truth[row_on(page)])))
    expect(page.locator("#figures")).to_contain_text(re.compile("Wrong labels: .*interval.*Accuracy.*other rows"))

    write_answers(ruled_run, truth[:200])
    expect(page.locator("#advice")).to_contain_text("You can stop")
    write_answers(ruled_run, truth)
    expect(page.locator("#figures")).to_contain_text(f"exactly {(ruled[1] != ruled[2]).mean():.1%}")


def test_a_wide_row_shows_the_columns_for_both_classes(ruled_run, ruled, serve, new_tab):
    write_answers(ruled_run, ruled[2][:100])
    page = new_tab(serve(ruled_run))
    press(page, "f", *"bee", "Enter")
    names = page.locator("#inputs tr > th:first-child")
    assert names.all_inner_texts()[1::5] == ["Most like bee", "Most like ant"] and names.count() == 11
    page.click("#all-columns")
    assert sorted(names.all_inner_texts()[1:]) == sorted(ruled[0])


def test_a_filter_counts_its_suspects_and_says_where_they_end(run, serve, new_tab):
    page = new_tab(serve(run))
    press(page, "f")
    assert page.locator("#matches .soft").all_inner_texts() == ["6 suspects", *["2 suspects"] * 3]
    press(page, *"cat", "Enter")
    assert page.inner_text("#suspects").startswith("2 suspects left")
    press(page, "Space", "Space")
    assert page.inner_text("#suspects").startswith("No suspects are left")


def test_picking_among_a_thousand_classes_leaves_the_row_in_view(run, serve, new_tab):
    review = Review(run)
    review.names += [f"kind {i}" for i in reversed(range(1000))]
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


def test_the_command_survives_a_kill_and_learns_when_it_is_stopped(run, new_tab):
    def started(port):
        command = [sys.executable, "-m", "steadfit", "review", run, "--port", port]
        # A shell's background job, which may be running the tests, ignores Ctrl-C.
        heeding = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=heeding))
        return re.search(r"http://127\.0\.0\.1:(\d+)/\w+/", servers[-1].stdout.readline())

    servers = []
    try:
        page = new_tab((address := started("0"))[0])
        press(page, "s", "3", "3")
        servers[0].kill()
        servers[0].wait()
        before, row = saved(run), row_on(page)
        press(page, "3")
        assert "may or may not be saved" in page.inner_text("#error") and len(before) == 3

        started(address[1])
        expect(page.locator("#error")).to_contain_text("was not saved")
        press(page, "3")
        assert saved(run) == before | {row: "cat"} and page.is_hidden("#error")
        servers[1].send_signal(signal.SIGINT)
        assert "now follow the answers" in servers[1].stdout.read() and load_findings(run).audit.checked == 4
    finally:
        for server in servers:
            server.kill()
            server.communicate()


def test_markup_stays_text(run, serve, new_tab, markup):
    page = new_tab(serve(run))
    press(page, "f", *"img")
    assert page.inner_text("#matches").startswith(markup)
    press(page, "Enter", "k")
    assert page.inner_text("#given") == page.inner_text("#only") == markup
    assert page.inner_text("#inputs").startswith("<script>window.hacked=1</script> note")
    expect(page.locator("#answers")).to_contain_text(f"kept {markup} <script>")
    assert page.locator("body img, body script").count() == 0 and page.evaluate("window.hacked") is None
