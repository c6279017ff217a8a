"""Torch modules, through torch's own exporter."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
import onnxruntime
import torch
from onnx.inliner import inline_local_functions
from torch import Tensor, nn

from steadfit.errors import InputError
from steadfit.models.hub import cause_of
from steadfit.onnx_export.graph import OPSET, Value

TOLERANCE = 1e-3  # as a share of the largest output
TRACED_ROWS = 3
TRACED_OPSET = 18  # which every torch writes without converting. Ours only adds to the operators that networks use.


def applied(module: nn.Module, inputs: Sequence[Value], examples: Sequence[Tensor], what: str) -> Value:
    """The module's output, for any number of rows, and of tokens in a row.

    The examples have TRACED_ROWS rows. The graph is tried on fewer, since tracing can fix a size without a word.
    """
    graph, any_length = inputs[0].graph, not examples[0].is_floating_point()
    graph.reserve(sum(tensor.nbytes for tensor in module.state_dict().values()))
    free = dict.fromkeys([0, 1] if any_length else [0], torch.export.Dim.AUTO)
    trial = [each[:1, :-2] if any_length else each[:1] for each in examples]
    try:
        with _quiet(), torch.no_grad():
            expected = module.eval()(*trial).numpy()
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
        next(opset for opset in model.opset_import if not opset.domain).version = OPSET
        found = _output(model, trial)
    except Exception as error:
        raise InputError(
            f"{what} has no ONNX form ({cause_of(error.__cause__ or error)}); fit again with another --model."
        ) from error
    if not np.abs(found - expected).max() <= TOLERANCE * np.abs(expected).max():
        raise InputError(f"{what} gives other numbers in ONNX than in torch; fit again with another --model.")
    for node in model.graph.node:  # their stack traces name this machine's folders
        node.ClearField("metadata_props")
        node.ClearField("doc_string")
    return graph.include(model.graph, *inputs)


class _Packed(nn.Module):
    """Takes any number of inputs as one list, which is how the exporter can be told their shapes."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.module(*inputs)


def _output(model: onnx.ModelProto, inputs: Sequence[Tensor]) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    feed = {each.name: tensor.contiguous().numpy() for each, tensor in zip(model.graph.input, inputs, strict=True)}
    return session.run(None, feed)[0]


@contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
