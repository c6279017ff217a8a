"""A whole predictor as one graph."""

import json
from collections.abc import Callable
from functools import partial

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from steadfit.data.examples import Schema
from steadfit.data.pixels import PixelFormat
from steadfit.features.blocks import Block, Features
from steadfit.features.representations import Images, Tokens
from steadfit.features.tabular import TableFeatures
from steadfit.models.boosted import BoostedTrees
from steadfit.models.forest import Forest
from steadfit.onnx_export.graph import Graph, Value
from steadfit.onnx_export.images import standardised_pixels
from steadfit.onnx_export.modules import TRACED_ROWS, applied
from steadfit.onnx_export.tables import scaled, table_features
from steadfit.onnx_export.text import tokens
from steadfit.onnx_export.trees import tree_logits
from steadfit.pipeline.predictor import Predictor


def onnx_model(predictor: Predictor) -> onnx.ModelProto:
    graph, classes = Graph(), len(predictor.classes)
    graph.note("classes", json.dumps(predictor.classes.tolist(), ensure_ascii=False))
    inputs, example = _inputs(graph, predictor)

    members, classifier = predictor.model.members, _Classifier(predictor.model)
    trees = {position: member for position, member in enumerate(members) if isinstance(member, BoostedTrees | Forest)}
    logits = [tree_logits(member, inputs) for member in trees.values()]
    for number, position in enumerate(trees):  # only while the rest is traced
        members[position] = classifier.stand_in(number)
    examples = [example, *(_noise(classes) for _ in logits)]
    probabilities = applied(classifier, [inputs, *logits], examples, "The classifier")
    for position, member in trees.items():
        members[position] = member
    return graph.finished(probabilities, classes)


class _Classifier(nn.Module):
    """A model's probabilities, given the logits of the members that were computed elsewhere."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        given: dict[int, Tensor] = {}  # in closures, since the exporter refuses tensors that are set on a module
        self.model, self._give, self._given = model, given.update, given.__getitem__

    def stand_in(self, number: int) -> nn.Module:
        return _StandIn(partial(self._given, number))

    def forward(self, inputs: Tensor, *logits: Tensor) -> Tensor:
        self._give(enumerate(logits))
        return self.model(inputs).softmax(1)


class _StandIn(nn.Module):
    def __init__(self, logits: Callable[[], Tensor]) -> None:
        super().__init__()
        self.logits = logits

    def forward(self, _: Tensor) -> Tensor:
        return self.logits()


def _inputs(graph: Graph, predictor: Predictor) -> tuple[Value, Tensor]:
    """What the model takes, and an example of it."""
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
    if backbone is None:
        return scaled(inputs.op("Flatten"), scaler)
    return scaled(applied(backbone.load(), [inputs], [example], f"The encoder {backbone}"), scaler)


def _noise(*shape: int) -> Tensor:
    return torch.randn(TRACED_ROWS, *shape, generator=torch.Generator().manual_seed(0))


def _some_pixels(form: PixelFormat) -> Tensor:
    return _noise(form.channels, form.height, form.width)


def _some_tokens() -> Tensor:
    """With padding in one row, so that the traced graph keeps the mask."""
    return torch.tensor([[2, 5, 6, 3, -1, -1, -1], *[[2, 7, 6, 5, 4, 5, 3]] * (TRACED_ROWS - 1)])
