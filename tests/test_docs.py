"""Runs each page's python blocks, and the steadfit commands in its sh blocks, on made-up files."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import steadfit
from PIL import Image

from steadfit.methods.registry import METHODS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "benchmarks" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_EXAMPLES = [page for page in PAGES if re.search(r"^(steadfit |```python)", page.read_text(), re.MULTILINE)]


def write_files():
    random, truth = np.random.default_rng(0), np.arange(90) % 2
    Path("sets/pets").mkdir(parents=True)
    for name in ("data", "test", "new", "sets/pets/train", "sets/pets/test"):
        pets = pd.DataFrame(random.normal(3 * truth[:, None], size=(90, 2)).round(2), columns=["size", "weight"])
        pets.assign(label=np.array(["cat", "dog"])[truth]).to_csv(f"{name}.csv", index=False)
    pd.read_csv("data.csv").assign(vendor=np.repeat(["north", "south", "west"], 30)).to_csv("batches.csv", index=False)
    votes = pd.DataFrame({"row": np.tile(np.arange(90), 3), "annotator": np.repeat(["ann", "bob", "cyd"], 90)})
    is_wrong = random.random(270) < 0.1
    votes.assign(label=np.array(["cat", "dog"])[np.tile(truth, 3) ^ is_wrong]).to_csv("votes.csv", index=False)
    rows = pd.DataFrame(random.normal(size=(90, 2)).round(2), columns=["a", "b"])
    tags = ["; ".join(np.array(["billing", "refund"])[row > 0]) for row in rows.to_numpy()]
    rows.assign(label=tags).to_csv("tickets.csv", index=False)
    rows.assign(label=(20 + 3 * rows["a"] + random.normal(size=90)).round(2)).to_csv("prices.csv", index=False)
    reviews = [f"It {('broke', 'still works well')[row % 2]} after {row} days" for row in range(20)]
    pd.DataFrame({"review": reviews, "verdict": ["bad", "good"] * 10}).to_csv("reviews.csv", index=False)
    for folder, count in (("photos/cat", 4), ("photos/dog", 4), ("new-photos", 1)):
        Path(folder).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(random.integers(0, 255, (24, 24, 3), np.uint8)).save(f"{folder}/{number}.jpg")


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, request, tmp_path, monkeypatch):
    if page.stem in ("images", "pytorch", "text"):
        request.getfixturevalue("text_encoder")  # stands for the hub's being within reach
    monkeypatch.chdir(tmp_path)
    write_files()
    names, registered = {}, dict(METHODS)
    request.addfinalizer(lambda: [METHODS.pop(name) for name in METHODS.keys() - registered])
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path("recipe.toml").write_text(code)
        else:
            for line in re.findall(r"^steadfit (.*)", code, re.MULTILINE):
                assert steadfit(*shlex.split(line, comments=True)).out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"]\((?!http)(.+?)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor
