"""`TableFeatures` as a graph: an input for each column."""

import json
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from steadfit.features.categories import Categories
from steadfit.features.tabular import LINEAR_UP_TO, TableFeatures, fits_float32
from steadfit.onnx_export.graph import Graph, Value

_SPACE = r"[\t-\r\x1c-\x1f\x85\pZ]"  # what Python splits words at, in the syntax of RE2


def table_features(graph: Graph, table: TableFeatures, names: Sequence[str]) -> Value:
    """The inputs come in the order of `names`."""
    forms = {name: form for position in range(len(table.parts)) for name, form in _forms(table, position).items()}
    cells = {name: graph.input(name, *forms[name]) for name in names}
    columns: dict[str, dict[str, str]] = {}
    blocks = []
    for position, part in enumerate(table.parts):
        columns |= {cells[name].name: {"column": name, "kind": part["kind"]} for name in part["columns"]}
        own = [cells[name] for name in part["columns"]]
        if part["kind"] == "category":
            blocks.append(_one_hot(own[0], table.categories(position)).columns([0], [table.width_of(position)]))
            continue
        is_mixed = len({forms[name] for name in part["columns"]}) > 1
        own = [each.cast(np.float64) for each in own] if is_mixed else own
        blocks.append(scaled(graph.joined(own), table, position))
    graph.note("columns", json.dumps(columns, ensure_ascii=False))
    return graph.joined(blocks)


def _forms(table: TableFeatures, position: int) -> dict[str, tuple[type, int]]:
    """The type and width of each column's input. Numbers that would lose their detail in float32 are float64."""
    part, centre = table.parts[position], table.arrays.get(f"{position}.centre")
    if centre is None or part["kind"] == "date":
        dtype = {"category": object, "date": np.float64, "vectors": np.float32}[part["kind"]]
        return {part["columns"][0]: (dtype, part.get("width", 1))}
    fits = np.ones(part["width"], bool)
    fits[table.kept(position)] = fits_float32(centre, table.arrays[f"{position}.scale"])
    return {
        name: (np.float32 if each.all() else np.float64, len(each))
        for name, each in zip(part["columns"], fits.reshape(len(part["columns"]), -1), strict=True)
    }


def scaled(values: Value, table: TableFeatures, position: int = 0) -> Value:
    """In float64, as ours are: a tree's threshold can lie within a float32's rounding of a value."""
    if len(kept := table.kept(position)) < table.parts[position]["width"]:
        values = values.op("Gather", kept, axis=1)
    values, scale = values.cast(np.float64), table.arrays[f"{position}.scale"].astype(np.float64)
    if (centre := table.arrays.get(f"{position}.centre")) is None:  # they were sparse
        return ((values.op("Abs") < np.inf).where(values, 0.0) / scale).cast(np.float32)
    if (rounded := table.rounded(position)).any() and not rounded.all():  # they may have come as float64
        values = values.graph.op("Where", rounded, values.cast(np.float32).cast(np.float64), values)
    scores = (values - centre) / scale
    is_filled = scores.op("Abs") < np.inf
    scores = is_filled.where(scores, 0.0)
    size = scores.op("Abs")
    beyond = (size.op("Max", LINEAR_UP_TO) - LINEAR_UP_TO + 1.0).op("Log")
    blocks = [(scores.op("Sign") * (size.op("Min", LINEAR_UP_TO) + beyond)).cast(np.float32)]
    if len(flagged := np.flatnonzero(table.arrays[f"{position}.has_gaps"])):
        blocks.append(is_filled.op("Not").cast(np.float32).op("Gather", flagged, axis=1))
    for days in table.parts[position].get("cycles", ()):
        # A tree can split on a wave's last digits, so it is made in float64, in which not every runtime has Cos.
        angle = values * (2 * np.pi) / float(days)
        half = (angle / 2.0).op("Sin")
        blocks += [is_filled.where(wave, 0.0).cast(np.float32) for wave in (angle.op("Sin"), half * half * -2.0 + 1.0)]
    return values.graph.joined(blocks)


def _one_hot(cells: Value, categories: Categories) -> Value:
    """One pattern finds each binary digit of a cell's position, counted from 1. An unknown cell matches none."""
    count, positions = len(categories.common), categories.positions_by_spelling()
    powers, digits = 1 << np.arange(max(count.bit_length(), 1)), []
    for power in powers:
        patterns = "|".join(_pattern(text) for text, position in positions.items() if (position + 1) & power)
        digits.append(cells.op("RegexFullMatch", pattern=f"{_SPACE}*(?:{patterns}){_SPACE}*".encode(errors="replace")))
    number = (cells.graph.joined(digits).cast(np.int64) * powers).op("ReduceSum", [1]).op("Min", count)
    return number.op("Equal", np.roll(np.arange(count + 1), -1)).cast(np.float32)


def _pattern(spelling: str) -> str:
    """It matches whatever the spaces and the case, except that a single letter keeps its case."""
    words = f"{_SPACE}+".join(map(re.escape, spelling.split()))
    return words if len(unicodedata.normalize("NFC", spelling.strip())) == 1 else f"(?i:{words})"
