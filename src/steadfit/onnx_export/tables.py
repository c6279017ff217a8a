"""`TableFeatures` as a graph: an input for each column."""

import json
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from steadfit.features.categories import Categories
from steadfit.features.tabular import LINEAR_UP_TO, Numbers, TableFeatures
from steadfit.onnx_export.graph import Graph, Value

_SPACE = r"[\t-\r\x1c-\x1f\x85\pZ]"  # what Python splits words at, in the syntax of RE2


def table_features(graph: Graph, table: TableFeatures, names: Sequence[str]) -> Value:
    """The inputs come in the order of `names`."""
    types = {name: dtype for part in table.parts for name, dtype in zip(part.columns, _types(part), strict=True)}
    widths = {
        part.columns[0]: part.width for part in table.parts if isinstance(part, Numbers) and part.kind == "vectors"
    }
    cells = {name: graph.input(name, types[name], widths.get(name, 1)) for name in names}
    kinds = {cells[name].name: {"column": name, "kind": part.kind} for part in table.parts for name in part.columns}
    graph.note("columns", json.dumps(kinds, ensure_ascii=False))
    blocks = []
    for part in table.parts:
        own = [cells[name] for name in part.columns]
        if isinstance(part, Categories):
            blocks.append(_one_hot(own[0], part).op("Slice", [0], [part.feature_count], [1]))
        else:
            is_mixed = len({types[name] for name in part.columns}) > 1
            blocks.append(scaled(graph.joined([each.cast(np.float64) for each in own] if is_mixed else own), part))
    return graph.joined(blocks)


def _types(part: Numbers | Categories) -> list[type]:
    """Returns the type of each column's input. Numbers that would lose their detail in float32 are float64."""
    if isinstance(part, Categories):
        return [object]
    fits = np.ones(part.width, bool)
    fits[part.kept] = part.fits_float32
    by_column = fits.reshape(len(part.columns), -1)
    return [np.float32 if each.all() and part.kind != "date" else np.float64 for each in by_column]


def scaled(values: Value, part: Numbers) -> Value:
    """`Numbers.features`, in float64 as there: a tree's threshold can lie within a float32's rounding of a value."""
    if len(part.kept) < part.width:
        values = values.op("Gather", part.kept, axis=1)
    values, scale = values.cast(np.float64), part.scale.astype(np.float64)
    if part.centre is None:  # they were sparse
        return ((values.op("Abs") < np.inf).where(values, 0.0) / scale).cast(np.float32)
    if (rounded := part.fits_float32 & part.rounded).any() and not rounded.all():  # they may have come as float64
        values = values.graph.op("Where", rounded, values.cast(np.float32).cast(np.float64), values)
    scores = (values - part.centre) / scale
    is_filled = scores.op("Abs") < np.inf
    scores = is_filled.where(scores, 0.0)
    size = scores.op("Abs")
    beyond = (size.op("Max", LINEAR_UP_TO) - LINEAR_UP_TO + 1.0).op("Log")
    blocks = [(scores.op("Sign") * (size.op("Min", LINEAR_UP_TO) + beyond)).cast(np.float32)]
    if len(part.flagged):
        blocks.append(is_filled.op("Not").cast(np.float32).op("Gather", part.flagged, axis=1))
    for days in part.cycles:
        # A tree can split on a wave's last digits, so it is made in float64, in which not every runtime has Cos.
        angle = values * (2 * np.pi) / float(days)
        half = (angle / 2.0).op("Sin")
        blocks += [is_filled.where(wave, 0.0).cast(np.float32) for wave in (angle.op("Sin"), half * half * -2.0 + 1.0)]
    return values.graph.joined(blocks)


def _one_hot(cells: Value, categories: Categories) -> Value:
    """One pattern finds each binary digit of a cell's position, counted from 1. An unknown cell matches none."""
    count, positions = len(categories.categories), categories.positions_by_spelling()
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
