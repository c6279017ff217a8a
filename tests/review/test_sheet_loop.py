import json
import shlex

import numpy as np
import onnxruntime
import pandas as pd
from commands import refusal, steadfit


def fill(path, truth):
    sheet = pd.read_csv(path)
    sheet.assign(label=truth.to_numpy()[sheet["row"]]).to_csv(path, index=False)


def test_rounds_in_one_file_teach_the_run(ruled_run, _ruled_run, ruled, unseen, tmp_path):
    def accuracy():
        return json.loads(steadfit("evaluate", ruled_run, _ruled_run.parent / "test.csv", "--json").out)["accuracy"]

    out = steadfit("review", ruled_run, "--queue", 20, "--out", tmp_path / "q.csv").out
    assert accuracy() < 0.87
    for _ in range(2):
        fill(tmp_path / "q.csv", ruled[2])
        out = steadfit(*shlex.split(out.splitlines()[-2].partition("steadfit ")[2])).out
    assert out.startswith("40 checked") and "Accuracy on true labels" in out
    assert accuracy() > 0.96 and pd.read_csv(ruled_run / "labels.csv")["flagged"].sum() > 30
    manifest = json.loads((ruled_run / "run.json").read_text())
    assert manifest["test"]["is_old"] and f"Wrong labels: {manifest['noise_rate']:.1%}" in out

    steadfit("export", ruled_run, "--onnx", tmp_path / "model.onnx")
    columns = {name: cells.to_numpy(np.float32)[:, None] for name, cells in unseen[0].items()}
    [chances] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, columns)
    assert np.mean(np.array(manifest["classes"])[chances.argmax(1)] == unseen[1]) == accuracy()

    steadfit("refit", ruled_run)
    manifest = json.loads((ruled_run / "run.json").read_text())
    assert not manifest["test"]["is_old"] and manifest["test"]["accuracy"] == accuracy() > 0.96
    out = steadfit("review", ruled_run, "--checked", ruled_run / "checked.csv").out
    assert f"Wrong labels: {manifest['noise_rate']:.1%}" in out


def test_a_mistyped_class_is_refused_and_the_sheet_stays(ruled_run, tmp_path):
    (sheet := tmp_path / "q.csv").write_text("row,label\n0,ant\n1,bea\n")
    assert "'bea'" in refusal("review", ruled_run, "--checked", sheet, "--queue", 5, "--out", sheet)
    assert sheet.read_text() == "row,label\n0,ant\n1,bea\n" and not (ruled_run / "checked.csv").exists()


def test_a_queue_alone_changes_nothing_in_the_run(ruled_run, tmp_path):
    before = (ruled_run / "model.safetensors").stat().st_mtime_ns
    steadfit("review", ruled_run, "--queue", 5, "--out", tmp_path / "q.csv")
    steadfit("review", ruled_run, "--checked", tmp_path / "q.csv")
    assert (ruled_run / "model.safetensors").stat().st_mtime_ns == before
