"""Learning from checked rows what the given labels alone cannot show (after Hendrycks et al., 2018).

A small softmax model over each row's candidates learns P(true class | scores, given label, nearby checks). It starts
from the posterior without checks and is penalised for leaving it, so that a handful of checks changes little. Rows were
put in the queue by their scores and labels, which are the model's inputs, so that choice does not bias it.
"""

import numpy as np
import torch
from torch import Tensor

from steadfit.data.annotations import Checks
from steadfit.data.batches import Inputs
from steadfit.data.scores import Scores
from steadfit.label_model.minimise import minimise
from steadfit.label_model.neighbours import nearby_surprise
from steadfit.label_model.pairs import MOST_CLASSES_WITH_PAIRS

# Prior deviations.
SHARED_SPREAD, CLASS_SPREAD, PAIR_SPREAD = 1.0, 0.5, 0.7
CHUNK = 65_536


def corrected_posterior(
    scores: Scores, labels: Tensor, prior: Tensor, unchecked: Tensor, checks: Checks, features: Inputs | None
) -> Tensor:
    """`prior` is from the inputs alone. Checked rows are certain; their class must be among their candidates."""
    classes, positions = scores.num_classes, torch.tensor(checks.positions)
    checked = scores[positions]
    is_true = checked.classes == torch.tensor(checks.labels)[:, None]
    spread = scores.logits[:CHUNK].std(1, correction=0).mean(0).clamp(min=1e-6)
    nearby = 0 * unchecked if features is None else nearby_surprise(features, scores, unchecked, checks)

    def evidence(at: Tensor) -> tuple[Tensor, Tensor]:
        """The start, and the signals, each scaled so that a weight of about 1 is plausible."""
        rows, start = scores[at], (unchecked[at] + 0.02 / classes).log()
        is_given = (rows.classes == labels[at, None]).float()
        signals = [start / 3, (prior[at] + 0.01).log() / 2, 2 * is_given, 3 * nearby[at]]
        return start, torch.cat([torch.stack(signals, 2), rows.logits / spread / 2], 2)

    def logits(at: Tensor, start: Tensor, signals: Tensor) -> Tensor:
        rows, given = scores[at], labels[at, None]
        total = start + SHARED_SPREAD * signals @ shared + CLASS_SPREAD * per_class[rows.classes]
        if len(pairs):
            total = total + PAIR_SPREAD * pairs[given, rows.classes] * (given >= 0)
        return total

    known = evidence(positions)
    shared, per_class = torch.zeros(known[1].shape[2]), torch.zeros(classes)
    pairs = torch.zeros((classes, classes) if classes <= MOST_CLASSES_WITH_PAIRS else (0, 0))

    def objective() -> Tensor:
        penalty = shared.square().sum() + per_class.square().sum() + pairs.square().sum()
        return (penalty / 2 - logits(positions, *known).log_softmax(1)[is_true].sum()) / len(checked)

    minimise(objective, [shared, per_class, pairs])
    chunks = torch.arange(len(scores)).split(CHUNK)
    posterior = torch.cat([logits(at, *evidence(at)).softmax(1) for at in chunks])
    posterior[positions] = is_true.float()
    return posterior


def sampled_noise_rate(checks: Checks, labels: np.ndarray) -> tuple[float, float, float] | None:
    """The share of wrong labels among the rows drawn at random, and its 95% Wilson interval."""
    from scipy.stats import binomtest

    given = labels[checks.positions]
    is_wrong = (checks.labels != given)[checks.sampled & (given >= 0)]
    if not len(is_wrong):
        return None
    low, high = binomtest(int(is_wrong.sum()), len(is_wrong)).proportion_ci(method="wilson")
    return float(is_wrong.mean()), float(low), float(high)
