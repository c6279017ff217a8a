"""What a kind of finding sees, and what it hands back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from steadfit.audit.influence import Predict
from steadfit.audit.likeness import Likeness
from steadfit.data.annotations import Annotations
from steadfit.data.batches import Inputs
from steadfit.data.examples import Examples
from steadfit.label_model.inference import Inference

if TYPE_CHECKING:
    from steadfit.targets import Target


@dataclass(frozen=True)
class Evidence:
    examples: Examples
    target: "Target"
    inference: Inference
    features: Inputs | None = None  # where they are frozen
    likeness: Likeness | None = None
    leaks: np.ndarray | None = None  # of held-out data: the training row that each row repeats, or -1
    held_out: np.ndarray | None = None  # the positions whose scores show the classifier's accuracy, if not all
    predict: Predict | None = None  # the model, to ask which columns move it
    directions: np.ndarray | None = None  # of the rows' features, once there are checks

    @property
    def classes(self) -> np.ndarray:
        return self.target.classes

    @property
    def annotations(self) -> Annotations:
        return self.target.annotations


@dataclass(frozen=True)
class Finding:
    """`find` gives a value of each column for each row, or nothing if the evidence does not allow it.

    The columns' kinds say how labels.csv is read back.
    """

    columns: Mapping[str, Literal["label", "number", "flag", "row", "text"]]
    find: Callable[[Evidence], Mapping[str, Any]]
    revise: Callable[[pd.DataFrame, Evidence], Mapping[str, Any]] | None = None  # columns of earlier findings


def row_numbers(rows: np.ndarray) -> pd.arrays.IntegerArray:
    """A column of the kind "row", which is empty where `rows` is negative."""
    return pd.arrays.IntegerArray(rows.astype(np.int64), rows < 0)
