"""`export --onnx`."""

from importlib.util import find_spec
from pathlib import Path

from steadfit.errors import InputError
from steadfit.files import check_writable, replacing
from steadfit.run.loading import load_predictor
from steadfit.run.manifest import Manifest
from steadfit.run.outputs import protect

EXTRA = ("onnx", "onnxruntime", "onnxscript")
_NOT_HELD = {
    "own": "a module of your own, whose code it does not hold; give torch.onnx.export the module_ of "
    "steadfit.load(run, model=module)",
    "estimator": "an estimator of your own, which it does not hold; convert the estimator_ that you kept",
}


def export_onnx(run: Path, out: Path) -> list[str]:
    """Returns the names of the file's inputs."""
    for member in Manifest.read(run).members:
        if cause := _NOT_HELD.get(member["family"]):
            raise InputError(f"{run} cannot be exported, since it was trained with {cause}.")
    protect(out, run)
    if out.is_dir() or (out.exists() and out.suffix.lower() != ".onnx"):
        raise InputError(f"{out} exists, and is no .onnx file; choose another file to write.")
    if missing := [name for name in EXTRA if find_spec(name) is None]:
        raise InputError(f"--onnx needs steadfit's onnx extra; add it with: pip install {' '.join(missing)}")
    from steadfit.onnx_export.model import onnx_model

    check_writable(out.parent)
    model = onnx_model(load_predictor(run))
    with replacing(out) as draft:
        draft.write_bytes(model.SerializeToString())
    return [each.name for each in model.graph.input]
