"""Tasks for Label Studio, with our suggestions as their predictions."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import pandas as pd

from steadfit.data.cells import cell_text
from steadfit.data.examples import Column, Examples
from steadfit.errors import InputError
from steadfit.files import replacing
from steadfit.io.tools.addresses import LOCAL_FILES
from steadfit.progress import log
from steadfit.run.folder import load_findings
from steadfit.run.outputs import protect
from steadfit.run.source import answers_of, unchanged_source
from steadfit.terminal import printable
from steadfit.wording import listed

QUESTION = "label"


def export_tasks(run: Path, out: Path, data: Path | None = None, encoding: str | None = None) -> tuple[int, str]:
    """Write the tasks, the most suspect first. Returns their number, and the labelling setup that shows them."""
    if out.suffix.lower() != ".json":
        raise InputError(f"Label Studio imports JSON; name a file such as {out.stem}.json.")
    protect(out, run, data)
    findings = load_findings(run)
    examples, _, identities = unchanged_source(findings, data, encoding)
    shown, table, spelling = _shown(examples), findings.audit.table, findings.spelling
    target, is_judged = next(iter(shown)), findings.audit.noise_rate is not None
    dropped, tasks = answers_of(run, findings, identities, examples.labels).checks(findings.classes).dropped, []
    table = table.drop(index=dropped)
    for position, line in table.sort_values("p_wrong", ascending=False, kind="stable").to_dict("index").items():
        parts = spelling.parts(cell_text(line["suggested"]))
        value = {"choices": list(map(printable, parts))} if len(findings.classes) else {"number": line["suggested"]}
        result = {"from_name": QUESTION, "to_name": target, "type": next(iter(value)), "value": value}
        prediction = {"model_version": "steadfit", "score": line["p_suggested"], "result": [result]}
        cells = {name: values[position] for name, (_, values) in shown.items()}
        tasks.append(
            {
                "data": {"row": line["row"], "id": examples.ids[position], "key": identities.keys[position]} | cells,
                "predictions": [prediction] * is_judged,
                # Not among the data, where they would become features of a fit on the export.
                "meta": {"given": cell_text(line["given"]), "p_wrong": line["p_wrong"]},
            }
        )
    with replacing(out) as scratch:
        scratch.write_text("[\n" + ",\n".join(map(json.dumps, tasks)) + "\n]\n", encoding="utf-8")
    views = [f'  <{tag} name="{name}" value="${name}"/>' for name, (tag, _) in shown.items()]
    # XML has no way to hold a control character.
    choices = [f"    <Choice value={quoteattr(printable(cell_text(name)))}/>" for name in findings.classes]
    names, how_many = f'name="{QUESTION}" toName="{target}"', "single" if findings.schema.has_classes else "multiple"
    question = (
        [f'  <Choices {names} choice="{how_many}">', *choices, "  </Choices>"] if choices else [f"  <Number {names}/>"]
    )
    if images := examples.of_kind("image"):
        root = _document_root(images[0], examples)
        folders = sorted({str(root / Path(os.path.relpath(path, root)).parts[0]) for path in images[0].values})
        log.info(
            "To show the images, start Label Studio with LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
            f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={root}, and add a local storage for {listed(folders)}."
        )
    return len(tasks), "\n".join(["<View>", *views, *question, "</View>"])


def _shown(examples: Examples) -> dict[str, tuple[str, list[Any]]]:
    """By their name in a task: the tag that shows them, and each row's value."""
    shown: dict[str, tuple[str, list[Any]]] = {}
    if images := examples.of_kind("image"):
        shown["image"] = "Image", _addresses(images[0], examples)
    for number, column in enumerate(examples.of_kind("text"), 1):
        shown["text" if number == 1 else f"text_{number}"] = "Text", column.values.tolist()
    if columns := examples.of_kind("number", "date", "category"):
        shown["table"] = "Table", pd.DataFrame({each.name: _cells(each) for each in columns}).to_dict("records")
    if not shown:
        raise InputError(
            "Label Studio cannot show arrays; fit on image files, texts or a table, or use steadfit review."
        )
    return shown


def _cells(column: Column) -> list[str]:
    if column.kind == "date":
        return [cell_text(day) for day in pd.to_datetime(column.values, unit="D").round("s")]
    return list(map(cell_text, column.values.tolist()))


def _addresses(images: Column, examples: Examples) -> list[str]:
    root = _document_root(images, examples)
    return [LOCAL_FILES + quote(Path(os.path.relpath(path, root)).as_posix()) for path in images.values]


def _document_root(images: Column, examples: Examples) -> Path:
    """Return the data's folder, or one above it, since Label Studio only serves files in subfolders of its root."""
    if examples.source is None or any(isinstance(image, bytes) for image in images.values):
        raise InputError(
            "Label Studio needs each image as a file, and these are stored in a table; use steadfit review."
        )
    own = examples.source if examples.source.is_dir() else examples.source.parent
    above_images = {Path(os.path.normpath(path)).parent.parent for path in images.values}
    return Path(os.path.commonpath([os.path.normpath(own.absolute()), *above_images]))
