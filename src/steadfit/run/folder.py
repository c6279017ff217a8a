"""Saving and loading a RUN. docs/reference.md describes the format."""

import copy
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from steadfit.audit.findings import Audit
from steadfit.auto.fit import Fitted
from steadfit.auto.predictor import Predictor
from steadfit.auto.representations import REPRESENTATIONS
from steadfit.data.examples import Schema
from steadfit.data.write import write_table
from steadfit.errors import InputError
from steadfit.models.catalogue import Architecture, build
from steadfit.models.network import Ensemble
from steadfit.models.own import OwnModule
from steadfit.run.label_list import read_label_list, write_label_list
from steadfit.run.storage import new_results, stored
from steadfit.training.checkpoints import portable

FORMAT = 1
_FACTS = ("method", "model", "noise_rate", "reasons", "settings", "options", "data", "test")
_LIBRARIES = ("steadfit", "torch", "numpy", "scikit-learn", "transformers", "timm")


@dataclass(frozen=True)
class Findings:
    """What a RUN says, without its model."""

    classes: np.ndarray
    schema: Schema
    audit: Audit
    history: pd.DataFrame
    facts: dict[str, Any]


def findings_of(fitted: Fitted) -> Findings:
    return Findings(fitted.predictor.classes, fitted.predictor.schema, fitted.audit, fitted.history, fitted.facts)


def save_run(run: Path, fitted: Fitted, report: str) -> None:
    """Into a folder that the caller has claimed."""
    predictor, audit = fitted.predictor, fitted.audit
    config, arrays = predictor.representation.state()
    kind = next(name for name, cls in REPRESENTATIONS.items() if isinstance(predictor.representation, cls))
    description = {
        "format": FORMAT,
        "classes": predictor.classes.tolist(),
        "classes_dtype": predictor.classes.dtype.str,
        **fitted.facts,
        "audit": {name: getattr(audit, name) for name in ("noise_rate", "interval", "checked", "sampled")},
        "architecture": {"members": predictor.architectures, "weights": predictor.model.weights},
        "schema": asdict(predictor.schema),
        "inputs": {"kind": kind, "config": config},
        "versions": {name: version(name) for name in _LIBRARIES},
    }
    tensors = {f"model.{name}": tensor for name, tensor in predictor.model.state_dict().items()}
    tensors |= {f"inputs.{name}": torch.tensor(array) for name, array in arrays.items()}
    tensors["transition"] = torch.from_numpy(audit.transition)
    with new_results(run) as folder:
        (folder / "model.safetensors").write_bytes(save(portable(tensors)))
        write_label_list(audit.table, folder / "labels.csv")
        write_table(fitted.history, folder / "history.csv")
        (folder / "report.html").write_text(report, encoding="utf-8", errors="backslashreplace")
        (folder / "run.json").write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")


def load_run(run: Path, module: nn.Module | None = None) -> Fitted:
    findings = load_findings(run)
    return Fitted(load_predictor(run, module), findings.audit, findings.history, findings.facts)


def load_facts(run: Path) -> dict[str, Any]:
    description = _description(run)
    with _undamaged(run, "run.json"):
        return {name: description[name] for name in _FACTS if name in description or name != "test"}


def load_findings(run: Path) -> Findings:
    description = _description(run)
    with _undamaged(run, "run.json"):
        classes, schema, summary = _classes(description), Schema(**description["schema"]), description["audit"]
        summary["interval"] = summary["interval"] and tuple(summary["interval"])
        rows = description["data"]["rows"]
    with _undamaged(run, "model.safetensors") as path, safe_open(path, "np") as file:
        transition = file.get_tensor("transition")
    with _undamaged(run, "labels.csv") as path:
        table = read_label_list(path, classes, rows)
    with _undamaged(run, "history.csv") as path:
        history = pd.read_csv(path)
    return Findings(classes, schema, Audit(table, transition, **summary), history, load_facts(run))


def load_predictor(run: Path, module: nn.Module | None = None) -> Predictor:
    """`module` is the user's own, for a run that was trained with one. It is copied, not changed."""
    description = _description(run)
    with _undamaged(run, "model.safetensors") as path, safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118

    def group(prefix: str) -> dict[str, torch.Tensor]:
        return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}

    with _undamaged(run, "run.json"), torch.random.fork_rng([]):
        inputs, architectures = description["inputs"], description["architecture"]["members"]
        arrays = {name: tensor.numpy() for name, tensor in group("inputs.").items()}
        representation = REPRESENTATIONS[inputs["kind"]].from_state(inputs["config"], arrays)
        members = [_member(run, architecture, module) for architecture in architectures]
        model = Ensemble(members, description["architecture"]["weights"], tensors["model.bias"].clone())
        classes, schema = _classes(description), Schema(**description["schema"])
    try:
        model.load_state_dict(group("model."))
    except RuntimeError as error:
        if module is None:
            raise InputError(f"The weights in {run} do not match its run.json; restore it, or fit again.") from error
        raise InputError(f"The weights in {run} do not fit this module; pass one built like the original.") from error
    return Predictor(classes, schema, representation, architectures, model.eval())


def _member(run: Path, architecture: Architecture, module: nn.Module | None) -> nn.Module:
    if architecture["family"] != "own":
        return build(architecture)
    if module is None:
        raise InputError(
            f"{run} was trained with a module of your own ({architecture['module']}); "
            "open it in Python with steadfit.load(run, model=module)."
        )
    return OwnModule(copy.deepcopy(module), architecture["classes"])


def _classes(description: dict[str, Any]) -> np.ndarray:
    return np.array(description["classes"], dtype=description["classes_dtype"])


def _description(run: Path) -> dict[str, Any]:
    if not stored(run, "run.json").is_file():
        raise InputError(f"{run} is not a RUN folder, since it has no run.json; pass the --out of a finished fit.")
    with _undamaged(run, "run.json") as path:
        description = json.loads(path.read_bytes())
        if description["format"] > FORMAT:
            raise InputError(
                f"{run} has format {description['format']}, and this steadfit reads up to {FORMAT}; upgrade steadfit."
            )
    return description


@contextmanager
def _undamaged(run: Path, name: str) -> Iterator[Path]:
    try:
        yield stored(run, name)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{run / name} is missing or damaged; restore it from a copy, or fit again.") from error
