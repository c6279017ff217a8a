"""How the given labels arose, estimated from given labels alone.

    P(given j | x) = Σ_i f_i(x)·T[i, j]        f = softmax(weights·scores + bias)

f and T are fitted together by maximum likelihood. What tells them apart is the rows of which the models are sure:
however high a class's score, its share of the given labels levels off at T[i, i].
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from steadfit.noise.minimise import minimise
from steadfit.noise.shortlist import Shortlist

FIT_ROWS = 20_000
MOST_CLASSES_WITH_PAIRS = 300  # beyond this, T is symmetric
PAIR_SPREAD = 1.5  # prior deviation of log T[i, j] from symmetric noise
SHARPNESS = 0.05
SKILL_THRESHOLD = 3.0  # standard errors


@dataclass(frozen=True)
class NoiseModel:
    weights: Tensor  # M
    bias: Tensor  # K
    transition: Tensor  # K×K
    # The share of labels that say nothing beyond what the inputs do, because the labeller guessed; see `balance`.
    guessed: float = 0.0

    def log_prior(self, shortlist: Shortlist) -> Tensor:
        """log f: what the inputs alone say about each candidate."""
        return (shortlist.scores @ self.weights + self.bias[shortlist.classes]).log_softmax(1)

    def log_joint(self, shortlist: Shortlist) -> Tensor:
        likelihood = self.transition[shortlist.classes, shortlist.labels[:, None]].log()
        return self.log_prior(shortlist) + likelihood.masked_fill(shortlist.labels[:, None] < 0, 0)

    def posterior(self, shortlist: Shortlist) -> Tensor:
        """The probability that each candidate is the true class, given the inputs and the given label."""
        return torch.lerp(self.log_joint(shortlist).softmax(1), self.log_prior(shortlist).exp(), self.guessed)


def fit_noise_model(shortlist: Shortlist, noise_rate: float | None = None) -> NoiseModel:
    """With `noise_rate`, the model is held to that share of wrong labels."""
    labelled = (shortlist.labels >= 0).nonzero()[:, 0]
    rows = shortlist[labelled[torch.randperm(len(labelled), generator=torch.Generator().manual_seed(0))[:FIT_ROWS]]]
    classes, models = rows.num_classes, rows.scores.shape[2]
    spread = rows.scores.std(1, correction=0).mean(0).clamp(min=1e-6)

    start = math.log(2 / models)
    log_weights, bias = torch.full((models,), start), torch.zeros(classes)
    log_odds = torch.tensor(math.log(4))  # of a label being right
    pairs = torch.zeros((classes, classes) if classes <= MOST_CLASSES_WITH_PAIRS else (1, 1))
    # Each pair's data is thin; scaling its parameter evens out the curvature, and L-BFGS needs far fewer steps.
    pair_scale = math.sqrt(len(pairs))

    def log_transition(true: Tensor, given: Tensor) -> Tensor:
        diagonal = log_odds + math.log(classes - 1)
        if len(pairs) == 1:
            return (true == given) * diagonal - torch.logaddexp(diagonal, torch.tensor(math.log(classes - 1)))
        return (
            (diagonal * torch.eye(classes) + pair_scale * pairs)
            .log_softmax(1)
            .flatten()
            .gather(0, (true * classes + given).flatten())
            .view(len(true), -1)
        )

    def objective() -> Tensor:
        logits = (rows.scores * (log_weights.clamp(max=6).exp() / spread)).sum(2) + bias.gather(
            0, rows.classes.flatten()
        ).view_as(rows.classes)
        log_f = logits.log_softmax(1)
        joint = log_f + log_transition(rows.classes, rows.labels[:, None])
        prior = (
            (pair_scale * pairs / PAIR_SPREAD).square().sum()
            + bias.square().sum()
            + ((log_weights - start) / 2).square().sum()
            + (log_odds / 6) ** 2
        )
        loss = prior / 2 / len(rows) - joint.logsumexp(1).mean() - SHARPNESS * (log_f.exp() * log_f).sum(1).mean()
        if noise_rate is not None:
            loss = loss + 100 * (1 - joint.softmax(1)[:, 0].mean() - noise_rate) ** 2
        return loss

    minimise(objective, [log_weights, bias, log_odds, pairs])
    with torch.no_grad():
        every = torch.arange(classes)
        transition = log_transition(every[:, None], every[None, :]).exp()
        return NoiseModel(log_weights.clamp(max=6).exp() / spread, bias.detach(), transition.clamp_(min=1e-12))


def has_skill(shortlist: Shortlist, model: NoiseModel) -> bool:
    """Whether the models agree with the given labels more often than they would with shuffled ones."""
    rows = shortlist[shortlist.labels >= 0]
    prior = model.log_prior(rows).exp()
    label_shares = torch.bincount(rows.labels, minlength=rows.num_classes) / len(rows)
    centred = prior - (rows.per_class(prior) / len(rows))[rows.classes]
    gain = centred[:, 0] - (centred * label_shares[rows.classes]).sum(1)
    chance_variance = (centred.square() * label_shares[rows.classes]).sum(1) - (
        centred * label_shares[rows.classes]
    ).sum(1).square()
    return bool(gain.sum() > SKILL_THRESHOLD * chance_variance.sum().clamp(min=1e-12).sqrt())


def transition_of(shortlist: Shortlist, posterior: Tensor) -> Tensor:
    """T[i, j] = P(given j | true i), counted from the posterior."""
    labelled, classes = shortlist.labels >= 0, shortlist.num_classes
    cells = shortlist.classes[labelled] * classes + shortlist.labels[labelled, None]
    counts = (
        torch.zeros(classes * classes)
        .index_add_(0, cells.flatten(), posterior[labelled].flatten())
        .view(classes, classes)
    )
    counts.diagonal().add_(1e-6)
    return counts.div_(counts.sum(1, keepdim=True))
