"""A whole predictor as one graph."""

import json

import numpy as np
import onnx
import torch
from torch import Tensor

from steadfit.data.examples import Schema
from steadfit.data.pixels import PixelFormat
from steadfit.features.blocks import Block, Features
from steadfit.features.representations import Images, Tokens
from steadfit.features.tabular import Numbers, TableFeatures
from steadfit.models.boosted import BoostedTrees
from steadfit.models.forest import Forest
from steadfit.onnx_export.graph import Graph, Value
from steadfit.onnx_export.images import standardised_pixels
from steadfit.onnx_export.modules import TRACED_ROWS, Call, traced
from steadfit.onnx_export.tables import scaled, table_features
from steadfit.onnx_export.text import tokens
from steadfit.onnx_export.trees import tree_logits
from steadfit.pipeline.outputs import OUTPUTS
from steadfit.pipeline.outputs.numbers import COLUMNS
from steadfit.pipeline.predictor import Predictor


def onnx_model(predictor: Predictor) -> onnx.ModelProto:
    outputs = OUTPUTS[predictor.schema.target]
    graph, width = Graph(outputs.name), len(predictor.classes)
    for name, value in outputs.notes(predictor).items():
        graph.note(name, json.dumps(value, ensure_ascii=False))
    inputs, example = _inputs(graph, predictor)

    # Trees cannot be traced. Their logits come from ONNX's own operator, and stand-ins hand them to the traced rest.
    members, given = predictor.model.members, dict[int, Tensor]()
    trees = {position: member for position, member in enumerate(members) if isinstance(member, BoostedTrees | Forest)}
    logits = [tree_logits(member, inputs) for member in trees.values()]

    finished = outputs.finishing(predictor)

    def predict(tensors: list[Tensor]) -> Tensor:
        given.update(zip(trees, tensors[1:], strict=True))
        return finished(predictor.model(tensors[0]))

    for position in trees:
        members[position] = Call(lambda _, position=position: given[position])  # type: ignore[misc]
    examples = [example, *(_noise(width or 1) for _ in logits)]
    predicted = traced(Call(predict, predictor.model), [inputs, *logits], examples, "The model")
    for position, member in trees.items():
        members[position] = member
    return graph.finished(predicted, width or len(COLUMNS))


def _inputs(graph: Graph, predictor: Predictor) -> tuple[Value, Tensor]:
    """Adds the file's inputs and their preprocessing. Returns what the model takes, and an example of that."""
    representation, schema = predictor.representation, predictor.schema
    if isinstance(representation, Tokens):
        return tokens(graph, representation.backbone), _some_tokens()
    if isinstance(representation, Images):
        [(name, kind)], form = schema.inputs.items(), representation.format
        is_encoded = predictor.architectures[0]["family"] == "fine-tuned"
        return standardised_pixels(graph, name, kind, form, is_encoded), _some_pixels(form)
    assert isinstance(representation, Features)
    blocks, width = [], 0
    for block in representation.blocks:
        assert isinstance(block.scaler, TableFeatures)
        blocks.append(_block_features(graph, block, block.scaler, schema) * np.float32(block.weight))
        width += block.scaler.width
    features = graph.joined(blocks)
    return (features, _noise(width)) if width else (features.op("Pad", [0, 0, 0, 1]), _noise(1))


def _block_features(graph: Graph, block: Block, scaler: TableFeatures, schema: Schema) -> Value:
    name, backbone = block.columns[0], block.backbone
    if form := block.pixel_format:
        inputs = standardised_pixels(graph, name, schema.inputs[name], form, is_encoded=backbone is not None)
        example = _some_pixels(form)
    elif backbone:
        is_alone = list(schema.inputs.values()).count("text") == 1
        inputs, example = tokens(graph, backbone, "" if is_alone else f"{name}."), _some_tokens()
    else:
        return table_features(graph, scaler, block.columns)
    if backbone:
        body = backbone.load()
        inputs = traced(Call(lambda tensors: body(*tensors), body), [inputs], [example], f"The encoder {backbone}")
    [part] = scaler.parts
    assert isinstance(part, Numbers)
    return scaled(inputs.op("Flatten"), part)


def _noise(*shape: int) -> Tensor:
    return torch.randn(TRACED_ROWS, *shape, generator=torch.Generator().manual_seed(0))


def _some_pixels(form: PixelFormat) -> Tensor:
    return _noise(form.channels, form.height, form.width)


def _some_tokens() -> Tensor:
    """One row has padding, so that the traced graph keeps the mask."""
    return torch.tensor([[2, 5, 6, 3, -1, -1, -1], *[[2, 7, 6, 5, 4, 5, 3]] * (TRACED_ROWS - 1)])
