"""Duplicates, leaks and outliers beside cleanlab's Datalab on the same features, and what they cost.

Datalab's rules are run through its own issue managers. Times are processor seconds, so run it on one thread.
"""

import argparse
import io
import itertools
import resource
import shutil
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from cleanlab import Datalab
from common import Record, trial
from PIL import Image, ImageDraw
from scipy import sparse
from sklearn.metrics import average_precision_score, f1_score
from sklearn.metrics.pairwise import cosine_distances

from steadfit.audit.leaks import leaks_of
from steadfit.audit.outliers import are_outliers
from steadfit.data.examples import Examples
from steadfit.data.keys import row_keys
from steadfit.errors import DataWarning
from steadfit.io.objects import as_examples
from steadfit.io.read import read_data
from steadfit.pipeline.fit import fit
from steadfit.pipeline.job import Job, prepare
from steadfit.pipeline.options import Options
from steadfit.pipeline.outcome import Fitted
from steadfit.ranks import Ranks
from steadfit.report.excerpts import excerpts_of
from steadfit.report.page import render
from steadfit.run.folder import findings_of
from steadfit.training.engine import Runtime

PARTS = ["leaks", "copies", "outliers", "folds", "cost", "scale", "report"]
TABLES = ["adult", "phoneme", "spambase", "letters", "wine-quality", "mammography", "music-genre"]
ROWS, IMAGES, FEATURES = 3000, 500, "cifar10n-worst-features"
# The sets in which near duplicates are found, and those with very many identical rows.
FOLDED = ["phoneme", "spambase", "wine-quality", "mammography", "doctor-visits"]
FOLDED = [name + noise for name in FOLDED for noise in ("", "-sym20", "-missed30")]
FOLDED += ["ag-news", "hausa-news", "trec-rules", "semeval-llm"]
STRAYS = [("cifar10", "fashion-mnist"), ("cifar10", "invoices"), (FEATURES, "a class")]
STRAYS += [("ag-news", "sentiment"), ("ag-news", "trec-rules"), ("sentiment", "ag-news")]
STRAYS += [(name, kind) for name in TABLES for kind in ("shuffled", "uniform")]


def job_of(examples: Examples, **options: Any) -> Job:
    return prepare(examples, Options(**options), Runtime(Ranks.alone(flags.device), 0))


def read(name: str, rows: int | None = None, split: str = "train") -> Examples:
    return read_data(next((flags.data / name).glob(f"{split}.*"))).taken(slice(rows))


def with_planted(examples: Examples, sources: np.ndarray, changed: Any) -> Examples:
    """With further rows at the end, which are the `sources` with `changed(column)` for values."""
    added = examples.taken(sources).inputs
    whole = examples.taken(np.r_[np.arange(len(examples)), sources])
    for column, own in zip(whole.inputs, added, strict=True):
        column.values[len(examples) :] = changed(own)
    return replace(whole, rows=np.arange(len(whole)))


def matrix(inputs: Any) -> np.ndarray:
    return inputs.store.toarray() if sparse.issparse(inputs.store) else inputs.take(torch.arange(len(inputs))).numpy()


def datalab(job: Job, kind: str) -> pd.DataFrame:
    lab = Datalab({"label": job.labels}, label_name="label", verbosity=0)
    lab.find_issues(features=matrix(job.inputs), issue_types={kind: {}})
    return lab.get_issues(kind)


def leaks() -> dict[str, float]:
    job, test = job_of(read(FEATURES)), read(FEATURES, split="test")
    is_leak = np.isin(test.rows, pd.read_csv(flags.leaks)["test_row"])
    features = [job.inputs, job.plan.representation.transform(test, job.runtime.ranks)]
    found = leaks_of(test, job.examples, job.labels, features) >= 0
    images = leaks_of(read("cifar10", split="test"), read("cifar10"), job.labels, features) >= 0
    known, asked = map(matrix, features)
    distances = np.concatenate([cosine_distances(part, known).min(1) for part in np.array_split(asked, 10)])
    return {
        "f1": f1_score(is_leak, found),
        "recall": found[is_leak].mean(),
        "found": int(found.sum()),
        "f1_with_pixels": f1_score(is_leak, images),
        "recall_with_pixels": images[is_leak].mean(),
        "found_with_pixels": int(images.sum()),
        "datalab_f1": f1_score(is_leak, distances < 0.13 * np.median(distances)),
    }


def edited(column: Any) -> Any:
    """Numbers keep three digits of their spread; a text loses a word, or two letters change places."""
    random, values = np.random.default_rng(0), column.values
    if column.kind == "number":
        return values.round(2 - int(np.floor(np.log10(np.nanstd(values) or 1))))
    if column.kind == "text":
        return [edited_text(text, random) for text in values]
    return [edited_image(pixels, number) for number, pixels in enumerate(values)] if column.kind == "pixels" else values


def edited_text(text: str, random: np.random.Generator) -> str:
    if random.random() < 0.5:
        return " ".join(np.delete(words := text.split(), random.integers(len(words))))
    at = random.integers(len(text) - 1)
    return text[:at] + text[at + 1] + text[at] + text[at + 2 :]


def edited_image(pixels: np.ndarray, number: int) -> np.ndarray:
    image, file = Image.fromarray(pixels), io.BytesIO()
    if number % 2:
        return np.asarray(image.resize((image.width * 3 // 4, image.height * 3 // 4)).resize(image.size))
    image.save(file, "jpeg", quality=60)
    return np.asarray(Image.open(file))


def copies(name: str, pretrained: bool) -> dict[str, float]:
    examples = read(name, IMAGES if name == "cifar10" else ROWS)
    unique = np.flatnonzero(~pd.Series(row_keys(examples)).duplicated(keep=False))
    sources = np.random.default_rng(0).permutation(unique)[: len(examples) // 20]
    job = job_of(with_planted(examples, sources, edited), pretrained=pretrained)
    originals, planted = job.likeness.originals, len(examples) + np.arange(len(sources))
    is_other = ~np.isin(job.examples.rows, [*sources, *planted]) & ~pd.Series(job.keys).duplicated(keep=False)
    figures = {
        "recall": np.mean(originals[planted] == originals[sources]),
        "others": np.mean((originals != job.examples.rows)[is_other]),
    }
    if job.features is not None:
        sets = datalab(job, "near_duplicate")["near_duplicate_sets"]
        repeats = np.array([min(twins, default=row) < row for row, twins in enumerate(sets)])
        recall = np.mean([source in sets[row] for source, row in zip(sources, planted, strict=True)])
        figures |= {"datalab_recall": recall, "datalab_others": repeats[is_other].mean()}
    return figures


def with_strays(name: str, strays: str) -> tuple[Job, Job]:
    """Without them, and with."""
    examples, random = read(name, IMAGES if name == "cifar10" else ROWS), np.random.default_rng(0)
    count = len(examples) // 100

    def stray(column: Any) -> Any:
        if strays == "shuffled":  # each cell from another row
            return random.choice(next(c for c in examples.inputs if c.name == column.name).values, count)
        if strays == "uniform":
            values = next(c for c in examples.inputs if c.name == column.name).values
            return random.uniform(values.min(), values.max(), count) if column.kind == "number" else column.values
        if strays == "invoices":
            return [invoice(random) for _ in range(count)]
        values = other.inputs[0].values[:count]
        return np.pad(values, [(0, 0), (2, 2), (2, 2), (0, 0)]) if column.kind == "pixels" else values

    if strays == "a class":
        truth = pd.read_csv(flags.data / name / "truth.csv")["label"].to_numpy()[: len(examples)]
        other, examples = examples.taken(np.flatnonzero(truth == 9)), examples.taken(np.flatnonzero(truth != 9))
    elif (flags.data / strays).exists():
        other = read(strays, count)
    return job_of(examples), job_of(with_planted(examples, np.arange(count), stray))


def invoice(random: np.random.Generator) -> np.ndarray:
    page = Image.new("RGB", (128, 128), "white")
    for top in range(4, 120, int(random.integers(11, 20))):
        ImageDraw.Draw(page).text(
            (random.integers(30), top), f"Item {random.integers(10 ** random.integers(2, 9))}", "black"
        )
    return np.asarray(page.resize((32, 32)))


def outliers(name: str, strays: str) -> dict[str, float]:
    clean, job = with_strays(name, strays)
    is_stray, own, theirs = job.examples.rows >= len(clean.examples), job.likeness, datalab(job, "outlier")
    return {
        "ap": average_precision_score(is_stray, own.remoteness),
        "datalab_ap": average_precision_score(is_stray, -theirs["outlier_score"]),
        "f1": f1_score(is_stray, are_outliers(own.remoteness, job.labels)),
        "datalab_f1": f1_score(is_stray, theirs["is_outlier_issue"]),
        "with_none": are_outliers(clean.likeness.remoteness, clean.labels).mean(),
        "datalab_with_none": datalab(clean, "outlier")["is_outlier_issue"].mean(),
    }


def folds(name: str, seed: int, shared: bool) -> dict[str, Any]:
    this = trial(flags, name, Options(seed=seed))
    if not shared:
        vars(this.job)["fold_groups"] = this.job.groups
    fitted = fit(this.job)
    return this.scores(fitted, this.job.labels >= 0) | {"agreement": fitted.audit.agreement}


def timed(work: Any, *inputs: Any) -> tuple[float, Any]:
    started = time.process_time()
    result = work(*inputs)
    return time.process_time() - started, result


def page_of(examples: Examples, fitted: Fitted, keys: np.ndarray) -> str:
    return render(findings_of(fitted), excerpts_of(examples, fitted.audit, keys))


def cost(name: str, effort: str) -> dict[str, float]:
    """Encoded features come from the cache, which makes the fit as short as it can be."""
    job = job_of(read(name), effort=effort)
    preparing, finding = timed(lambda: job.inputs)[0], timed(lambda: job.likeness)[0]
    training, fitted = timed(fit, job)
    reporting, rest = timed(page_of, job.examples, fitted, job.keys)[0], preparing + training
    return {"finding": finding, "reporting": reporting, "fit_seconds": rest, "added": (finding + reporting) / rest}


def report() -> dict[str, float]:
    """CIFAR-10N's worst labels, with the pictures. Timed from asking for the file until the cards are there."""
    from playwright.sync_api import sync_playwright

    job, path = job_of(read(FEATURES), effort="quick"), flags.out / "report.html"
    path.write_text(page_of(read("cifar10"), fit(job), job.keys), encoding="utf-8")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        (session := page.context.new_cdp_session(page)).send("Performance.enable")
        started = time.perf_counter()
        page.goto(path.resolve().as_uri())
        page.wait_for_selector("#suspects img")
        clock, metrics = time.perf_counter() - started, session.send("Performance.getMetrics")["metrics"]
        [seconds] = (each["value"] for each in metrics if each["name"] == "ProcessTime")
        return {"seconds": seconds, "clock_seconds": clock, "megabytes": path.stat().st_size / 1e6}


def scale(rows: int) -> dict[str, float]:
    random = np.random.default_rng(0)
    labels = random.integers(10, size=rows)
    x = random.standard_normal((rows, 64), np.float32) + random.standard_normal((10, 64), np.float32)[labels]
    x[-1000:] = x[:1000].round(1)
    job = job_of(as_examples(x, labels))
    assert job.features is not None
    return {
        "seconds": timed(lambda: job.likeness)[0],
        "recall": np.mean(job.likeness.originals[-1000:] == np.arange(1000)),
        "peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of prepared data sets")
    parser.add_argument("--leaks", type=Path, help="ciFAIR's list of test images, as a table with a column test_row")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--out", type=Path, default=Path("results"), help="the folder for the record")
    parser.add_argument("--device", help="by default a GPU if there is one")
    flags = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    record = Record(flags.out, "findings")
    for rows in (100_000, 1_000_000) * ("scale" in flags.only):  # first, for the peak of memory
        record.measure(scale, rows, part="scale", rows=rows)
    if "leaks" in flags.only and flags.leaks:
        record.measure(leaks, part="leaks")
    if "copies" in flags.only:
        sets = [("cifar10", True), ("cifar10", False), ("ag-news", True), ("sentiment", True), ("hausa-news", False)]
        for name, pretrained in sets + [(name, False) for name in (*TABLES, "doctor-visits")]:
            record.measure(copies, name, pretrained, part="copies", data=name, pretrained=pretrained)
    if "outliers" in flags.only:
        for name, strays in STRAYS:
            record.measure(outliers, name, strays, part="outliers", data=name, strays=strays)
    if "folds" in flags.only:
        for name, seed, shared in itertools.product(FOLDED, (0, 1), (False, True)):
            record.measure(folds, name, seed, shared, part="folds", data=name, seed=seed, shared=shared)
    if "cost" in flags.only:
        for effort, name in itertools.product(("standard", "quick"), [*TABLES, "ag-news", FEATURES]):
            record.measure(cost, name, effort, part="cost", data=name, effort=effort)
    if "report" in flags.only:
        record.measure(report, part="report")
