"""The made-up files that the manual's examples read, and the answers that a reader would write between two commands."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image


def write_files():
    """Writes the files that every page may read."""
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


# By the name of a page: a function that writes the further files of that page.
PREPARE: dict[str, Callable[[], None]] = {}

# By the name of a page: a function that gets each command's arguments before it runs, and can fill in a sheet.
BEFORE_COMMAND: dict[str, Callable[[list[str]], None]] = {}

# These pages download a pretrained model.
NEED_THE_HUB = {"images", "pytorch", "text"}

# These pages' console blocks are sessions on data that the tests lack.
SESSIONS_NOT_RUN = {"findings", "review", "scale", "tools", "weekly"}
