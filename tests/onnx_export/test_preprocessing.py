"""Each step's graph gives the numbers of the step itself."""

import json
import zlib
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from scipy import sparse
from tiny_models import save_text_model

from steadfit.data.cells import object_array
from steadfit.data.examples import Column
from steadfit.data.pixels import PixelFormat
from steadfit.features.tabular import TableFeatures
from steadfit.models.boosted import BoostedTrees
from steadfit.models.pretrained import Backbone
from steadfit.onnx_export.graph import Graph
from steadfit.onnx_export.images import standardised_pixels
from steadfit.onnx_export.tables import table_features
from steadfit.onnx_export.text import tokens
from steadfit.onnx_export.trees import tree_logits


def output(value, *inputs):
    model = value.graph.finished(value.cast(np.float32), 1)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {each.name: given for each, given in zip(session.get_inputs(), inputs, strict=True)})[0]


def fitted(kind, values):
    return TableFeatures.fit([Column("a", kind, values)])


def test_numbers_become_the_same_features_to_the_last_bit():
    values = np.random.default_rng(0).lognormal(0, 2, 501).round(2)
    values[:2] = np.nan, -np.inf
    table = fitted("number", values)
    found = output(table_features(Graph(), table, ["a"]), values[:, None].astype(np.float32))
    assert np.array_equal(found, table.transform([Column("a", "number", values)]))


def test_numbers_that_float32_would_blur_go_in_as_float64():
    random = np.random.default_rng(0)
    values = np.column_stack([1.7e9 + random.integers(0, 600, 501), random.lognormal(0, 2, 501).round(2)])
    for columns, given in (
        ([Column("a", "vectors", values)], [values]),
        (
            [Column("a", "number", values[:, 0]), Column("b", "number", values[:, 1])],
            [values[:, :1], values[:, 1:].astype(np.float32)],
        ),
    ):
        table = TableFeatures.fit(columns)
        found = output(table_features(Graph(), table, [column.name for column in columns]), *given)
        assert np.array_equal(found, table.transform(columns))


def test_dates_agree_even_where_a_wave_is_nearly_zero():
    days = np.append(20_000 + np.arange(0, 900, 0.25), np.nan)
    table = fitted("date", days)
    found = output(table_features(Graph(), table, ["a"]), days[:, None])
    np.testing.assert_allclose(found, table.transform([Column("a", "date", days)]), rtol=1e-6, atol=1e-15)


def test_sparse_vectors():
    vectors = np.array([[0, -4, np.nan], [2, 1, 0]], np.float32)
    found = output(table_features(Graph(), fitted("vectors", sparse.csr_matrix(vectors)), ["a"]), vectors)
    assert found.tolist() == [[0, -1], [1, 0.25]]


def test_constant_columns_go_in_and_are_left_out():
    sizes, zeros = np.arange(6.0), np.zeros(6)
    constant = [
        Column("a", "number", zeros + 1e12),
        Column("b", "date", zeros),
        Column("c", "category", zeros.astype(str).astype(object)),
    ]
    columns = [*constant, Column("d", "vectors", np.column_stack([zeros, sizes])), Column("e", "number", sizes)]
    types = np.float32, np.float64, object, np.float32, np.float32
    given = [column.values.reshape(6, -1).astype(dtype) for column, dtype in zip(columns, types, strict=True)]
    table = TableFeatures.fit(columns)
    found = output(table_features(Graph(), table, "abcde"), *given)
    assert found.shape == (6, 2) and np.array_equal(found, table.transform(columns))


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (["HS-grad", "New  York", "New", ""], ["hs-GRAD", " New York ", "NEW", "New York City", "York", " ", "x"]),
        (["Straße", "Ростов-на-Дону", "m²", "Île", "東京"], ["STRASSE", "ÎLE", "île", "I\u0302le", "京"]),
        (["New\xa0York", "Le\tMans", "Rome"], ["new york", "LE\u2003 MANS", "\tRome\xa0", "Rome\r\n", "Ro me"]),
        (["a.c", "(b|c)+", "[x", "\\d", "$5"], ["abc", "b", "7", "[X"]),
        ([f"Shop {number}" for number in range(300)], ["shop 1", "Shop 1 1", ""]),
        (["A", "a", "B"], ["b", "C"]),
        (["yes", "no"], ["Y", "TRUE", "0", "False", "perhaps"]),
        (["01067", "12", "2.50"], ["1067", "12.0", "2.5", "13"]),
    ],
)
def test_categories_are_matched_as_steadfit_matches_them(trained, later):
    table = TableFeatures.fit([Column(name, "category", object_array(trained * 5)) for name in "ab"])
    cells = object_array(trained + later)
    expected = table.transform([Column("a", "category", cells), Column("b", "category", cells[::-1])])
    assert np.array_equal(output(table_features(Graph(), table, "ab"), cells[:, None], cells[::-1, None]), expected)


def test_every_space_that_python_knows_is_one_in_the_file():
    spaces = [character for character in map(chr, range(0x3001)) if character.isspace()]
    cells = object_array(f"{space}a{space}b" for space in spaces)[:, None]
    assert output(table_features(Graph(), fitted("category", object_array(["a b", "c"] * 5)), "a"), cells)[:, 0].all()


@pytest.mark.parametrize("shape", [(12, 16, 3), (50, 31, 3), (5, 7, 1), (20, 9, 4)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_arrays_of_pixels_are_resized_and_standardised(shape, dtype):
    pixels = np.random.default_rng(0).uniform(0, 255 if dtype == np.uint8 else 1, (2, *shape)).astype(dtype)
    column = Column("x", "pixels", pixels)
    form = PixelFormat.fit(column, (12, 16, 3), [0.4, 0.5, 0.6], [0.2, 0.3, 0.4])
    found = output(standardised_pixels(Graph(), "x", "pixels", form, is_encoded=True), pixels.astype(np.float32))
    np.testing.assert_allclose(found, form.inputs(column).take(torch.arange(2)), atol=1e-4)


@pytest.mark.parametrize("shape", [(90, 61, 3), (61, 90, 3), (9, 40, 3), (24, 32, 3)])
def test_pictures_are_resized_as_pillow_does(shape, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    form = PixelFormat(24, 32, 3, [0] * 3, [1 / 255] * 3)
    expected = form.inputs(Column("x", "image", object_array([tmp_path / "a.png"]))).take(torch.arange(1)).numpy()
    found = output(standardised_pixels(Graph(), "x", "image", form, is_encoded=False), pixels[None].astype(np.float32))
    assert np.abs(found - expected).max() <= 1 and (found != expected).mean() < 0.01


def test_each_column_of_deep_pictures_has_its_levels_in_the_metadata(tmp_path):
    values = np.random.default_rng(0).integers(0, 4096, (6, 8)).astype(np.uint16)
    Image.fromarray(values).save(tmp_path / "a.png")
    graph, form = Graph(), PixelFormat(6, 8, 1, [0], [1 / 255], levels=[0.0, 4095.0])
    standardised_pixels(graph, "photo", "image", replace(form, levels=None), is_encoded=False)
    scan = standardised_pixels(graph, "scan", "image", form, is_encoded=False)
    black, white = 0, 4095
    picture = np.rint(255.0 * (values.clip(black, white) - black) / (white - black))[None, :, :, None].astype(
        np.float32
    )
    found = output(scan, picture, picture)
    notes = [(each.key, json.loads(each.value)) for each in graph.model.metadata_props]
    assert notes == [("white", 255), ("scan.levels", [black, white])]
    assert np.array_equal(
        found, form.inputs(Column("x", "image", object_array([tmp_path / "a.png"]))).take(torch.arange(1))
    )


@pytest.mark.filterwarnings("ignore:Truncated")
@pytest.mark.parametrize(("prefix", "typed"), [("", ""), ("the a ", ""), ("the a ", "the a ")])
@pytest.mark.parametrize("side", ["left", "right"])
def test_tokens_get_their_prefix_and_are_truncated(prefix, typed, side, tmp_path):
    save_text_model(tmp_path)
    backbone = replace(Backbone.resolve(str(tmp_path)), prefix=prefix, max_tokens=8)
    for texts in (["", "the cat", "red green blue cat dog", "dog cat " * 9], [""]):
        given = backbone.tokenizer()([typed + text for text in texts], padding=True, padding_side=side)
        found = output(tokens(Graph(), backbone), given["input_ids"], given["attention_mask"])
        assert found.tolist() == backbone.tokens(texts).tolist()


@pytest.mark.parametrize(("classes", "least_rows"), [(2, 5), (3, 5), (3, 500)])  # with 500, no tree can split
def test_boosted_trees_give_lightgbms_logits(classes, least_rows):
    import lightgbm

    x = np.random.default_rng(0).normal(size=(128, 3)).round(1).astype(np.float32)
    booster = lightgbm.LGBMClassifier(n_estimators=9, num_leaves=15, min_child_samples=least_rows, verbose=-1, n_jobs=1)
    booster.fit(x[:, :2], (2 * x[:, 0] + x[:, 1]).astype(int) % classes)
    trees = BoostedTrees.of(booster.booster_.model_to_string(), 2, torch.arange(classes).float())
    assert b"feature_infos" not in zlib.decompress(trees.text.numpy()), "they are each column's extremes"
    thresholds = trees.nodes.thresholds[abs(trees.nodes.thresholds) > 1e-30]
    x[:64, :2] = np.resize([thresholds, np.nextafter(thresholds, np.inf)], (64, 2))
    raw = booster.predict(x[:, :2], raw_score=True)
    expected = (raw if classes > 2 else raw[:, None] * [-0.5, 0.5]) + np.arange(classes)
    np.testing.assert_allclose(trees(torch.tensor(x)), expected, atol=1e-6)
    np.testing.assert_allclose(output(tree_logits(trees, Graph().input("x", np.float32, 3)), x), expected, atol=1e-5)
