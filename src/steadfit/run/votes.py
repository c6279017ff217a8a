"""What a RUN keeps of votes: annotators.csv and, if the data does not hold them, the votes themselves."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import safe_open

from steadfit.audit.annotators import COLUMNS, RATES
from steadfit.data.cells import object_array
from steadfit.data.labels import class_names, label_array, match_labels
from steadfit.data.votes import Votes
from steadfit.errors import InputError
from steadfit.io.parsing import to_numbers
from steadfit.io.table_files import read_table
from steadfit.io.write import unescape
from steadfit.run.manifest import undamaged
from steadfit.run.storage import ANNOTATORS, holds_annotators, stored


def as_arrays(votes: Votes) -> dict[str, np.ndarray]:
    codes, labels = pd.factorize(votes.labels)
    names = json.dumps({"annotators": votes.names, "labels": labels.tolist()})
    return {
        "votes.entries": np.stack([votes.rows, votes.annotators, codes]).astype(np.int32),
        "votes.strengths": votes.strengths.astype(np.float32),
        "votes.names": np.frombuffer(names.encode(), np.uint8).copy(),
    }


def load_votes(run: Path) -> Votes | None:
    with undamaged(run, "model.safetensors") as path, safe_open(path, "np") as file:
        if "votes.entries" not in file.keys():  # noqa: SIM118
            return None
        rows, annotators, codes = file.get_tensor("votes.entries").astype(np.int64)
        names, strengths = json.loads(file.get_tensor("votes.names").tobytes()), file.get_tensor("votes.strengths")
        labels = label_array(object_array(names["labels"]))[codes]
    return Votes(rows, annotators, labels, strengths.astype(np.float64), tuple(names["annotators"]))


def load_annotators(run: Path, classes: np.ndarray) -> pd.DataFrame | None:
    if not holds_annotators(run):
        return None
    with undamaged(run, ANNOTATORS) as path:
        frame = read_table(path, expected=COLUMNS[:2]).frame
        texts = {name: object_array(unescape(cell) or None for cell in frame[name]) for name in COLUMNS}
        table = pd.DataFrame({name: to_numbers(frame[name]).values for name in frame if name in (*COLUMNS, *RATES)})
        pair = {name: class_names(classes, match_labels(texts[name], classes)[0]) for name in ("confuses", "with")}
        return table.assign(annotator=texts["annotator"].tolist(), **pair).astype({"votes": np.int64})


def protect_others_annotators(run: Path) -> None:
    """Before a fit on votes writes to `run`."""
    if stored(run, ANNOTATORS).exists() and not holds_annotators(run):
        raise InputError(
            f"{run} holds an {ANNOTATORS} that steadfit did not write, which the results would replace; "
            "choose another folder."
        )
