"""Saving and loading a RUN."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors import safe_open
from safetensors.torch import save

from steadfit.audit.summary import Audit
from steadfit.data.examples import Schema
from steadfit.data.votes import Votes
from steadfit.features.representations import REPRESENTATIONS
from steadfit.io.write import write_table
from steadfit.label_model.beliefs import Beliefs
from steadfit.pipeline.outcome import Facts, Fitted
from steadfit.run.label_list import read_label_list, write_label_list
from steadfit.run.loading import load_predictor
from steadfit.run.manifest import Manifest, undamaged
from steadfit.run.storage import ANNOTATORS, holds_annotators, new_results
from steadfit.run.votes import as_arrays, load_annotators, load_votes, protect_others_annotators
from steadfit.training.checkpoints import portable

_BELIEFS = ("classes", "prior", "posterior", "predicted")


@dataclass(frozen=True)
class Findings:
    """What a RUN says, without its model."""

    classes: np.ndarray
    schema: Schema
    audit: Audit
    history: pd.DataFrame
    facts: Facts
    votes: Votes | None = None  # if they came apart from the data


def findings_of(fitted: Fitted) -> Findings:
    predictor = fitted.predictor
    return Findings(predictor.classes, predictor.schema, fitted.audit, fitted.history, fitted.facts, fitted.votes)


def save_run(run: Path, fitted: Fitted, report: str) -> None:
    """Into a folder that the caller has claimed."""
    predictor, audit = fitted.predictor, fitted.audit
    config, arrays = predictor.representation.state()
    kind = next(name for name, cls in REPRESENTATIONS.items() if isinstance(predictor.representation, cls))
    summary = {name: value for name, value in vars(audit).items() if name not in ("table", "transition", "annotators")}
    model = predictor.architectures, predictor.model.combination
    manifest = Manifest(predictor.classes, fitted.facts, summary, *model, predictor.schema, kind, config)
    tensors = {f"model.{name}": tensor for name, tensor in predictor.model.state_dict().items()}
    tensors |= {f"inputs.{name}": torch.tensor(array) for name, array in arrays.items()}
    tensors["transition"] = torch.from_numpy(audit.transition)
    if fitted.votes:
        tensors |= {name: torch.from_numpy(array) for name, array in as_arrays(fitted.votes).items()}
    if audit.annotators is not None:
        protect_others_annotators(run)
    if fitted.beliefs:
        tensors |= {f"beliefs.{name}": torch.from_numpy(getattr(fitted.beliefs, name)) for name in _BELIEFS}
    with new_results(run) as folder:
        if audit.annotators is not None:
            write_table(audit.annotators, folder / ANNOTATORS)
        (folder / "model.safetensors").write_bytes(save(portable(tensors)))
        write_label_list(audit.table, folder / "labels.csv")
        write_table(fitted.history, folder / "history.csv")
        (folder / "report.html").write_text(report, encoding="utf-8", errors="backslashreplace")
        (folder / "run.json").write_text(manifest.text(), encoding="utf-8")
    if audit.annotators is None and holds_annotators(run):
        (run / ANNOTATORS).unlink()


def load_run(run: Path, module: Any = None) -> Fitted:
    findings = load_findings(run)
    beliefs = load_beliefs(run, len(findings.classes))
    return Fitted(
        load_predictor(run, module), findings.audit, findings.history, findings.facts, beliefs, votes=findings.votes
    )


def load_beliefs(run: Path, num_classes: int) -> Beliefs | None:
    with undamaged(run, "model.safetensors") as path, safe_open(path, "np") as file:
        if "beliefs.classes" not in file.keys():  # noqa: SIM118
            return None
        return Beliefs(**{name: file.get_tensor(f"beliefs.{name}") for name in _BELIEFS}, num_classes=num_classes)


def load_findings(run: Path) -> Findings:
    manifest = Manifest.read(run)
    with undamaged(run, "model.safetensors") as path, safe_open(path, "np") as file:
        transition = file.get_tensor("transition")
    with undamaged(run, "labels.csv") as path:
        table = read_label_list(path, manifest.classes, manifest.facts.data.rows)
    with undamaged(run, "history.csv") as path:
        history = pd.read_csv(path)
    audit = Audit(table, transition, **manifest.audit, annotators=load_annotators(run, manifest.classes))
    return Findings(manifest.classes, manifest.schema, audit, history, manifest.facts, load_votes(run))
