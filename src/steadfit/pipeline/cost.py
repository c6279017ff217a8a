"""What a job will cost, before it starts."""

import math
import time
from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from steadfit.data.scores import TOP_K
from steadfit.effort import EFFORTS, Effort
from steadfit.errors import InputError
from steadfit.features.blocks import MOST_COPIED_BYTES, TABULAR, Block, Features
from steadfit.features.categories import Categories
from steadfit.hardware import free_memory
from steadfit.learners.boosted_trees import PATIENCE, can_boost
from steadfit.models.network import Network
from steadfit.models.simple import MLP
from steadfit.pipeline.fine_tuning import fine_tuning_job
from steadfit.pipeline.job import Job
from steadfit.pipeline.judging import NETWORK_FOLDS, judging_epochs
from steadfit.training.recipe import Recipe
from steadfit.training.scoring import evaluating
from steadfit.training.seeds import own_randomness

TYPICAL_ENCODER_WIDTH = 384
BYTES_PER_CANDIDATE, BYTES_PER_CLASS_PAIR, COPIES_OF_WEIGHTS = 48, 12, 4
PROBE_SECONDS = 0.3  # long enough to be slowed by other programs as a fit is
# Work that is no product of matrices, in seconds on a core that takes USUAL_PROBE for the probe in `_slowness`
USUAL_PROBE = 0.0014
START, EACH_ROW = 10.0, 4e-4  # imports, the label model and the report; the findings
EACH_TREE, EACH_TREE_AND_FEATURE, EACH_TREE_AND_CELL = 1.5e-4, 2e-6, 3e-9
ROUNDS_AT_RATE_ONE = 0.12  # of boosting, times the root of the rows; the data decides, so it is only typical
FACTORINGS = 20  # of the ridge regression's systems in its first round, and a third as many in each later one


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
    ranks, slowness, shared = job.runtime.ranks, _slowness(), 0.0
    alone = slowness * (START + EACH_ROW * len(job.examples))  # what further ranks do not shorten
    if isinstance(features := job.plan.representation, Features):
        shared += sum(_encoding_seconds(block, job) for block in features.blocks)
        effort = job.options.preset if job.is_cross_validated else EFFORTS["quick"]
        alone += _ridge_seconds(job, effort) + (slowness * _boosting_seconds(job, effort) if _boosts(job) else 0)
    if job.is_cross_validated:
        recipe, passes = job.network.head_recipe, float((job.options.general.folds - 1) * _may_stack(job))
    else:
        recipe, passes = job.network.recipe, float(job.options.method_class.networks)
        if not job.plan.has_features:
            passes += (NETWORK_FOLDS - 1) * judging_epochs(recipe.epochs, job) / recipe.epochs
    shared += passes * _training_seconds(job, recipe) if passes else 0
    if job.plan.fine_tuning:
        tuning = fine_tuning_job(job)
        shared += _training_seconds(tuning, tuning.network.recipe)
    return alone + shared / ranks.size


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
    """Beside boosted trees, networks seldom promise to pay."""
    if not job.examples.schema.has_classes:
        return False
    stacks = job.options.preset.stacks
    is_promising = stacks == "always" or (stacks == "promising" and not _boosts(job))
    return job.network.is_asked_for or (is_promising and not job.plan.is_sparse)


def _boosts(job: Job) -> bool:
    return can_boost(len(job.examples), _table_columns(job), job.annotations.num_classes)


def _table_columns(job: Job) -> int:
    return sum(math.prod(column.values.shape[1:]) for column in job.examples.of_kind(*TABULAR))


def _width(job: Job) -> int:
    """Of the dense features, without making them."""
    width = 0
    for column in job.examples.inputs:
        if column.kind == "vectors":
            width += 0 if sparse.issparse(column.values) else column.values.shape[1]
        elif column.kind in ("text", "image", "pixels"):
            width += TYPICAL_ENCODER_WIDTH
        elif column.kind == "category":
            width += Categories.fit(column.kind, [column.name], column.values, prunes=True).feature_count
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


def _encoding_seconds(block: Block, job: Job) -> float:
    """With the time to load the encoder, which the fit spends again."""
    begun = time.perf_counter()
    if not (encoding := block.encoding(job.examples, job.runtime.ranks.device)):
        return 0.0
    rows = encoding.uncached()
    per_thread = 8 if encoding.backbone.takes == "image" else 32
    sample = np.random.default_rng(0).permutation(rows)[: per_thread * max(2, encoding.batches_at_once)]
    if not len(sample):
        return 0.0
    list(encoding.encoded(sample[:1]))  # loads the model
    started = time.perf_counter()
    list(encoding.encoded(sample))
    return started - begun + (time.perf_counter() - started) * encoding.costs[rows].sum() / encoding.costs[sample].sum()


def _ridge_seconds(job: Job, effort: Effort) -> float:
    square, rows, width, boosts = torch.ones(512, 512), len(job.examples), _width(job), _boosts(job)
    per_product = _timed(lambda: square @ square, torch.device("cpu")) / 512**3
    landmarks = min(rows, effort.landmarks_for(job.annotations.num_classes, boosts))
    columns, rounds = landmarks + min(width, 2048), 1 if boosts else effort.rounds
    each_round = 2 * rows * (landmarks * width + columns * len(job.classes))
    return 1.5 * per_product * (rows * columns**2 + rounds * each_round + FACTORINGS * (rounds + 2) / 3 * columns**3)


def _boosting_seconds(job: Job, effort: Effort) -> float:
    rows, folds = len(job.examples), job.options.general.folds
    rounds = min((ROUNDS_AT_RATE_ONE * math.sqrt(rows) + PATIENCE) / effort.boosting_rate, effort.boosting_rounds)
    trees = rounds * job.bare_target.grower.trees_a_round(job.annotations.num_classes)
    each = EACH_TREE + EACH_TREE_AND_FEATURE * _width(job) + EACH_TREE_AND_CELL * rows * (_table_columns(job) + 10)
    return math.ceil(folds / torch.get_num_threads()) * trees * each


def _slowness() -> float:
    """How many times as long as usual this machine takes for plain Python, as it is loaded now."""
    return _timed(lambda: sorted(map(str, range(10_000))), torch.device("cpu")) / USUAL_PROBE


def _timed(work: Callable[[], object], device: torch.device) -> float:
    """The mean of some runs after the first, which may compile kernels."""

    def finished() -> float:
        work()
        torch.zeros(1, device=device).item()  # waits for a GPU
        return time.perf_counter()

    started, runs = finished(), 1
    while (seconds := finished() - started) < PROBE_SECONDS:
        runs += 1
    return seconds / runs
