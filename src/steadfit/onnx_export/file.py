"""`export --onnx`."""

from importlib.util import find_spec
from pathlib import Path

from steadfit.data.examples import Examples
from steadfit.errors import InputError
from steadfit.features.blocks import Features
from steadfit.features.ngrams import NgramFeatures
from steadfit.features.tabular import TableFeatures
from steadfit.files import check_writable, replacing
from steadfit.models.kernel import holds_training_rows
from steadfit.pipeline.text_encoders import MULTILINGUAL_ENCODER, TEXT_ENCODER
from steadfit.run.loading import load_predictor
from steadfit.run.manifest import Manifest
from steadfit.run.outputs import protect
from steadfit.run.training_rows import training_rows
from steadfit.wording import listed

EXTRA = ("onnx", "onnxruntime", "onnxscript")
_NOT_HELD = {
    "own": "a module of your own, whose code it does not hold; give torch.onnx.export the module_ of "
    "steadfit.load(run, model=module)",
    "estimator": "an estimator of your own, which it does not hold; convert the estimator_ that you kept",
}


def export_onnx(run: Path, out: Path) -> tuple[list[str], str]:
    """Returns the names of the file's inputs, and that of its output."""
    _check_members(run)
    protect(out, run)
    if out.is_dir() or (out.exists() and out.suffix.lower() != ".onnx"):
        raise InputError(f"{out} exists, and is no .onnx file; choose another file to write.")
    if missing := [name for name in EXTRA if find_spec(name) is None]:
        raise InputError(f"--onnx needs steadfit's onnx extra; add it with: pip install {' '.join(missing)}")
    from steadfit.onnx_export.comparison import refuse_if_different
    from steadfit.onnx_export.model import onnx_model

    check_writable(out.parent)
    predictor, training = load_predictor(run), training_rows(run)
    if isinstance(predictor.representation, Features):
        _check_features(run, predictor.representation, training)
    model = onnx_model(predictor)
    refuse_if_different(model, predictor, training)
    with replacing(out) as draft:
        draft.write_bytes(model.SerializeToString())
    return [each.name for each in model.graph.input], model.graph.output[0].name


def _check_members(run: Path) -> None:
    manifest = Manifest.read(run)
    correction = manifest.combination.get("correction")
    for member in [*manifest.members, *([correction["architecture"]] if correction else [])]:
        if cause := _NOT_HELD.get(member["family"]):
            raise InputError(f"{run} cannot be exported, since it was trained with {cause}.")
        if holds_training_rows(member):
            raise _gives_away(run, "training rows")


def _check_features(run: Path, features: Features, training: Examples | None) -> None:
    if counted := [block.columns[0] for block in features.blocks if isinstance(block.scaler, NgramFeatures)]:
        raise InputError(
            f"The text in {listed(counted)} is read as character n-grams, which ONNX has no operators for; fit again "
            f"with an encoder alone: --model {TEXT_ENCODER} for English, or --model {MULTILINGUAL_ENCODER}."
        )
    table = features.blocks[0].scaler
    if training and isinstance(table, TableFeatures) and (names := table.with_rare_categories(training.inputs)):
        raise _gives_away(run, f"rare categories of {listed(names)}")


def _gives_away(run: Path, what: str) -> InputError:
    return InputError(
        f"{run} comes from an earlier steadfit, and its model holds {what}, which the file would give away; "
        f"train it again with steadfit refit {run}."
    )
