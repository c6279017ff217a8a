"""What people bring, from the file to the results. tests/io has the finer cases of reading."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit
from PIL import Image

from steadfit import load

OPTIONS = ("--out", "new", "--effort", "quick", "--no-pretrained")


def cells(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def labels(run="new"):
    return cells(f"{run}/labels.csv").astype({"row": int}).sort_values("row", ignore_index=True)


def predicted(data):
    steadfit("predict", "new", data, "--out", "out.csv")
    return cells("out.csv")["predicted"].tolist()


@pytest.mark.parametrize(
    "names",
    [["3", "7", "400"], ["-1", "+1", "0"], ["007", "1.10", "yes"], ["NA", "None", "null"], ["A", "a", "猫"]],
    ids=" ".join,
)
def test_labels_are_written_as_given(pets, truth, names):
    spelling = dict(zip(truth, names, strict=False))
    pets.assign(label=pets["label"].map(spelling)).to_csv("pets.csv", index=False)
    steadfit("fit", "pets.csv", *OPTIONS)
    assert labels()["given"].tolist() == pets["label"].map(spelling).tolist()
    assert predicted("pets.csv") == names * 30
    assert steadfit("evaluate", "new", "pets.csv").out.startswith("Accuracy 90.00%")


def test_a_run_fitted_on_numbers_predicts_numbers(pets, truth):
    numbers = {name: number for number, name in enumerate(truth[:3])}
    pets.assign(label=[-1, *pets["label"].map(numbers)[1:]]).to_csv("pets.csv", index=False)
    Path("answers.csv").write_text("row,label\n1,2\n")
    steadfit("fit", "pets.csv", *OPTIONS, "--checked", "answers.csv")
    model = load("new")
    assert model.predict(pets).tolist() == [0, 1, 2] * 30
    assert model.audit_["suggested"][:2].tolist() == [0, 2]
    steadfit("export", "new", "--corrected", "out.csv")
    assert cells("out.csv")["label"][1:3].tolist() == ["2", "2"]


def test_a_row_of_totals_is_not_learned_but_stays_in_an_export(pets):
    lines = pets[["size", "weight", "label"]].to_csv(index=False)
    Path("pets.csv").write_text(f"{lines}{pets['size'].sum():.3f},{pets['weight'].sum():.3f},Total\n")
    assert "Skipped 1 row" in steadfit("fit", "pets.csv", *OPTIONS).err
    assert len(labels()) == 90 and "Total" not in load("new").classes_
    steadfit("export", "new", "--corrected", "out.csv")
    assert cells("out.csv").iloc[-1, :3].tolist() == cells("pets.csv").iloc[-1].tolist()


def test_untidy_labels(pets):
    pets.loc[[1, 3, 6, 7], "label"] = ["", "Cat", "cat ", "emu"]
    pets.to_csv("pets.csv", index=False)
    _, err = steadfit("fit", "pets.csv", *OPTIONS)
    assert [err.count(words) for words in ("No label in 1 row", "Spellings were merged", "Only one or two")] == [1] * 3
    assert labels().loc[[1, 3, 6], ["given", "suggested", "flagged"]].to_numpy().tolist() == [
        ["", "dog", "false"],
        ["cat", "cat", "false"],
        ["cat", "cat", "false"],
    ]
    assert "6 classes" in steadfit("fit", "pets.csv", *OPTIONS, "--dry-run", "--set", "merge_spellings=false").out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": "cat"}, "only one class"),
        ({"label": np.linspace(0, 1, 90)}, "measurements"),
        ({"label": [f"n{row}" for row in range(90)]}, "look like ids"),
    ],
)
def test_what_is_no_set_of_classes_gets_a_message(pets, change, message):
    pets.assign(**change).to_csv("pets.csv", index=False)
    said = refusal("fit", "pets.csv", *OPTIONS, "--target", "class")
    assert said.startswith("pets.csv, column 'label'") and message in said


def test_a_combination_is_a_class_once_the_user_says_so(pets):
    pets.assign(label=["cat", "dog"] * 44 + ["cat;dog"] * 2).to_csv("pets.csv", index=False)
    assert "--target tags or --target class" in refusal("fit", "pets.csv", *OPTIONS)
    assert "3 classes" in "".join(steadfit("fit", "pets.csv", *OPTIONS, "--target", "class"))
    assert "3 classes" in "".join(steadfit("refit", OPTIONS[OPTIONS.index("--out") + 1]))


def test_a_table_gives_the_same_results_however_it_was_saved(pets):
    text = pets.rename(columns=lambda name: f" {name.upper()} ").to_csv(sep=";", decimal=",", index=False)
    Path("pets [1] é.csv").write_text("\ufeffOur pets\n\n" + text.replace("\n", "\n;;;\n"), "utf-8", newline="\r\n")
    pets.to_csv("wide.csv", index=False, encoding="utf-16")
    pets.to_excel("pets.xlsx", index=False)
    pets.to_parquet("pets.parquet")
    pets.to_json("pets.jsonl", orient="records", lines=True)
    for data in (
        ["pets [1] é.csv"],
        ["wide.csv", "--encoding", "utf-16"],
        ["pets.xlsx"],
        ["pets.parquet"],
        ["pets.jsonl"],
    ):
        steadfit("fit", *data, *OPTIONS, "--overwrite")
        assert labels().replace({"SIZE": "size", "WEIGHT": "weight"}, regex=True).equals(labels("run")), data


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"a,label\n1,cat\n2,dog,3\n", "line 3"),
        ("a,label\n1,búho\n".encode("cp1252"), "--encoding"),
        (b"a,b,c\n1,2,3\n", "--label. Its columns are 'a', 'b', 'c'"),
        (b"", "empty"),
    ],
)
def test_a_faulty_table_gets_a_message(contents, message):
    Path("pets.csv").write_bytes(contents)
    said = refusal("fit", "pets.csv", *OPTIONS)
    assert said.startswith("pets.csv") and message in said


def test_gaps_dates_categories_and_texts(pets, truth):
    pets.loc[[1, 2], "weight"] = [np.nan, np.inf]
    notes = [
        "",
        "long " * 10_000,
        "两行\n文字",
        *(f"a {name} that came on day {day}" for day, name in enumerate(truth[3:])),
    ]
    table = pets.assign(same=1, day=pd.date_range("2024-01-01", periods=90), shop=["north", "south"] * 45, note=notes)
    table.assign(tag=pets["label"].str.upper()).to_csv("pets.csv", index=False)
    _, err = steadfit("fit", "pets.csv", *OPTIONS)
    assert "'tag' was left out of the features: it copies the label" in err and "1 long text" in err
    table.assign(shop="west", day="", same=2).to_csv("later.csv", index=False)
    assert predicted("later.csv")[3:] == truth[3:]


def test_one_new_row_is_read_as_the_training_rows_were(pets):
    pets.assign(size=pets["size"] / 10).to_csv("pets.csv", sep=";", decimal=",", index=False)
    steadfit("fit", "pets.csv", *OPTIONS)
    Path("later.csv").write_text("size;weight\n1,001;10\n")
    assert predicted("later.csv") == ["cat"]


def test_a_folder_of_images():
    names, random = ["blue", "red"] * 20, np.random.default_rng(0)
    for row, name in enumerate(names):
        colour = np.array([200, 0, 0] if name == "red" else [0, 0, 200]) + random.integers(0, 50, (12 + row % 3, 12, 3))
        mode, suffix = [("RGB", "JPG"), ("RGBA", "png"), ("P", "gif"), ("CMYK", "tif"), ("RGB", "png")][row % 5]
        Path("data/train", name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(colour.astype(np.uint8)).convert(mode).save(f"data/train/{name}/{row:02}.{suffix}")
    Path("data/train/.ipynb_checkpoints").mkdir()
    for clutter in (".DS_Store", "red/Thumbs.db", "notes.txt", ".ipynb_checkpoints/a.png", "blue/01.png"):
        Path("data/train", clutter).write_text("no image")

    assert "blue/01.png" in steadfit("fit", "data/train", *OPTIONS, "--model", "linear", "--epochs", 10).err
    assert labels()[["row", "id"]][:2].to_numpy().tolist() == [[0, "blue/00.JPG"], [2, "blue/02.gif"]]
    assert "blue/01.png" in Path("new/report.html").read_text(encoding="utf-8")
    assert predicted("data/train") == sorted(names) and predicted("data/train/red/01.png") == ["red"]
    assert "trained on images" in refusal("predict", "new", "pets.csv", "--out", "out.csv")

    Path("new/checked.csv").write_text("row,label\n2,red\n")
    steadfit("export", "new", "--corrected", "data/fixed.csv")
    assert cells("data/fixed.csv").iloc[1].tolist()[:4] == ["2", "train/blue/02.gif", "red", "blue"]
    steadfit("refit", "new")
    assert labels()["suggested"][1] == "red"

    Path("data/test/red").mkdir(parents=True)
    Path("data/train/red/01.png").rename("data/test/red/01.png")
    assert f"pass {Path('data/train')} instead" in refusal("fit", "data", *OPTIONS)


def test_arrays_and_idx_files_give_the_same_results():
    y = np.arange(40, dtype=np.uint8) % 2
    x = np.random.default_rng(0).integers(0, 100, (40, 8, 8), np.uint8) + 150 * y[:, None, None]
    np.savez("floats.npz", x=x[:, None] / 255, y=y)
    Path("idx").mkdir()
    for split, rows in (("train", slice(None)), ("t10k", slice(1, 4))):
        for name, array in (("images-idx3", x[rows]), ("labels-idx1", y[rows])):
            header = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape)
            Path(f"idx/{split}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    results = []
    for data in ("floats.npz", "idx"):
        steadfit("fit", data, *OPTIONS, "--model", "linear", "--epochs", 10, "--overwrite")
        results.append(labels())
    assert results[0].equals(results[1])
    assert predicted("idx") == ["1", "0", "1"]


def test_pickled_objects_are_never_loaded():
    class Marker:
        def __reduce__(self):
            return Path.touch, (Path("loaded"),)

    np.savez("a.npz", x=np.eye(2), y=np.array([Marker(), Marker()]))
    np.save("a.npy", np.array([Marker()]))
    assert "pickled" in refusal("fit", "a.npz", *OPTIONS)
    assert "a.npy cannot be read" in refusal("audit", "pets.csv", "--probabilities", "a.npy", "--out", "out")
    assert not Path("loaded").exists()
