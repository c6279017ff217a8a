"""From a tokenizer's outputs to the token ids that an encoder was trained on."""

import copy
from pathlib import Path

import numpy as np

from steadfit.models.pretrained import Backbone
from steadfit.onnx_export.graph import Graph, Value

_INPUTS = ("input_ids", "attention_mask")


def tokens(graph: Graph, backbone: Backbone, name_start: str = "") -> Value:
    """As `Backbone.tokens`: with the encoder's prefix, truncated, and padded with -1 on the right."""
    ids, mask = (graph.input(name_start + name, np.int64, name_start + "tokens") for name in _INPUTS)
    tokenizer = backbone.tokenizer()
    _note_tokenizer(graph, backbone, name_start)
    special = tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
    opening, closing = special.index(0), special[::-1].index(0)
    first, count = mask.op("ArgMax", axis=1), mask.op("ReduceSum", [1])
    added: Value | int = 0
    if prefix := tokenizer(backbone.prefix.strip(), add_special_tokens=False)["input_ids"]:
        last = ids.op("Shape", start=1) - 1
        leading = ids.op("GatherElements", (first + opening + np.arange(len(prefix))).op("Min", last), axis=1)
        added = leading.op("Equal", prefix).op("Not").cast(np.int64).op("ReduceMax", [1]) * len(prefix)
        # Before an empty text, the prefix's last space can be a token of its own.
        prefix = tokenizer(backbone.prefix, add_special_tokens=False)["input_ids"]
        added = count.op("Equal", opening + closing).where(len(prefix), added)

    length = (count + added).op("Min", backbone.max_tokens)
    place = graph.op("Range", 0, length.op("ReduceMax", keepdims=0).op("Max", 1), 1)
    moved = (place < length - closing).where(place - added, place + count - length)
    source = (first + (place < opening).where(place, moved)).op("Min", ids.op("Shape", start=1) - 1).op("Max", 0)
    taken = ids.op("GatherElements", source, axis=1)
    if prefix:
        own = graph.op("Gather", [0] * opening + prefix + [0] * backbone.max_tokens, place)
        taken = (place < opening).op("Xor", place - opening < added).where(own, taken)
    # Without special tokens, an empty text would have none at all.
    return (place < length).where(taken, (place < 1).where(0, -1))


def _note_tokenizer(graph: Graph, backbone: Backbone, name_start: str) -> None:
    place = Path(backbone.name)
    graph.note(name_start + "tokenizer", place.name if place.is_absolute() else backbone.name)
    tokenizer = backbone.tokenizer()
    if backend := copy.deepcopy(getattr(tokenizer, "backend_tokenizer", None)):
        backend.enable_truncation(backbone.max_tokens)
        backend.enable_padding()
        graph.note(name_start + "tokenizer.json", backend.to_str())
