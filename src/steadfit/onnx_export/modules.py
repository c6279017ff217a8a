"""Torch modules, through torch's own exporter."""

import logging
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnx.inliner import inline_local_functions
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from steadfit.errors import InputError, cause_of
from steadfit.onnx_export.graph import Value

TRACED_ROWS = 3
TRACED_OPSET = 18  # which every torch writes without converting. Ours only adds to the operators that networks use.


class Call(nn.Module):
    """A function as a module. The exporter takes the function's weights from `owner`."""

    def __init__(self, function: Callable[[Any], Tensor], owner: nn.Module | None = None) -> None:
        super().__init__()
        self.function, self.owner = function, owner

    def forward(self, inputs: Any) -> Tensor:
        return self.function(inputs)


def traced(call: Call, inputs: Sequence[Value], examples: list[Tensor], what: str) -> Value:
    """Returns its output on a list of inputs, for any number of rows or tokens. The examples have TRACED_ROWS rows."""
    graph, any_length = inputs[0].graph, not examples[0].is_floating_point()
    graph.reserve(sum(tensor.nbytes for tensor in call.state_dict().values()))
    shapes = [dict.fromkeys([0, 1] if any_length else [0], torch.export.Dim.AUTO)] * len(examples)
    silenced = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                call.eval(),
                (examples,),
                dynamo=True,
                dynamic_shapes=(shapes,),
                opset_version=TRACED_OPSET,
                verbose=False,
            )
        assert program is not None
        ClearMetadataAndDocStringPass()(program.model)  # the exporter's stack traces name this machine's folders
        model = inline_local_functions(program.model_proto)
    except Exception as error:
        raise InputError(
            f"{what} has no ONNX form ({cause_of(error.__cause__ or error)}); fit again with another --model."
        ) from error
    finally:
        logging.disable(silenced)
    return graph.include(model.graph, *inputs)
