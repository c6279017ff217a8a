"""CDR's selection of critical weights, as a step of its own ahead of any optimizer."""

from collections.abc import Iterable

import torch
from torch import Tensor

from steadfit.optim.cdr import ranked
from steadfit.optim.portable import Slot, scores_of


@torch.no_grad()
def select_critical(parameters: Iterable[Tensor], noise_rate: float) -> None:
    """Applies CDR's selection to the gradients, for use with any optimizer. Call it between `backward()` and `step()`.

    With the `noise_rate` τ, it keeps the share 1-τ of the weights that have the highest |weight × gradient|. Their
    gradients are multiplied by 1-τ, and the others' are zeroed. Biases, norm layers and sparse gradients stay as they
    are.

    Unlike in `CDR`, a weight with a score of zero is neither ranked nor masked. Otherwise the embeddings of the words
    that a batch lacks would fill the share τ, and an adapter that starts at zero would never move.
    """
    if not 0 <= noise_rate < 1:
        raise ValueError(f"noise_rate must be at least 0 and below 1, not {noise_rate}.")
    slots = [Slot(w, w.grad) for w in parameters if w.ndim >= 2 and w.grad is not None and not w.grad.is_sparse]
    if not slots or not noise_rate:
        return
    scores = scores_of(slots)
    scored = int(sum(each.count_nonzero().to(scores[0].device) for each in scores))
    _, threshold = ranked(slots, 1 - (1 - noise_rate) * scored / sum(each.numel() for each in scores))
    threshold = float(threshold)
    for slot, score in zip(slots, scores, strict=True):
        slot.grad.mul_(1 - noise_rate).masked_fill_((score > 0) & (score < threshold), 0)
