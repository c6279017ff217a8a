"""Sparse over-parameterisation: Liu, Zhu, Qu and You, ICML 2022.

Each row has parameters u (one number) and v (one for each class) that can explain its label away. They start tiny and
grow geometrically, fastest where the network disagrees with the label, so they absorb an error before the network can.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from steadfit.nn.losses import at
from steadfit.nn.stateful import Labels, StatefulLoss

# The paper's learning rate of 10 on the mean loss of 128 rows, as a rate on one row's loss.
ROW_LR = 10 / 128


def starting_size(epochs: int) -> float:
    """The paper's 1e-8 in a long run. A shorter one starts larger, so that u and v mature at the same share of it."""
    return min(0.1, 1e-8 ** min(epochs / 150, 1))


def sop_terms(logits: Tensor, labels: Tensor, u: Tensor, v: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each row: -log s_y, ‖onehot(argmax p) + U - V - q‖², and the corrected prediction s ∝ p + U - V.

    q is the one-hot label, U = u²·q and V = v²·(1 - q). The network learns from the first term, v from the second.
    """
    given = F.one_hot(labels, logits.shape[1])
    added, removed = (u[:, None].square() * given).clamp(max=1), (v.square() * (1 - given)).clamp(max=1)
    corrected = (logits.softmax(1) + added - removed.detach()).clamp(min=1e-4)
    corrected = (corrected / corrected.sum(1, keepdim=True)).clamp(min=1e-4)
    residual = F.one_hot(logits.argmax(1), logits.shape[1]) + added - removed - given
    return -at(corrected, labels).log(), residual.square().sum(1), corrected


class SOP(StatefulLoss):
    """Sparse over-parameterisation (Liu et al., 2022), in which each row's own parameters absorb a wrong label.

    A row's loss is -log s_y + ‖onehot(argmax p) + U - V - q‖², where s ∝ p + U - V, U = u²·q and V = v²·(1 - q). Here p
    holds the predicted probabilities, y is the given label, q is its one-hot form, and u and v are the row's
    parameters, which are in `state_dict()`. Each call takes a gradient step on u and v, so your optimizer needs no
    change. In eval mode the loss is cross-entropy on the given labels, and no state changes.

    Parameters
    ----------
    labels
        The given class of every training row, as numbers from 0.
    num_classes
        The number of classes.
    epochs
        The number of epochs that you will train for. In a short training, u and v start larger.
    u_lr
        The learning rate of u. It applies to a row's own loss, whatever the batch size.
    v_lr
        The same for v.
    """

    u: Tensor
    v: Tensor

    def __init__(
        self, labels: Labels, num_classes: int, epochs: int, *, u_lr: float = ROW_LR, v_lr: float = ROW_LR
    ) -> None:
        if epochs < 1:
            raise ValueError(f"epochs must be at least 1, not {epochs}.")
        self.start, self.u_lr, self.v_lr = starting_size(epochs), u_lr, v_lr
        super().__init__(labels, num_classes)

    def fresh_state(self, labels: Tensor) -> dict[str, Tensor]:
        v = torch.full((len(labels), self.num_classes), self.start, device=labels.device)
        return super().fresh_state(labels) | {"u": v[:, 0].clone(), "v": v}

    def forward(self, logits: Tensor, index: Tensor) -> Tensor:
        """Returns the batch's mean loss. `index` has the rows' positions in `labels`."""
        logits, index, labels = self.visit(logits, index)
        if not self.training:
            return F.cross_entropy(logits, labels)
        u, v = self.u[index].requires_grad_(), self.v[index].requires_grad_()
        with torch.enable_grad():
            likelihood, residual, _ = sop_terms(logits, labels, u, v)
            losses = likelihood + residual
            u_gradient, v_gradient = torch.autograd.grad(losses.sum(), [u, v], retain_graph=True)
        self.u[index] = u.detach() - self.u_lr * u_gradient
        self.v[index] = v.detach() - self.v_lr * v_gradient
        return losses.mean()
