"""`export --onnx`, against ONNX Runtime."""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from commands import refusal, steadfit
from PIL import Image
from tiny_models import save_image_model, save_text_model
from torch import nn

from steadfit import Classifier, load
from steadfit.models.simple import Linear
from steadfit.onnx_export import file, graph, tables
from steadfit.pipeline.plan import make_plan

STORED = Path(__file__).parents[1] / "run" / "stored" / "7571f13"
MANUAL = Path(__file__).parents[2] / "docs" / "serving.md"
TRUTH = np.arange(90) % 3
TEXTS = [f"{'a ' * (row % 5)}{('red cat', 'green dog', 'the blue')[label]}" for row, label in enumerate(TRUTH)]


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def exported(run="run"):
    steadfit("export", run, "--onnx", "model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    content = Path("model.onnx").read_bytes()
    for folder in (Path.cwd(), Path(torch.__file__).parents[1], Path(graph.__file__).parents[1]):
        assert str(folder).encode() not in content
    session = onnxruntime.InferenceSession("model.onnx")
    return session, session.get_modelmeta().custom_metadata_map


def columns(session, table):
    return {
        each.name: table[[each.name]].fillna("").to_numpy(str)
        if each.type == "tensor(string)"
        else table[[each.name]].to_numpy(np.float32)
        for each in session.get_inputs()
        if each.name in table and each.type != "tensor(double)"
    }


def from_the_manual(name):
    """Returns a function of the serving guide. Its first example needs the model.onnx of a table."""
    first, *others = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    names = {"json": json, "np": np}
    exec(first.partition("\nprint")[0] if name == "classify" else "\n".join(others), names)
    return names[name]


def assert_agrees(session, feed, expected):
    expected = np.asarray(expected)
    assert np.ptp(expected, axis=0).max() > 0.01, "a model that ignores its inputs proves nothing"
    for rows in (slice(None), slice(1)):
        [found] = session.run(["probabilities"], {name: values[rows] for name, values in feed.items()})
        np.testing.assert_allclose(found, expected[rows], atol=1e-3)


def pictures(side, channels):
    noise = np.random.default_rng(0).integers(0, 150, (len(TRUTH), side, side, channels))
    return (noise + 50 * TRUTH[:, None, None, None]).astype(np.uint8)


def test_a_table_through_every_learner():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(TRUTH[:, None], size=(90, 2)).round(1), columns=["size", "weight (kg)"])
    table["town"] = np.array(["Köln", "New York", None, "Bonn"])[TRUTH + random.integers(0, 2, 90)]
    table.loc[::7, "size"] = np.nan
    model = Classifier(effort="best", epochs=2, settings={"folds": 2, "width": 8})
    model.fit(table, np.array(["ant", "bee", "żuk"])[TRUTH]).save("run")
    members = json.loads(Path("run/run.json").read_text())["architecture"]["members"]
    assert {"boosted trees", "forest", "mlp"} < {member["family"] for member in members}

    session, metadata = exported()
    assert [each.name for each in session.get_inputs()] == list(table)
    assert json.loads(metadata["classes"]) == ["ant", "bee", "żuk"]
    table["size"] += 0.05  # midway between values of training, where the boosted trees' thresholds lie
    assert_agrees(session, columns(session, table), model.predict_proba(table))


def test_the_manuals_example_takes_the_rows_as_they_were_written():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"net  weight": random.normal(TRUTH), " probabilities": random.normal(TRUTH)})
    table["seen"] = 1_700_000_000 + 10 * TRUTH + random.integers(0, 20, 90)
    table["day"] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 9, 90) + 5 * TRUTH, "D")).astype(
        str
    )
    table["city"] = np.array(["New\xa0York", "Le\tMans", "Rome\xa0", ""])[TRUTH + random.integers(0, 2, 90)]
    table.iloc[1, [0, 3]] = None
    table.assign(label=TRUTH).to_csv("data.csv", index=False)
    steadfit("fit", "data.csv", "--out", "run", "--effort", "quick")
    exported()
    classify, expected = from_the_manual("classify"), load("run").predict_proba(table)
    for rows in (pd.read_csv("data.csv"), pd.read_csv("data.csv", dtype=str, keep_default_na=False)):
        found = [list(classify(row).values()) for row in rows.to_dict("records")]
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_manuals_example_scales_deep_pictures():
    Image.fromarray(np.array([[50, 100, 355, 1120, 4000]], np.uint16)).save("scan.png")
    scaled = from_the_manual("deep_image_input")("scan.png", {"image.levels": "[100, 1120]"})
    assert scaled.dtype == np.float32 and scaled.tolist() == [[[[0], [0], [64], [255], [255]]]]


def test_runs_of_the_first_release():
    table, images = pd.read_csv(STORED / "table.csv"), np.load(STORED / "images.npz")["x"].astype(np.float32)
    days = (pd.to_datetime(table["day"]) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    for run in ("named", "images"):
        session, _ = exported(run)
        feed = columns(session, table)
        feed = feed | {"day": days.to_numpy()[:, None]} if feed else {"x": images.reshape(*images.shape[:3], -1)}
        assert_agrees(session, feed, pd.read_csv(STORED / f"{run}-expected.csv").iloc[:, 4:])


@pytest.mark.parametrize(("name", "channels", "epochs"), [("lenet", 1, 20), ("convnet", 3, 2)])
def test_a_network_without_its_kernels(monkeypatch, name, channels, epochs):
    monkeypatch.setattr("steadfit.pipeline.image_recipe.FEW_ROWS", 10)  # for the richer layers
    images = pictures(12, channels)
    model = Classifier(method="ce", model=name, epochs=epochs, settings={"width": 32} if channels > 1 else None)
    model.fit(images, TRUTH)
    model.save("run")
    assert_agrees(exported()[0], {"x": images.astype(np.float32)}, model.predict_proba(images))


def test_a_table_with_encoded_text_and_pictures():
    save_text_model(Path("encoder"))
    images = pictures(20, 3)
    for row, image in enumerate(images):
        Image.fromarray(image).save(f"{row}.png")
    table = pd.DataFrame({"note": TEXTS, "photo": [f"{row}.png" for row in range(90)], "size": TRUTH % 2 * 1.5})
    table.assign(label=TRUTH).to_csv("data.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        save_image_model(Path("looker"), "dinov2")
        patch.setattr("steadfit.pipeline.plan.IMAGE_ENCODER", "looker")
        patch.setattr("steadfit.features.encoding.is_fast_at_bfloat16", lambda _: True)
        flags = "--text note --model encoder --effort quick --set image_size=32"
        steadfit("fit", "data.csv", "--out", "run", *flags.split())
        expected = load("run").predict_proba(table)
    session, metadata = exported()
    photos = np.concatenate(list(map(from_the_manual("image_input"), table["photo"])))
    feed = columns(session, table[["size"]]) | from_the_manual("text_inputs")(TEXTS, metadata) | {"photo": photos}
    assert_agrees(session, feed, expected)


def test_a_fine_tuned_text_encoder():
    save_text_model(Path("encoder"))
    model = Classifier(method="ce", model="encoder", epochs=15, settings={"finetune": True, "lr": 0.01})
    model.fit(TEXTS, TRUTH).save("run")
    session, metadata = exported()
    assert metadata["tokenizer"] == "encoder"
    assert_agrees(session, from_the_manual("text_inputs")(TEXTS, metadata), model.predict_proba(TEXTS))


def test_what_cannot_be_exported_says_why(monkeypatch):
    assert "character n-grams" in refusal("export", STORED / "text", "--onnx", "model.onnx")
    Classifier(method="ce", model=nn.Linear(1, 3), epochs=1).fit(TRUTH[:, None] * 1.0, TRUTH).save("own")
    assert "a module of your own" in refusal("export", "own", "--onnx", "model.onnx")
    assert "holds training rows" in refusal("export", STORED / "table", "--onnx", "model.onnx")
    monkeypatch.setattr(graph, "MOST_BYTES", 10)
    assert "2 GB" in refusal("export", STORED / "images", "--onnx", "model.onnx")
    monkeypatch.setattr(file, "find_spec", lambda name: None)
    assert "pip install onnx" in refusal("export", STORED / "images", "--onnx", "model.onnx")
    assert [path.name for path in Path().iterdir()] == ["own"]


def test_a_file_that_differs_from_predict_is_not_written(monkeypatch):
    table = pd.DataFrame({"size": 4.0 * TRUTH + np.random.default_rng(0).normal(size=90), "town": ["a b", "c"] * 45})
    table.assign(label=TRUTH).to_csv("data.csv", index=False)
    steadfit("fit", "data.csv", "--out", "run", "--method", "ce", "--model", "linear", "--epochs", 20)
    with monkeypatch.context() as patch:
        patch.setattr(tables, "LINEAR_UP_TO", 0.0)
        assert "of training row" in refusal("export", "run", "--onnx", "model.onnx")
    Path("data.csv").unlink()
    forward = Linear.forward
    monkeypatch.setattr(Linear, "forward", lambda self, x: forward(self, x) / len(x))  # tracing fixes that number
    assert re.search("made-up row|ONNX", refusal("export", "run", "--onnx", "model.onnx"))
    assert not Path("model.onnx").exists()


def test_rare_categories_that_an_earlier_version_named_are_not_exported(monkeypatch):
    towns = ["Oslo"] * 44 + ["Rome"] * 42 + ["Tinyville"] * 4
    pd.DataFrame({"town": towns, "label": TRUTH}).to_csv("data.csv", index=False)
    with monkeypatch.context() as patch:
        patch.setattr("steadfit.pipeline.job.make_plan", partial(make_plan, version=2))
        steadfit("fit", "data.csv", "--out", "run", "--method", "ce", "--model", "linear", "--epochs", 1)
    assert "rare categories of 'town'" in refusal("export", "run", "--onnx", "model.onnx")
    steadfit("refit", "run")
    exported()
    content = Path("model.onnx").read_bytes().lower()
    assert b"oslo" in content and b"tinyville" not in content


def test_a_model_of_constant_columns_gives_the_classes_shares():
    Classifier(effort="quick").fit(np.ones((90, 2)), TRUTH == 0).save("run")
    [found] = exported()[0].run(None, {"x": np.zeros((1, 2), np.float32)})
    np.testing.assert_allclose(found, [[2 / 3, 1 / 3]], atol=0.05)


def test_no_other_file_is_replaced():
    shutil.copytree(STORED / "images", "run")
    Path("notes.txt").write_text("mine")
    assert "run's own files" in refusal("export", "run", "--onnx", "run/model.safetensors")
    assert "no .onnx file" in refusal("export", "run", "--onnx", "notes.txt")
    assert "Give one of" in refusal("export", "run", "--onnx", "model.onnx", "--corrected", "out.csv")
    assert "Give one of" in refusal("export", "run")
    assert "leave them out" in refusal("export", "run", "--onnx", "model.onnx", "--accept", 0.9)
    assert Path("notes.txt").read_text() == "mine" and not Path("model.onnx").exists()
