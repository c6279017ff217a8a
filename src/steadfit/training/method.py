"""The Method contract. A method says how it differs from plain training, and nothing else.

For each stage the engine calls `begin_stage`, and for each of its epochs `begin_epoch`, `streams`, `step` for every
batch, and `end_epoch`. Whatever a method keeps from one call to the next it declares in `setup`, so that the engine can
save it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast, dataclass_transform

import torch.nn.functional as F
from torch import Tensor

from steadfit.training.recipe import Recipe, Schedule
from steadfit.training.rows import RowState

if TYPE_CHECKING:
    from steadfit.training.batch import Batch
    from steadfit.training.context import Context

# One loss, or named terms that are added up and logged apart. Each is a scalar, or one value for each row.
Loss = Tensor | Mapping[str, Tensor]


@dataclass(frozen=True)
class Stage:
    """A stretch of training with a new optimizer and a schedule of its own. The last stage supplies the model."""

    name: str
    epochs: int
    start: Literal["last", "best", "fresh"] = "last"  # the weights to start from; best is the chosen epoch so far
    renew: int = 0  # reinitialise this many of each network's last parts; the head is one
    freeze: bool = False  # and train those alone
    keep_best: bool = False  # the epoch chosen so far competes with this stage's
    lr_scale: float = 1.0
    adam_lr: float | None = None  # use Adam at this rate instead of the recipe's optimizer
    schedule: Schedule | None = None
    batch_size: int | None = None


@dataclass_transform(kw_only_default=True)
class Method:
    """The base class of training methods. By itself it is plain training with cross-entropy.

    Subclass it and override `loss`. Each annotated attribute with a default becomes a setting of your method.
    """

    name: ClassVar[str]
    networks: ClassVar[int] = 1  # the model is the mean of their logits
    needs_noise_rate: ClassVar[bool] = False
    # True: return the first epoch with the best validation accuracy. False, for methods that do not memorise: return
    # the last epoch that is within a standard error of the best.
    stops_early: ClassVar[bool] = False
    recipe: ClassVar[Mapping[str, Any]] = {}  # changes to the model's recipe
    unrepeated_streams: ClassVar[tuple[int, ...]] = ()  # if one of these is short, its batches are smaller
    selects_weights: ClassVar[bool] = False  # whatever the optimizer, only CDR's critical weights get a gradient

    # What the first release trained with, where that had another optimizer; its checkpoints go on under it.
    former_recipe = cast(Recipe | None, None)  # not annotated, since it is no setting

    if TYPE_CHECKING:

        @property
        def run(self) -> "Context":
            """The training in progress, from `setup` on."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, kw_only=True, eq=False)

    # For anyone's method

    def setup(self) -> None:
        """Called once before training. Declare the method's state here, with `row_state`."""

    def loss(self, logits: Tensor, batch: "Batch") -> Loss:
        """Returns a scalar, one value for each row, or a dict of such terms, which are added up and logged separately.

        `batch.labels` holds the given classes, `batch.index` the rows' positions in the training set, and
        `batch.progress` the share of the training that is done.
        """
        return F.cross_entropy(logits, batch.labels)

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return self.run.num_classes

    def row_state(self, name: str, width: int | None = None) -> RowState:
        """Returns storage for each training row, filled with zeros: one number, or `width` numbers.

        Read and write it by `batch.index`. The training loop shares it between processes and saves it in checkpoints.
        """
        return self.run.rows(name, *(() if width is None else (width,)))

    # For the methods that ship with steadfit

    def stages(self, epochs: int) -> Sequence[Stage]:
        return [Stage("train", epochs)]

    def begin_stage(self, stage: Stage) -> None:
        """Before any weights are replaced. Unless the stage starts from the last epoch, they are the chosen one's."""

    def begin_epoch(self) -> None:
        pass

    def streams(self) -> Sequence[Tensor]:
        """Sets of rows. The epoch is one pass over the first; the others are cycled to fill `batch.companions`."""
        return [self.run.every_row]

    def step(self, batch: "Batch") -> Loss:
        """The loss of all networks together."""
        return self.loss(batch.logits(), batch)

    def end_epoch(self) -> None:
        pass

    def as_given(self, logits: Tensor) -> Tensor:
        """Scores for the given label rather than the true one; validation compares their argmax with given labels."""
        return logits


dataclass(Method, kw_only=True, eq=False)
