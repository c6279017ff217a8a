import re
from pathlib import Path

import pytest

from steadfit.errors import InputError
from steadfit.methods import Method, register
from steadfit.methods.registry import METHODS, method_named

PAGE = (Path(__file__).parents[2] / "docs" / "methods.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def registry_restored():
    before = dict(METHODS)
    yield
    METHODS.clear()
    METHODS.update(before)


def test_the_manuals_example_runs(capsys):
    namespace = {"__name__": "example"}
    exec(re.search(r"## Your own method.*?```python\n(.*?)```", PAGE, re.DOTALL)[1], namespace)
    assert float(capsys.readouterr().out) > 0.9
    assert method_named("blend") is namespace["Blend"]


def test_the_manual_has_an_entry_for_every_method():
    shipped = [name for name, method in METHODS.items() if method.__module__.startswith("steadfit.")]
    assert sorted(re.findall(r"^### `(.+)`$", PAGE, re.MULTILINE)) == sorted(shipped)


@pytest.mark.parametrize("name", ["auto", "gce"])
def test_a_name_cannot_be_taken_twice(name):
    with pytest.raises(ValueError, match="already a method"):
        register(name)(type("Mine", (Method,), {}))


def test_a_class_may_be_defined_again_as_in_a_notebook():
    for _ in range(2):
        latest = register("mine")(type("Mine", (Method,), {}))
    assert method_named("mine") is latest


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="choose from auto, apl, cdr"):
        method_named("gss")
