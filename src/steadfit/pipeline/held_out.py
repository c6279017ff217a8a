"""Auditing data that the judging model was not trained on."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from steadfit.audit.finding import Evidence
from steadfit.audit.influence import Predict
from steadfit.audit.leaks import leaks_of
from steadfit.audit.likeness import likeness_of
from steadfit.audit.summary import Audit, audit
from steadfit.data.annotations import Annotations
from steadfit.data.batches import Inputs
from steadfit.data.examples import Examples
from steadfit.data.folds import copies_of
from steadfit.data.keys import row_keys
from steadfit.data.labels import encode_labels, match_labels
from steadfit.data.scores import Scores
from steadfit.errors import DataWarning, InputError, warn
from steadfit.features.blocks import Features
from steadfit.io.probabilities import read_probabilities
from steadfit.io.spellings import spelling_of
from steadfit.pipeline.outcome import TestFacts
from steadfit.pipeline.outputs import OUTPUTS
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks
from steadfit.targets import TARGETS, Assumptions
from steadfit.targets.values import ValueTarget
from steadfit.wording import listed

MOST_ENCODED_AGAIN = 500  # training rows
IN_SAMPLE_AGREEMENT, FEWEST_IN_SAMPLE = 0.995, 100  # with the labels; rows


def audit_by_model(examples: Examples, predictor: Predictor, ranks: Ranks, training: Examples | None = None) -> Audit:
    """With the `training` rows, it also says which of them the examples repeat."""
    features = _features(examples, predictor, ranks)
    leaks = None if training is None else find_leaks(examples, training, predictor, ranks)
    if not predictor.schema.has_classes:
        outputs = OUTPUTS[predictor.schema.target].of(predictor, examples, ranks)
        return audit_by_outputs(examples, predictor.classes, outputs, features, leaks)
    labels = _known_labels(examples, predictor.classes)
    scores = predictor.log_probabilities(examples, labels, ranks)
    return _audit(
        examples, predictor.classes, labels, scores, features, leaks, partial(predictor.probabilities, ranks=ranks)
    )


def audit_by_outputs(
    examples: Examples, classes: np.ndarray, outputs: np.ndarray, features: Inputs | None, leaks: np.ndarray | None
) -> Audit:
    """Of tags or numbers, by what a model gives for them."""
    assert examples.labels is not None
    if pd.isna(examples.labels).all():
        raise InputError(f"{examples.source or 'The data'} has no labels to audit; fill some in.")
    if unseen := spelling_of(examples.schema, classes).unknown(examples.labels)[0]:
        warn(f"Training never saw {listed(unseen)}; such a tag is not judged, and no suggestion has it.")
    kind = TARGETS[examples.schema.target]
    assert issubclass(kind, ValueTarget)
    annotations = kind.annotated(examples, classes)
    likeness = likeness_of(examples, row_keys(examples), annotations.given, features)
    target = kind(annotations, copies=copies_of(likeness.originals, annotations.given), classes=classes)
    return audit(Evidence(examples, target, target.infer(target.scores_of(outputs)), features, likeness, leaks))


def find_leaks(
    examples: Examples, training: Examples, predictor: Predictor, ranks: Ranks, known: Inputs | None = None
) -> np.ndarray:
    """The training row that each example repeats, or -1. `known` are the training rows' features, if at hand."""
    assert training.labels is not None
    if known is None and ranks.once(lambda: _is_cheap_to_transform(training, predictor, ranks)):
        known = _features(training, predictor, ranks)
    own = None if known is None else _features(examples, predictor, ranks)
    features = None if known is None or own is None else [known, own]
    labels = spelling_of(predictor.schema, predictor.classes).numbered(pd.Series(training.labels))
    return ranks.once(lambda: leaks_of(examples, training, labels, features))


def measured(predictor: Predictor, examples: Examples, ranks: Ranks, found: Audit) -> TestFacts:
    """The accuracy on audited examples, with and without their leaks."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # the audit gave them
        outputs, leaks = OUTPUTS[predictor.schema.target], found.table["leak_of"].to_numpy(np.int64, na_value=-1)
        return outputs.facts(outputs.evaluate(predictor, examples, ranks, leaks))


def _features(examples: Examples, predictor: Predictor, ranks: Ranks) -> Inputs | None:
    if not isinstance(predictor.representation, Features):
        return None
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # predicting gives them
        return predictor.representation.transform(examples, ranks)


def _is_cheap_to_transform(examples: Examples, predictor: Predictor, ranks: Ranks) -> bool:
    """On another machine the cache lacks the training rows, and encoding them would take as long as the fit."""
    blocks = predictor.representation.blocks if isinstance(predictor.representation, Features) else []
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        encodings = [block.encoding(examples, ranks.device) for block in blocks]
    return all(len(encoding.uncached()) <= MOST_ENCODED_AGAIN for encoding in encodings if encoding)


def audit_by_file(examples: Examples, path: Path, encoding: str | None = None) -> tuple[np.ndarray, Audit]:
    """With the classes, followed by any that only the file of probabilities names."""
    assert examples.labels is not None
    classes, chunks = read_probabilities(path, examples, encode_labels(examples.labels)[0], encoding)
    return classes, audit_by_probabilities(examples, classes, chunks)


def audit_by_probabilities(
    examples: Examples, classes: np.ndarray, chunks: Iterable[np.ndarray], leaks: np.ndarray | None = None
) -> Audit:
    """`chunks` hold the examples' probabilities of the classes, some rows at a time."""
    labels, parts, start = _known_labels(examples, classes), [], 0
    for chunk in chunks:
        logits = torch.tensor(chunk).float().add(1e-4 / len(classes)).log()
        parts.append(Scores.top(logits, torch.tensor(labels[start : (start := start + len(chunk))])[:, None]))
    candidates, logits = torch.cat([part.classes for part in parts]), torch.cat([part.logits for part in parts])
    found = _audit(examples, classes, labels, Scores(candidates, logits, len(classes)), leaks=leaks)
    if (found.agreement or 0) < IN_SAMPLE_AGREEMENT or (labels >= 0).sum() < FEWEST_IN_SAMPLE:
        return found
    warn(
        f"The probabilities agree with {found.agreement:.1%} of the labels, so they look in-sample: a model repeats "
        "the labels that it was trained on, wrong ones too. If so, use out-of-fold ones, as from cross_val_predict."
    )
    return replace(found, model_range=(0.0, 1.0))


def _audit(
    examples: Examples,
    classes: np.ndarray,
    labels: np.ndarray,
    scores: Scores,
    features: Inputs | None = None,
    leaks: np.ndarray | None = None,
    predict: Predict | None = None,
) -> Audit:
    annotations = Annotations.single(labels, len(classes))
    likeness = likeness_of(examples, row_keys(examples), labels, features)
    copies = copies_of(likeness.originals, labels)
    target = TARGETS["class"](annotations, Assumptions(scores_are_probabilities=True), copies, classes=classes)
    found = audit(Evidence(examples, target, target.infer(scores), features, likeness, leaks, predict=predict))
    found.table["given"] = found.table["given"].where(labels >= 0, examples.labels)
    return found


def _known_labels(examples: Examples, classes: np.ndarray) -> np.ndarray:
    """By number, with -1 for those that the model cannot judge."""
    assert examples.labels is not None
    labels, unseen = match_labels(examples.labels, classes)
    labels[labels >= len(classes)] = -1
    if (labels < 0).all():
        place, flag = (examples.source, "--label") if examples.source else ("the data", "y")
        raise InputError(f"No label in {place} is one of the model's ({listed(classes)}); check {flag}.")
    if unseen:
        warn(f"Training never saw {listed(unseen)}; rows with such a label get a suggestion, but are not judged.")
    return labels
