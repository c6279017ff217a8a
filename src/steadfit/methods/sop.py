"""Liu, Zhu, Qu and You, "Robust training under label noise by over-parameterization", ICML 2022.
The loss is in `nn.sop`.
"""

import torch.nn.functional as F
from torch import Tensor

from steadfit.methods.common import ROWS_AT_ONCE, label_prior, prior_divergence
from steadfit.methods.registry import register
from steadfit.nn.sop import ROW_LR, sop_terms, starting_size
from steadfit.settings import setting
from steadfit.training.batch import Batch
from steadfit.training.method import Loss, Method, Stage


@register("sop")
class SparseOverparameterisation(Method):
    """Each row has parameters of its own that absorb a wrong label before the network learns it."""

    u_lr: float = setting(ROW_LR, "learning rate of u on a row's own loss: the paper's, over its batch size")
    v_lr: float = setting(ROW_LR, "the same for v")
    start: float | None = setting(
        None, "first size of u and v; by default 1e-8, and more in runs under 150 epochs", high=1
    )

    def setup(self) -> None:
        run = self.run
        # Gradients are those of the batch's mean. u and v enter the loss squared, so their magnitudes suffice.
        self.u = run.learn(run.rows("u"), self.u_lr * run.batch_size, Tensor.abs)
        self.v = run.learn(run.class_rows("v"), self.v_lr * run.batch_size, Tensor.abs)

    def begin_stage(self, stage: Stage) -> None:
        start = starting_size(stage.epochs) if self.start is None else self.start
        for index in self.run.every_row.split(ROWS_AT_ONCE):
            for state in (self.u.state, self.v.state):
                state[index] = state[index] + start

    def loss(self, logits: Tensor, batch: Batch) -> Loss:
        likelihood, residual, corrected = sop_terms(logits, batch.labels, self.u[batch.index], self.v[batch.index])
        return {"labels": likelihood, "residual": residual} | self.regularisers(logits, corrected, batch)

    def regularisers(self, logits: Tensor, corrected: Tensor, batch: Batch) -> dict[str, Tensor]:
        return {}


@register("sop+")
class SparseOverparameterisationPlus(SparseOverparameterisation):
    """SOP, with agreement between two views of a row and predictions that keep the classes' shares."""

    consistency_weight: float = setting(0.9, "weight of the divergence between the usual and a strong view")
    prior_weight: float = setting(0.1, "weight of the divergence from the labels' class shares")

    def setup(self) -> None:
        super().setup()
        self.prior = label_prior(self.run)

    def regularisers(self, logits: Tensor, corrected: Tensor, batch: Batch) -> dict[str, Tensor]:
        strong = self.run.networks[0](batch.view(strong=True)).log_softmax(1)
        divergence = F.kl_div(strong, logits.detach().log_softmax(1), reduction="batchmean", log_target=True)
        return {
            "consistency": self.consistency_weight * divergence,
            "prior": self.prior_weight * prior_divergence(corrected, self.prior),
        }
