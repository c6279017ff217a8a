"""Gradient switching, CDR and an audit of the labels in PyTorch Lightning.

    pip install lightning
    python examples/lightning_digits.py [DEVICES]

It trains on scikit-learn's digits with 30% of the labels changed. The numbered comments mark what a project of your own
would have to add.
"""

import sys

import lightning
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import steadfit

CLASSES, EPOCHS, NOISE_RATE = 10, 20, 0.3


class Digits(lightning.LightningModule):
    def __init__(self, labels):
        super().__init__()
        self.network = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, CLASSES))
        # 1. As a part of the module, the loss goes to the device and into each checkpoint.
        self.criterion = steadfit.nn.GradientSwitching(labels, CLASSES, EPOCHS)

    def training_step(self, batch):
        inputs, index = batch
        return self.criterion(self.network(inputs), index, self.current_epoch)

    def on_before_optimizer_step(self, optimizer):
        # 2. CDR, if you want it. Leave this hook out otherwise.
        steadfit.optim.select_critical(self.parameters(), NOISE_RATE)

    def on_train_batch_end(self, *_):
        # 3. With several devices, each has trained on other rows.
        self.criterion.synchronize()

    def test_step(self, batch):
        inputs, labels = batch
        self.log("accuracy", (self.network(inputs).argmax(1) == labels).float().mean(), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=5e-3)


def digits():
    """Returns the training rows' loader and their noisy labels, and a loader of test rows with right ones."""
    pixels, truth = load_digits(return_X_y=True)
    inputs, labels = torch.tensor(pixels / 16).float(), steadfit.noise.symmetric(truth[:1400], NOISE_RATE)
    # 4. A training row comes with its position. The loss knows its label.
    training = DataLoader(TensorDataset(inputs[:1400], torch.arange(1400)), batch_size=64, shuffle=True)
    return training, labels, DataLoader(TensorDataset(inputs[1400:], torch.tensor(truth[1400:])), batch_size=512)


if __name__ == "__main__":
    lightning.seed_everything(0)
    training, labels, test = digits()
    model = Digits(labels)
    trainer = lightning.Trainer(max_epochs=EPOCHS, devices=int(sys.argv[1]) if sys.argv[1:] else 1, logger=False)
    trainer.fit(model, training)
    trainer.test(model, test)
    if trainer.is_global_zero:
        print(model.criterion.audit().nlargest(10, "p_wrong").to_string(index=False))
