"""A fit with all that the answers have taught since, made without training."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from steadfit.audit.summary import Audit
from steadfit.data.weights import class_weights
from steadfit.features.blocks import Features
from steadfit.learners.estimator import OwnEstimator
from steadfit.models.corrected import uncorrected
from steadfit.pipeline.outcome import Fitted
from steadfit.report.excerpts import excerpts_of
from steadfit.report.page import render
from steadfit.review.loop import Loop, ReviewState
from steadfit.run.folder import findings_of, load_run, save_run


def learned(first: Fitted, loop: Loop, state: ReviewState, own: OwnEstimator | None = None) -> Fitted:
    audit, facts, asked = state.audit, first.facts, first.facts.options.get("class_weight")
    if own:
        target, earlier = loop.target.with_checks(state.checks), uncorrected(first.predictor.model)
        predictor = replace(first.predictor, model=target.own_model(own, state.inference, audit.table, earlier))
    elif embedding := loop.embedding:
        rows, predictor = embedding.sample, replace(first.predictor, model=uncorrected(first.predictor.model))
        if correction := loop.target.correction(state.checked, embedding, loop.weights):
            hidden = not isinstance(predictor.representation, Features)
            favour = _favour(loop, state, correction.trust, asked) if asked else 0.0
            predictor = replace(
                predictor, model=correction.applied(uncorrected(predictor.model), embedding, hidden, favour)
            )
            audit = _with_agreement(loop, state, rows, correction.logits)
    else:
        predictor = first.predictor
    noise_rate, noise_range = audit.rate_and_range(facts.options["noise_rate"])
    facts = replace(facts, noise_rate=noise_rate, noise_range=noise_range)
    if facts.test and predictor.model is not first.predictor.model:
        facts = replace(facts, test=replace(facts.test, is_old=True))
    return replace(first, predictor=predictor, audit=audit, facts=facts)


def save_learned(run: Path, loop: Loop, state: ReviewState) -> None:
    """Into a folder that the caller has claimed."""
    fitted = learned(load_run(run), loop, state)
    save_run(run, fitted, render(findings_of(fitted), excerpts_of(loop.examples, fitted.audit, loop.keys)))


def _favour(loop: Loop, state: ReviewState, trust: float, class_weight: Any) -> np.ndarray:
    """The log of the class weights, less those that the first model holds already."""
    beliefs = state.checked.beliefs
    counts = np.bincount(
        beliefs.classes.ravel(), (beliefs.predicted * loop.weights[:, None]).ravel(), len(loop.classes)
    )
    old, new = (class_weights(class_weight, loop.classes, each) for each in (counts, state.inference.posterior.counts))
    return np.log(new.clip(1e-12)) - trust * np.log(old.clip(1e-12))


def _with_agreement(loop: Loop, state: ReviewState, rows: np.ndarray, logits: np.ndarray | None) -> Audit:
    """The report's figure, for a model that has these logits for these rows."""
    if logits is None or state.audit.agreement is None or not loop.knows_accuracy:
        return replace(state.audit, agreement=None)
    checked, is_labelled = state.checked, loop.given[rows] >= 0
    agreement = (checked.beliefs.classes[rows, logits.argmax(1)] == loop.given[rows])[is_labelled].mean()
    return replace(state.audit, agreement=float(agreement))
