"""Li, Xia, Ge and Liu, "Selective-supervised contrastive learning with noisy labels", CVPR 2022."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from steadfit.label_model.anchors import ranks_in_class
from steadfit.methods.common import mixed, mixup_draw, row_losses, warming_up, weighted_mean
from steadfit.methods.registry import register
from steadfit.nn.losses import at
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method

PROJECTION = 128
SIMILARITIES_AT_ONCE = 1 << 22


def contrastive_loss(similarities: Tensor, positives: Tensor, temperature: float) -> Tensor:
    """For each anchor, the mean of -log softmax(similarities/t) over its positives, whose weights may be fractions."""
    log_shares = (similarities / temperature).log_softmax(1)
    return -(log_shares * positives).sum(1) / positives.sum(1).clamp(min=1e-12)


def neighbour_votes(
    features: Tensor, labels: Tensor, rows: Tensor, voters: Tensor, votes: Tensor, count: int, classes: int
) -> tuple[Tensor, Tensor]:
    """For each of `rows`: the commonest of its nearest other voters' votes, and the share cast for its label."""
    voter_features, winners, support = features[voters].T, [], []
    for index in rows.split(max(1, SIMILARITIES_AT_ONCE // len(voters))):
        similarities = (features[index] @ voter_features).masked_fill_(index[:, None] == voters, -math.inf)
        cast = votes[similarities.topk(count, sorted=False).indices]
        tally = cast.new_zeros(len(index), classes).scatter_add_(1, cast, torch.ones_like(cast))
        winners.append(tally.argmax(1))
        support.append(at(tally, labels[index]) / count)
    return torch.cat(winners), torch.cat(support)


def confident_rows(agrees: Tensor, support: Tensor, labels: Tensor, classes: int, quantile: float) -> Tensor:
    """A mask of each class's best supported rows. All keep one share: a quantile of the shares that agree."""
    counts = torch.bincount(labels, minlength=classes)
    share = (torch.bincount(labels[agrees], minlength=classes) / counts)[counts > 0].quantile(quantile)
    return ranks_in_class(support, labels, classes) < (share * counts).round().clamp(min=1)[labels]


@register("sel-cl")
class SelectiveContrastive(Method):
    """Trusts the labels that a row's neighbours support, and pulls the features of trusted pairs together."""

    warmup: float = setting(0.1, "share of the run with every label and no pairs", high=1)
    voters: int | None = setting(
        None, "rows searched for neighbours; by default 400 a class, from 4,000 to 50,000", low=2
    )
    neighbours: int | None = setting(None, "by default a fifth of a typical class's voters, and at most 250", low=1)
    confident_quantile: float = setting(0.5, "α, which sets how many rows are trusted", high=1)
    pair_quantile: float = setting(0.25, "β; other pairs must be more similar than this share of trusted ones", high=1)
    temperature: float = setting(0.1, "of the contrastive loss", low=1e-3)
    queue: int = setting(512, "stored rows that join each batch's contrast")
    mixup: float = setting(1.0, "concentration of the Beta distribution; 0 turns mixup off")
    similarity_weight: float = setting(0.01, "weight of the loss on whether two predictions agree")

    def setup(self) -> None:
        run = self.run
        self.projection = run.attach("projection", nn.Linear(run.feature_width(), PROJECTION))
        self.features = run.rows("features", PROJECTION)
        self.confident = run.rows("confident", dtype=torch.bool)
        self.threshold = run.buffer("threshold", torch.ones(()))

    def embedded(self, features: Tensor) -> Tensor:
        return F.normalize(self.projection(features))

    def begin_epoch(self) -> None:
        run, labels, classes = self.run, self.run.labels, self.num_classes
        if warming_up(run, self.warmup):
            return
        self.features[run.every_row] = features = run.scan(lambda x, _: self.embedded(run.networks[0].outputs(x)[0]))
        shuffled = torch.rand_like(features[:, 0]).argsort()
        voters = shuffled[: self.voters or min(max(400 * classes, 4000), 50_000)]
        sizes = torch.bincount(labels[voters])
        count = min(self.neighbours or min(max(int(sizes[sizes > 0].median()) // 5, 3), 250), len(voters) - 1)

        pseudo_labels, _ = neighbour_votes(features, labels, voters, voters, labels[voters], count, classes)
        winners, support = neighbour_votes(features, labels, shuffled, voters, pseudo_labels, count, classes)
        # In shuffled order, so that ties favour no part of the data.
        confident = confident_rows(
            winners == labels[shuffled], support, labels[shuffled], classes, self.confident_quantile
        )
        self.confident[shuffled] = confident

        # Rows next to each other in a shuffled class are a fair sample of its pairs.
        chain = shuffled[confident][: 1 << 16]
        chain = chain[labels[chain].argsort(stable=True)]
        pairs = (features[chain[1:]] * features[chain[:-1]]).sum(1)[labels[chain].diff() == 0]
        self.threshold.fill_(pairs.quantile(self.pair_quantile) if len(pairs) else 1.0)

    def positive_pairs(self, index: Tensor, others: Tensor) -> Tensor:
        same_row = index[:, None] == others
        if warming_up(self.run, self.warmup):
            return same_row
        trusted = self.confident[index][:, None] & self.confident[others]
        similar = self.features[index] @ self.features[others].T >= self.threshold
        return same_row | ((self.run.labels[index][:, None] == self.run.labels[others]) & (trusted | similar))

    def contrast(self, batch: Batch) -> Tensor:
        run, index = self.run, batch.index.repeat(2)
        partners, weight = mixup_draw(index, self.mixup)
        views = torch.cat([batch.view(strong=True), batch.view(strong=True)])
        anchors = self.embedded(run.networks[0].mixed_outputs(views, partners, weight)[0])
        queued = torch.randint_like(index.new_empty(0 if warming_up(run, self.warmup) else self.queue), run.num_rows)
        similarities = anchors @ torch.cat([anchors, self.features[queued]]).T
        positives = F.normalize(self.positive_pairs(index, torch.cat([index, queued])).float(), p=1)
        # A mixed anchor has the positives of both its rows, but is not compared with itself.
        positives = mixed(positives, partners, weight).fill_diagonal_(0)
        return contrastive_loss(similarities.fill_diagonal_(-1e4), positives, self.temperature)

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        losses, contrast = row_losses(logits, batch.labels), self.contrast(batch)
        if warming_up(self.run, self.warmup):
            return {"labels": losses, "contrast": contrast}
        p = logits.softmax(1)
        agreement = (p @ p.T).clamp(1e-6, 1 - 1e-6)
        return {
            "labels": weighted_mean(losses, self.confident[batch.index]),
            "contrast": contrast,
            "similarity": self.similarity_weight
            * F.binary_cross_entropy(agreement, self.positive_pairs(batch.index, batch.index).float()),
        }
