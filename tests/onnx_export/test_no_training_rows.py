"""What is shipped holds no training row, scaled or not, and no text. docs/serving.md says what it does hold."""

import io
import json
import pickle
import re
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from commands import steadfit
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file, save_file
from scipy import sparse
from scipy.spatial import KDTree
from tiny_models import WORDS, save_text_model

from steadfit import Classifier
from steadfit.effort import EFFORTS
from steadfit.io.objects import as_examples
from steadfit.ranks import Ranks
from steadfit.run.loading import load_predictor

STORED = Path(__file__).parents[1] / "run" / "stored" / "format-2"
ROWS, LENGTH = 120, 5  # so many numbers in a row do not agree by chance
RANDOM = np.random.default_rng(0)
# A rule gives the last of four clusters a wrong label, which only checks can mend.
CLUSTERS = np.arange(ROWS) % 4
GIVEN, TRUTH = np.array([0, 1, 2, 1])[CLUSTERS], np.array([0, 1, 2, 0])[CLUSTERS]
NAMES = ["".join(map(chr, RANDOM.integers(0x4E00, 0x9F00, 4))) for _ in range(ROWS)]
TEXTS = [
    f"{WORDS[5 + each]} " * 6 + " ".join([*RANDOM.choice(WORDS[9:], 4), NAMES[row]])
    for row, each in enumerate(CLUSTERS)
]


def numbers(width):
    return 90_000 + 9000 * (3 * (np.arange(width) % 4 == CLUSTERS[:, None]) + RANDOM.normal(size=(ROWS, width)))


def table():
    frame = pd.DataFrame(numbers(6)).add_prefix("salary ")
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.integers(0, 10**8, ROWS), "s")
    return frame.assign(town=[*[NAMES[0]] * 4, NAMES[1], *RANDOM.choice(["Oslo", "Rome"], ROWS - 5)])


SMALL = {"epochs": 2, "settings": {"folds": 2, "width": 8}}
PIXELS = (RANDOM.integers(1, 100, (ROWS, 8, 8, 3)) + 50 * CLUSTERS[:, None, None, None]).astype(np.uint8)
CASES = {  # the inputs, the options, and the learners that must have taken part
    "table": (table(), {"effort": "best", **SMALL}, {"kernel", "boosted trees", "forest", "mlp"}),
    "wide array": (numbers(300), {"effort": "quick"}, {"linear"}),
    "sparse": (
        sparse.csr_matrix(numbers(200) * (numbers(200) > 105_000)),
        {"effort": "best", **SMALL},
        {"sparse ridge"},
    ),
    "n-grams": (TEXTS, {"effort": "quick", "pretrained": False}, {"linear"}),
    "encoded text": (TEXTS, {"effort": "quick", "model": "encoder"}, {"kernel"}),
    "images": (PIXELS, {"pretrained": False, "epochs": 3, "settings": {"width": 8}}, {"convnet"}),
}


def in_weights(run):
    """The arrays and the bytes of a RUN's model, with its trees unpacked."""
    arrays = load_file(run / "model.safetensors")
    trees = b"".join(zlib.decompress(array) for name, array in arrays.items() if name.endswith(".text"))
    manifest = json.dumps(json.loads((run / "run.json").read_text()), ensure_ascii=False).encode()
    return list(arrays.values()), (run / "model.safetensors").read_bytes() + trees + manifest


def in_onnx(path):
    graph = onnx.load(path).graph
    attributes = [each for node in graph.node for each in node.attribute]
    tensors = [*graph.initializer, *(each.t for each in attributes if each.HasField("t"))]
    return [
        *map(onnx.numpy_helper.to_array, tensors),
        *(np.array(each.floats) for each in attributes),
    ], path.read_bytes()


def in_pickle(model):
    class Watching(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, np.ndarray | torch.Tensor):
                arrays.append(np.asarray(value.detach() if isinstance(value, torch.Tensor) else value))
            elif isinstance(value, float):
                floats.append(value)

    arrays, floats, content = [], [], io.BytesIO()
    Watching(content).dump(model)
    return [*arrays, np.array(floats)], content.getvalue()


def openings(run, inputs):
    """Each row's first numbers other than 0: as given, and as the model sees them."""
    predictor = load_predictor(run)
    examples = as_examples(inputs, None, schema=predictor.schema)
    features = predictor.representation.transform(examples, Ranks.alone("cpu"))
    matrices = [features.store if features.is_sparse else features.take(torch.arange(len(features))).flatten(1).numpy()]
    matrices += [column.values.reshape(len(examples), -1) for column in examples.of_kind("vectors", "pixels")]
    if columns := [column.values for column in examples.of_kind("number")]:
        matrices += [np.column_stack(columns), np.array(columns)]
    lines = (
        line[line != 0] for matrix in matrices for line in (matrix.toarray() if sparse.issparse(matrix) else matrix)
    )
    return np.array([line[:LENGTH] for line in lines if len(line) >= LENGTH], float)


def found(file, wanted):
    """How many of the rows and of the names a file holds: along any array's rows or columns, or written out."""
    arrays, content = file
    arrays = [*arrays, np.array(re.findall(rb"-?\d+\.\d+", content), float)]
    lines = [each.ravel() for array in arrays if array.dtype.kind in "fiu" for each in (array, array.T)]
    values = np.nan_to_num(np.concatenate(lines, dtype=float))
    windows = sliding_window_view(np.arcsinh(values[values != 0]), LENGTH)
    distances, rows = KDTree(np.arcsinh(wanted)).query(windows, distance_upper_bound=1e-4)
    return len(set(rows[np.isfinite(distances)])), sum(name.encode() in content for name in NAMES)


@pytest.mark.parametrize("case", CASES)
def test_no_shipped_file_holds_a_row_or_a_text(case, tmp_path, monkeypatch):
    (inputs, options, learners), run = CASES[case], tmp_path / "run"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(EFFORTS, "best", replace(EFFORTS["best"], landmarks=100, boosting_rounds=20))
    if "model" in options:
        save_text_model(Path("encoder"))
    model = Classifier(**options).fit(inputs, GIVEN)
    model.learn({row: TRUTH[row] for row in range(40)}).save(run)
    manifest = json.loads((run / "run.json").read_text())
    members = [*manifest["architecture"]["members"], manifest["architecture"]["correction"]["architecture"]]
    assert learners <= {*(member["family"] for member in members), *manifest["model"].split(" + ")}

    files = {"weights": in_weights(run), "pickle": in_pickle(model)}
    if case != "n-grams":
        steadfit("export", run, "--onnx", "model.onnx")
        files["onnx"] = in_onnx(Path("model.onnx"))
    wanted = openings(run, inputs)
    assert {name: found(file, wanted) for name, file in files.items()} == dict.fromkeys(files, (0, 0))


def test_the_search_finds_a_planted_row_and_text_in_each_file(tmp_path):
    inputs, run = numbers(6), tmp_path / "run"
    model = Classifier(method="ce", model="linear", epochs=1).fit(inputs, GIVEN)
    model.save(run)
    wanted, weights = openings(run, inputs), load_file(run / "model.safetensors")
    scaled = ((inputs - inputs.mean(0)) / inputs.std(0)).astype(np.float32)
    for planted in (inputs[7:9], scaled[7:9], scaled[7:9].T.copy()):
        save_file(weights | {"planted": planted}, run / "model.safetensors", {"planted": TEXTS[7]})
        graph = onnx.helper.make_graph([], TEXTS[7], [], [], [onnx.numpy_helper.from_array(planted)])
        onnx.save(onnx.helper.make_model(graph), tmp_path / "model.onnx")
        files = in_weights(run), in_onnx(tmp_path / "model.onnx"), in_pickle([torch.tensor(planted), TEXTS[7]])
        assert [found(file, wanted) for file in files] == [(2, 1)] * 3
    for planted in (inputs[7].tolist(), str(inputs[7]), pd.DataFrame(inputs[7:8])):
        assert found(in_pickle(planted), wanted) == (1, 0)


def test_the_search_finds_all_90_rows_in_the_kernel_of_an_earlier_version():
    wanted = openings(STORED / "table", pd.read_csv(STORED / "table.csv"))
    assert found(in_weights(STORED / "table"), wanted) == (90, 0)
