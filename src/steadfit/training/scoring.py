"""Passes over many rows without training."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from steadfit.data.batches import Inputs
from steadfit.data.scores import Scores
from steadfit.ranks import Ranks


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    was_training = module.training
    try:
        with torch.no_grad():
            module.eval()
            yield
    finally:
        module.train(was_training)


def chunk_rows(inputs: Inputs) -> int:
    """Few enough rows for their activations to stay in a CPU's cache; on a GPU, enough to keep it busy."""
    if len(inputs.shape) > 1:
        values = 400_000 if inputs.device.type == "cpu" else 10_000_000
        return max(8, min(512, values // math.prod(inputs.shape)))
    return 64 if inputs.holds_tokens else max(64, min(2048, 4_000_000 // inputs.shape[0]))


def scan(inputs: Inputs, rows: Tensor, measure: Callable[[Tensor, Tensor], Tensor], ranks: Ranks) -> Tensor:
    """`measure(x, positions in rows)` for all rows, a chunk at a time, shared out among the ranks.

    Only its results are kept, so reduce inside it: N×K logits may not fit in memory.
    """
    positions = torch.arange(len(rows), device=ranks.device)
    shared = len(rows) >= ranks.size
    chunks = (ranks.share(positions) if shared else positions).split(chunk_rows(inputs))
    with closing(inputs.take_each([rows[chunk] for chunk in chunks])) as taken:
        measured = torch.cat([measure(x, chunk) for x, chunk in zip(taken, chunks, strict=True)])
    return ranks.gathered(measured) if shared else measured


def top_scores(
    inputs: Inputs,
    rows: np.ndarray,
    include: np.ndarray,
    classes: int,
    logits: Callable[[Tensor, Tensor], Tensor],
    ranks: Ranks,
) -> Scores:
    """Of `rows`, from `logits(x, rows)`. `include` is as for `Scores.top`, with a line for every row of the inputs."""
    at, included = torch.tensor(rows, device=ranks.device), torch.tensor(include[rows], device=ranks.device)

    def measure(x: Tensor, positions: Tensor) -> Tensor:
        part = Scores.top(logits(x, at[positions]), included[positions])
        return torch.stack([part.classes.float(), part.logits[:, :, 0]], 2)

    both = scan(inputs.to(ranks.device), at, measure, ranks).cpu()
    return Scores(both[:, :, 0].long(), both[:, :, 1:].contiguous(), classes)
