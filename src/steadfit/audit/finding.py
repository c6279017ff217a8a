"""What a kind of finding sees, and what it hands back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from steadfit.data.annotations import Annotations
from steadfit.data.batches import Inputs
from steadfit.data.examples import Examples
from steadfit.label_model.model import Inference


@dataclass(frozen=True)
class Evidence:
    examples: Examples
    classes: np.ndarray
    annotations: Annotations
    inference: Inference
    features: Inputs | None = None  # where they are frozen


@dataclass(frozen=True)
class Finding:
    """`find` gives a value of each column for each row. Their kinds say how labels.csv is read back."""

    columns: Mapping[str, Literal["class", "number", "flag"]]
    find: Callable[[Evidence], Mapping[str, Any]]
