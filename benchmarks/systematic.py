"""Mistakes that have a source: one bad site or month in a table, and rules that label texts.

`sites` adds a column to seven tables and spoils the labels at one of its values, anew for each seed. `right` fits
the panel's tables with their right labels and test sets. `names` answers the queue of texts, with and without class
names. Times are processor seconds, so run it on one thread.
"""

import argparse
import itertools
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from checks import QUICK, ROUND, Simulation
from common import CLEAN, Record, Trial, arguments, trial
from panel import f1_after_checks, peers
from public_tables import OTHER_TABLES, PANEL_TABLES

from steadfit.data.examples import Column, Examples
from steadfit.errors import DataWarning
from steadfit.io.class_descriptions import as_descriptions
from steadfit.pipeline.job import prepare
from steadfit.pipeline.options import Options
from steadfit.pipeline.slicing import odd_slices
from steadfit.pipeline.verdict import verdict_of
from steadfit.workflow import FitRun

SITES = np.array(["west", "north", "south", "east", "centre", "online"], object)
BAD = {"site40": "west", "month40": "2024-03", "unlike40": "west", "site-missed80": "west"}
MARCH, YEAR = (19783, 19814), (19723, 20089)  # days since 1970
TEXTS = ("banking-rules", "trec-rules", "sentiment", "hausa-news", "semeval-llm", "banking-rules" + CLEAN)
SHUFFLED = ":shuffled"  # after a data set's name: each class is described by another's name
COUNTS = (0, 10, 20, 30, 100)


def with_column(examples: Examples, case: str, like: Examples, random: np.random.Generator) -> tuple[Examples, Any]:
    """Returns them with a column of sites or dates, and which rows are the bad one's."""
    if case == "month40":
        days = random.integers(*YEAR, len(examples)).astype(float)
        column, is_bad = Column("day", "date", days), (days >= MARCH[0]) & (days < MARCH[1])
    else:
        logits = np.zeros((len(examples), len(SITES)))
        if case == "unlike40":  # each site prefers rows that are high in some numbers and low in others
            for number, (own, usual) in enumerate(zip(examples.of_kind("number"), like.of_kind("number"), strict=True)):
                ranks = np.searchsorted(np.sort(usual.values), own.values) / len(like) - 0.5
                logits += np.outer(ranks, np.random.default_rng(number).normal(size=len(SITES)))
            logits = (logits - logits.mean(0)) / logits.std(0)
        sites = (logits + random.gumbel(size=logits.shape)).argmax(1)
        column, is_bad = Column("site", "category", SITES[sites]), sites == 0
    schema = replace(examples.schema, inputs=examples.schema.inputs | {column.name: column.kind})
    return replace(examples, inputs=(*examples.inputs, column), schema=schema), is_bad


def spoiled(flags: argparse.Namespace, name: str, case: str, seed: int) -> Trial:
    options = Options(seed=seed, effort="quick" if name == "letters" else "standard")  # which takes minutes
    clean, random = trial(flags, name, options), np.random.default_rng([7, seed])
    job, truth, count = clean.job, clean.truth, len(clean.job.classes)
    train, is_bad = with_column(job.examples, case, job.examples, random)
    wrong, share = (truth + random.integers(1, count, len(truth))) % count, 0.4
    if case == "site-missed80":
        wrong, share = np.bincount(truth).argmax(), 0.8
    labels = job.classes[np.where(is_bad & (random.random(len(truth)) < share), wrong, truth)]
    test = with_column(clean.test, case, job.examples, random)[0]
    return Trial(prepare(replace(train, labels=labels), job.options, job.runtime), truth, test)


def searched(this: Trial) -> dict[str, Any]:
    _ = this.job.inputs, this.job.target
    started = time.process_time()
    found = odd_slices(this.job) or ()
    kinds = {kind: [each.value for each in found if each.kind == kind] for kind in ("noisy", "question")}
    return kinds | {"search_seconds": time.process_time() - started}


def sites(flags: argparse.Namespace, record: Record) -> None:
    def arms(name: str, case: str, seed: int) -> dict[str, Any]:
        this, started = Simulation(spoiled(flags, name, case, seed)), time.process_time()
        audit, seconds = this.first.audit, time.process_time() - started
        status = dict(zip(audit.slices["value"], audit.slices["status"], strict=True)).get(BAD[case])
        figures, (low, high), theirs = this.trial.scores(this.first), audit.noise_range, peers(this.trial)
        figures |= {"named": status == "noisy", "reported": status in ("noisy", "question"), "seconds": seconds}
        figures |= {"holds": bool(low <= figures["true_rate"] <= high), "wrong": int(this.trial.is_wrong.sum())}
        figures |= {"lead": figures["accuracy"] - theirs["accuracy"], "cleanlab_f1": theirs.get("f1")}
        if case == "site-missed80":
            state = list(this.rounds(seed, 40))[-1]
            figures["f1_checked"] = f1_after_checks(this.trial, state.audit.table["flagged"], state.checks.positions)
        if case == "site40":
            search = searched(this.trial)["search_seconds"]
            figures["search_adds"] = search / (seconds - search)
        return figures

    for seed, case, name in itertools.product(flags.seeds, BAD, OTHER_TABLES):
        record.measure(arms, name, case, seed, part="sites", case=case, data=name, seed=seed)
    figures = ["named", "reported", "f1", "cleanlab_f1", "f1_checked", "holds", "lead", "search_adds"]
    record.print_means(["case", "data"], figures)
    record.print_means(["case"], figures)


def right(flags: argparse.Namespace, record: Record) -> None:
    def arms(name: str, seed: int) -> dict[str, Any]:
        this = trial(flags, name, replace(QUICK, seed=seed))
        fitted = FitRun(this.job, Path(), None, test=this.test).train(this.job)
        statuses = list(fitted.audit.listed_slices["status"])
        figures = {status: statuses.count(status) for status in ("noisy", "question")}
        return figures | {"contradicted": verdict_of(fitted.audit, fitted.facts.test).name == "contradicted"}

    for seed, name in itertools.product(flags.seeds, PANEL_TABLES):
        record.measure(arms, name, seed, part="right", data=name, seed=seed)
    record.print_means(["part"], ["noisy", "question", "contradicted"])


def names(flags: argparse.Namespace, record: Record) -> None:
    def arms(name: str) -> dict[str, Any]:
        base = name.removesuffix(SHUFFLED)
        file = flags.data / base / "classes.csv"
        described = as_descriptions(file) if file.exists() else None
        if name != base:
            classes = list(map(str, trial(flags, base, Options()).job.classes))
            described = dict(
                zip(classes, np.roll([(described or {}).get(each, each) for each in classes], 1), strict=True)
            )
        this = Simulation(trial(flags, base, replace(QUICK, descriptions=described)))
        without = Simulation(this.trial)
        vars(without)["first"] = replace(this.first, beliefs=replace(this.first.beliefs, rivals=()))
        vars(without.loop)["embedding"] = this.loop.embedding
        figures = {}
        for arm, each in (("names", this), ("without", without)):
            curves = [
                [each.accuracy(state) for at, state in enumerate(each.rounds(seed, COUNTS[-1])) if at * ROUND in COUNTS]
                for seed in flags.seeds
            ]
            figures |= {f"{arm} {count}": mean for count, mean in zip(COUNTS, np.mean(curves, 0), strict=True)}
        return figures

    for name in [*TEXTS, *(name + SHUFFLED for name in ("banking-rules", "trec-rules", "banking-rules" + CLEAN))]:
        record.measure(arms, name, part="names", data=name)


if __name__ == "__main__":
    warnings.simplefilter("ignore", DataWarning)
    parts = {part.__name__: part for part in (sites, right, names)}
    flags = arguments(__doc__, list(parts), data=True, seeds=3)
    for part in flags.only:
        parts[part](flags, Record(flags.out, f"systematic-{part}"))
