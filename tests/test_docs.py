"""Runs the manual's examples, and holds its links and its reference to the product.

Each page runs from top to bottom in a folder of its own, on the files of manual_files.py:

    python     is executed; a page's blocks share their names
    sh         each line that starts with `steadfit` is run
    console    each line that starts with `$ steadfit` is run
    toml       is saved as recipe.toml

Blocks in other languages are only shown. So is a block that directly follows the line `<!-- not run: REASON -->`.
"""

import re
import shlex
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import pytest
import typer
from commands import steadfit
from guide_files import GUIDES
from manual_files import BEFORE_COMMAND, NEED_THE_HUB, PREPARE, write_files

from steadfit.cli.app import app
from steadfit.methods.registry import METHODS
from steadfit.pipeline.general import General
from steadfit.training.recipe import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "benchmarks" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = {"sh": r"^steadfit (.*)", "console": r"^\$ steadfit (.*)"}


def steps_of(page):
    """Yields ("python" or "toml", its text) and ("command", its arguments), in the page's order."""
    for is_skipped, language, code in BLOCK.findall(page.read_text()):
        if is_skipped:
            continue
        if language in ("python", "toml"):
            yield language, code
        elif language in COMMAND:
            for line in re.findall(COMMAND[language], code.replace("\\\n", ""), re.MULTILINE):
                yield "command", shlex.split(line, comments=True)


def output_shown_in(page):
    blocks = BLOCK.findall(page.read_text())
    sessions = [code for is_skipped, language, code in blocks if language == "console" and not is_skipped]
    return [line for code in sessions for line in code.splitlines() if not line.startswith(("$ ", "…"))]


def shortened(line):
    """Returns the line, and each way in which a page may cut it short."""
    return [line, *(line[: space.end()] + "…" for space in re.finditer(" ", line))]


def without_numbers(lines):
    return {re.sub(r"\d[\d.]*", "0", line) for line in lines}


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps_of(page))], ids=lambda page: page.name)
def test_examples_run(page, request, tmp_path, monkeypatch):
    if page.stem in NEED_THE_HUB:
        request.getfixturevalue("text_encoder")  # stands for the hub's being within reach
    monkeypatch.chdir(tmp_path)
    write_files()
    if page.stem in PREPARE:
        PREPARE[page.stem]()
    names, printed, registered = {}, [], dict(METHODS)
    request.addfinalizer(lambda: [METHODS.pop(name) for name in METHODS.keys() - registered])
    for kind, step in steps_of(page):
        if kind == "python":
            exec(step, names)
        elif kind == "toml":
            Path("recipe.toml").write_text(step)
        else:
            if page.stem in BEFORE_COMMAND:
                BEFORE_COMMAND[page.stem](step)
            out, err = steadfit(*step)
            assert out
            printed += (out + err).splitlines()
    if page.stem in ("tutorial", *GUIDES):  # their readers compare the output word for word
        starts = {start for line in without_numbers(printed) for start in shortened(line)}
        assert without_numbers(output_shown_in(page)) - starts == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"]\((?!http)(.+?)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor


def test_the_reference_has_exactly_the_commands_and_their_flags():
    text = (ROOT / "docs/reference.md").read_text().partition("\n## Commands\n")[2].partition("\n## ")[0]
    sections = dict(section.split("\n", 1) for section in text.split("\n### ")[1:])
    documented = {name: set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", section)) for name, section in sections.items()}
    assert documented == {
        name: {flag for each in command.params for flag in each.opts if flag.startswith("--")}
        for name, command in typer.main.get_command(app).commands.items()
    }


def test_the_manual_names_every_setting_and_method():
    settings = (ROOT / "docs/reference.md").read_text().partition("\n## Settings\n")[2].partition("\n## ")[0]
    assert not [each.name for each in fields(General) + fields(Recipe) if f"`{each.name}`" not in settings]
    assert set(re.findall(r"^### `(.*)`", (ROOT / "docs/methods.md").read_text(), re.MULTILINE)) == set(METHODS)


@pytest.mark.parametrize("module", ["", ".nn", ".optim", ".noise", ".methods"])
def test_the_api_reference_has_every_public_name(module):
    listed = re.findall(r"^::: (.*)", "".join(page.read_text() for page in ROOT.glob("docs/api*.md")), re.MULTILINE)
    assert {f"steadfit{module}.{name}" for name in import_module(f"steadfit{module}").__all__} <= set(listed)


def test_the_site_and_the_contents_list_every_page():
    navigation, contents = (ROOT / "mkdocs.yml").read_text(), (ROOT / "docs/index.md").read_text()
    names = [page.name for page in ROOT.glob("docs/*.md") if page.stem != "index"]
    assert not [name for name in names if f"docs/{name}" not in navigation or f"]({name})" not in contents]
