"""docs/results.md says what the benchmarks recorded."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("results_page")


@pytest.fixture
def page(script):
    return script.PAGE.read_text(encoding="utf-8")


def test_the_tables_are_written_from_the_records(script, page):
    assert script.filled(page) == page, "Run python benchmarks/results_page.py"


def test_every_table_is_on_the_page_once(script, page):
    assert sorted(name for _, name in script.MARKED_TABLE.findall(page)) == sorted(script.TABLES)


def test_no_table_is_typed_by_hand(script, page):
    assert "\n|" not in script.MARKED_TABLE.sub("", page)


def test_the_page_is_short(page):
    assert len(page.splitlines()) < 250
