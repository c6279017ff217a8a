"""The rows of one step."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from torch import Tensor

from steadfit.data.augment import cut_out

if TYPE_CHECKING:
    from steadfit.training.context import Context


class Batch:
    """`labels` are the given classes, `index` says which training rows these are, `progress` runs from 0 to 1."""

    def __init__(self, run: "Context", index: Tensor, stored: Tensor, companions: Sequence["Batch"] = ()) -> None:
        self._run, self._stored = run, stored
        self.index = index
        self.labels = run.labels.index_select(0, index)
        self.progress = run.progress
        self.companions = companions  # one for each further stream; empty if its stream is
        self.first_logits: Tensor | None = None  # of the first network, for an observer

    def __len__(self) -> int:
        return self.index.shape[0]

    @cached_property
    def rows(self) -> Tensor:
        """Positions in the data, where `index` counts training rows only."""
        return self._run.train_rows.index_select(0, self.index)

    @cached_property
    def inputs(self) -> Tensor:
        """The usual view. An image is mirrored in every other epoch, since random flips would repeat themselves."""
        run = self._run
        mirrored = (self.index + run.epoch) % 2 == 1 if run.augment == "shift-flip" else None
        view = run.inputs.view(self._stored, run.augment, mirrored=mirrored)
        return cut_out(view) if run.cutout else view

    def view(self, strong: bool = False) -> Tensor:
        """Another random view of the same rows."""
        view = self._run.inputs.view(self._stored, self._run.augment, strong)
        return cut_out(view) if self._run.cutout and not strong else view  # a strong view has a patch already

    def logits(self, network: int = 0) -> Tensor:
        """On the usual view."""
        logits = self._run.networks[network](self.inputs)
        if network == 0:
            self.first_logits = logits
        return logits
