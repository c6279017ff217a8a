"""Saving and loading a RUN."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors import safe_open
from safetensors.torch import save

from steadfit.audit.slices import SLICE_COLUMNS
from steadfit.audit.summary import Audit
from steadfit.data.examples import Schema
from steadfit.data.votes import Votes
from steadfit.errors import InputError
from steadfit.features.representations import REPRESENTATIONS
from steadfit.io.spellings import Spelling, spelling_of
from steadfit.io.write import write_table
from steadfit.label_model.beliefs import Beliefs
from steadfit.pipeline.outcome import Facts, Fitted
from steadfit.pipeline.verdict import verdict_of
from steadfit.run import migrate
from steadfit.run.checked import Answers
from steadfit.run.label_list import table_arrays, table_from, write_label_list
from steadfit.run.loading import load_predictor
from steadfit.run.manifest import Manifest, undamaged
from steadfit.run.rivals import rival_arrays, with_stored_rivals
from steadfit.run.storage import ANNOTATORS, CHECKED, SLICES, holds_annotators, new_results, write_report
from steadfit.run.votes import as_arrays, load_annotators, load_votes, protect_others_annotators
from steadfit.targets import TARGETS
from steadfit.training.checkpoints import portable

_APART = ("table", "transition", "annotators")  # the fields of Audit that run.json does not hold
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
    weights: np.ndarray | None = None  # likewise
    groups: np.ndarray | None = None
    sources: np.ndarray | None = None

    @property
    def spelling(self) -> Spelling:
        return spelling_of(self.schema, self.classes)


def findings_of(fitted: Fitted) -> Findings:
    predictor = fitted.predictor
    apart = fitted.votes, fitted.weights, fitted.groups, fitted.sources
    return Findings(predictor.classes, predictor.schema, fitted.audit, fitted.history, fitted.facts, *apart)


def save_run(run: Path, fitted: Fitted, report: str, answers: Answers | None = None) -> None:
    """Into a folder that the caller has claimed. The `answers` replace checked.csv in the same step."""
    predictor, audit = fitted.predictor, fitted.audit
    config, arrays = predictor.representation.state()
    kind = next(name for name, cls in REPRESENTATIONS.items() if isinstance(predictor.representation, cls))
    summary = {name: value for name, value in vars(audit).items() if name not in _APART}
    summary["slices"] = None if audit.slices is None else audit.slices.to_dict("records")
    model = predictor.architectures, predictor.model.combination
    verdict = verdict_of(audit, fitted.facts.test).name
    manifest = Manifest(predictor.classes, fitted.facts, summary, *model, predictor.schema, kind, config, verdict)
    tensors = {f"model.{name}": tensor for name, tensor in predictor.model.state_dict().items()}
    tensors |= {f"inputs.{name}": torch.tensor(array) for name, array in arrays.items()}
    tensors["transition"] = torch.from_numpy(audit.transition)
    tensors |= {
        f"audit.{name}": torch.tensor(each)
        for name, each in table_arrays(audit.table, findings_of(fitted).spelling).items()
    }
    given = {"weights": fitted.weights, "groups": fitted.groups, "sources": _as_json(fitted.sources)}
    tensors |= {f"given.{name}": torch.tensor(each) for name, each in given.items() if each is not None}
    if fitted.votes:
        tensors |= {name: torch.from_numpy(array) for name, array in as_arrays(fitted.votes).items()}
    if audit.annotators is not None:
        protect_others_annotators(run)
    if fitted.beliefs:
        tensors |= {f"beliefs.{name}": torch.from_numpy(getattr(fitted.beliefs, name)) for name in _BELIEFS}
        tensors |= {name: torch.tensor(array) for name, array in rival_arrays(fitted.beliefs).items()}
    with new_results(run) as folder:
        if audit.annotators is not None:
            write_table(audit.annotators, folder / ANNOTATORS)
        (folder / "model.safetensors").write_bytes(save(portable(tensors)))
        write_label_list(audit.table, folder / "labels.csv")
        write_table(audit.listed_slices, folder / SLICES)
        write_table(fitted.history, folder / "history.csv")
        write_report(report, folder)
        (folder / "run.json").write_text(manifest.text(run), encoding="utf-8")
        if answers:
            answers.write(folder / CHECKED)
    if audit.annotators is None and holds_annotators(run):
        (run / ANNOTATORS).unlink()


def _as_json(values: np.ndarray | None) -> np.ndarray | None:
    return None if values is None else np.frombuffer(json.dumps(values.tolist()).encode(), np.uint8)


def load_run(run: Path, module: Any = None) -> Fitted:
    findings = load_findings(run)
    beliefs = load_beliefs(run, findings)
    apart = {name: getattr(findings, name) for name in ("votes", "weights", "groups", "sources")}
    return Fitted(load_predictor(run, module), findings.audit, findings.history, findings.facts, beliefs, **apart)


def load_beliefs(run: Path, findings: Findings) -> Beliefs | None:
    with undamaged(run, "model.safetensors") as path, safe_open(path, "np") as file:
        if "beliefs.classes" not in file.keys():  # noqa: SIM118
            return None
        arrays = {name: file.get_tensor(f"beliefs.{name}") for name in _BELIEFS}
        return with_stored_rivals(
            TARGETS[findings.schema.target].beliefs(**arrays, num_classes=len(findings.classes)), file
        )


def earlier_findings(run: Path) -> Findings | None:
    """Of results that are about to be replaced, if there are any and they are whole."""
    try:
        return load_findings(run)
    except InputError:
        return None


def load_findings(run: Path) -> Findings:
    manifest = Manifest.read(run)
    with undamaged(run, "model.safetensors") as path, safe_open(path, "np") as file:
        transition = file.get_tensor("transition")
        columns, given = (
            {name.removeprefix(prefix): file.get_tensor(name) for name in file.keys() if name.startswith(prefix)}  # noqa: SIM118
            for prefix in ("audit.", "given.")
        )
        table = table_from(columns, spelling_of(manifest.schema, manifest.classes)) if columns else None
    if "sources" in given:
        values = json.loads(given["sources"].tobytes())
        given["sources"] = np.array(values, float if isinstance(values[0], float) else object)
    if table is None:
        with undamaged(run, "labels.csv") as path:
            table = migrate.audit_table(path, manifest.classes, manifest.facts.data.rows)
    table = migrate.with_reasons(table)
    with undamaged(run, "history.csv") as path:
        history = pd.read_csv(path)
    audit = Audit(table, transition, **manifest.audit, annotators=load_annotators(run, manifest.classes))
    if audit.slices is not None:
        audit = replace(audit, slices=pd.DataFrame(list(audit.slices), columns=list(SLICE_COLUMNS)))
    return Findings(manifest.classes, manifest.schema, audit, history, manifest.facts, load_votes(run), **given)
