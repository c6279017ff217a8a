import gzip
import struct

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from steadfit.data import limits
from steadfit.data.examples import Schema
from steadfit.errors import InputError
from steadfit.io import array_files
from steadfit.io.objects import as_examples
from steadfit.io.read import read_data

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 5, 3), dtype=np.uint8)
VECTORS = np.arange(8, dtype=np.float32).reshape(4, 2) / 4
Y = [3, 7, 3, 7]


def archive(tmp_path, **arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    return tmp_path / "data.npz"


def only_input(examples):
    [column] = examples.inputs
    return column.kind, column.values.tolist()


@pytest.mark.parametrize("x", [PIXELS, PIXELS.transpose(0, 3, 1, 2), PIXELS / 255, PIXELS.astype(np.float32)])
def test_every_layout_of_images_gives_the_same_pixels(tmp_path, x):
    assert only_input(read_data(archive(tmp_path, x=x, y=Y))) == ("pixels", PIXELS.tolist())
    assert only_input(as_examples(torch.tensor(x), Y)) == ("pixels", PIXELS.tolist())


def test_other_floats_are_left_as_they_are():
    x = (PIXELS[..., 0] / 100 - 1).astype(np.float32)
    assert only_input(as_examples(x)) == ("pixels", x[..., None].tolist())


@pytest.mark.parametrize("order", "CF")
def test_a_large_stored_array_is_memory_mapped(tmp_path, monkeypatch, order):
    monkeypatch.setattr(array_files, "_MAP_FROM_BYTES", 16)
    examples = read_data(archive(tmp_path, y=Y, x=VECTORS.copy(order)))
    assert isinstance(examples.inputs[0].values, np.memmap)
    assert (only_input(examples), examples.labels.tolist()) == (("vectors", VECTORS.tolist()), Y)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": VECTORS, "y": np.array(Y, dtype=object)}, "pickled objects"),
        ({"data": VECTORS, "y": Y}, "no array named x, only 'data', 'y'"),
        ({"x": VECTORS, "y": Y[:3]}, "4 rows in x but 3 labels"),
        ({"x": VECTORS, "y": np.ones((4, 2))}, "one label for each row"),
    ],
)
def test_a_faulty_archive_gets_a_message(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        read_data(archive(tmp_path, **arrays))


def test_an_archive_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARRAY_BYTES", 16)
    with pytest.raises(InputError, match="unpacks to"):
        read_data(archive(tmp_path, x=VECTORS, y=Y))


def test_idx_files_are_chosen_by_split(tmp_path):
    def idx(array):
        return struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()

    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(PIXELS[..., 0])))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(np.array(Y)))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(idx(PIXELS[:1, ..., 1]))
    train = read_data(tmp_path)
    assert (only_input(train), train.labels.tolist()) == (("pixels", PIXELS[..., :1].tolist()), Y)
    assert only_input(read_data(tmp_path, split="test", labelled=False))[1] == PIXELS[:1, ..., 1:2].tolist()
    with pytest.raises(InputError, match="no t10k-labels"):
        read_data(tmp_path, split="test")


def test_numeric_tables_and_arrays_stand_in_for_each_other(tmp_path, write):
    frame = pd.DataFrame(VECTORS, columns=["a", "b"])
    of_array, of_frame = as_examples(VECTORS, Y).schema, as_examples(frame, Y).schema
    path = write(frame.assign(label=Y).to_csv())
    for examples in (as_examples(frame, schema=of_array), read_data(path, schema=of_array)):
        assert only_input(examples) == ("vectors", VECTORS.tolist())
    path = archive(tmp_path, x=VECTORS, y=Y)
    for examples in (as_examples(VECTORS, schema=of_frame), read_data(path, schema=of_frame)):
        assert {column.name: column.values.tolist() for column in examples.inputs} == frame.to_dict("list")
    with pytest.raises(InputError, match=r"has 3 features.*expecting 2"):
        as_examples(np.ones((1, 3)), schema=of_frame)
    with pytest.raises(InputError, match="holds images, but the model was trained on rows of numbers"):
        as_examples(PIXELS, schema=of_array)


def test_a_dataframe_can_hold_its_own_labels_and_groups():
    frame = pd.DataFrame({0: [1.5, None], "c": pd.Categorical([1, 2]), "who": ["a", "b"], "y": Y[:2]}, index=[9, 9])
    examples = as_examples(frame, "y", groups="who")
    assert examples.schema.inputs == {"0": "number", "c": "category"}
    assert (examples.labels.tolist(), examples.groups.tolist(), examples.rows.tolist()) == ([3, 7], ["a", "b"], [0, 1])


def test_texts_paths_and_pictures_are_told_apart(pets):
    assert only_input(as_examples(pd.Series(["see a.png now", None]))) == ("text", ["see a.png now", ""])
    assert only_input(as_examples([str(pets / "cat/0.png")])) == ("image", [str(pets / "cat/0.png")])
    assert only_input(as_examples([Image.fromarray(picture) for picture in PIXELS])) == ("pixels", PIXELS.tolist())


def test_a_sparse_matrix_stays_sparse():
    assert as_examples(sparse.coo_array(VECTORS), Y).inputs[0].values.format == "csr"


def test_a_dataset_brings_its_own_labels():
    examples = as_examples(torch.utils.data.TensorDataset(torch.tensor(VECTORS), torch.tensor(Y)))
    assert (only_input(examples), examples.labels.tolist()) == (("vectors", VECTORS.tolist()), Y)
    assert as_examples(list(zip(VECTORS, Y, strict=True))).labels.tolist() == Y
    assert as_examples(torch.utils.data.TensorDataset(torch.tensor(VECTORS))).labels is None


def test_token_dicts_are_padded():
    rows = [{"input_ids": [5, 6, 0], "attention_mask": [1, 1, 0], "labels": torch.tensor(1)}]
    rows.append({"input_ids": torch.tensor([8]), "attention_mask": [1], "labels": 0})
    examples = as_examples(torch.utils.data.Subset(rows, [0, 1]))
    assert (only_input(examples), examples.labels.tolist()) == (("tokens", [[5, 6], [8, -1]]), [1, 0])


def test_a_module_of_ones_own_gets_its_arrays_unchanged():
    x = PIXELS.transpose(0, 3, 1, 2) / 255
    examples = as_examples(x, Y, own_module=True)
    assert only_input(examples) == only_input(as_examples(x, schema=Schema({"x": "tensor"}))) == ("tensor", x.tolist())
    assert only_input(as_examples(PIXELS, Y, own_module=True))[0] == "pixels"


def test_labels_in_a_list_keep_their_gaps():
    assert as_examples(VECTORS, ["a", np.nan, "b", None]).labels.tolist() == ["a", None, "b", None]


def test_scikit_learns_conventions_hold():
    with pytest.warns(DataConversionWarning):
        assert as_examples(VECTORS, np.array(Y)[:, None]).labels.tolist() == Y
    with pytest.raises(InputError, match="Reshape your data"):
        as_examples(VECTORS[:, 0], Y)
    with pytest.raises(InputError, match="inconsistent numbers of samples"):
        as_examples(VECTORS, Y[:3])
    with pytest.raises(TypeError, match="argument must be a string"):
        as_examples(np.array([[{}, 1]], dtype=object), [0])
