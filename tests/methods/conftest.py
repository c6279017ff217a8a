import numpy as np
import pytest
import torch
from torch import nn

from steadfit.data.batches import Inputs
from steadfit.methods.registry import METHODS
from steadfit.models.network import Network
from steadfit.ranks import Ranks
from steadfit.training.batch import Batch
from steadfit.training.context import Context, Task
from steadfit.training.recipe import Recipe


class Table(Network):
    """Looks a one-hot row's logits up, so that the gradient of its weights is the gradient of the logits."""

    def __init__(self, logits):
        super().__init__()
        self.body, self.head = nn.Identity(), nn.Linear(*logits.shape, bias=False)
        self.head.weight = nn.Parameter(logits.T.clone())


class Frozen:
    """A method halted in its last stage, or the one named, with networks that give the chosen logits."""

    def __init__(self, name, logits, labels, *, stage=None, progress=0.5, noise_rate=0.5, epochs=100, **settings):
        torch.manual_seed(0)
        logits = logits if isinstance(logits, list) else [logits]
        rows, classes = logits[0].shape
        inputs = Inputs(np.eye(rows, dtype=np.float32))
        task = Task(inputs, torch.as_tensor(labels).numpy(), classes, np.arange(rows), np.arange(0), noise_rate)
        self.run = Context(task, Recipe(batch_size=rows), [Table(own) for own in logits], Ranks(torch.device("cpu")))
        self.method = METHODS[name](**settings)
        vars(self.method)["run"] = self.run
        self.method.setup()
        self.run.stage = [each for each in self.method.stages(epochs) if stage in (None, each.name)][-1]
        self.run.progress, self.run.epoch = progress, int(progress * self.run.stage.epochs)

    def terms(self, rows=None, *companions):
        def batch(rows, companions=()):
            index = torch.as_tensor(rows, dtype=torch.long)
            return Batch(self.run, index, self.run.inputs.take(index), companions)

        loss = self.method.step(batch(self.run.every_row if rows is None else rows, [*map(batch, companions)]))
        return {name: term.mean() for name, term in (loss if isinstance(loss, dict) else {"loss": loss}).items()}

    def values(self, *streams):
        return {name: term.item() for name, term in self.terms(*streams).items()}

    def gradient(self, *streams, network=0):
        return torch.autograd.grad(sum(self.terms(*streams).values()), self.run.networks[network].head.weight)[0].T


@pytest.fixture
def frozen():
    return Frozen
