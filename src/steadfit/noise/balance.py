"""What skewed label counts reveal about systematic mistakes.

Labellers who lean towards one class on doubtful rows leave no trace in the likelihood: a model learns their lean as
if it were the truth. They do leave one in the label counts, if the classes were collected in equal numbers. That is
not assumed but weighed: nearly equal counts over many classes are strong evidence for it, unequal counts rule it out.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.distributions import Dirichlet

from steadfit.noise.model import NoiseModel
from steadfit.noise.shortlist import Shortlist

# Dirichlet concentrations of the label shares: equal classes seen through leaning labellers, and classes as they come.
DESIGNED, NATURAL = 15.0, 1.5
PRIOR_ODDS = 0.4
# Mistakes in opposite directions cancel in the counts, so the skew shows only a part of them.
MISTAKES_PER_SKEW = 2.5
MOST_GUESSED = 0.85


def chance_of_equal_classes(counts: Tensor) -> float:
    shares = (counts.double() + 0.5) / (counts + 0.5).sum()
    designed, natural = (
        Dirichlet(torch.full_like(shares, c), validate_args=False).log_prob(shares) for c in (DESIGNED, NATURAL)
    )
    return float(torch.sigmoid(designed - natural + torch.tensor(PRIOR_ODDS).log()))


def rebalanced(model: NoiseModel, shortlist: Shortlist, equal_classes: float | None = None) -> NoiseModel:
    """Move the true classes' shares towards equal, as far as `equal_classes` (by default, its estimated chance)."""
    rows = shortlist[shortlist.labels >= 0]
    counts, classes = torch.bincount(rows.labels, minlength=rows.num_classes), rows.num_classes
    weight = chance_of_equal_classes(counts) if equal_classes is None else equal_classes
    if weight < 0.01:
        return model

    def shares() -> Tensor:
        return rows.per_class(model.log_prior(rows).exp()).clamp(min=1e-6) / len(rows)

    unexplained = shares()
    target = torch.lerp(unexplained, torch.full_like(unexplained, 1 / classes), weight)
    # Only skew beyond what sampling gives, and that T has not already accounted for, counts as evidence.
    sampling = ((classes - 1) / (2 * torch.pi * len(rows))) ** 0.5
    skew = min(float((s - 1 / classes).abs().sum()) / 2 for s in (unexplained, counts / len(rows)))
    hidden = MISTAKES_PER_SKEW * weight * max(skew - 2 * sampling, 0.0)
    # Well-separated classes cannot be moved by a lean, and a bounded shift leaves them where they are.
    start = model.bias
    for _ in range(30):
        model = replace(model, bias=start + (model.bias - start + (target / shares()).log()).clamp(-1.5, 1.5))
    doubt = float(1 - model.log_prior(rows).exp().square().sum(1).mean())
    return replace(model, guessed=min(MOST_GUESSED, hidden / max(doubt, 1e-6)))
