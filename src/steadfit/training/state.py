"""All that a training has reached, and its form in a checkpoint."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor

from steadfit.ranks import Ranks
from steadfit.training.checkpoints import Snapshot
from steadfit.training.context import Context
from steadfit.training.selection import ChosenEpoch


@dataclass
class State:
    """`run` is the part that a method sees. Randomness needs no saving, since it follows from the position."""

    run: Context
    ranks: Ranks
    chosen: ChosenEpoch = field(default_factory=ChosenEpoch)
    optimizers: list[torch.optim.Optimizer] = field(default_factory=list)
    # Of the epoch in progress: each stream's rows in the order of their visits, and this rank's sums of the loss terms.
    orders: list[Tensor] = field(default_factory=list)
    totals: dict[str, Tensor] = field(default_factory=dict)

    @property
    def is_within_stage(self) -> bool:
        return bool(self.run.epoch or self.orders)

    def summed_totals(self) -> dict[str, float]:
        """Over all ranks."""
        sums: dict[str, float] = {}
        for totals in self.ranks.each({name: total.item() for name, total in self.totals.items()}):
            for name, total in totals.items():
                sums[name] = sums.get(name, 0.0) + total
        return sums

    def model_tensors(self) -> dict[str, Tensor]:
        """What belongs to the chosen epoch. These are the live tensors, not copies."""
        tensors = self.run.modules.state_dict()
        return {name: tensor for name, tensor in tensors.items() if name.startswith(("networks.", "attached."))}

    def load_chosen(self) -> None:
        for name, tensor in self.model_tensors().items():
            tensor.copy_(self.chosen.tensors.get(name, tensor))

    def snapshot(self) -> Snapshot:
        """All ranks must call it together."""
        run = self.run
        groups: dict[str, Mapping[str, Tensor]] = {
            "live": run.modules.state_dict() | run.row_tensors(),
            "chosen": self.chosen.tensors,
            "orders": {str(i): order for i, order in enumerate(self.orders)},
        }
        for i, optimizer in enumerate(self.optimizers if self.is_within_stage else ()):
            states = optimizer.state_dict()["state"].items()
            groups[f"optimizer{i}"] = {f"{at}.{key}": value for at, state in states for key, value in state.items()}
        facts = {
            "position": [run.stage_index, run.epoch, run.step],
            "history": run.history,
            "chosen": [self.chosen.line, self.chosen.best_accuracy],
            "totals": self.summed_totals(),
        }
        return {f"{group}/{name}": tensor for group, named in groups.items() for name, tensor in named.items()}, facts

    def restore(self, snapshot: Snapshot, equip_stage: Callable[[], None]) -> None:
        """`equip_stage` makes the optimizers of the stage that was reached."""
        (tensors, facts), run, device = snapshot, self.run, self.ranks.device

        def group(prefix: str) -> dict[str, Tensor]:
            return {name.split("/", 1)[1]: t.to(device) for name, t in tensors.items() if name.startswith(f"{prefix}/")}

        run.stage_index, run.epoch, run.step = facts["position"]
        run.history = facts["history"]
        run.stage_accuracies = {line["stage_index"]: line.get("validation_accuracy", 0.0) for line in run.history}
        live = group("live")
        added = {name: t for name, t in run.row_tensors().items() if name.startswith("method.") and name not in live}
        for name, tensor in (run.modules.state_dict() | run.row_tensors()).items():
            tensor.copy_(tensor if name in added else live[name])
        self.chosen = ChosenEpoch(facts["chosen"][0], facts["chosen"][1], group("chosen"))
        self.orders = [order for _, order in sorted(group("orders").items(), key=lambda item: int(item[0]))]
        self.totals = {
            name: torch.tensor(total * self.ranks.leads, device=device) for name, total in facts["totals"].items()
        }
        if added:  # the method has gained state since, which it fills as an epoch begins
            self.orders, self.totals, run.step = [], {}, 0
        if self.is_within_stage:
            equip_stage()
            for i, optimizer in enumerate(self.optimizers):
                _load_optimizer(optimizer, group(f"optimizer{i}"))


def _load_optimizer(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for name, saved in tensors.items():
        at, key = name.split(".")
        parameter = parameters[int(at)]
        # Fused steps need their buffers in the parameter's memory layout.
        optimizer.state[parameter][key] = saved if key == "step" else torch.empty_like(parameter).copy_(saved)
