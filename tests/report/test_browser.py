import re
import subprocess
import sys
import threading

import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from steadfit.data.keys import row_keys
from steadfit.report.excerpts import excerpts_of
from steadfit.report.page import render
from steadfit.review.server import create_app
from steadfit.review.state import Review
from steadfit.run.checked import stored_answers
from steadfit.run.folder import load_findings
from steadfit.run.source import source_of


@pytest.fixture
def new_tab(chromium):
    def new_tab(url):
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        settle(page)
        return page

    errors = []
    with chromium.new_context() as context:
        yield new_tab
    assert errors == []


@pytest.fixture
def serve(run):
    """In this process, which spares most tests the start of another."""
    servers = []

    def serve(review=None, port=0):
        servers.append(server := make_server("127.0.0.1", port, create_app(review or Review(run)), threaded=True))
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        return f"http://127.0.0.1:{server.port}/"

    yield serve
    for server in servers:
        server.shutdown()


def settle(page):
    page.wait_for_selector("main:not([aria-busy=true])")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def row_on(page):
    return int(re.match(r"Row (\d+)", page.inner_text("#about"))[1])


def saved(run):
    answers = stored_answers(run)
    return {} if answers is None else dict(zip(answers["row"], answers["label"], strict=True))


def test_answer_skip_undo_and_reload(run, serve, new_tab, markup):
    page = new_tab(serve())
    assert (row_on(page), page.inner_text("#given")) == (0, "cat")
    press(page, "s")
    assert saved(run) == {0: "=SUM(A1)"}
    assert "\n0,'=SUM(A1)," in (run / "checked.csv").read_text()
    second, given = row_on(page), page.inner_text("#given")
    press(page, "k")
    expect(page.locator("#rate")).to_contain_text("0.0% (95% interval 0.0% to 79.3%), from 1 drawn")
    skipped = row_on(page)
    press(page, "Space")
    fourth = row_on(page)

    page.reload()
    settle(page)
    assert row_on(page) == fourth != skipped
    press(page, "1")
    assert saved(run) == {0: "=SUM(A1)", second: given, fourth: markup}
    for row in (fourth, skipped, second, 0):
        press(page, "u")
        assert row_on(page) == row
    assert saved(run) == {}


def test_filter_and_pick_among_a_thousand_classes(run, serve, new_tab):
    review = Review(run)
    review.names += [f"kind {i}" for i in reversed(range(1000))]
    page = new_tab(serve(review))
    press(page, "f", *"sum", "Enter")
    assert row_on(page) == 1
    press(page, "c", "k", "Escape", "c", *"12", "Enter")
    assert (saved(run), row_on(page)) == ({1: "kind 12"}, 4)
    press(page, "f", "Enter")
    assert page.inner_text("#only") == "all classes"


def test_a_second_tab_loses_nothing(run, serve, new_tab):
    url = serve()
    one, two = new_tab(url), new_tab(url)
    press(one, "k")
    second = row_on(one)
    press(one, "3")
    press(two, "s")
    assert saved(run) == {0: "=SUM(A1)", second: "cat"}
    assert row_on(two) not in (0, second)
    press(one, "u", "u")
    assert saved(run) == {0: "=SUM(A1)"} and "changed elsewhere" in one.inner_text("#last")
    press(two, "u")
    assert saved(run) == {0: "cat"}


def test_killing_the_server_loses_nothing(run, serve, new_tab):
    command = [sys.executable, "-m", "steadfit", "review", run, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, port = re.search(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline()).group(0, 1)
            page = new_tab(url)
            press(page, "s", "k", "k")
        finally:
            server.kill()
    before, row = saved(run), row_on(page)
    assert len(before) == 3
    press(page, "3")
    expect(page.locator("#error")).to_contain_text("Not saved")
    assert row_on(page) == row

    serve(port=int(port))
    press(page, "3")
    assert saved(run) == before | {row: "cat"}
    expect(page.locator("#error")).to_be_hidden()


def test_markup_stays_text_on_the_review_page(serve, new_tab, markup):
    page = new_tab(serve())
    press(page, "f", *"img")
    assert page.inner_text("#matches") == markup
    press(page, "Enter", "k")
    assert page.inner_text("#given") == page.inner_text("#only") == markup
    assert page.inner_text("#inputs").startswith("<script>window.hacked=1</script> note 5")
    assert page.locator("body img, body script").count() == 0 and page.evaluate("window.hacked") is None


def test_markup_stays_text_in_the_report(run, new_tab, markup):
    findings = load_findings(run)
    examples, _ = source_of(findings, None)
    text = render(findings, excerpts_of(examples, findings.audit, row_keys(examples)))
    (run / "report.html").write_text(text, encoding="utf-8")
    page = new_tab((run / "report.html").as_uri())
    assert page.inner_text("h1") == "6 of 59 labels look wrong"
    assert page.inner_text("#suspects .text").startswith("<script>window.hacked=1</script> note 0")
    assert markup in page.inner_text("#suspects") and markup in page.inner_text("#confusion")
    assert page.locator("img, script").count() == 0 and page.evaluate("window.hacked") is None
