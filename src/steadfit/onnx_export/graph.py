"""Building an ONNX graph one operator at a time."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

from steadfit.errors import InputError

OPSET, ML_OPSET, IR_VERSION = 20, 3, 9
ML = "ai.onnx.ml"
MOST_BYTES = 2_000_000_000  # of weights; a protocol buffer holds 2 GiB


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. Numbers and arrays that meet it become constants of their own NumPy type."""

    graph: "Graph"
    name: str

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def cast(self, dtype: type) -> "Value":
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def where(self, chosen: Any, otherwise: Any) -> "Value":
        return self.op("Where", chosen, otherwise)

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", other)

    def __lt__(self, other: Any) -> "Value":
        return self.op("Less", other)


class Graph:
    def __init__(self, output: str = "probabilities") -> None:
        self.output = output
        self.model = helper.make_model(
            helper.make_graph([], "steadfit", [], []),
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid(ML, ML_OPSET)],
            producer_name="steadfit",
        )
        self._graph, self._numbers, self._bytes = self.model.graph, count(), 0
        self._notes: dict[str, str] = {}

    def input(self, name: str, dtype: type, *shape: int | str) -> Value:
        """`shape` is that of one row."""
        while not name or name == self.output or any(name == each.name for each in self._graph.input):
            name += "_"
        self._graph.input.append(_described(name, dtype, shape))
        return Value(self, name)

    def note(self, key: str, text: str) -> None:
        self._notes[key] = text

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> Value:
        """An input of None is an optional one that is left out."""
        names, output = [self._name_of(each) for each in inputs], self._new_name(kind)
        self._graph.node.append(helper.make_node(kind, names, [output], **attributes))
        return Value(self, output)

    def joined(self, blocks: list[Value]) -> Value:
        return blocks[0] if len(blocks) == 1 else self.op("Concat", *blocks, axis=1)

    def reserve(self, size: int) -> None:
        """Counts that many bytes of weights, and refuses if the file could not hold them."""
        self._bytes += size
        if self._bytes > MOST_BYTES:
            raise InputError("The model has more than the 2 GB that an ONNX file holds; fit a smaller --model.")

    def include(self, part: onnx.GraphProto, *inputs: Value) -> Value:
        """Adds another graph, fed with these inputs, and returns its one output."""
        part = compose.add_prefix_graph(part, self._new_name("module") + "/", inplace=True)
        self._graph.node.extend(
            helper.make_node("Identity", [given.name], [taken.name])
            for given, taken in zip(inputs, part.input, strict=True)
        )
        self._graph.node.extend(part.node)
        self._graph.initializer.extend(part.initializer)
        return Value(self, part.output[0].name)

    def finished(self, predicted: Value, width: int) -> onnx.ModelProto:
        self._graph.node.append(helper.make_node("Identity", [predicted.name], [self.output]))
        self._graph.output.append(_described(self.output, np.float32, (width,)))
        helper.set_model_props(self.model, self._notes)
        return self.model

    def _new_name(self, kind: str) -> str:
        return f"steadfit/{next(self._numbers)}/{kind}"

    def _name_of(self, value: Any) -> str:
        if value is None or isinstance(value, Value):
            return value.name if value else ""
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name := self._new_name("constant")))
        return name


def _described(name: str, dtype: type, shape: tuple[int | str, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *shape])
