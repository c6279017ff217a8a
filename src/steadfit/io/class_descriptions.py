"""What each class means, in the user's words."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from steadfit.data.cells import name_key, to_texts
from steadfit.errors import InputError, reading
from steadfit.io.arrow_tables import to_pandas
from steadfit.io.table_files import read_table
from steadfit.wording import listed


def as_descriptions(given: Any, encoding: str | None = None) -> dict[str, str]:
    """From a mapping, or a DataFrame or file with the columns label and description. A description may be empty."""
    place, given = "descriptions", to_pandas(given)
    if isinstance(given, str | os.PathLike):
        with reading(path := Path(given).expanduser()):
            place, given = str(path), read_table(path, encoding, ["label", "description"]).frame
    elif isinstance(given, Mapping | pd.Series):
        given = pd.DataFrame(list(given.items()), columns=["label", "description"], dtype=object)
    if not isinstance(given, pd.DataFrame):
        raise InputError(f"descriptions is a {type(given).__name__}; pass a dict from each class to what it means.")
    columns = {name_key(name): name for name in given.columns}
    if not {"label", "description"} <= columns.keys():
        raise InputError(f"{place} needs the columns label and description, but has {listed(given.columns, 20)}.")
    described: dict[str, str] = {}
    for label, description in zip(*(to_texts(given[columns[name]]) for name in ("label", "description")), strict=True):
        if description and not label:
            raise InputError(f"{place} has the description {listed([description])} without a label; name its class.")
        if label and described.setdefault(label, description) != description:
            raise InputError(f"{place} describes {listed([label])} twice; keep one line for each class.")
    return described
