"""Carrying a prepared job through to a RUN folder: locking, resuming, and the comparison with plain training."""

import hashlib
import json
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from steadfit.data.examples import Columns, Examples
from steadfit.errors import InputError
from steadfit.io.description import describe
from steadfit.io.read import read_data
from steadfit.pipeline.cost import check_memory
from steadfit.pipeline.evaluation import evaluate
from steadfit.pipeline.fit import fit, fit_plainly, method_reason
from steadfit.pipeline.job import Job
from steadfit.pipeline.outcome import Fitted, TestFacts
from steadfit.progress import log
from steadfit.report.excerpts import excerpts_of
from steadfit.report.page import render
from steadfit.run import storage
from steadfit.run.checked import merge_answers, stored_answers
from steadfit.run.folder import findings_of, save_run
from steadfit.run.manifest import Manifest
from steadfit.training.checkpoints import Checkpoints
from steadfit.wording import counted


def read_test(path: Path, encoding: str | None, trained_on: Examples) -> Examples:
    """What would make it useless is refused now, rather than after the training."""
    test = read_data(path, Columns(encoding=encoding), schema=trained_on.schema, split="test")
    if test.labels is None or pd.isna(test.labels).all():
        raise InputError(f"{path} has no labels to test against; fill them in, or leave --test out.")
    for ours, theirs in zip(trained_on.of_kind("vectors"), test.of_kind("vectors"), strict=True):
        if (width := theirs.values.shape[1]) != ours.values.shape[1]:
            raise InputError(
                f"{path} has {width:,} features and the data {ours.values.shape[1]:,}; give both the same."
            )
    return test


def plan_lines(job: Job) -> list[str]:
    heading = f"Data: {counted(len(job.examples), 'row')}, {counted(len(job.classes), 'class', 'classes')}."
    checks = [f"Checks: {counted(len(job.annotations.checks), 'row')}."] if len(job.annotations.checks) else []
    return [heading, *(f"  {line}" for line in describe(job.examples)), *checks, *job.plan.reasons, method_reason(job)]


@dataclass
class FitRun:
    job: Job
    run: Path
    encoding: str | None
    new_answers: pd.DataFrame | None = None
    test: Examples | None = None

    def complete(self, *, resume: bool, overwrite: bool) -> Fitted | None:
        """None if the RUN is complete already. Ctrl-C and SIGTERM leave checkpoints, and raise KeyboardInterrupt."""
        ranks, checkpoints = self.job.runtime.ranks, Checkpoints(self.run / storage.CHECKPOINTS, self.identity())
        if len(set(ranks.each(json.dumps(checkpoints.identity)))) > 1:
            raise InputError("The ranks were given different data or settings; start all with the same.")
        check_memory(self.job)
        with ExitStack() as held:
            if not ranks.once(lambda: self.claim(held, checkpoints, resume, overwrite)):
                return None
            for line in plan_lines(self.job):
                log.info(line)
            fitted = self.train(replace(self.job, runtime=replace(self.job.runtime, checkpoints=checkpoints)))
            ranks.once(lambda: self.write(fitted))
        return fitted

    def identity(self) -> dict[str, Any]:
        checks, options = self.job.annotations.checks, self.job.options.as_json()
        return options | {
            "data": self.job.fingerprint,
            "groups": hashlib.sha256(self.job.groups.tobytes()).hexdigest()[:16],
            "checks": hashlib.sha256(checks.positions.tobytes() + checks.labels.tobytes()).hexdigest()[:16],
        }

    def claim(self, held: ExitStack, checkpoints: Checkpoints, resume: bool, overwrite: bool) -> bool:
        """Whether there is work to do."""
        run = self.run
        storage.protect_inputs(run, self.job.examples.source, self.test.source if self.test else None)
        held.enter_context(storage.claimed(run))
        if storage.checkpoint_files(run):
            if not resume and not overwrite:
                raise InputError(f"{run} holds an unfinished fit; go on with --resume, or start anew with --overwrite.")
            if not resume or (overwrite and not checkpoints.are_own()):
                storage.clear_checkpoints(run)
            checkpoints.verify()
        elif storage.holds_results(run) and not overwrite:
            if resume and self.is_stored():
                return False
            raise InputError(f"{run} already holds results; replace them with --overwrite, or choose another --out.")
        if self.new_answers is not None:
            merge_answers(run, self.job.keyed(self.new_answers))
        elif not len(self.job.annotations.checks) and stored_answers(run) is not None:
            log.info(f"{run / 'checked.csv'} is kept but not used; steadfit refit learns from it.")
        return True

    def is_stored(self) -> bool:
        facts, options = Manifest.read(self.run).facts, json.loads(json.dumps(self.job.options.as_json()))
        return (facts.data.fingerprint, facts.options) == (self.job.fingerprint, options)

    def train(self, job: Job) -> Fitted:
        fitted, test = fit(job), None
        if self.test is not None:
            log.info("Training plainly, for comparison.")
            both = fitted, fit_plainly(job)
            test = TestFacts(*(evaluate(each.predictor, self.test, job.runtime.ranks)["accuracy"] for each in both))
        data = replace(fitted.facts.data, encoding=self.encoding)
        return replace(fitted, facts=replace(fitted.facts, data=data, test=test))

    def write(self, fitted: Fitted) -> None:
        excerpts = excerpts_of(self.job.examples, fitted.audit, self.job.keys)
        save_run(self.run, fitted, render(findings_of(fitted), excerpts))
        storage.clear_checkpoints(self.run)
