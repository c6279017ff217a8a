import json

import pandas as pd
import pytest
from commands import refusal, steadfit

from steadfit.errors import DataWarning
from steadfit.io.read import read_data


def cells(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def set_noise(run, **figures):
    description = json.loads((run / "run.json").read_text())
    description["audit"] |= figures
    (run / "run.json").write_text(json.dumps(description))


def test_only_checked_labels_change(run, data, tmp_path):
    (run / "checked.csv").write_text("row,label\n0,cat\n7,CAT\n9,=owl\n")
    before = data.read_bytes()
    assert "2 labels changed" in steadfit("export", run, "--corrected", tmp_path / "out.csv").out
    source, out = cells(data), cells(tmp_path / "out.csv")
    assert data.read_bytes() == before
    assert list(out) == [
        "text",
        "Key",
        "label",
        "original_label",
        "changed_by",
        "label_weight",
        "duplicate_of",
        "outlier",
    ]
    assert out[["text", "Key", "original_label"]].to_numpy().tolist() == source.to_numpy().tolist()
    assert out["label"][out["label"] != source["label"]].to_dict() == {7: "cat", 9: "'=owl"}
    assert out["label_weight"].astype(float)[[0, 1, 7, 8, 59]].tolist() == [1, 0.05, 1, 0.9, 0]
    with pytest.warns(DataWarning):
        assert list(read_data(tmp_path / "out.csv").schema.inputs) == ["text", "Key"]


def test_accept_takes_probable_suggestions_but_never_overrules_a_check(run, tmp_path, markup):
    set_noise(run, noise_rate=0.18, model_range=[0.15, 0.2])
    (run / "checked.csv").write_text("row,label\n0,cat\n")
    steadfit("export", run, "--corrected", tmp_path / "out.csv", "--accept", 0.9)
    out = cells(tmp_path / "out.csv")
    changed = out[out["label"] != out["original_label"]]
    assert changed["label"].to_dict() == {1: markup, 2: "cat", 59: markup}
    assert changed["label_weight"].tolist() == ["0.95", "0.9", "0.92"]


def test_under_a_wide_range_only_what_holds_across_it_is_accepted(run, tmp_path):
    def accepted(low, high):
        set_noise(run, noise_rate=0.18, model_range=[low, high])
        steadfit("export", run, "--corrected", tmp_path / "out.csv", "--accept", 0.8)
        return cells(tmp_path / "out.csv").query("label != original_label").index.tolist()

    # Row 59 has no label, so the noise rate says nothing of it.
    assert accepted(0.15, 0.2) == [0, 1, 2, 3, 4, 59]
    assert accepted(0.1, 0.4) == [0, 1, 59] and accepted(0, 0.4) == [59]


def test_guesses_are_neither_accepted_nor_weighed(run, tmp_path):
    set_noise(run, noise_rate=None)
    assert "guesses" in refusal("export", run, "--corrected", tmp_path / "out.csv", "--accept", 0.9)
    steadfit("export", run, "--corrected", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["label_weight"].tolist() == [1] * 59 + [0]


def test_stale_checks_changed_data_and_own_files_are_refused(run, data, tmp_path):
    out = tmp_path / "out.csv"
    for own in (data, run / "labels.csv", run / "checked.csv"):
        assert "choose another file" in refusal("export", run, "--corrected", own)
    cells(data)[::-1].to_csv(tmp_path / "turned.csv", index=False)
    assert "differs" in refusal("export", run, "--corrected", out, "--data", tmp_path / "turned.csv")
    (run / "checked.csv").write_text("row,label,key\n0,cat,a000000000000000\n")
    assert "changed since the check" in refusal("export", run, "--corrected", out)
    assert not out.exists()
