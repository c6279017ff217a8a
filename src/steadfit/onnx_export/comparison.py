"""Running an ONNX file beside `predict`, on some training rows or on made-up ones."""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import torch

from steadfit.data.cells import object_array, row_names
from steadfit.data.examples import Column, Examples
from steadfit.data.pixels import PixelFormat
from steadfit.errors import DataWarning, InputError, cause_of
from steadfit.features.blocks import Features
from steadfit.features.categories import Categories
from steadfit.features.representations import Images, Tokens
from steadfit.features.tabular import TableFeatures
from steadfit.models.pretrained import Backbone
from steadfit.pipeline.outputs import OUTPUTS
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks

TOLERANCE = 0.01  # of a probability. Rounding can send a row down the other branch of one of many trees.
TABLE_ROWS, FEW_ROWS = 2000, 16  # the latter with texts or images, and if they are made up
BATCH_ROWS = 64
_WORDS = ["A", "cat,", "the", "dog", "and", "12", "blue", "Cafés."]


def refuse_if_different(model: onnx.ModelProto, predictor: Predictor, training: Examples | None) -> None:
    """One row goes in alone and the rest in batches, since tracing can fix a size without a word."""
    examples, options = _some_rows(predictor, training), onnxruntime.SessionOptions()
    outputs = OUTPUTS[predictor.schema.target]
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # the fit gave them
        expected = outputs.of(predictor, examples, Ranks.alone("cpu"))
    batches = map(examples.taken, np.split(np.arange(len(examples)), range(1, len(examples), BATCH_ROWS)))
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        found = np.vstack([session.run(None, file_inputs(session, predictor, batch))[0] for batch in batches])
        differences = (np.abs(found - expected) / outputs.unit(predictor, expected)).max(1)
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        raise InputError(f"The model does not run in ONNX ({cause_of(error)}); fit another --model.") from error
    if not differences.max() <= TOLERANCE:
        row = "a made-up row" if training is None else f"training row {examples.rows[differences.argmax()]}"
        what = "a probability" if len(predictor.classes) else "the value"
        raise InputError(
            f"The ONNX file was not written, since {what} of {row} differs by {np.abs(found - expected).max():.2g} "
            "from that of steadfit predict; train again with steadfit refit, or with another --model."
        )


def _sources(predictor: Predictor) -> list[tuple[list[str], object]]:
    """Returns groups of columns in the inputs' order, each with the pixel format, encoder or table that takes it."""
    inputs, names = predictor.representation, list(predictor.schema.inputs)
    if isinstance(inputs, Images):
        return [(names, inputs.format)]
    if isinstance(inputs, Tokens):
        return [(names, inputs.backbone)]
    assert isinstance(inputs, Features)
    return [(block.columns, block.pixel_format or block.backbone or block.scaler) for block in inputs.blocks]


def _some_rows(predictor: Predictor, training: Examples | None) -> Examples:
    """Returns rows without labels, so that their features stay out of the cache."""
    random, sources = np.random.default_rng(0), _sources(predictor)
    if training is None:
        columns = tuple(column for names, source in sources for column in _made_up(names, source, FEW_ROWS, random))
        return Examples(columns, None, np.arange(FEW_ROWS), row_names(FEW_ROWS), predictor.schema)
    count = TABLE_ROWS if all(isinstance(source, TableFeatures) for _, source in sources) else FEW_ROWS
    return replace(training.taken(np.sort(random.permutation(len(training))[:count])), labels=None)


def _made_up(names: list[str], source: object, count: int, random: np.random.Generator) -> Iterator[Column]:
    if isinstance(source, PixelFormat):
        shape = count, source.height, source.width, source.channels
        yield Column(names[0], "pixels", random.integers(0, 256, shape, np.uint8))
    elif isinstance(source, TableFeatures):
        for part in source.parts:
            if isinstance(part, Categories):
                values = random.choice(object_array(["", *part.categories, *part.spellings]), (count, 1))
            else:
                values, centre = np.zeros((count, part.width)), 0 if part.centre is None else part.centre
                values[:, part.kept] = centre + part.scale * random.normal(size=(count, len(part.kept)))
            for name, cells in zip(part.columns, [values] if part.kind == "vectors" else values.T, strict=True):
                yield Column(name, part.kind, cells)
    else:
        for name in names:
            yield Column(name, "text", object_array(" ".join(random.choice(_WORDS, size)) for size in range(count)))


def file_inputs(
    session: onnxruntime.InferenceSession, predictor: Predictor, examples: Examples
) -> dict[str, np.ndarray]:
    """Returns the examples as docs/serving.md says to pass them. Images are at the model's size already."""
    by_name, arrays = {column.name: column for column in examples.inputs}, []
    for names, source in _sources(predictor):
        columns = [by_name[name] for name in names]
        if isinstance(source, PixelFormat):
            scores = source.inputs(columns[0]).take(torch.arange(len(examples))).permute(0, 2, 3, 1).numpy()
            arrays.append((scores * source.std + source.mean) * (source.white or 255))
        elif isinstance(source, Backbone):
            texts = ["\n".join(parts) for parts in zip(*(column.values for column in columns), strict=True)]
            tokens = source.tokenizer()(texts, padding=True, truncation=True, max_length=source.max_tokens)
            arrays += [np.array(tokens["input_ids"]), np.array(tokens["attention_mask"])]
        else:
            cells = (column.values.reshape(len(examples), -1) for column in columns)
            arrays += [each if isinstance(each, np.ndarray) else each.toarray() for each in cells]
    types = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
    pairs = zip(session.get_inputs(), arrays, strict=True)
    return {each.name: array.astype(types.get(each.type, object)) for each, array in pairs}
