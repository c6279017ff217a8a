"""Hugging Face's Trainer, with a loss that resists wrong labels and a list of those labels afterwards."""

from collections.abc import Mapping, Sized
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils.data import IterableDataset
from transformers import Trainer, TrainerCallback
from transformers.trainer_utils import get_last_checkpoint

from steadfit.errors import warn
from steadfit.integrations.criteria import check_method, loss_of, new_criterion
from steadfit.integrations.numbering import ROWS, NumberedCollator, NumberedDataset
from steadfit.nn.stateful import StatefulLoss
from steadfit.optim.selection import select_critical

STATE_FILE = "steadfit.safetensors"  # in each checkpoint's folder
NO_LABEL = -100  # as in transformers


class RobustTrainer(Trainer):
    """A `transformers.Trainer` for classification with one label for each row, of which some are wrong.

    It takes all of `Trainer`'s arguments, and three more.

    Parameters
    ----------
    method
        The training loss: `"gss-sb"`, `"elr"`, `"sop"`, `"gce"`, `"sl"`, `"apl"` or `"ce"`. Evaluation uses the model's
        own loss.
    cdr_noise_rate
        The share of wrong labels. If you give it, CDR selects the weights that are updated, under any method and
        optimizer. The method `"cdr"` means `"ce"` with this selection.
    settings
        Keyword arguments for the method's loss in `steadfit.nn`.

    Attributes
    ----------
    criterion
        The loss, once training has begun. Checkpoints hold its state, and all processes share it.
    """

    def __init__(
        self,
        *args: Any,
        method: str = "gss-sb",
        cdr_noise_rate: float | None = None,
        settings: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.method, self.cdr_noise_rate, self.settings = method, cdr_noise_rate, dict(settings or {})
        check_method(method, self.settings)
        if (cdr_noise_rate is None and method == "cdr") or not 0 <= (cdr_noise_rate or 0) < 1:
            raise ValueError(f"cdr_noise_rate is the share of wrong labels, from 0 to below 1, not {cdr_noise_rate}.")
        super().__init__(*args, **kwargs)
        if self.compute_loss_func or self.args.label_smoothing_factor:
            raise ValueError("The method is the loss, so leave out compute_loss_func and label_smoothing_factor.")
        if cdr_noise_rate and (self.is_deepspeed_enabled or self.is_fsdp_enabled):
            raise ValueError("CDR ranks all gradients together, which FSDP and DeepSpeed split; leave out its rate.")
        self.model_accepts_loss_kwargs = False  # so that Trainer averages the loss over accumulated batches
        self.criterion: StatefulLoss | None = None
        self._resumed_from: Path | None = None
        self.add_callback(_Events(self))

    def train(self, resume_from_checkpoint: str | bool | None = None, *args: Any, **kwargs: Any) -> Any:
        folder = get_last_checkpoint(self.args.output_dir) if resume_from_checkpoint is True else resume_from_checkpoint
        self._resumed_from = Path(folder) if folder else None  # type: ignore[arg-type]
        return super().train(resume_from_checkpoint, *args, **kwargs)

    def audit(self) -> pd.DataFrame:
        """Returns a line for each row of `train_dataset`, in order, with the columns of `GradientSwitching.audit`.

        A row that has no label, or that training never reached, has empty cells.
        """
        if self.criterion is None:
            raise ValueError("There is nothing to audit yet; call train(), or train(resume_from_checkpoint=True).")
        table = self.criterion.audit()
        if (is_unseen := table["p_wrong"].isna()).any():
            table = table.assign(
                **{name: table[name].astype("Int64").mask(is_unseen) for name in ("given", "suggested")}
            )
        return table

    def compute_loss(
        self, model: nn.Module, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if not model.training:
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        if ROWS not in inputs:
            raise ValueError("The batch does not name its rows; leave get_train_dataloader to RobustTrainer.")
        rows, labels = inputs[ROWS], self._labels_of(inputs)
        _, outputs = super().compute_loss(model, {name: inputs[name] for name in inputs if name != ROWS}, True)
        logits = outputs["logits"] if isinstance(outputs, Mapping) else outputs[1]
        if self.criterion is None:
            self.criterion = self._new_criterion(logits.shape[-1])
        rows, labels = rows.to(logits.device), labels.to(logits.device)
        if (has_label := labels != NO_LABEL).any():
            self.criterion.to(logits.device).relabel(rows[has_label], labels[has_label])
            loss = loss_of(self.criterion, logits[has_label], rows[has_label], int(self.state.epoch or 0))
        else:
            loss = 0 * logits.float().sum()  # the other processes wait for this one's gradients
        return (loss, outputs) if return_outputs else loss

    def _labels_of(self, inputs: Mapping[str, Any]) -> Tensor:
        name = next(iter(self.label_names), "labels")
        labels = inputs.get(name)
        if not isinstance(labels, Tensor):
            raise ValueError(f"The batch has no {name!r}; name the dataset's column of classes 'label' or {name!r}.")
        if labels.is_floating_point() or labels.numel() != len(inputs[ROWS]):
            raise ValueError(
                f"RobustTrainer needs one class number for each row, but {len(inputs[ROWS])} rows have labels of shape "
                f"{tuple(labels.shape)} and type {labels.dtype}. It does not train on tags, numbers or tokens' labels."
            )
        return labels.flatten()

    def _new_criterion(self, classes: int) -> StatefulLoss:
        return new_criterion(self.method, len(self.train_dataset), classes, self.state.num_train_epochs, self.settings)

    def _get_dataloader(
        self,
        dataset: Any,
        description: str,
        batch_size: int,
        sampler_fn: Any = None,
        is_training: bool = False,
        **rest: Any,
    ) -> Any:
        if not is_training:
            return super()._get_dataloader(dataset, description, batch_size, sampler_fn, is_training, **rest)
        if isinstance(dataset, IterableDataset) or not isinstance(dataset, Sized):
            raise ValueError(
                "RobustTrainer knows a row by its position, which a stream lacks; pass an indexed dataset."
            )
        # Trainer cannot see the columns inside a numbered row, so the unused ones are removed here, in its way.
        collate = users_collator = self.data_collator
        if hasattr(dataset, "remove_columns"):
            dataset = self._remove_unused_columns(dataset, description)
        else:
            collate = self._get_collator_with_removed_columns(collate, description)
        self.data_collator: Any = NumberedCollator(collate)
        try:
            numbered = NumberedDataset(dataset)
            return super()._get_dataloader(numbered, description, batch_size, lambda _: sampler_fn(dataset), True)
        finally:
            self.data_collator = users_collator

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.criterion is not None:
            self.criterion.synchronize()
            if self.args.should_save:
                save_file(self.criterion.state_dict(), Path(output_dir, STATE_FILE), {"method": self.method})

    def _resumed_criterion(self, folder: Path) -> StatefulLoss | None:
        if not (folder / STATE_FILE).exists():
            warn(f"{folder} has no {STATE_FILE}, so the loss and the audit know nothing of the earlier steps.")
            return None
        with safe_open(folder / STATE_FILE, "pt") as file:
            method, state = file.metadata()["method"], {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        rows, classes = state["predicted"].shape
        if (method, rows) != (self.method, len(self.train_dataset)):
            raise ValueError(
                f"{folder} was trained with {method} on {rows:,} rows, not with {self.method} on "
                f"{len(self.train_dataset):,}. Resume with the same, or load the model from it and train anew."
            )
        criterion = self._new_criterion(classes)
        criterion.load_state_dict(state)
        return criterion


class _Events(TrainerCallback):
    def __init__(self, trainer: RobustTrainer) -> None:
        self.trainer = trainer

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        folder = self.trainer._resumed_from
        self.trainer.criterion = self.trainer._resumed_criterion(folder) if folder else None

    def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
        """Gradients are accumulated, averaged over the processes and clipped by now."""
        if self.trainer.cdr_noise_rate:
            select_critical(self.trainer.model.parameters(), self.trainer.cdr_noise_rate)

    def on_epoch_end(self, *_: Any, **__: Any) -> None:
        if self.trainer.criterion is not None:
            self.trainer.criterion.synchronize()
