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
