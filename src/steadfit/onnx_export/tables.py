"""`TableFeatures` as a graph: an input for each column."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from steadfit.errors import warn
from steadfit.features.categories import Categories
from steadfit.features.tabular import LINEAR_UP_TO, TableFeatures, fits_float32
from steadfit.onnx_export.graph import ML, Graph, Value
from steadfit.wording import listed

_TYPES: dict[str, type] = {"number": np.float32, "vectors": np.float32, "category": object, "date": np.float64}
_FILLER = "\x1f"  # a word that is in no cell


def table_features(graph: Graph, table: TableFeatures, names: Sequence[str]) -> Value:
    """The inputs come in the order of `names`."""
    parts, cells = {name: part for part in table.parts for name in part["columns"]}, {}
    for name in names:
        kind = parts[name]["kind"]
        cells[name] = graph.input(name, _TYPES[kind], parts[name]["width"] if kind == "vectors" else 1)
    _warn_of_losses(table)
    # All columns of categories go through the same few operators, whose overhead is most of one row's time.
    positions = [position for position, part in enumerate(table.parts) if part["kind"] == "category"]
    categories = {position: table.categories(position) for position in positions}
    if categories:
        texts = graph.joined([cells[table.parts[position]["columns"][0]] for position in positions])
        one_hot = _one_hot(texts, list(categories.values()))
    blocks, start = [], 0
    for position, part in enumerate(table.parts):
        if position in categories:
            blocks.append(one_hot.columns([start], [start := start + table.width_of(position)]))
        else:
            blocks.append(scaled(graph.joined([cells[name] for name in part["columns"]]), table, position))
    return graph.joined(blocks)


def scaled(values: Value, table: TableFeatures, position: int = 0) -> Value:
    """In float64, as ours are: a tree's threshold can lie within a float32's rounding of a value."""
    values, scale = values.cast(np.float64), table.arrays[f"{position}.scale"].astype(np.float64)
    if (centre := table.arrays.get(f"{position}.centre")) is None:  # they were sparse
        return ((values.op("Abs") < np.inf).where(values, 0.0) / scale).cast(np.float32)
    scores = (values - centre) / scale
    is_filled = scores.op("Abs") < np.inf
    scores = is_filled.where(scores, 0.0)
    size = scores.op("Abs")
    beyond = (size.op("Max", LINEAR_UP_TO) - LINEAR_UP_TO + 1.0).op("Log")
    blocks = [(scores.op("Sign") * (size.op("Min", LINEAR_UP_TO) + beyond)).cast(np.float32)]
    if len(flagged := np.flatnonzero(table.arrays[f"{position}.has_gaps"])):
        blocks.append(is_filled.op("Not").cast(np.float32).op("Gather", flagged, axis=1))
    for days in table.parts[position].get("cycles", ()):
        turns = is_filled.where(values, 0.0) / float(days)
        angle = ((turns - turns.op("Round")) * (2 * np.pi)).cast(np.float32)
        blocks += [angle.op(wave) * is_filled.cast(np.float32) for wave in ("Sin", "Cos")]
    return values.graph.joined(blocks)


def _one_hot(texts: Value, columns: list[Categories]) -> Value:
    """ONNX can fold the case of ASCII letters alone, so other spellings are listed."""
    spellings = [column.positions_by_spelling() for column in columns]
    words = 1 + max((len(text.split()) for each in spellings for text in each), default=0)
    widths = np.array([len(column.common) + 1 for column in columns])
    starts = widths.cumsum() - widths

    # A cell becomes its column's number and its first words, padded with fillers, whatever the spaces were.
    graph, numbers = texts.graph, np.array([f"{number} " for number in range(len(columns))], object)
    split = graph.words(graph.op("StringConcat", numbers, texts).op("StringConcat", f" {_FILLER}" * words))
    split = split.op("StringConcat", " ")
    keys = reduce(
        lambda key, word: key.op("StringConcat", word), [split.op("Gather", i, axis=2) for i in range(1 + words)]
    )
    lowered = keys.op("Reshape", [-1]).op("StringNormalizer", case_change_action="LOWER", locale="C")

    exact, folded = {"": -1}, {"": -1}  # an operator's table may not be empty
    for number, (start, positions) in enumerate(zip(starts.tolist(), spellings, strict=True)):
        for text, position in positions.items():
            key = " ".join([str(number), *[*text.split(), *[_FILLER] * words][:words], ""]).encode(errors="replace")
            if len(text) == 1:  # a single letter keeps its case
                exact[key.decode()] = start + position
            else:
                folded[key.lower().decode()] = start + position
    found = _looked_up(keys, exact).op("Max", _looked_up(lowered, folded).op("Reshape", [-1, len(columns)]))
    found = (found < 0).where(starts + widths - 1, found)
    owners = np.repeat(np.arange(len(columns)), widths)
    return found.op("Gather", owners, axis=1).op("Equal", np.arange(len(owners))).cast(np.float32)


def _looked_up(keys: Value, table: dict[str, int]) -> Value:
    return keys.op(
        "LabelEncoder", domain=ML, keys_strings=list(table), values_int64s=list(table.values()), default_int64=-1
    )


def _warn_of_losses(table: TableFeatures) -> None:
    coarse, foreign = [], []
    for position, part in enumerate(table.parts):
        if part["kind"] == "category":
            if "spellings" not in part and not all(key.isascii() for key in part["categories"]):
                foreign += part["columns"]
        elif part["kind"] != "date" and (centre := table.arrays.get(f"{position}.centre")) is not None:
            is_coarse = ~fits_float32(centre, table.arrays[f"{position}.scale"])
            names = np.array(part["columns"])
            coarse += list(names[is_coarse] if part["kind"] == "number" else names[: int(is_coarse.any())])
    if coarse:
        warn(
            f"The numbers in {listed(coarse)} vary too little beside their size for float32, so the file's "
            "probabilities may differ from steadfit's; subtract an offset from them, and fit again."
        )
    if foreign:
        warn(
            f"This RUN does not say how the categories in {listed(foreign)} were spelt, so the file knows their "
            "letters outside ASCII only in lower, upper and title case; refit to mend that."
        )
