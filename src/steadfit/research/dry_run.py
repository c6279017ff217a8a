"""What a bench would do: its runs, the data that they need, and the time. It writes nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from steadfit.data.batches import Augment, Inputs, Pixels
from steadfit.data.examples import Examples
from steadfit.io.arrays import array_column, examples_from_column
from steadfit.models.network import Network
from steadfit.models.simple import Linear
from steadfit.pipeline.cost import estimated_seconds, step_seconds
from steadfit.pipeline.job import prepare
from steadfit.pipeline.network_plan import NetworkPlan
from steadfit.progress import duration, silenced
from steadfit.ranks import Ranks
from steadfit.research.bench import pending_runs
from steadfit.research.datasets import MissingData, Source, locate, sample_rows
from steadfit.research.public_sets import size_of
from steadfit.research.recipe import Experiment, Trial
from steadfit.training.context import Task
from steadfit.training.engine import Runtime, train
from steadfit.training.recipe import Recipe
from steadfit.wording import counted

TIMED_ROWS, TIMED_BATCH = 512, 32
COUNTED_ROWS, COUNTED_EPOCHS = 64, 10


def describe_bench(
    recipe: Experiment,
    data: Path,
    out: Path,
    *,
    only: Sequence[str] = (),
    device: str | None = None,
    overwrite: bool = False,
) -> str:
    runs, sources, missing = recipe.only(only), {}, {}
    for run in runs:
        try:
            sources[run.name] = locate(data, run.data, run.tests, run.columns)
        except MissingData as error:
            missing[run.data] = str(error)
    found = [run for run in runs if run.name in sources]
    pending = pending_runs(found, sources, out, overwrite) + [run for run in runs if run.name not in sources]
    sections = [f"{recipe.name}: {counted(len(pending), 'run')} to do, {len(runs) - len(pending)} done already."]

    clock, total, untimed = _Clock(Runtime(Ranks.alone(device))), 0.0, []
    for name in dict.fromkeys(run.data for run in runs):
        own = [run for run in runs if run.data == name]
        lines = [
            f"{name}: {'missing' if name in missing else 'found'}",
            f"  Noise: {', '.join(dict.fromkeys(run.noise_name for run in own))}",
            f"  Seeds: {', '.join(dict.fromkeys(str(run.options.seed) for run in own))}",
        ]
        to_do = [run for run in pending if run.data == name]
        counts, seconds = Counter(run.arm for run in to_do), dict[str, float]()
        try:
            for run in to_do:
                seconds[run.arm] = seconds.get(run.arm, 0.0) + clock.seconds(run, sources.get(run.name))
        except MissingData:
            untimed.append(name)
        total += sum(seconds.values())
        for arm, count in counts.items():
            time = duration(seconds[arm]) if arm in seconds else ""
            lines.append(f"  {arm.ljust(max(map(len, counts)))}  {counted(count, 'run'):>8}  {time:>9}".rstrip())
        sections.append("\n".join(lines))
    if total:
        without = f", without {' and '.join(untimed)}" if untimed else ""
        place = clock.runtime.ranks.device
        sections.append(f"Training would take about {duration(total)} on {place}, one run at a time{without}.")
    return "\n\n".join([*sections, *missing.values()]) + "\n"


class _Clock:
    """A run's time is that of a row through its network, times the passes that its method makes over the rows."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._examples: dict[str, tuple[Examples, int]] = {}
        self._runs: dict[str, float] = {}
        self._rows: dict[str, float] = {}

    def seconds(self, run: Trial, source: Source | None) -> float:
        if run.data not in self._examples:
            self._examples = {run.data: _examples_and_rows(run.data, source)}
        examples, rows = self._examples[run.data]
        rows = min(filter(None, [rows, run.rows, run.train_rows]))
        key = repr((run.data, rows, run.audits, replace(run.options, seed=0, noise_rate=None)))
        if key not in self._runs:
            with silenced():
                self._runs[key] = self._estimate(run, examples, rows)
        return self._runs[key]

    def _estimate(self, run: Trial, examples: Examples, rows: int) -> float:
        job = prepare(examples.taken(sample_rows(len(examples), min(rows, TIMED_ROWS))), run.options, self.runtime)
        if job.is_cross_validated:
            whole = examples.taken(np.arange(rows) % len(examples))
            return estimated_seconds(prepare(whole, run.options, self.runtime))
        network = replace(job.network, rows=rows)
        recipe = network.recipe
        key = repr((run.data, network.name, run.options.general, recipe.batch_size))
        if key not in self._rows:
            # On a CPU the time follows the rows, and a whole batch of a large network takes many seconds.
            batch_size = TIMED_BATCH if self.runtime.ranks.device.type == "cpu" else recipe.batch_size
            self._rows[key] = step_seconds(job, batch_size) / batch_size
        passes = _passes(network, has_images=not job.plan.has_features) + run.audits
        # A third more for the optimizer and the scoring.
        return 4 / 3 * self._rows[key] * passes * recipe.epochs * rows * (1 - recipe.validation)


def _examples_and_rows(name: str, source: Source | None) -> tuple[Examples, int]:
    """Random pixels of the right size stand in for a public set that is missing."""
    if source:
        examples = source.read().train
        return examples, len(examples)
    if not (size := size_of(name)):
        raise MissingData(name)
    pixels = np.random.default_rng(0).integers(0, 256, (TIMED_ROWS, *size.shape), np.uint8)
    return examples_from_column(array_column(pixels, "x"), np.arange(TIMED_ROWS) % size.classes, None), size.rows


def _passes(network: NetworkPlan, has_images: bool) -> float:
    """Counts a method's work in a tiny training, as a multiple of plain training's. A forward pass alone is a third."""
    rows, work = np.arange(COUNTED_ROWS), [0.0]

    def count(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        work[0] += len(inputs[0]) * (1 if torch.is_grad_enabled() else 1 / 3)

    def new_network() -> Network:
        tiny = Linear(inputs.shape, 2)
        tiny.head.register_forward_pre_hook(count)
        return tiny

    values = np.random.default_rng(0).normal(rows[:, None] % 2, 1, (COUNTED_ROWS, 16)).astype(np.float32)
    inputs = Pixels(values.reshape(-1, 4, 4, 1), [0.0], [1.0]) if has_images else Inputs(values)
    task = Task(inputs, (rows + (rows % 5 == 0)) % 2, 2, rows, rows[: 1 if network.recipe.validation else 0], 0.2)
    augment: Augment = "shift" if has_images and network.recipe.augment != "none" else "none"
    recipe = Recipe(epochs=COUNTED_EPOCHS, batch_size=COUNTED_ROWS, optimizer="adamw", lr=0.01, augment=augment)
    train(task, network.method(), recipe, new_network, Runtime(Ranks(torch.device("cpu"))))
    return work[0] / (COUNTED_EPOCHS * COUNTED_ROWS)
