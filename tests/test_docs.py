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
from pathlib import Path

import pytest
from commands import steadfit
from manual_files import BEFORE_COMMAND, NEED_THE_HUB, PREPARE, SESSIONS_NOT_RUN, write_files

from steadfit.methods.registry import METHODS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "benchmarks" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = {"sh": r"^steadfit (.*)", "console": r"^\$ steadfit (.*)"}


def steps_of(page):
    """Yields ("python" or "toml", its text) and ("command", its arguments), in the page's order."""
    for is_skipped, language, code in BLOCK.findall(page.read_text()):
        if is_skipped or (language == "console" and page.stem in SESSIONS_NOT_RUN):
            continue
        if language in ("python", "toml"):
            yield language, code
        elif language in COMMAND:
            for line in re.findall(COMMAND[language], code.replace("\\\n", ""), re.MULTILINE):
                yield "command", shlex.split(line, comments=True)


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps_of(page))], ids=lambda page: page.name)
def test_examples_run(page, request, tmp_path, monkeypatch):
    if page.stem in NEED_THE_HUB:
        request.getfixturevalue("text_encoder")  # stands for the hub's being within reach
    monkeypatch.chdir(tmp_path)
    write_files()
    if page.stem in PREPARE:
        PREPARE[page.stem]()
    names, registered = {}, dict(METHODS)
    request.addfinalizer(lambda: [METHODS.pop(name) for name in METHODS.keys() - registered])
    for kind, step in steps_of(page):
        if kind == "python":
            exec(step, names)
        elif kind == "toml":
            Path("recipe.toml").write_text(step)
        else:
            if page.stem in BEFORE_COMMAND:
                BEFORE_COMMAND[page.stem](step)
            assert steadfit(*step).out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"]\((?!http)(.+?)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor
