"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from steadfit.errors import InputError
from steadfit.hardware import is_fast_at_bfloat16
from steadfit.models.network import Ensemble, Network, reinitialise
from steadfit.progress import log, progress_bar
from steadfit.ranks import Ranks
from steadfit.training.batch import Batch
from steadfit.training.checkpoints import Checkpoints, Stopped, deferred_signals
from steadfit.training.context import Context, Task
from steadfit.training.method import Method
from steadfit.training.optimizers import follow_schedule, new_optimizer
from steadfit.training.recipe import Recipe
from steadfit.training.scoring import evaluating, scan
from steadfit.training.seeds import own_randomness, reseed
from steadfit.training.selection import ChosenEpoch
from steadfit.training.state import State

# Called after each epoch, in eval mode; what it returns joins the history. It can influence nothing.
Observer = Callable[[Context], Mapping[str, float]]
# Called between a step's forward and backward pass.
StepObserver = Callable[[Context, Batch], None]

CALIBRATION_ROWS = 256
RELIT_NORM_ROWS = 2048


@dataclass(frozen=True)
class Runtime:
    """Where training happens; shared by all the trainings of one fit."""

    ranks: Ranks
    seed: int = 0
    checkpoints: Checkpoints | None = None

    def within(self, name: str) -> "Runtime":
        """Returns one whose checkpoints are apart from this one's."""
        return replace(self, checkpoints=self.checkpoints and self.checkpoints.within(name))


class Trained(NamedTuple):
    """As at the chosen epoch, which is the line of `history` whose `chosen` is true."""

    networks: list[Network]
    history: list[dict[str, Any]]


def train(
    task: Task,
    method: Method,
    recipe: Recipe,
    new_network: Callable[[], Network],
    runtime: Runtime,
    name: str = "training",
    observer: Observer | None = None,
    step_observer: StepObserver | None = None,
) -> Trained:
    """`name` titles the progress bar and the checkpoint, and sets this training's randomness apart from others'."""
    with own_randomness(runtime.ranks.device), torch.enable_grad():
        return _Engine(task, method, recipe, new_network, runtime, name, observer, step_observer).train()


@dataclass
class _Engine:
    task: Task
    method: Method
    recipe: Recipe
    new_network: Callable[[], Network]
    runtime: Runtime
    name: str
    observer: Observer | None
    step_observer: StepObserver | None

    def __post_init__(self) -> None:
        task, method, recipe, self.ranks = self.task, self.method, self.recipe, self.runtime.ranks
        self.reseed("setup")
        self.run = Context(task, recipe, [self.fresh_network(twin=i > 0) for i in range(method.networks)], self.ranks)
        vars(method)["run"] = self.run
        method.setup()
        self.stages = self.run.stages = [stage for stage in method.stages(recipe.epochs) if stage.epochs > 0]
        self.trainable = [p for p in self.run.modules.parameters() if p.requires_grad]
        self.state = State(self.run, self.ranks)

    def reseed(self, *position: object) -> None:
        reseed(self.ranks.device, self.runtime.seed, self.name, *position)

    def fresh_network(self, twin: bool) -> Network:
        network = self.new_network()
        if twin:  # copies of a pretrained network would otherwise be identical
            reinitialise(network.parts()[-1])
        rows = torch.as_tensor(self.task.train_rows)
        network.calibrate(self.task.inputs.take(rows[:: math.ceil(len(rows) / CALIBRATION_ROWS)]))
        fast = is_fast_at_bfloat16(self.ranks.device) and network.gains_from_bfloat16(self.ranks.device)
        network.uses_bfloat16 = fast if self.recipe.precision == "auto" else self.recipe.precision == "bfloat16"
        return network.placed_on(self.ranks.device)

    def train(self) -> Trained:
        run, checkpoints = self.run, self.runtime.checkpoints
        if checkpoints and (saved := self.ranks.once(lambda: checkpoints.load(self.name))):
            self.keep_optimizer(saved[1].get("optimizer"))
            self.state.restore(saved, self.equip_stage)
        total = sum(stage.epochs for stage in self.stages)
        with (
            deferred_signals(checkpoints is not None) as signals,
            progress_bar(self.name.capitalize(), total, len(run.history)) as show,
        ):
            while run.stage_index < len(self.stages):
                if not self.state.is_within_stage:
                    self.begin_stage()
                self.train_epoch(signals, show)
                run.epoch += 1
                if run.epoch == run.stage.epochs:
                    run.stage_index, run.epoch = run.stage_index + 1, 0
                if checkpoints and (self.ranks.once(checkpoints.is_due) or len(run.history) == total):
                    self.save()
        if signal_number := max(self.ranks.each(max(signals, default=0))):
            raise Stopped(signal_number)

        self.state.load_chosen()
        run.modules.eval().zero_grad()
        self.unfreeze()
        history = [line | {"chosen": number == self.state.chosen.line} for number, line in enumerate(run.history)]
        del vars(self.method)["run"]
        return Trained(run.networks, history)

    def keep_optimizer(self, saved: str | None) -> None:
        """The first release named no optimizer in its checkpoints, and ran the method cdr under SGD on every model."""
        if self.method.former_recipe and saved != self.recipe.optimizer:
            log.info(f"The checkpoint was made under SGD, and goes on under it rather than {self.recipe.optimizer}.")
            self.recipe = self.method.former_recipe

    # Stages

    def begin_stage(self) -> None:
        run, stage = self.run, self.stages[self.run.stage_index]
        self.reseed("stage", run.stage_index)
        if stage.start != "last":
            self.state.load_chosen()
        self.method.begin_stage(stage)
        for i, network in enumerate(run.networks):
            if stage.start == "fresh":
                network.load_state_dict(self.fresh_network(twin=i > 0).state_dict())
            for part in network.parts()[::-1][: stage.renew]:
                reinitialise(part)
        if not stage.keep_best:
            self.state.chosen = ChosenEpoch()
        self.equip_stage()

    def equip_stage(self) -> None:
        run = self.run
        run.stage = stage = self.stages[run.stage_index]
        recipe = replace(
            self.recipe, lr=self.recipe.lr * stage.lr_scale, schedule=stage.schedule or self.recipe.schedule
        )
        if stage.adam_lr is not None:
            recipe = replace(recipe, optimizer="adamw", lr=stage.adam_lr, weight_decay=0.0)
        self.stage_recipe = recipe
        run.batch_size = stage.batch_size or recipe.batch_size

        self.unfreeze()
        self.state.optimizers = []
        for i, network in enumerate(run.networks):
            if stage.freeze:
                renewed = {p for part in network.parts()[::-1][: stage.renew] for p in part.parameters()}
                for parameter in set(network.parameters()) - renewed:
                    parameter.requires_grad_(False)
            parameters = [*network.parameters(), *(run.modules["attached"].parameters() if i == 0 else ())]
            self.state.optimizers.append(
                new_optimizer(
                    recipe, [p for p in parameters if p.requires_grad], run.noise_rate, self.method.selects_weights
                )
            )

    def unfreeze(self) -> None:
        for parameter in self.trainable:
            parameter.requires_grad_(True)

    # Epochs

    def train_epoch(self, signals: list[int], show: Callable[[float], None]) -> None:
        run, started = self.run, time.perf_counter()
        run.modules.train()
        if not self.state.orders:
            self.begin_epoch()
        steps = self.steps_in(len(self.state.orders[0]))
        batches = [order.tensor_split(steps) if steps else () for order in self.state.orders]
        left = list(zip(*batches, strict=True))[run.step :]
        rows = [run.train_rows[self.ranks.share(index)] for indices in left for index in indices]
        with closing(run.inputs.take_each(rows)) as stored:
            for indices in left:
                stop = self.train_step(indices, stored, steps, max(signals, default=0))
                run.step += 1
                show(len(run.history) + run.step / steps)
                if stop:
                    run.agree()
                    self.mean_losses()
                    self.save()
                    raise Stopped(stop)
        run.agree()
        line: dict[str, Any] = {"epoch": len(run.history) + 1, "stage": run.stage.name, "stage_index": run.stage_index}
        line |= self.mean_losses()
        self.state.orders, self.state.totals, run.step = [], {}, 0
        self.reseed("end", run.stage_index, run.epoch)
        self.method.end_epoch()
        self.forget_relighting()
        self.validate(line)
        line["seconds"] = time.perf_counter() - started
        if self.observer:
            with evaluating(run.modules):
                line |= self.observer(run)
        run.history.append(line)

    def forget_relighting(self) -> None:
        """A network that may be kept will predict for plain images, so its norms are measured on those."""
        may_be_kept = self.method.stops_early or self.run.epoch + 1 == self.run.stage.epochs
        if may_be_kept and self.recipe.relight and self.recipe.augment != "none":
            self.run.refresh_norms(RELIT_NORM_ROWS)

    def steps_in(self, rows: int) -> int:
        # Batches are of nearly equal size, and give every rank the two rows that batch norm needs.
        return min(math.ceil(rows / self.run.batch_size), rows // (2 * self.ranks.size))

    def begin_epoch(self) -> None:
        run = self.run
        self.reseed("begin", run.stage_index, run.epoch)
        run.progress = run.epoch / run.stage.epochs
        self.method.begin_epoch()
        streams = self.method.streams()
        for state in run.row_states.values():
            state.forget_writes()
        visits = max(len(streams[0]), 2 * self.ranks.size) if len(streams[0]) else 0
        self.state.orders = [
            _cycled(self.resampled(stream), min(visits, len(stream)) if i in self.method.unrepeated_streams else visits)
            for i, stream in enumerate(streams)
        ]

    def resampled(self, stream: Tensor) -> Tensor:
        """As many rows, each about as often as its weight says. That weighs any method's loss, whatever its form."""
        weights = self.task.weights
        if weights is None or not len(stream) or (weights[self.task.train_rows] == 1).all():
            return stream
        ends = torch.tensor(weights[self.task.train_rows[stream.cpu().numpy()]]).cumsum(0)
        points = (torch.arange(len(stream)) + torch.rand(1, dtype=torch.float64)) / len(stream) * ends[-1]
        return stream[torch.searchsorted(ends, points).clamp(max=len(stream) - 1).to(stream.device)]

    def train_step(self, indices: Sequence[Tensor], stored: Iterator[Tensor], steps: int, signal_number: int) -> int:
        """`stored` yields the inputs of each stream in turn. Returns the signal that any rank has received, or 0."""
        run, ranks = self.run, self.ranks
        self.reseed(run.stage_index, run.epoch, run.step, ranks.rank)
        run.progress = (run.epoch + (run.step + 0.5) / steps) / run.stage.epochs
        own, *companions = ((ranks.share(index), next(stored)) for index in indices)
        batch = Batch(run, *own, [Batch(run, *companion) for companion in companions])

        losses = self.method.step(batch)
        if self.step_observer:
            self.step_observer(run, batch)
        terms = losses if isinstance(losses, Mapping) else {"": losses}
        terms = {name: term.mean() if term.ndim else term for name, term in terms.items()}
        if ranks.size > 1:
            terms = {name: term * (len(batch) / len(indices[0])) for name, term in terms.items()}
        first, *others = terms.values()
        loss = sum(others, first)
        for parameter in self.trainable:
            parameter.grad = None
        if loss.requires_grad:
            loss.backward()
        if ranks.size > 1:
            signal_number = self.sum_gradients(signal_number)

        for optimizer in self.state.optimizers:
            if self.recipe.clip:
                torch.nn.utils.clip_grad_norm_(
                    [p for group in optimizer.param_groups for p in group["params"]], self.recipe.clip
                )
            follow_schedule(optimizer, self.stage_recipe, run.progress, run.noise_rate)
            optimizer.step()
        for learned in run.learned:
            learned.step()
        for name, term in terms.items():
            self.state.totals[name] = self.state.totals.get(name, 0) + term.detach()
        return signal_number

    def sum_gradients(self, signal_number: int) -> int:
        parameters = [p for p in self.trainable if p.requires_grad]
        # Which gradients exist, and whether to stop, travel in the same message.
        flags = torch.tensor(
            [*(p.grad is not None for p in parameters), signal_number, signal_number > 0], device=self.ranks.device
        ).float()
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        self.ranks.sum_in_place([*gradients, flags])
        *used, signal_sum, signalled = flags.tolist()
        for parameter, gradient, is_used in zip(parameters, gradients, used, strict=True):
            parameter.grad = gradient if is_used else None
        return int(signal_sum / signalled) if signalled else 0

    def mean_losses(self) -> dict[str, float]:
        terms = {name: total / self.run.step for name, total in self.state.summed_totals().items()}
        loss = sum(terms.values())
        if not math.isfinite(loss):
            raise InputError(
                f"The loss became {loss} in epoch {len(self.run.history) + 1}; "
                f"try a learning rate below {self.recipe.lr:g} with --set lr=RATE."
            )
        return {"loss": loss} | {f"loss_{name}": value for name, value in terms.items() if name}

    def validate(self, line: dict[str, Any]) -> None:
        run, model = self.run, Ensemble(self.run.networks)
        if not run.validates:
            self.state.chosen.line = len(run.history)
            return
        rows, labels = run.held_out_rows, run.held_out_labels

        def agrees(x: Tensor, positions: Tensor) -> Tensor:
            return (self.method.as_given(model(x)).argmax(1) == labels[positions]).long()

        with evaluating(run.modules):
            line["validation_accuracy"] = accuracy = scan(run.inputs, rows, agrees, self.ranks).sum().item() / len(rows)
        run.stage_accuracies[run.stage_index] = accuracy
        self.state.chosen.consider(
            len(run.history), accuracy, len(rows), self.method.stops_early, self.state.model_tensors
        )

    def save(self) -> None:
        if self.runtime.checkpoints:
            tensors, facts = self.state.snapshot()
            if self.ranks.leads:
                self.runtime.checkpoints.save(self.name, (tensors, facts | {"optimizer": self.recipe.optimizer}))


def _cycled(rows: Tensor, visits: int) -> Tensor:
    """Shuffled passes over `rows`, cut to length."""
    if not len(rows) or not visits:
        return rows[:0]
    passes = torch.rand(math.ceil(visits / len(rows)), len(rows), dtype=torch.float64).argsort(1)
    return rows[passes.flatten()[:visits].to(rows.device)]
