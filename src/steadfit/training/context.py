"""One training as a method sees it (`self.run`), and the one place that holds its state."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from steadfit.data.batches import Augment, Inputs
from steadfit.models.network import Network
from steadfit.ranks import Ranks
from steadfit.training.method import Stage
from steadfit.training.recipe import Recipe
from steadfit.training.rows import BYTES_PER_ROW, LearnedRows, RowState, class_table
from steadfit.training.scoring import evaluating, scan
from steadfit.training.seeds import own_randomness

M = TypeVar("M", bound=nn.Module)
NORM_ROWS = 384


@dataclass(frozen=True)
class Task:
    """What to learn. `labels` has an entry for every row of `inputs`; the two sets of rows index both."""

    inputs: Inputs
    labels: np.ndarray
    num_classes: int
    train_rows: np.ndarray
    validation_rows: np.ndarray
    noise_rate: float = 0.0
    equal_classes: bool | None = None  # whether the true classes are equally common, if that is known
    weights: np.ndarray | None = None  # how often each row is visited, relative to the others


class Context:
    stages: list[Stage]
    stage: Stage

    def __init__(self, task: Task, recipe: Recipe, networks: list[Network], ranks: Ranks) -> None:
        self._ranks = ranks
        self.inputs = task.inputs.to(ranks.device)
        self.augment = cast(Augment, recipe.augment)
        self.cutout = recipe.cutout and recipe.augment != "none"
        self.batch_size = recipe.batch_size
        self.num_classes, self.noise_rate = task.num_classes, task.noise_rate
        self.equal_classes = task.equal_classes
        self.train_rows = torch.as_tensor(task.train_rows, device=ranks.device)
        self.labels = torch.as_tensor(task.labels[task.train_rows], device=ranks.device)
        self.every_row = torch.arange(len(self.labels), device=ranks.device)
        self.held_out_rows = torch.as_tensor(task.validation_rows, device=ranks.device)
        self.held_out_labels = torch.as_tensor(task.labels[task.validation_rows], device=ranks.device)
        self.validates = len(task.validation_rows) > 0

        self.stage_index = self.epoch = self.step = 0  # the epoch counts within the stage, the step within the epoch
        self.progress = 0.0  # through the stage, from 0 to 1
        self.history: list[dict[str, Any]] = []
        self.stage_accuracies: dict[int, float] = {}  # on the validation rows, after each stage's latest epoch
        self.networks = networks
        self.modules = nn.ModuleDict(
            {
                "networks": nn.ModuleList(networks),
                "attached": nn.ModuleDict(),
                "shadows": nn.ModuleDict(),
                "buffers_": nn.Module(),
            }
        )
        self.row_states: dict[str, RowState] = {}
        self.learned: list[LearnedRows] = []

    @property
    def num_rows(self) -> int:
        return len(self.labels)

    @property
    def class_counts(self) -> Tensor:
        """Of the given labels."""
        return torch.bincount(self.labels, minlength=self.num_classes)

    # Declaring state, in `Method.setup`

    def rows(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> RowState:
        """Zeros of this shape for each training row."""
        zeros = torch.zeros(self.num_rows, *shape, dtype=dtype, device=self._ranks.device)
        return self._declared(name, RowState({"values": zeros}, self._ranks))

    def class_rows(self, name: str, *, start: float | None = 0.0, tables: int = 1) -> RowState:
        """A non-negative number for each row and class, at `start`; None starts at the one-hot given label.

        With many classes only each row's leading entries are kept. `tables` is how many of these the method holds.
        """
        state = class_table(self.num_rows, self.num_classes, self._ranks, BYTES_PER_ROW // tables)
        if start != 0:
            for index in self.every_row.split(4096):
                given = F.one_hot(self.labels[index], self.num_classes).float()
                state[index] = given if start is None else torch.full_like(given, start)
        return self._declared(name, state)

    def _declared(self, name: str, state: RowState) -> RowState:
        if f"method.{name}" in self.row_states:
            raise ValueError(f"The row state {name!r} is declared twice.")
        self.row_states[f"method.{name}"] = state
        return state

    def learn(self, state: RowState, lr: float, project: Callable[[Tensor], Tensor]) -> LearnedRows:
        """Treat declared rows as parameters. `project` brings a step's result back among the legal values."""
        self.learned.append(LearnedRows(state, lr, project))
        return self.learned[-1]

    def buffer(self, name: str, start: Tensor) -> Tensor:
        """Small float state, to be changed in place. Ranks' copies are averaged after each epoch."""
        buffer = start.to(self._ranks.device, torch.float32, copy=True)
        self.modules["buffers_"].register_buffer(name, buffer)
        return buffer

    def attach(self, name: str, module: M) -> M:
        """Extra layers or parameters, which the first network's optimizer trains and the saved model leaves out."""
        self.modules["attached"].add_module(name, module.to(self._ranks.device))
        return module

    def shadow(self, name: str, module: M) -> M:
        """A copy that no optimizer touches, such as a moving average of the weights."""
        shadow = copy.deepcopy(module).requires_grad_(False)
        self.modules["shadows"].add_module(name, shadow)
        return shadow

    # Passes over the training rows, in `Method.begin_epoch` and `end_epoch`

    def scan(
        self, measure: Callable[[Tensor, Tensor], Tensor], augmented: bool = False, among: Tensor | None = None
    ) -> Tensor:
        """`measure(x, index)` over the training rows, or some of them, in eval mode and without gradients.

        Reduce inside it, since N×K logits may not fit in memory, and write no state there: ranks share the pass.
        """

        index = self.every_row if among is None else among

        def on_view(x: Tensor, positions: Tensor) -> Tensor:
            return measure(self.inputs.view(x, self.augment) if augmented else x, index[positions])

        # Ranks draw different amounts of randomness here, and must agree again afterwards.
        with evaluating(self.modules), own_randomness(self._ranks.device):
            return scan(self.inputs, self.train_rows[index], on_view, self._ranks)

    def scan_held_out(self, measure: Callable[[Tensor], Tensor]) -> Tensor:
        """`measure(x)` over the validation rows."""
        with evaluating(self.modules):
            return scan(self.inputs, self.held_out_rows, lambda x, _: measure(x), self._ranks)

    def refresh_norms(self, most_rows: int = NORM_ROWS) -> None:
        """Measure batch norm's statistics anew on plain rows, where the steps show it distorted ones."""
        momenta = {
            layer: layer.momentum for layer in self.modules["networks"].modules() if isinstance(layer, _BatchNorm)
        }
        if not momenta:
            return
        rows = self.train_rows[torch.randperm(self.num_rows)[:most_rows]]
        with torch.no_grad():
            for count, batch in enumerate(rows.tensor_split(math.ceil(len(rows) / max(self.batch_size, 4))), 1):
                inputs = self.inputs.take(batch)
                for layer in momenta:
                    layer.momentum = 1 / count
                for network in self.networks:
                    network(inputs)
        for layer, momentum in momenta.items():
            layer.momentum = momentum

    def feature_width(self) -> int:
        with evaluating(self.modules):
            return self.networks[0].outputs(self.inputs.take(self.train_rows[:1]))[0].shape[1]

    # For the engine

    def row_tensors(self) -> dict[str, Tensor]:
        return {
            f"{name}.{part}": tensor
            for name, state in self.row_states.items()
            for part, tensor in state.tensors.items()
        }

    def agree(self) -> None:
        """Bring the ranks' row writes, batch-norm statistics and buffers into step."""
        for state in self.row_states.values():
            state.share_writes()
        buffers = [buffer for buffer in self.modules.buffers() if buffer.is_floating_point()]
        self._ranks.sum_in_place(buffers, scale=1 / self._ranks.size)
