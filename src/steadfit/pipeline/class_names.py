"""What the names of the classes say of each text. It is evidence from outside the labels.

A text is scored by its likeness to each name or description. A ridge regression then learns those guesses, and its own
a few times over, which draws in the texts that resemble those that use the words. A second account takes in the labels
too, each as far as it goes with one name, for a rule may be precise on some labels and useless on others.
"""

import re
from dataclasses import replace

import numpy as np
import torch
from scipy.special import softmax

from steadfit.data.cells import cell_text, object_array
from steadfit.data.labels import match_labels
from steadfit.data.scores import Scores
from steadfit.features.embedding import Embedding
from steadfit.label_model import priors
from steadfit.label_model.beliefs import chunks, normalised
from steadfit.label_model.rivals import Rival
from steadfit.pipeline.job import Job

ROUNDS = 4
PENALTY = 0.005  # for each row; so large that the regression follows topics, and not single guesses


def named_classes(job: Job) -> tuple[Rival, ...]:
    """Returns nothing where there are no texts, or the classes are not called by words."""
    described = job.options.descriptions or {}
    by_class = dict(zip(match_labels(object_array(described), job.classes)[0], described.values(), strict=True))
    phrases = [by_class.get(at) or as_words(cell_text(name)) for at, name in enumerate(job.classes.tolist())]
    if not job.examples.of_kind("text") or not any(re.search(r"[^\W\d_]{2}", each) for each in phrases):
        return ()
    names = _features_of(job, phrases)

    def rival() -> Rival:
        embedding = Embedding(job.inputs)
        return self_trained(embedding, np.asarray(job.inputs.matrix(embedding.sample) @ names.T), job.labels)

    return (job.runtime.ranks.once(rival),)


def as_words(name: str) -> str:
    """Returns "card arrival" for card_arrival, CardArrival or card-arrival."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_./-]", " ", name).lower().split())


def _features_of(job: Job, phrases: list[str]) -> np.ndarray:
    """Returns those of rows that differ in their texts alone. Centring them takes out the other columns."""
    rows, texts = job.examples.taken(np.zeros(len(phrases), np.int64)), object_array(phrases)
    inputs = tuple(replace(each, values=texts) if each.kind == "text" else each for each in rows.inputs)
    encoded = job.plan.representation.transform(replace(rows, inputs=inputs), job.runtime.ranks)
    names = encoded.store.toarray() if encoded.is_sparse else encoded.matrix(np.arange(len(phrases)))
    return names - names.mean(0)


def self_trained(embedding: Embedding, scores: np.ndarray, labels: np.ndarray) -> Rival:
    """`scores` are of the embedding's sample."""
    sample, (alone, together) = embedding.sample, priors.NAME_SHARPNESS
    for _ in range(ROUNDS):
        slopes, _, scores = embedding.regressed(
            sample, softmax(alone * _standardised(scores), 1), PENALTY * len(sample)
        )
    by_names = alone * slopes / (scores.std(0) + 1e-9)
    for _ in range(ROUNDS // 2):
        chances = softmax(together * _standardised(scores), 1)
        chances = normalised(chances * _label_chances(chances, labels[sample])[labels[sample]])
        slopes, _, scores = embedding.regressed(sample, chances, PENALTY / 2 * len(sample))
    by_both = together * slopes / (scores.std(0) + 1e-9)
    said = np.log(_label_chances(softmax(together * _standardised(scores), 1), labels[sample]))

    parts = []
    for rows in chunks(len(labels)):
        top = Scores.top(torch.tensor(embedding.components[rows] @ by_names), torch.tensor(labels[rows, None]))
        combined = np.take_along_axis(embedding.components[rows] @ by_both + said[labels[rows]], top.classes.numpy(), 1)
        parts.append((top.classes.numpy(), softmax(top.logits[:, :, 0].numpy(), 1), softmax(combined, 1)))
    classes, probabilities, combined = map(np.concatenate, zip(*parts, strict=True))
    return Rival("names", np.arange(len(labels)), classes, probabilities, combined)


def _standardised(scores: np.ndarray) -> np.ndarray:
    """By class, since some names are near to every text."""
    return (scores - scores.mean(0)) / (scores.std(0) + 1e-9)


def _label_chances(chances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns P(label | class) by label, with a last line for no label. A label that all classes get says nothing."""
    counts = np.ones((chances.shape[1] + 1, chances.shape[1]), np.float32)
    np.add.at(counts, labels, chances)
    return counts / counts.sum(0)
