"""Torch modules, through torch's own exporter."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from onnx.inliner import inline_local_functions
from torch import Tensor, nn

from steadfit.errors import InputError
from steadfit.models.hub import cause_of
from steadfit.onnx_export.graph import Value

TRACED_ROWS = 3
TRACED_OPSET = 18  # which every torch writes without converting. Ours only adds to the operators that networks use.


def applied(module: nn.Module, inputs: Sequence[Value], examples: Sequence[Tensor], what: str) -> Value:
    """The module's output, for any number of rows, and of tokens in a row. The examples have TRACED_ROWS rows."""
    graph, any_length = inputs[0].graph, not examples[0].is_floating_point()
    graph.reserve(sum(tensor.nbytes for tensor in module.state_dict().values()))
    free = dict.fromkeys([0, 1] if any_length else [0], torch.export.Dim.AUTO)
    try:
        with _quiet(), torch.no_grad():
            program = torch.onnx.export(
                _Packed(module).eval(),
                (list(examples),),
                dynamo=True,
                dynamic_shapes=([free] * len(examples),),
                opset_version=TRACED_OPSET,
                verbose=False,
            )
        assert program is not None
        model = inline_local_functions(program.model_proto)
    except Exception as error:
        raise InputError(
            f"{what} has no ONNX form ({cause_of(error.__cause__ or error)}); fit again with another --model."
        ) from error
    _clear_notes(model.graph)
    return graph.include(model.graph, *inputs)


class _Packed(nn.Module):
    """Takes any number of inputs as one list, which is how the exporter can be told their shapes."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.module(*inputs)


def _clear_notes(message: Any) -> None:
    """At any depth, since the exporter's stack traces name this machine's folders."""
    for field in message.DESCRIPTOR.fields:
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type:
            value = getattr(message, field.name)
            for part in value if isinstance(value, Sequence) else [value] * message.HasField(field.name):
                _clear_notes(part)


@contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
