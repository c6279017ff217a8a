"""Carrying a prepared job through to a RUN folder, with the messages along the way."""

import hashlib
import json
import shlex
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from steadfit.auto.cost import check_memory, estimated_seconds
from steadfit.auto.fit import Fitted, fit, fit_plainly, method_reason
from steadfit.auto.job import Job
from steadfit.data.description import describe
from steadfit.data.examples import Columns, Examples
from steadfit.data.read import read_data
from steadfit.data.wording import counted
from steadfit.errors import InputError
from steadfit.progress import duration, log
from steadfit.report.exhibits import exhibits_of
from steadfit.report.page import render
from steadfit.run import storage
from steadfit.run.checked import merge_answers, stored_answers
from steadfit.run.folder import findings_of, load_facts, save_run
from steadfit.training.checkpoints import Checkpoints, Stopped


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
    checks = [f"Checks: {counted(len(job.checks), 'row')}."] if len(job.checks) else []
    return [heading, *(f"  {line}" for line in describe(job.examples)), *checks, *job.plan.reasons, method_reason(job)]


def print_plan(job: Job) -> None:
    if job.site.ranks.leads:
        print("\n".join(plan_lines(job)))
        check_memory(job)
        print(f"Time: about {duration(estimated_seconds(job))} on {job.site.ranks.device}.")


@dataclass
class FitRun:
    job: Job
    run: Path
    encoding: str | None
    new_answers: pd.DataFrame | None = None
    test: Examples | None = None

    def complete(self, *, resume: bool, overwrite: bool) -> None:
        ranks, checkpoints = self.job.site.ranks, Checkpoints(self.run / storage.CHECKPOINTS, self.identity())
        if len(set(ranks.each(json.dumps(checkpoints.identity)))) > 1:
            raise InputError("The ranks were given different data or settings; start all with the same.")
        check_memory(self.job)
        with ExitStack() as held:
            if not ranks.once(lambda: self.claim(held, checkpoints, resume, overwrite)):
                return
            for line in plan_lines(self.job):
                log.info(line)
            try:
                fitted = self.train(replace(self.job, site=replace(self.job.site, checkpoints=checkpoints)))
            except KeyboardInterrupt as stop:
                log.info("Stopped. Run the same command with --resume to go on.")
                raise SystemExit(128 + stop.signal_number if isinstance(stop, Stopped) else 130) from None
            ranks.once(lambda: self.write(fitted))

    def identity(self) -> dict[str, Any]:
        checks, options = self.job.checks, self.job.options.as_json()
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
                print(f"{run} is already complete.")
                return False
            raise InputError(f"{run} already holds results; replace them with --overwrite, or choose another --out.")
        if self.new_answers is not None:
            merge_answers(run, self.job.keyed(self.new_answers))
        elif not len(self.job.checks) and stored_answers(run) is not None:
            log.info(f"{run / 'checked.csv'} is kept but not used; steadfit refit learns from it.")
        return True

    def is_stored(self) -> bool:
        facts, options = load_facts(self.run), json.loads(json.dumps(self.job.options.as_json()))
        return (facts["data"]["fingerprint"], facts["options"]) == (self.job.fingerprint, options)

    def train(self, job: Job) -> Fitted:
        fitted = fit(job)
        fitted.facts["data"]["encoding"] = self.encoding
        if self.test is not None:
            log.info("Training plainly, for comparison.")
            plain = fit_plainly(job)
            fitted.facts["test"] = {
                name: each.predictor.evaluate(self.test, job.site.ranks)["accuracy"]
                for name, each in (("accuracy", fitted), ("plain_accuracy", plain))
            }
        return fitted

    def write(self, fitted: Fitted) -> None:
        exhibits = exhibits_of(self.job.examples, fitted.audit, self.job.keys)
        save_run(self.run, fitted, render(findings_of(fitted), exhibits))
        storage.clear_checkpoints(self.run)
        print(fitted.audit.verdict())
        if test := fitted.facts.get("test"):
            print(f"Test accuracy: {test['accuracy']:.1%}, against {test['plain_accuracy']:.1%} for plain training.")
        print(
            f"Open {self.run / 'report.html'}, or check the labels with: steadfit review {shlex.quote(str(self.run))}"
        )
