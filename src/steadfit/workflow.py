"""Carrying a prepared job through to a RUN folder: locking, resuming, and the comparison with plain training."""

import hashlib
import json
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steadfit.data.examples import Columns, Examples
from steadfit.errors import InputError, warn
from steadfit.io.description import describe
from steadfit.io.read import read_data
from steadfit.io.spellings import Spelling
from steadfit.io.text_files import encoding_flag
from steadfit.pipeline.baseline import fit_plainly
from steadfit.pipeline.cost import check_memory
from steadfit.pipeline.fit import fit, method_reason
from steadfit.pipeline.held_out import find_leaks
from steadfit.pipeline.job import Job
from steadfit.pipeline.mismatch import warn_of_mismatch
from steadfit.pipeline.outcome import Fitted
from steadfit.pipeline.outputs import OUTPUTS
from steadfit.pipeline.plan import make_plan
from steadfit.progress import log
from steadfit.report.excerpts import Leaks, excerpts_of
from steadfit.report.page import render
from steadfit.run import storage
from steadfit.run.batches import Addition
from steadfit.run.checked import Answers
from steadfit.run.folder import Findings, earlier_findings, findings_of, save_run
from steadfit.run.manifest import Manifest
from steadfit.run.source import answers_of
from steadfit.run.votes import protect_others_annotators
from steadfit.training.checkpoints import Checkpoints
from steadfit.wording import counted, listed


def read_test(path: Path, encoding: str | None, job: Job) -> Examples:
    """What would make it useless is refused now, rather than after the training."""
    trained_on, columns = (
        job.examples,
        Columns(encoding=encoding, top_folders=job.options.general.top_folders_are_classes),
    )
    with encoding_flag("--test-encoding"):
        test = read_data(path, columns, schema=trained_on.schema, split="test")
    if test.labels is None or pd.isna(test.labels).all():
        raise InputError(f"{path} has no labels to test against; fill them in, or leave --test out.")
    for ours, theirs in zip(trained_on.of_kind("vectors"), test.of_kind("vectors"), strict=True):
        if (width := theirs.values.shape[1]) != ours.values.shape[1]:
            raise InputError(
                f"{path} has {width:,} features and the data {ours.values.shape[1]:,}; give both the same."
            )
    warn_of_new_labels(test, job.spelling, encoding, "--test-encoding")
    return test


def warn_of_new_labels(examples: Examples, spelling: Spelling, encoding: str | None, flag: str) -> None:
    """A wrong encoding garbles letters without an error."""
    assert examples.labels is not None
    new, count = spelling.unknown(examples.labels)
    if new:
        remedy = f" It was read as {encoding}; if that is wrong, name its encoding with {flag}." if encoding else ""
        rows, known = counted(count, "row"), f"{spelling.noun[0]} ({listed(spelling.classes)})"
        warn(f"The labels of {rows} in {examples.place} ({listed(new)}) match no {known}.{remedy}")


def plan_lines(job: Job) -> list[str]:
    heading = f"Data: {counted(len(job.examples), 'row')}, {job.spelling.counted}."
    counts = {"Checks": len(job.annotations.checks), "Dropped": len(job.annotations.checks.dropped)}
    checks = [f"{name}: {counted(count, 'row')}." for name, count in counts.items() if count]
    columns, classes = [f"  {line}" for line in describe(job.examples)], job.bare_target.described()
    return [heading, *columns, classes, *checks, *job.plan.reasons, method_reason(job)]


@dataclass
class FitRun:
    job: Job
    run: Path
    encoding: str | None
    new_answers: pd.DataFrame | None = None  # located
    test: Examples | None = None
    test_encoding: str | None = None
    refitted: Findings | None = None  # of the RUN that a refit replaces
    checked: Path | None = None
    leaks: Leaks | None = None  # of the test set, once it is measured
    addition: Addition | None = None  # of a refit that adds a batch

    def complete(self, *, resume: bool, overwrite: bool) -> Fitted | None:
        """None if the RUN is complete already. Ctrl-C and SIGTERM leave checkpoints, and raise KeyboardInterrupt."""
        ranks, checkpoints = self.job.runtime.ranks, Checkpoints(self.run / storage.CHECKPOINTS, self.identity())
        if len(set(ranks.each(json.dumps(checkpoints.identity)))) > 1:
            raise InputError("The ranks were given different data or settings; start all with the same.")
        begun = ranks.once(checkpoints.stored_identity) if resume else None
        if begun and (version := begun.get("plan", 1)) < self.job.plan.version:
            self.job = replace(self.job, plan=make_plan(self.job.examples, self.job.options, version))
        checkpoints.identity["plan"] = self.job.plan.version
        check_memory(self.job)
        with ExitStack() as held:
            if not ranks.once(lambda: self.claim(held, checkpoints, resume, overwrite)):
                return None
            for line in [f"Reading {self.job.examples.place}."] * bool(self.refitted) + plan_lines(self.job):
                log.info(line)
            fitted = self.train(replace(self.job, runtime=replace(self.job.runtime, checkpoints=checkpoints)))
            ranks.once(lambda: self.write(fitted))
        return fitted

    def identity(self) -> dict[str, Any]:
        checks, options = self.job.annotations.checks, self.job.options.as_json()
        answered = checks.positions.tobytes() + checks.labels.tobytes() + checks.dropped.tobytes()
        votes = {"votes": self.job.votes_digest} if self.job.examples.votes else {}
        return (
            options
            | votes
            | self.role_digests()
            | {
                "data": self.job.fingerprint,
                "strict": self.job.examples.schema.strict,
                "checks": _digest(answered + checks.said.tobytes()),
            }
        )

    def role_digests(self) -> dict[str, str]:
        """Returns hashes of the columns that steer a fit, but are no part of the data's fingerprint."""
        examples = self.job.examples
        return {
            "weights": _digest(np.asarray(1.0 if examples.weights is None else examples.weights).tobytes()),
            "groups": _digest(self.job.groups.tobytes()),
            "source": _digest(json.dumps({name: each.tolist() for name, each in examples.sources.items()}).encode()),
        }

    def claim(self, held: ExitStack, checkpoints: Checkpoints, resume: bool, overwrite: bool) -> bool:
        """Whether there is work to do."""
        run = self.run
        storage.protect_inputs(run, *self.job.examples.paths, self.test.source if self.test else None, self.checked)
        if self.job.annotations.are_votes:
            protect_others_annotators(run)
        storage.protect_others_files(run)
        held.enter_context(storage.claimed(run))
        if self.refitted and Manifest.read(run).facts.data.added != self.refitted.facts.data.added:
            raise InputError(f"Another refit has just added a batch to {run}; run this command again.")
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
        if len(self.stored_answers().table()) and self.job.answers is None:
            log.info(f"{run / 'checked.csv'} is kept but not used; steadfit refit learns from it.")
        return True

    def stored_answers(self) -> Answers:
        """Read for this job's rows. checked.csv itself keeps the numbers of the old results until they are replaced."""
        earlier, job = self.refitted or earlier_findings(self.run), self.job
        answers = answers_of(self.run, earlier, job.identities, job.examples.labels, is_other_data=True)
        assert job.examples.labels is not None
        answers.spelling, answers.given = job.spelling, job.examples.labels
        return answers

    def is_stored(self) -> bool:
        facts, options = Manifest.read(self.run).facts, json.loads(json.dumps(self.job.options.as_json()))
        stored, answers = (facts.data.fingerprint, facts.data.votes, facts.options), self.job.answers
        return (
            stored == (self.job.fingerprint, self.job.votes_digest, options)
            and facts.data.roles.items() <= self.role_digests().items()
            and (answers is None or self.stored_answers().holds(answers))
        )

    def train(self, job: Job) -> Fitted:
        fitted, old = job.with_given_arrays(fit(job)), self.refitted and self.refitted.facts
        test = replace(old.test, is_old=True) if old and old.test else None
        if self.test is not None:
            source = str(self.test.source.resolve()) if self.test.source else None
            warn_of_mismatch(self.test, fitted.predictor.representation)
            ranks, predictor = job.runtime.ranks, fitted.predictor
            repeated = find_leaks(self.test, job.examples, predictor, ranks, job.features)
            self.leaks = Leaks(self.test, job.examples, repeated)
            log.info("Training plainly, for comparison.")
            baseline, name = fit_plainly(job)
            outputs = OUTPUTS[job.examples.schema.target]
            own = outputs.on_test(job, fitted, self.test, repeated, baseline)
            test = replace(own, plain_model=name, path=source, encoding=self.test_encoding)
        added = [vars(part.file) for part in job.examples.parts[1:]]
        data = replace(fitted.facts.data, encoding=self.encoding, added=added, roles=self.role_digests())
        if self.refitted and old:
            changes = old.data.changes if data.fingerprint == old.data.fingerprint else []
            changes = self.addition.changes(self.refitted, findings_of(fitted)) if self.addition else changes
            data = replace(data, columns=old.data.columns, changes=changes)
        return replace(fitted, facts=replace(fitted.facts, data=data, test=test))

    def write(self, fitted: Fitted) -> None:
        excerpts = excerpts_of(self.job.examples, fitted.audit, self.job.keys, self.leaks)
        report, stored = render(findings_of(fitted), excerpts), self.stored_answers()
        with stored.locked():  # the review page may have gone on meanwhile
            answers = stored.kept_in(None)
            if self.new_answers is not None:
                answers.add(self.new_answers, self.checked)
            is_changed = self.new_answers is not None or stored.is_renumbered
            save_run(self.run, fitted, report, answers if is_changed else None)
            if not self.refitted or answers.checks(self.job.classes).is_same(self.job.annotations.checks):
                (self.run / storage.UNLEARNED).unlink(missing_ok=True)
        storage.clear_checkpoints(self.run)


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:16]
