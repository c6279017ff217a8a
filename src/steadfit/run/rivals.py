"""A fit's rival accounts, as model.safetensors holds them."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from steadfit.label_model.beliefs import Beliefs
from steadfit.label_model.rivals import ARRAYS, Rival

_INDEX = "rivals.index"


def rival_arrays(beliefs: Beliefs) -> dict[str, np.ndarray]:
    arrays, rivals = dict[str, np.ndarray](), []
    for number, rival in enumerate(beliefs.rivals):
        own = {name: value for name, value in vars(rival).items() if isinstance(value, np.ndarray)}
        arrays |= {f"rivals.{number}.{name}": value for name, value in own.items() if value.size}
        rivals.append({name: value for name, value in vars(rival).items() if name not in own})
    index = json.dumps({"compared": beliefs.compared, "rivals": rivals})
    return arrays | {_INDEX: np.frombuffer(index.encode(), np.uint8)}


def with_stored_rivals(beliefs: Beliefs, file: Any) -> Beliefs:
    """`file` is the open model.safetensors."""
    if _INDEX not in (names := set(file.keys())):
        return beliefs
    index, rivals = json.loads(file.get_tensor(_INDEX).tobytes()), []
    for number, fields in enumerate(index["rivals"]):
        keys = {name: f"rivals.{number}.{name}" for name in ("rows", *ARRAYS)}
        rivals.append(Rival(**fields, **{name: file.get_tensor(key) for name, key in keys.items() if key in names}))
    return replace(beliefs, rivals=tuple(rivals), compared=index["compared"])
