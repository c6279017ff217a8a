import bz2
import gzip
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

from steadfit.data.examples import Columns, Schema
from steadfit.data.images import load_pixels
from steadfit.data.keys import row_keys
from steadfit.errors import DataWarning, InputError
from steadfit.io.objects import as_examples
from steadfit.io.read import read_data
from steadfit.io.rewrite import write_relabelled

pytestmark = pytest.mark.filterwarnings("error::steadfit.errors.DataWarning")

TABLE = pd.DataFrame({"size": [1.5, 2.5, 7.0, 4.0], "city": ["Köln", "Rom", "Rom", "Oslo"], "label": list("aabb")})
CSV = TABLE.to_csv(index=False).encode()


def contents(examples):
    return {column.name: column.values.tolist() for column in examples.inputs} | {"label": examples.labels.tolist()}


def zipped(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("inner.csv", CSV)


def sharded(write, *names):
    def save(folder):
        for name, rows in zip(names, (TABLE[:2], TABLE[2:], TABLE[:1]), strict=False):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write(rows, folder / name, index=False)
        (folder / "README.md").write_text("Cities")
        (folder / "_SUCCESS").touch()

    return save


def polars():
    return pytest.importorskip("polars").from_pandas(TABLE).cast({"city": pytest.importorskip("polars").Categorical})


def hugging_face():
    datasets = pytest.importorskip("datasets")
    return datasets.Dataset.from_pandas(TABLE).class_encode_column("label")


WRITERS = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV)),
    "a.CSV.BZ2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "a.csv.zst": lambda path: path.write_bytes(pa.compress(CSV, "zstd", asbytes=True)),
    "a.csv.zip": zipped,
    "a.jsonl.xz": lambda path: path.write_bytes(lzma.compress(TABLE.to_json(orient="records", lines=True).encode())),
    **{
        f"{orient}.json": lambda path, orient=orient: TABLE.to_json(path, orient=orient, indent=1)
        for orient in ("records", "columns", "index", "split")
    },
    "lines.json": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "lists.json": lambda path: path.write_text(json.dumps(TABLE.to_dict("list"))),
    "wrapped.json": lambda path: path.write_text(json.dumps({"count": 4, "data": TABLE.to_dict("records")})),
    "hub": sharded(
        pd.DataFrame.to_parquet,
        *(f"data/{name}.parquet" for name in ("train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001")),
    ),
    "spark.csv": sharded(pd.DataFrame.to_csv, "part-9.csv.gz", "part-10.csv.gz"),
    "hive.parquet": lambda path: TABLE.to_parquet(path, partition_cols=["label"]),
    "polars.parquet": lambda path: polars().write_parquet(path),
    "polars.arrow": lambda path: polars().write_ipc(path),
    "polars.json": lambda path: polars().write_json(path),
    "saved": lambda path: hugging_face().save_to_disk(path, num_shards=2),
    "hf.parquet": lambda path: hugging_face().to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_reads_the_same_and_can_be_exported(tmp_path, name):
    WRITERS[name](tmp_path / name)
    examples = read_data(tmp_path / name)
    assert contents(examples) == TABLE.to_dict("list")
    write_relabelled(examples, Columns(), tmp_path / "out.csv", {0: "b"}, {})
    assert contents(read_data(tmp_path / "out.csv")) == TABLE.assign(label=list("babb")).to_dict("list")


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv.gz", gzip.compress(CSV)[:-9], "truncated"),
        ("a.csv.gz", CSV, "not compressed as its name says"),
        ("a.json", b'[{"a": 1},\n{"a"}]', "line 2, is not valid JSON"),
        ("a.json", b"[1, 2]", "holds no table"),
        ("photos.zip", b"", "unpack it"),
    ],
    ids=range(5),
)
def test_a_faulty_file_gets_its_true_reason(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_data(tmp_path / name)


def test_files_that_are_no_shards_of_one_table_are_not_joined(tmp_path):
    sharded(pd.DataFrame.to_csv, "data.csv", "fixed.csv")(tmp_path / "a")
    with pytest.raises(InputError, match="pass one of its files"):
        read_data(tmp_path / "a")
    sharded(pd.DataFrame.to_parquet, "0.parquet")(tmp_path / "b")
    TABLE.drop(columns="city").to_parquet(tmp_path / "b/1.parquet")
    with pytest.raises(InputError, match=r"differ in their columns \('city'\)"):
        read_data(tmp_path / "b")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train-0.parquet", "train-1.parquet", "new.parquet"], "new.parquet has the columns of the shards"),
        (["part-0.parquet", "part-1.csv"], "part-1.csv has the columns of the shards"),
        (["train-00000-of-00003.parquet", "train-00001-of-00003.parquet"], "only 2 of 3 shards"),
        (["part-0.csv", "part-1.csv", "part-3.csv"], "only 3 of 4 shards"),
    ],
)
def test_no_rows_of_a_folder_of_shards_are_left_out(tmp_path, names, message):
    for name in names:
        (TABLE.to_csv if name.endswith("csv") else TABLE.to_parquet)(tmp_path / name, index=False)
    with pytest.raises(InputError, match=message):
        read_data(tmp_path)


def test_a_list_of_the_classes_may_lie_beside_the_shards(tmp_path):
    sharded(pd.DataFrame.to_parquet, "part-0.parquet", "part-2.parquet")(tmp_path)
    (tmp_path / "classes.csv").write_text("label,meaning\na,small\nb,large\n")
    assert contents(read_data(tmp_path)) == TABLE.to_dict("list")


def test_columns_beside_a_datasets_images_are_not_dropped():
    items = [{"image": Image.new("L", (4, 4)), "image_id": row, "label": row} for row in range(2)]
    assert as_examples(items).labels.tolist() == [0, 1]
    with pytest.raises(InputError, match="'age' beside the images"):
        as_examples([item | {"age": 7} for item in items])


def test_the_label_among_a_datasets_parts_is_not_guessed():
    import torch
    from torch.utils.data import TensorDataset

    x, index, site, labels = torch.eye(4), torch.arange(4), torch.tensor([0, 0, 1, 1]), torch.tensor([0, 1, 0, 1])
    for parts in ((labels, index), (index, labels)):
        assert as_examples(TensorDataset(x, *parts)).labels.tolist() == [0, 1, 0, 1]
    with pytest.raises(InputError, match="unclear which is the label"):
        as_examples(TensorDataset(x, site, labels))
    assert as_examples(TensorDataset(x, site, labels), labels).labels.tolist() == [0, 1, 0, 1]


def test_a_folder_of_texts(tmp_path):
    for name, text in {"neg/1.txt": "très\nmauvais\n", "pos/0.TXT": "bon", "README.txt": "Films"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "cp1252")
    with pytest.warns(DataWarning, match="README.txt"):
        with pytest.raises(InputError, match=r"1\.txt is not UTF-8.*--encoding"):
            read_data(tmp_path)
        examples = read_data(tmp_path, Columns(encoding="cp1252"))
    assert contents(examples) == {"text": ["très\nmauvais", "bon"], "label": ["neg", "pos"]}
    later = read_data(tmp_path / "pos", schema=Schema({"review": "text"}), labelled=False)
    assert (later.ids.tolist(), later.inputs[0].name) == (["0.TXT"], "review")


@pytest.fixture
def pictures():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"img": datasets.Image(), "kind": datasets.ClassLabel(names=["owl", "cat"])})
    images = [Image.new("L", (4, 4), level) for level in (10, 20, 30)]
    train = datasets.Dataset.from_dict({"img": images, "kind": [1, 0, -1]}, features)
    return datasets.DatasetDict(train=train, test=train.select([1]))


def test_hugging_face_images_and_class_names(tmp_path, pictures):
    pictures.save_to_disk(tmp_path / "saved")
    pictures["train"].to_parquet(tmp_path / "train.parquet")
    for name in ("saved", "train.parquet"):
        examples = read_data(tmp_path / name)
        assert (examples.labels.tolist(), examples.ids.tolist()) == (["cat", "owl", None], ["0", "1", "2"])
        assert load_pixels(examples.inputs[0].values, (1, 1), 1).ravel().tolist() == [10, 20, 30]
    test = read_data(tmp_path / "saved", schema=examples.schema, split="test")
    assert (test.labels.tolist(), row_keys(test)[0]) == (["owl"], row_keys(examples)[1])

    write_relabelled(examples, Columns(), tmp_path / "out.parquet", {2: "owl"}, {})
    assert read_data(tmp_path / "out.parquet", schema=examples.schema).labels.tolist() == ["cat", "owl", "owl"]
    assert as_examples(pictures["train"], "kind").labels.tolist() == ["cat", "owl", None]
    with pytest.raises(InputError, match="holds the splits 'train', 'test'"):
        as_examples(pictures)


def test_later_labels_take_the_form_that_training_had(tmp_path):
    data = hugging_face()
    data.to_parquet(tmp_path / "a.parquet")
    trained_on_numbers = Schema({"size": "number"}, "label")
    assert read_data(tmp_path / "a.parquet", schema=trained_on_numbers).labels.tolist() == [0, 0, 1, 1]
    examples = as_examples(data)
    assert contents(examples) == TABLE.to_dict("list")
    assert as_examples(data, data["label"], schema=examples.schema).labels.tolist() == list("aabb")
    renumbered = data.align_labels_with_mapping({"b": 0, "a": 1}, "label")
    assert as_examples(renumbered, schema=examples.schema).labels.tolist() == list("aabb")


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: x.lazy(), lambda x: x.to_arrow()])
def test_any_dataframe_keeps_its_column_names(convert):
    table = polars()
    examples = as_examples(convert(table), "label")
    assert contents(examples) == TABLE.to_dict("list")
    later = as_examples(convert(table.select("city", "size")), table["label"], schema=examples.schema)
    assert contents(later) == TABLE.to_dict("list")
    assert as_examples(table["city"]).inputs[0].values.tolist() == TABLE["city"].tolist()


@pytest.mark.parametrize("order", [(0, 1), (0, 2, 1), (0, 1, 2)])
def test_a_dataset_of_ids_and_masks(order):
    import torch

    ids, labels = torch.tensor([[5, 6, 0], [8, 0, 0]]), torch.tensor([1, 0])
    parts = [(ids, (ids > 0).long(), torch.zeros_like(ids))[i] for i in order]
    examples = as_examples(torch.utils.data.TensorDataset(*parts, labels), own_module=True)
    assert contents(examples) == {"input_ids": [[5, 6], [8, -1]], "label": [1, 0]}
    later = as_examples(torch.utils.data.TensorDataset(*parts), schema=examples.schema)
    assert later.labels is None and np.array_equal(later.inputs[0].values, examples.inputs[0].values)
