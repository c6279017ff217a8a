"""What a job will cost, before it starts."""

import math
import time
from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from steadfit.data.scores import TOP_K
from steadfit.errors import InputError
from steadfit.features.blocks import MOST_COPIED_BYTES, Features
from steadfit.features.encoding import Encoding
from steadfit.hardware import free_memory
from steadfit.models.network import Network
from steadfit.models.simple import MLP
from steadfit.pipeline.fine_tuning import fine_tuning_job
from steadfit.pipeline.job import Job
from steadfit.pipeline.stack import RIDGE_FOLDS
from steadfit.training.recipe import Recipe
from steadfit.training.scoring import evaluating
from steadfit.training.seeds import own_randomness

TYPICAL_ENCODER_WIDTH = 384
BYTES_PER_CANDIDATE, BYTES_PER_CLASS_PAIR, COPIES_OF_WEIGHTS = 48, 12, 4
START_SECONDS = 8


def check_memory(job: Job) -> None:
    """The estimate is a low one, so that no job that fits is refused."""
    rows, classes = len(job.examples), job.annotations.num_classes
    needs = {
        f"the confusions between {classes:,} classes; merge or drop some": BYTES_PER_CLASS_PAIR * classes**2,
        f"the scores of {rows:,} rows; use a sample": BYTES_PER_CANDIDATE * rows * min(classes, TOP_K),
    }
    if job.plan.has_features:
        size = 4 * rows * _width(job)
        is_streamed = len(job.examples.inputs) == 1 and job.examples.of_kind("vectors")
        needs["the features; use a sample, or --ignore some columns"] = (
            min(size, MOST_COPIED_BYTES) if is_streamed else size
        )
    trained = fine_tuning_job(job) if job.plan.fine_tuning else job
    if not trained.plan.has_features and job.runtime.ranks.device.type == "cpu":
        needs["a training step; lower --set batch_size or image_size"] = _step_bytes(trained)
    if (total := sum(needs.values())) > (free := free_memory()):
        raise InputError(
            f"This fit needs about {total / 2**30:,.1f} GiB of memory and {free / 2**30:,.1f} GiB is free, "
            f"mostly for {max(needs, key=needs.__getitem__)}."
        )


def estimated_seconds(job: Job) -> float:
    """From a few timed batches. Methods that make extra passes take longer."""
    ranks, seconds = job.runtime.ranks, 0.0
    if isinstance(features := job.plan.representation, Features):
        encodings = (block.encoding(job.examples, ranks.device) for block in features.blocks)
        seconds += sum(_encoding_seconds(encoding) for encoding in encodings if encoding)
    if job.is_cross_validated:
        seconds += _ridge_seconds(job)
        recipe, passes = job.network.head_recipe, (job.options.general.folds - 1) * _may_stack(job)
    else:
        recipe, passes = (
            job.network.recipe,
            job.options.method_class.networks + (not job.plan.has_features),  # the judges cost about one training
        )
    seconds += passes * _training_seconds(job, recipe)
    if job.plan.fine_tuning:
        tuning = fine_tuning_job(job)
        seconds += _training_seconds(tuning, tuning.network.recipe)
    return START_SECONDS + seconds / ranks.size


def _training_seconds(job: Job, recipe: Recipe) -> float:
    step = step_seconds(job, recipe.batch_size)
    # A third more for the optimizer, validation and the audit.
    return 4 / 3 * step * recipe.epochs * math.ceil(len(job.examples) / recipe.batch_size)


def step_seconds(job: Job, batch_size: int) -> float:
    """Times a forward and a backward pass of the job's network."""
    device = job.runtime.ranks.device
    with own_randomness(device), torch.enable_grad():
        network, batch = _trial(job, batch_size)
        network, batch = network.placed_on(device).train(), batch.to(device)
        return _timed(lambda: network(batch).sum().backward(), device)


def _may_stack(job: Job) -> bool:
    """On a table, networks seldom promise to pay."""
    if not job.examples.schema.has_classes:
        return False
    is_table = bool(job.examples.of_kind("number", "category", "date")) and job.options.preset.stacks != "always"
    return job.network.is_asked_for or not (job.options.preset.stacks == "never" or job.plan.is_sparse or is_table)


def _width(job: Job) -> int:
    """Of the dense features, without making them."""
    width = 0
    for column in job.examples.inputs:
        if column.kind == "vectors":
            width += 0 if sparse.issparse(column.values) else column.values.shape[1]
        elif column.kind in ("text", "image", "pixels"):
            width += TYPICAL_ENCODER_WIDTH
        else:
            width += 1
    return max(width, 1)


def _trial(job: Job, rows: int) -> tuple[Network, Tensor]:
    """A network and a batch like those of the fit."""
    if job.plan.has_features:
        return MLP([_width(job)], job.annotations.num_classes, [256, 256], 0.0), torch.randn(rows, _width(job))
    return job.network.maker(job.inputs.shape)[1](), job.inputs.take(torch.arange(rows) % len(job.inputs))


def _step_bytes(job: Job) -> int:
    """The weights with their gradients and optimizer state, and what the backward pass keeps."""
    kept: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with own_randomness(job.runtime.ranks.device):
        network, batch = _trial(job, 2)
        with (
            evaluating(network.cpu()),
            torch.enable_grad(),
            torch.autograd.graph.saved_tensors_hooks(count, lambda t: t),
        ):
            network(batch)
    weights = {parameter.untyped_storage().data_ptr(): parameter.nbytes for parameter in network.parameters()}
    per_row = sum(size for address, size in kept.items() if address not in weights) // 2
    rows = min(job.network.recipe.batch_size, len(job.examples)) // job.runtime.ranks.size
    return job.options.method_class.networks * (COPIES_OF_WEIGHTS * sum(weights.values()) + rows * per_row)


def _encoding_seconds(encoding: Encoding) -> float:
    rows = encoding.uncached()
    per_thread = 8 if encoding.backbone.takes == "image" else 32
    sample = np.random.default_rng(0).permutation(rows)[: per_thread * max(2, encoding.batches_at_once)]
    if not len(sample):
        return 0.0
    list(encoding.encoded(sample[:1]))  # loads the model
    started = time.perf_counter()
    list(encoding.encoded(sample))
    return (time.perf_counter() - started) * encoding.costs[rows].sum() / encoding.costs[sample].sum()


def _ridge_seconds(job: Job) -> float:
    square, effort, rows = torch.ones(512, 512), job.options.preset, len(job.examples)
    per_product = _timed(lambda: square @ square, torch.device("cpu")) / 512**3
    landmarks = min(rows, effort.landmarks)
    columns = landmarks + min(_width(job), 2048)
    each_round = 2 * rows * (landmarks * _width(job) + columns * len(job.classes)) + 2 * RIDGE_FOLDS * columns**3
    return 1.5 * per_product * (rows * columns**2 + effort.rounds * each_round)


def _timed(work: Callable[[], object], device: torch.device) -> float:
    """The second of two runs."""
    for _ in range(2):
        started = time.perf_counter()
        work()
        torch.zeros(1, device=device).item()  # waits for a GPU
    return time.perf_counter() - started
