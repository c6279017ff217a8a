"""What the names of the classes say of each text. It is evidence from outside the labels, which it never sees.

A text is scored by its likeness to each name or description. A ridge regression then learns the likeliest classes,
and its own out-of-fold guesses a few times over, which draws in the texts that resemble those that use the words.
"""

import re
from dataclasses import replace

import numpy as np
import torch
from scipy.special import softmax

from steadfit.data.cells import cell_text, object_array
from steadfit.data.labels import match_labels
from steadfit.data.scores import Scores, Targets
from steadfit.label_model.beliefs import chunks
from steadfit.label_model.rivals import Rival
from steadfit.learners.ridge import KernelRidge
from steadfit.pipeline.job import Job

ROUNDS, FOLDS, LANDMARKS = 4, 5, 1024
SHARPNESS = 8.0  # a lead of 1 in a regression on indicators, in nats


def named_classes(job: Job) -> tuple[Rival, ...]:
    """Returns nothing where there are no texts, or the classes are not called by words."""
    described = job.options.descriptions or {}
    by_class = dict(
        zip(match_labels(object_array(described), job.classes)[0].tolist(), described.values(), strict=True)
    )
    phrases = [by_class.get(at) or as_words(cell_text(name)) for at, name in enumerate(job.classes.tolist())]
    folds = job.folds(FOLDS)
    if (
        not job.examples.of_kind("text")
        or not folds.any()
        or not any(re.search(r"[^\W\d_]{2}", each) for each in phrases)
    ):
        return ()
    scores = _likeness(job, phrases)
    return (job.runtime.ranks.once(lambda: _self_trained(job, scores, folds)),)


def as_words(name: str) -> str:
    """Returns "card arrival" for card_arrival, CardArrival or card-arrival."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_./-]", " ", name).lower().split())


def _likeness(job: Job, phrases: list[str]) -> Scores:
    """Standardised by class, since some names are near to every text."""
    examples, features = job.examples.taken(np.zeros(len(phrases), np.int64)), job.inputs
    inputs = tuple(
        replace(each, values=object_array(phrases)) if each.kind == "text" else each for each in examples.inputs
    )
    encoded = job.plan.representation.transform(replace(examples, inputs=inputs), job.runtime.ranks)
    names = encoded.store.toarray() if encoded.is_sparse else encoded.take(torch.arange(len(phrases))).cpu().numpy()
    names = names - names.mean(0)  # which also takes out the columns that are no text

    def products(rows: np.ndarray) -> np.ndarray:
        stored = features.store[rows] if features.is_sparse else features.take(torch.tensor(rows)).cpu().numpy()
        return np.asarray(stored @ names.T)

    every = np.arange(len(features))
    usual = products(every[:: 1 + len(every) // 10_000])
    parts = [
        Scores.top(
            torch.tensor((products(every[at]) - usual.mean(0)) / (usual.std(0) + 1e-9)),
            torch.tensor(job.labels[at, None]),
        )
        for at in chunks(len(every))
    ]
    return Scores(torch.cat([each.classes for each in parts]), torch.cat([each.logits for each in parts]), len(phrases))


def _self_trained(job: Job, scores: Scores, folds: np.ndarray) -> Rival:
    ridge = KernelRidge(LANDMARKS, job.runtime.seed, bandwidths=(0.0,))
    for _ in range(ROUNDS):
        guesses = scores.classes.gather(1, scores.logits[:, :, 0].argmax(1, keepdim=True))[:, 0].numpy()
        scores = ridge.cross_fit(
            job.inputs, Targets.hard(guesses, scores.num_classes), folds, job.labels[:, None]
        ).scores
    chances = softmax(SHARPNESS * scores.logits[:, :, 0].numpy(), 1)
    return Rival("names", np.arange(len(folds)), scores.classes.numpy(), chances)
