"""Encoders in 16-bit integers, beside float32."""

import json

import numpy as np
import pytest
import torch
from tiny_models import WORDS, save_image_model, save_text_model

from steadfit import Classifier, load
from steadfit.data.examples import Column
from steadfit.data.pixels import PixelFormat
from steadfit.features.encoding import Encoding, frozen_body
from steadfit.kernels.int16 import lanes
from steadfit.models.pretrained import Backbone
from steadfit.ranks import Ranks

pytestmark = pytest.mark.skipif(not lanes(), reason="this processor keeps to float32")

CPU = torch.device("cpu")
TEXTS = np.array([" ".join(np.random.default_rng(row).choice(WORDS[5:], 8 + row)) for row in range(60)], object)
LABELS = np.arange(60) % 2
IMAGES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)


@pytest.fixture(autouse=True)
def _empty_cache_and_no_bfloat16(tmp_path, monkeypatch):
    monkeypatch.setenv("STEADFIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("steadfit.features.encoding.is_fast_at_bfloat16", lambda _: False)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    save_text_model(folder := tmp_path_factory.mktemp("encoder"), hidden_size=32, intermediate_size=64)
    return Backbone.resolve(str(folder))


def features(backbone, precision, texts=TEXTS, keep=False):
    return Encoding(backbone, Column("x", "text", texts), None, CPU, precision).features(Ranks(CPU), keep=keep)


def error(found, exact):
    return (np.linalg.norm(found - exact, axis=1) / np.linalg.norm(exact, axis=1)).max()


def test_the_default_text_encoder_is_within_a_thousandth_of_float32_in_any_batch(text_encoder):
    texts = np.array(["Where is my card?", "I was charged twice for one coffee, and want my money back."], object)
    together = features(text_encoder, "int16", texts)
    assert 1e-5 < error(together, features(text_encoder, "float32", texts)) < 1e-3
    assert error(together[:1], features(text_encoder, "int16", texts[:1])) < 1e-3


def test_threads_change_no_feature_and_keep_their_number(encoder):
    alone, before = features(encoder, "int16"), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert np.array_equal(features(encoder, "int16"), alone) and torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)


def test_an_encoder_with_huge_activations_stays_in_float32(tmp_path):
    model = save_text_model(tmp_path, hidden_size=32, intermediate_size=64)
    layer = model.encoder.layer[0]
    with torch.no_grad():
        layer.intermediate.dense.bias[0], layer.output.dense.weight[:, 0] = 1e5, 0
    model.save_pretrained(tmp_path)
    backbone = Backbone.resolve(str(tmp_path))
    assert np.array_equal(features(backbone, "int16"), features(backbone, "float32"))


def test_cached_float32_features_serve_for_int16_but_never_the_reverse_or_in_place_of_its_own(encoder):
    rounded, exact = features(encoder, "int16", TEXTS[:5], keep=True), features(encoder, "float32", keep=True)
    assert 1e-6 < error(rounded, exact[:5]) < 1e-3
    assert np.array_equal(features(encoder, "int16"), np.concatenate([rounded, exact[5:]]))


def test_a_run_keeps_its_precision_and_predicts_in_float32(encoder, tmp_path, monkeypatch):
    def precisions(work):
        seen, original = set(), Encoding.features
        with monkeypatch.context() as patch:
            patch.setattr(
                Encoding, "features", lambda self, *a, **k: seen.add(self.precision) or original(self, *a, **k)
            )
            work()
        return seen

    model, run = Classifier(model=encoder.name, effort="quick"), tmp_path / "run"
    assert precisions(lambda: model.fit(TEXTS, LABELS).save(run)) == {"int16"}
    assert precisions(lambda: load(run).predict(TEXTS)) == {"float32"}
    assert "int16" in precisions(lambda: load(run).audit(TEXTS[:20], LABELS[:20]))

    manifest = json.loads((run / "run.json").read_text())
    del manifest["inputs"]["config"]["blocks"][0]["allows_int16"]  # as earlier versions wrote it
    (run / "run.json").write_text(json.dumps(manifest))
    assert precisions(lambda: load(run).audit(TEXTS[:20], LABELS[:20])) == {"float32"}


@pytest.mark.parametrize("precision", ["float32", "int16"])
def test_dinov2_gives_its_own_features_though_its_last_mlp_takes_one_token(tmp_path, precision):
    model, backbone = save_image_model(tmp_path, "dinov2"), Backbone.resolve(str(tmp_path))
    pixel_format, shapes = PixelFormat(32, 32, 3, [0.5] * 3, [0.25] * 3), []
    encoding = Encoding(backbone, Column("x", "pixels", IMAGES), pixel_format, CPU, precision)
    last = frozen_body(backbone, CPU).model.encoder.layer[-1].mlp
    with last.register_forward_hook(lambda _, inputs, output: shapes.append(output.shape)):
        found = encoding.features(Ranks(CPU))
    with torch.no_grad():
        assert error(found, model(encoding.inputs.take(torch.arange(3))).pooler_output.numpy()) < 1e-3
    assert shapes[-1] == (3, 1, 16)
    assert all(features.flags.owndata for _, features in encoding.encoded(np.arange(3)))
