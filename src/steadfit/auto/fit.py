"""From a prepared job to a classifier and an audit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steadfit.audit.checks import Checks
from steadfit.audit.findings import Audit, audit
from steadfit.auto.job import Job
from steadfit.auto.options import Options
from steadfit.auto.outcome import Outcome
from steadfit.auto.predictor import Predictor
from steadfit.auto.single import recipe_for, train_single
from steadfit.auto.stack import train_stack
from steadfit.models.catalogue import HEADS
from steadfit.progress import log
from steadfit.training.engine import Observer
from steadfit.training.seeds import own_randomness

HIGHEST_RATE = 0.9  # that a method is told


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    audit: Audit
    history: pd.DataFrame
    # What run.json says of the fit: method, model, noise_rate, reasons, settings, options, and `data` with its path,
    # fingerprint, rows and skipped rows. With a test set, also `test`, with accuracy and plain_accuracy.
    facts: dict[str, Any]


def fit(job: Job, observer: Observer | None = None) -> Fitted:
    options, examples = job.options, job.examples
    with own_randomness(job.site.ranks.device):
        outcome = train_stack(job) if job.is_cross_validated else _train_named(job, observer)
    found = audit(examples, job.classes, outcome.shortlist, outcome.posterior, outcome.informed, job.checks)
    facts = {
        "method": options.method,
        "model": outcome.name,
        "noise_rate": options.noise_rate if options.noise_rate is not None else found.noise_rate,
        "reasons": [*job.plan.reasons, method_reason(job)],
        "settings": vars(options.general) | outcome.settings,
        "options": options.as_json(),
        "data": {
            "path": examples.source and str(examples.source.resolve()),
            "fingerprint": job.fingerprint,
            "rows": len(examples),
            "skipped": [vars(skipped) for skipped in examples.skipped],
        },
    }
    predictor = Predictor(job.classes, examples.schema, job.plan.representation, outcome.architectures, outcome.model)
    history = pd.DataFrame(outcome.history).drop(columns="stage_index", errors="ignore")
    return Fitted(predictor, found, history, facts)


def method_reason(job: Job) -> str:
    if job.is_cross_validated:
        return (
            "Method: cross-validated heads, since the features are fixed; each is trained on the probable true "
            "labels, and weighted by how well it explains the given ones."
        )
    recipe = recipe_for(job)
    length = f"{recipe.epochs} epochs of {recipe.optimizer}"
    if job.options.method == "auto":
        return f"Method: {length} on the probable true labels, which are re-estimated as the network learns."
    return f"Method: {job.options.method}, {length}."


def _plain_jobs(job: Job) -> list[Job]:
    """Cross-entropy on the same inputs and the given labels. Where `auto` chooses among models, so may the baseline."""
    method_settings = job.options.method_class.__dataclass_fields__  # type: ignore[attr-defined]
    settings = {name: value for name, value in job.options.settings.items() if name not in method_settings}
    optimizer = None if job.options.optimizer == "cdr" else job.options.optimizer
    options = replace(job.options, method="ce", optimizer=optimizer, settings=settings)
    chooses = job.is_cross_validated and not job.plan.is_sparse(job.examples)
    return [
        job.variant(
            options=options,
            plan=replace(job.plan, model=model),
            site=replace(job.site, checkpoints=job.site.checkpoints and job.site.checkpoints.within(f"plain-{model}")),
            checks=Checks(),
        )
        for model in (HEADS if chooses else [job.plan.model])
    ]


def fit_plainly(job: Job) -> Fitted:
    """The plain training that does best on its validation labels."""
    return max(map(fit, _plain_jobs(job)), key=lambda fitted: max(fitted.history.get("validation_accuracy", [0.0])))


def _train_named(job: Job, observer: Observer | None) -> Outcome:
    noise_rate = _noise_rate_for_method(job)
    if not len(job.checks):
        outcome = train_single(job, noise_rate, job.labels, "training", observer)
    else:
        # The first training must not see the checks, so that they can show where it goes wrong.
        first = train_single(job, noise_rate, job.labels, "audit")
        likeliest = first.shortlist.classes.gather(1, first.posterior.argmax(1, keepdim=True))[:, 0].numpy()
        labels = np.where(job.fixed_labels >= 0, likeliest, -1)
        still_wrong = float(1 - first.posterior.max(1).values.numpy()[labels >= 0].mean())
        second = train_single(job, min(still_wrong, HIGHEST_RATE), labels, "training", observer)
        outcome = replace(second, shortlist=first.shortlist, posterior=first.posterior, informed=first.informed)
    return replace(outcome, settings=outcome.settings | ({"noise_rate": noise_rate} if _needs_noise_rate(job) else {}))


def _needs_noise_rate(job: Job) -> bool:
    return job.options.method_class.needs_noise_rate or recipe_for(job).optimizer == "cdr"


def _noise_rate_for_method(job: Job) -> float:
    """The user's rate, or else the estimate of a quick fit with `auto`."""
    if job.options.noise_rate is not None or not _needs_noise_rate(job):
        return job.options.noise_rate or 0.0
    general = {name: value for name, value in job.options.settings.items() if name in ("equal_classes", "augment")}
    options = Options(model=job.options.model, effort="quick", pretrained=job.options.pretrained, settings=general)
    pilot = job.variant(
        options=options, plan=replace(job.plan, model="convnet") if "resnet" in job.plan.model else job.plan
    )
    outcome = train_stack(pilot) if job.plan.has_features else train_single(pilot, 0.0, job.labels, "estimating")
    rate = float(1 - outcome.posterior.numpy()[job.labels >= 0, 0].mean()) if outcome.informed else 0.0
    log.info(f"No noise rate was given; the method uses the estimate {rate:.1%}.")
    return min(rate, HIGHEST_RATE)
