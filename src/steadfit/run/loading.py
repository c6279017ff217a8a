"""A RUN's classifier. This imports nothing that trains, so that `predict` starts quickly."""

import copy
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn

from steadfit.errors import InputError
from steadfit.features.representations import REPRESENTATIONS
from steadfit.models.calibration import Model, Stack
from steadfit.models.catalogue import Architecture, build
from steadfit.models.corrected import Corrected
from steadfit.models.links import link_of
from steadfit.models.network import Ensemble
from steadfit.models.own import Kept, OwnModule
from steadfit.pipeline.predictor import Predictor
from steadfit.run.manifest import Manifest, undamaged


def load_predictor(run: Path, module: Any = None) -> Predictor:
    """`module` is the user's own, for a run that was trained with one. It is copied, not changed."""
    manifest = Manifest.read(run)
    with undamaged(run, "model.safetensors") as path, safe_open(path, "pt") as file:
        # Copies, since the file stays mapped while a tensor of it lives, and Windows cannot replace it then.
        names = [name for name in file.keys() if name.startswith(("model.", "inputs."))]  # noqa: SIM118
        tensors = {name: file.get_tensor(name).clone() for name in names}

    def group(prefix: str) -> dict[str, torch.Tensor]:
        return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

    with undamaged(run, "run.json"), torch.random.fork_rng([]):
        arrays = {name: tensor.numpy() for name, tensor in group("inputs.").items()}
        representation = REPRESENTATIONS[manifest.input_kind].from_state(manifest.input_config, arrays)
        members = [_member(run, architecture, module) for architecture in manifest.members]
        model = _combined(members, manifest.combination, group("model."))
    try:
        model.load_state_dict(group("model."))
    except RuntimeError as error:
        if module is None:
            raise InputError(f"The weights in {run} do not match its run.json; restore it, or fit again.") from error
        raise InputError(f"The weights in {run} do not fit this module; pass one built like the original.") from error
    return Predictor(manifest.classes, manifest.schema, representation, manifest.members, model.eval())


def _combined(
    members: list[nn.Module], combination: dict[str, Any], state: dict[str, torch.Tensor]
) -> Model | Corrected:
    model: Model
    correction = combination.get("correction")
    if "calibration" in combination:
        model = Stack(members, combination["sizes"], link_of(combination["calibration"]))
    else:
        model = Ensemble(members, combination["weights"], state["base.bias" if correction else "bias"])
    return Corrected(model, build(correction["architecture"]), **correction) if correction else model


def _member(run: Path, architecture: Architecture, module: Any) -> nn.Module:
    if architecture["family"] == "estimator":
        if not any(hasattr(module, name) for name in ("classes_", "n_features_in_", "steps")):
            raise InputError(
                f"{run} was trained with an estimator of your own ({architecture['estimator']}), and "
                "does not hold it; "
                "open it in Python with steadfit.load(run, model=the fitted estimator_ that you kept)."
            )
        return Kept(module)
    if architecture["family"] != "own":
        return build(architecture)
    if not isinstance(module, nn.Module):
        raise InputError(
            f"{run} was trained with a module of your own ({architecture['module']}); "
            "open it in Python with steadfit.load(run, model=module)."
        )
    return OwnModule(copy.deepcopy(module), architecture["classes"])
