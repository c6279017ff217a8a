"""Every shipped recipe for one epoch, on a few made-up images and from random weights. It shows only that they run."""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import Record, arguments
from PIL import Image

from steadfit.research.bench import bench
from steadfit.research.recipe import Trial, read_recipe, shipped_names

SIDE, SMALLEST_FOR_TIMM = 12, 75


def make_up(run: Trial, data: Path) -> None:
    folder, classes = data / run.data, 100 if run.data == "cifar100" else 4 if run.columns.image else 10
    folder.mkdir(exist_ok=True)
    for split in ("train", *run.tests):
        y = np.arange(max(3 * classes, 24) if split == "train" else classes) % classes
        x = np.random.default_rng(0).integers(0, 256, (len(y), SIDE, SIDE, 3), np.uint8)
        if not run.columns.image:
            np.savez(folder / f"{split}.npz", x=x, y=y)
            continue
        paths = [f"{split}{row}.jpg" for row in range(len(y))]
        for path, pixels in zip(paths, x, strict=True):
            Image.fromarray(pixels).save(folder / path)
        pd.DataFrame({"image": paths, "label": y}).to_csv(folder / f"{split}.csv", index=False)


def covering(runs: list[Trial]) -> list[Trial]:
    """Few of them, among which each method, and each data set with each kind of noise, occurs."""

    def facets(run: Trial) -> set[Any]:
        return {run.arm, (run.data, run.noise and run.noise.kind)}

    chosen, missing = [], set(itertools.chain(*map(facets, runs)))
    while missing:
        chosen.append(max(runs, key=lambda run: len(facets(run) & missing)))
        missing -= facets(chosen[-1])
    return chosen


def shrunk(run: Trial) -> Trial:
    settings = dict(run.options.settings)
    if run.options.method == "s2e":
        settings["trials"] = 2
    if str(run.options.model).startswith("timm:"):
        settings["image_size"] = SMALLEST_FOR_TIMM
    return replace(run, options=replace(run.options, epochs=1, pretrained=False, settings=settings))


def miniature(name: str, device: str | None) -> dict[str, Any]:
    recipe = read_recipe(name)
    recipe = replace(recipe, runs=list(map(shrunk, covering(recipe.runs))))
    with tempfile.TemporaryDirectory() as folder:
        for run in recipe.runs:
            make_up(run, Path(folder))
        _, failures = bench(recipe, Path(folder), Path(folder, "out"), device=device)
    return {"runs": len(recipe.runs), "failures": failures}


if __name__ == "__main__":
    flags = arguments(__doc__, shipped_names())
    record = Record(flags.out, "miniatures")
    lines = [record.measure(miniature, name, flags.device, recipe=name) for name in flags.only]
    raise SystemExit(any(line["failures"] for line in lines))
