"""Learning from checked rows. The queue is answered from the true labels, in rounds of ten.

Fits have `effort="quick"`, and each seed has its own random draws.
"""

import argparse
import itertools
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from shutil import which
from typing import Any

import numpy as np
import pandas as pd
import torch
from cleanlab.rank import get_label_quality_scores
from common import Record, Trial, arguments, trial
from peers import matrix, tuned
from public_tables import OTHER_TABLES
from scipy.stats import binomtest
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import cross_val_predict

import steadfit
from steadfit.data.annotations import Checks
from steadfit.data.batches import Inputs
from steadfit.data.labels import match_labels
from steadfit.errors import DataWarning
from steadfit.pipeline.fit import fit
from steadfit.pipeline.job import prepare
from steadfit.pipeline.options import Options
from steadfit.pipeline.outcome import Fitted
from steadfit.review.learned import learned
from steadfit.review.loop import Loop, ReviewState
from steadfit.review.progress import progress_of
from steadfit.run.queue import mark_reached
from steadfit.training.scoring import evaluating

RULED = ("trec-rules", "semeval-llm", "hausa-news")
OTHERS = ("music-genre", "fashion-skewed", "sentiment", "ag-news", "cifar10n-aggregate-features")
PANEL = [name + noise for name in OTHER_TABLES for noise in ("", "-sym20", "-missed30")] + list(OTHERS)
QUICK = Options(effort="quick")
LARGE = "cifar10n-worst-features"
ROUND, GOAL, COUNTS, SLIPS = 10, 100, (0, 20, 50, 100, 200, 400), 0.1
SIMULATED, SIMULATIONS = (*RULED, "spambase-sym20"), 50


@dataclass
class Simulation:
    trial: Trial

    @cached_property
    def first(self) -> Fitted:
        return fit(self.trial.job)

    @cached_property
    def loop(self) -> Loop:
        job, first = self.trial.job, self.first
        return Loop(job.examples, job.classes, first.audit, first.beliefs, lambda: job.features, True, job.keys)

    @cached_property
    def test(self) -> tuple[Inputs, np.ndarray]:
        job, examples = self.trial.job, self.trial.test
        inputs = self.first.predictor.representation.transform(examples, job.runtime.ranks)
        return inputs, match_labels(examples.labels, job.classes)[0]

    def draws(self, seed: int) -> np.ndarray:
        return np.random.default_rng([1, seed]).permutation(np.sort(self.loop.queue.draws))

    def rounds(self, seed: int, count: int, slips: float = 0) -> Iterator[ReviewState]:
        loop, random, truth = self.loop, np.random.default_rng([2, seed]), self.trial.truth
        draws = loop.queue.draws = self.draws(seed)
        others = (truth + random.integers(1, len(loop.classes), len(truth))) % len(loop.classes)
        answers, lines = np.where(random.random(len(truth)) < slips, others, truth), None
        yield (state := loop.state(Checks()))
        for _ in range(count // ROUND):
            new = loop.upcoming(state, ROUND)["sampled"].rename_axis("row").reset_index()
            lines = mark_reached(draws, pd.concat([lines, new.assign(label="")]))
            positions = lines["row"].to_numpy()
            yield (state := loop.state(Checks(positions, answers[positions], lines["sampled"].to_numpy())))

    def after(self, seed: int, slips: float = 0) -> ReviewState:
        return list(self.rounds(seed, GOAL, slips))[-1]

    def at_random(self, seed: int, count: int) -> ReviewState:
        positions = self.draws(seed)[:count]
        return self.loop.state(Checks(positions, self.trial.truth[positions], np.ones(count, bool)))

    def accuracy(self, state: ReviewState) -> float:
        model, (inputs, labels) = learned(self.first, self.loop, state).predictor.model, self.test
        with evaluating(model.cpu()):
            return float(np.mean(model(inputs.take(torch.arange(len(inputs)))).argmax(1).numpy() == labels))

    def refitted(self, state: ReviewState) -> float:
        job = self.trial.job
        return self.trial.accuracy(
            fit(job.variant(annotations=replace(job.annotations, checks=state.checks))).predictor
        )


def curves(flags: argparse.Namespace, record: Record) -> None:
    fixed: dict[str, list[float]] = {}

    def arms(name: str, seed: int) -> dict[str, Any]:
        this = Simulation(trial(flags, name, replace(QUICK, seed=seed)))
        ours = [each for each in this.rounds(seed, COUNTS[-1]) if len(each.checks) in COUNTS]
        if name not in fixed:  # no seed of ours bears on it
            fixed[name] = _top_rows_fixed(this)
        return {
            "steadfit's queue": list(map(this.accuracy, ours)),
            "steadfit, random rows": [this.accuracy(this.at_random(seed, count)) for count in COUNTS],
            "the checked rows alone": [_trained_alone(this, each.checks) for each in ours],
            "cleanlab's top rows fixed": fixed[name],
            "refit": this.refitted(ours[COUNTS.index(GOAL)]),
            "wrong answers": this.accuracy(this.after(seed, slips=SLIPS)),
        }

    lines = [
        record.measure(arms, name, seed, part="curves", data=name, seed=seed)
        for seed, name in itertools.product(flags.seeds, RULED)
    ]
    table = pd.DataFrame(lines).drop(columns=["part", "seed"])
    means = {
        name: {arm: 100 * np.mean(cells.tolist(), 0) for arm, cells in group.drop(columns="data").items()}
        for name, group in table.groupby("data", sort=False)
    }
    print(f"Test accuracy after {COUNTS} checks, or after {GOAL}:")
    for name, arm in itertools.product(RULED, table.columns[1:]):
        print(f"{name:12} {arm:26}", means[name][arm].round(1))


def _top_rows_fixed(this: Simulation) -> list[float]:
    """A tuned logistic regression on the same features. Rows without a label are of no use to cleanlab."""
    job, (test, truths) = this.trial.job, this.test
    is_labelled = job.labels >= 0
    x, y = matrix(job.inputs)[is_labelled], job.labels[is_labelled]
    model = tuned("linear", x, y, 0)
    ranks = get_label_quality_scores(y, cross_val_predict(model, x, y, method="predict_proba")).argsort().argsort()
    fixed = (np.where(ranks < count, this.trial.truth[is_labelled], y) for count in COUNTS)
    return [model.fit(x, labels).score(matrix(test), truths) for labels in fixed]


def _trained_alone(this: Simulation, checks: Checks) -> float:
    """A ridge regression on the same features, tuned by leaving one out."""
    if not len(checks):
        return np.nan
    x, (test, truths) = matrix(this.trial.job.inputs)[checks.positions], this.test
    return RidgeClassifierCV(np.logspace(-1, 4, 11)).fit(x, checks.labels).score(matrix(test), truths)


def harm(flags: argparse.Namespace, record: Record) -> None:
    """One fit of each set, and one refit, on the first seed's answers."""

    def gains(name: str) -> dict[str, Any]:
        this = Simulation(trial(flags, name, QUICK))
        before, states = this.trial.accuracy(this.first.predictor), [this.after(seed) for seed in flags.seeds]
        live, refit = np.mean(list(map(this.accuracy, states))), this.refitted(states[0])
        return {"before": 100 * before, "live": 100 * (live - before), "refit": 100 * (refit - before)}

    lines = [record.measure(gains, name, part="harm", data=name) for name in PANEL]
    print(f"Points gained by {GOAL} checks:\n{pd.DataFrame(lines).drop(columns='part').round(2)}")


def intervals(flags: argparse.Namespace, record: Record) -> None:
    """The model's true accuracy is taken on a fifth of the training rows, since a test set may be unlike them."""

    @cache
    def without_a_fifth(name: str) -> Simulation:
        whole = trial(flags, name, QUICK)
        job, is_held = whole.job, np.random.default_rng(0).random(len(whole.truth)) < 0.2
        truths = replace(job.examples, labels=job.classes[whole.truth])
        test = truths.taken(np.flatnonzero(is_held & (job.labels >= 0)))
        rest = prepare(job.examples.taken(np.flatnonzero(~is_held)), job.options, job.runtime)
        return Simulation(Trial(rest, whole.truth[~is_held], test))

    def holds(name: str, seed: int) -> dict[str, Any]:
        this = without_a_fifth(name)
        found, is_wrong = progress_of(this.loop, state := this.after(seed)), this.trial.is_wrong
        assert found.noise_rate and found.accuracy
        drawn = is_wrong[state.checks.positions[state.checks.sampled]]
        wilson = binomtest(int(drawn.sum()), len(drawn)).proportion_ci(method="wilson")
        return {
            "rate_holds": bool(found.noise_rate[1] <= is_wrong[this.loop.given >= 0].mean() <= found.noise_rate[2]),
            "accuracy_holds": bool(found.accuracy[1] <= this.accuracy(state) <= found.accuracy[2]),
            "width_to_wilson": np.ptp(state.audit.noise_range) / (wilson.high - wilson.low),
        }

    pairs = itertools.product(SIMULATED, range(SIMULATIONS))
    lines = pd.DataFrame([record.measure(holds, *pair, part="intervals", data=pair[0], seed=pair[1]) for pair in pairs])
    print(lines.drop(columns=["part", "seed"]).pivot_table(index="data", margins=True).round(3))


def speed(flags: argparse.Namespace, record: Record) -> None:
    """It needs a quiet machine, and Chromium."""

    def seconds() -> dict[str, Any]:
        from playwright.sync_api import sync_playwright

        with np.load(flags.data / LARGE / "train.npz") as arrays:
            model = steadfit.Classifier(effort="quick", device=flags.device).fit(arrays["x"], arrays["y"])
        truth, learning, keys = pd.read_csv(flags.data / LARGE / "truth.csv")["label"], [], []
        for _ in range(GOAL // ROUND):
            rows, started = model.queue(ROUND)["row"], time.perf_counter()
            model.learn(truth[rows].to_dict())
            learning.append(time.perf_counter() - started)
        with model.review(port=0, wait=False) as page, sync_playwright() as playwright:
            tab = playwright.chromium.launch(executable_path=which("chromium")).new_page()
            tab.goto(page.url)
            for _ in range(GOAL):
                row = int(tab.wait_for_selector("#about:not(:empty)").inner_text().split()[1])
                keys.append(tab.evaluate(_TIMED_KEY, str(truth[row])) / 1000)
                time.sleep(1)  # a quick reader
        return {"learn_most": max(learning), "key_median": np.median(keys), "key_95th": np.quantile(keys, 0.95)}

    print(record.measure(seconds, part="speed", data=LARGE))


_TIMED_KEY = """(key) => new Promise((resolve) => {
  const started = performance.now();
  const observer = new MutationObserver(() => resolve(performance.now() - started));
  observer.observe(document.querySelector("#about"), { childList: true });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""

if __name__ == "__main__":
    parts = {part.__name__: part for part in (curves, harm, intervals, speed)}
    flags = arguments(__doc__, list(parts), data=True, seeds=3)
    warnings.simplefilter("ignore", DataWarning)
    for part in flags.only:
        parts[part](flags, Record(flags.out, "checks"))
