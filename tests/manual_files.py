"""The made-up files that the manual's examples read, and the answers that a reader would write between two commands."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from guide_files import GUIDES, answer_before, write_guide_files


def write_files():
    """Writes the files that every page may read."""
    random, truth = np.random.default_rng(0), np.arange(90) % 2
    Path("sets/pets").mkdir(parents=True)
    for name in ("data", "test", "new", "sets/pets/train", "sets/pets/test"):
        pets = pd.DataFrame(random.normal(3 * truth[:, None], size=(90, 2)).round(2), columns=["size", "weight"])
        pets.assign(label=np.array(["cat", "dog"])[truth]).to_csv(f"{name}.csv", index=False)


# By the name of a page: a function that writes the further files of that page.
PREPARE: dict[str, Callable[[], None]] = dict.fromkeys(GUIDES, write_guide_files)

# By the name of a page: a function that gets each command's arguments before it runs, and can fill in a sheet.
BEFORE_COMMAND: dict[str, Callable[[list[str]], None]] = dict.fromkeys(GUIDES, answer_before)

# These pages download a pretrained model.
NEED_THE_HUB = {"images", "pytorch", "text"}
