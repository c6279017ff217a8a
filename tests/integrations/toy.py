"""A tiny task for the Trainer's tests."""

import torch
import torch.nn.functional as F
from torch import nn
from transformers import TrainingArguments

from steadfit.integrations.transformers import RobustTrainer

ROWS = 45  # which neither a batch nor two processes divide


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 3))

    def forward(self, x, labels=None, **kwargs):
        logits = self.layers(x)
        return {"logits": logits} if labels is None else {"loss": F.cross_entropy(logits, labels), "logits": logits}


def rows():
    """Every tenth label is wrong. The model has no use for the note."""
    truth = torch.arange(ROWS) % 3
    x = 0.3 * torch.randn(ROWS, 8, generator=torch.Generator().manual_seed(0)) + 3 * F.one_hot(truth, 8)
    labels = (truth + (torch.arange(ROWS) % 10 == 0)) % 3
    return [{"x": x.tolist(), "label": int(label), "note": "unused"} for x, label in zip(x, labels, strict=True)]


def arguments(folder, **changes):
    usual = {"num_train_epochs": 4, "learning_rate": 0.03, "per_device_train_batch_size": 8, "save_strategy": "no"}
    return TrainingArguments(str(folder), report_to="none", disable_tqdm=True, use_cpu=True, **usual | changes)


def new_trainer(folder, changes=(), **keywords):
    return RobustTrainer(Model(), arguments(folder, **dict(changes)), **{"train_dataset": rows()} | keywords)


def train_and_resume(folder, step):
    """As one of several processes."""
    # Older Trainers load a process's optimizer onto "cpu:0", a place that torch does not know.
    torch.serialization.register_package(0, lambda _: None, lambda data, place: data if place == "cpu:0" else None)
    states = []
    for checkpoint in (None, str(folder / f"checkpoint-{step}")):
        trainer = new_trainer(folder, {"save_strategy": "steps", "save_steps": step})
        trainer.train(checkpoint)
        states.append(trainer.criterion.state_dict())
    torch.save(states, folder / f"{trainer.args.process_index}.pt")
