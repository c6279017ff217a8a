"""Learning from checked rows what the given labels alone cannot show (after Hendrycks et al., 2018).

A small softmax model over each row's candidates learns P(true class | scores, given label, nearby checks). It starts
from the posterior without checks and is penalised for leaving it, so that a handful of checks changes little. Rows were
put in the queue by their scores and labels, which are the model's inputs, so that choice does not bias it.
"""

import torch
from torch import Tensor

from steadfit.audit.checks import Checks
from steadfit.audit.nearby import nearby_surprise
from steadfit.data.batches import Inputs
from steadfit.noise.minimise import minimise
from steadfit.noise.model import MOST_CLASSES_WITH_PAIRS, NoiseModel
from steadfit.noise.shortlist import Shortlist

# Prior deviations.
SHARED_SPREAD, CLASS_SPREAD, PAIR_SPREAD = 1.0, 0.5, 0.7
CHUNK = 65_536


def corrected_posterior(shortlist: Shortlist, model: NoiseModel, checks: Checks, features: Inputs | None) -> Tensor:
    """Checked rows are certain. Their checked class must be among their candidates."""
    unchecked = model.posterior(shortlist)
    if not len(checks):
        return unchecked
    classes, positions = shortlist.num_classes, torch.tensor(checks.positions)
    checked = shortlist[positions]
    is_true = checked.classes == torch.tensor(checks.labels)[:, None]
    spread = shortlist.scores[:CHUNK].std(1, correction=0).mean(0).clamp(min=1e-6)
    nearby = 0 * unchecked if features is None else nearby_surprise(features, shortlist, unchecked, checks)

    def evidence(at: Tensor) -> tuple[Tensor, Tensor]:
        """The start, and the signals, each scaled so that a weight of about 1 is plausible."""
        rows, start = shortlist[at], (unchecked[at] + 0.02 / classes).log()
        is_given = (rows.classes == rows.labels[:, None]).float()
        signals = [start / 3, (model.log_prior(rows).exp() + 0.01).log() / 2, 2 * is_given, 3 * nearby[at]]
        return start, torch.cat([torch.stack(signals, 2), rows.scores / spread / 2], 2)

    def logits(rows: Shortlist, start: Tensor, signals: Tensor) -> Tensor:
        total = start + SHARED_SPREAD * signals @ shared + CLASS_SPREAD * per_class[rows.classes]
        if len(pairs):
            total = total + PAIR_SPREAD * pairs[rows.labels[:, None], rows.classes] * (rows.labels[:, None] >= 0)
        return total

    known = evidence(positions)
    shared, per_class = torch.zeros(known[1].shape[2]), torch.zeros(classes)
    pairs = torch.zeros((classes, classes) if classes <= MOST_CLASSES_WITH_PAIRS else (0, 0))

    def objective() -> Tensor:
        penalty = shared.square().sum() + per_class.square().sum() + pairs.square().sum()
        return (penalty / 2 - logits(checked, *known).log_softmax(1)[is_true].sum()) / len(checked)

    minimise(objective, [shared, per_class, pairs])
    chunks = torch.arange(len(shortlist)).split(CHUNK)
    posterior = torch.cat([logits(shortlist[at], *evidence(at)).softmax(1) for at in chunks])
    posterior[positions] = is_true.float()
    return posterior
