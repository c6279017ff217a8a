"""Our features beside the libraries' own."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from tiny_models import IMAGE_MODELS, save_image_model, save_text_model, save_timm_model, write_json
from torch.testing import assert_close

from steadfit import Classifier, load
from steadfit.data.examples import Column
from steadfit.data.pixels import PixelFormat
from steadfit.errors import InputError
from steadfit.features.encoding import Encoding
from steadfit.models.pretrained import Backbone

TEXTS = ["a red cat", "dog", "the green dog the blue cat"]
IMAGES = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), np.uint8)
LABELS = np.arange(12) % 2


def pixels(size=32):
    return torch.randn(3, 3, size, size, generator=torch.Generator().manual_seed(0))


def librarys_own(kind, model, images, **keywords):
    if hasattr(model, "classifier"):
        seen = []
        with model.classifier.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            model(images, **keywords)
        return seen[0]
    if kind == "vit-mae":
        model.config.mask_ratio = 0.0
        return model(images, **keywords).last_hidden_state[:, 0]
    if kind == "ijepa":
        return model(images, **keywords).last_hidden_state.mean(1)
    return getattr(model, "vision_model", model)(images, **keywords).pooler_output.flatten(1)


@pytest.mark.parametrize("kind", IMAGE_MODELS)
def test_an_images_features_are_the_librarys_own_at_any_size(tmp_path, kind):
    model = save_image_model(tmp_path, kind)
    backbone = Backbone.resolve(str(tmp_path))
    assert (backbone.takes, backbone.size, backbone.std) == ("image", 32, (0.25,) * 3)
    body = backbone.load()
    assert_close(body(pixels()), librarys_own(kind, model, pixels()))
    assert torch.equal(body(pixels()), body(pixels()))
    keywords = {} if kind in ("dinov2", "convnext", "resnet") else {"interpolate_pos_encoding": True}
    assert_close(replace(backbone, size=48).load()(pixels(48)), librarys_own(kind, model, pixels(48), **keywords))


def test_a_size_that_the_model_cannot_take_is_named(tmp_path):
    save_image_model(tmp_path, "vit")
    with pytest.raises(InputError, match=r"cannot take images of 4 pixels.*choose another image_size"):
        Classifier(model=str(tmp_path), settings={"image_size": 4}).fit(IMAGES, LABELS)


def test_timms_vit_takes_another_size(tmp_path):
    model, backbone = save_timm_model(tmp_path), Backbone.resolve(str(tmp_path))
    assert_close(backbone.load()(pixels(160)), model(pixels(160)))
    model.set_input_size(img_size=(32, 32))
    assert_close(replace(backbone, size=32).load()(pixels()), model(pixels()))


def test_without_pretraining_no_weights_are_loaded(tmp_path):
    saved = save_timm_model(tmp_path)
    fresh = Backbone.resolve(f"timm:{tmp_path}", pretrained=False).load().model
    assert fresh.pos_embed.shape == saved.pos_embed.shape and not torch.equal(fresh.pos_embed, saved.pos_embed)
    on_the_hub = Backbone.resolve("timm:timm/resnet18.a1_in1k", pretrained=False)
    assert on_the_hub == Backbone.resolve("timm:resnet18.a1_in1k", pretrained=False) and on_the_hub.revision is None


@pytest.mark.parametrize(
    ("processor", "size", "mean"),
    [
        ({"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}, "image_mean": 0.4}, 32, 0.4),
        ({"size": {"height": 48, "width": 48}, "crop_size": 32, "do_center_crop": False, "do_normalize": False}, 48, 0),
    ],
)
def test_a_processor_is_read_from_within_processor_config(tmp_path, processor, size, mean):
    write_json(tmp_path / "config.json", {"model_type": "clip"})
    with pytest.raises(InputError, match="save its processor beside it"):
        Backbone.resolve(str(tmp_path))
    write_json(tmp_path / "processor_config.json", {"image_processor": processor})
    backbone = Backbone.resolve(str(tmp_path))
    assert (backbone.size, backbone.mean) == (size, (mean,) * 3)


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        (None, lambda states: states.mean(0)),
        ({"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}, lambda states: states.mean(0)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"pooling_mode": "cls"}, lambda states: states[0]),
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, lambda states: states.sum(0) / len(states) ** 0.5),
        (
            {"pooling_mode_weightedmean_tokens": True},
            lambda states: torch.stack([row for place, row in enumerate(states, 1) for _ in range(place)]).mean(0),
        ),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda states: torch.cat([states.amax(0), states.mean(0)]),
        ),
    ],
)
def test_a_text_is_pooled_as_its_model_says_whatever_the_padding(tmp_path, pooling, expected):
    model, backbone = save_text_model(tmp_path, pooling), Backbone.resolve(str(tmp_path))
    alone = [model(**backbone.tokenizer()(text, return_tensors="pt")).last_hidden_state[0] for text in TEXTS]
    assert_close(backbone.load()(torch.tensor(backbone.tokens(TEXTS))), torch.stack(list(map(expected, alone))))


def test_a_traced_body_takes_longer_texts(tmp_path, recwarn):
    save_text_model(tmp_path, {"pooling_mode": "mean"})
    backbone = Backbone.resolve(str(tmp_path))
    body, short, long = backbone.load(), *(torch.tensor(backbone.tokens(texts)) for texts in (TEXTS[:2], TEXTS))
    assert_close(torch.jit.trace(body, short, check_trace=False)(long), body(long))


def test_a_folder_without_its_tokenizer_is_refused(tmp_path):
    save_text_model(tmp_path)
    (tmp_path / "vocab.txt").unlink()
    with pytest.raises(InputError, match=r"tokenizer of .* is missing|could not be downloaded or loaded"):
        Backbone.resolve(str(tmp_path)).tokens(TEXTS)


def test_a_models_own_code_is_neither_run_nor_offered(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("builtins.input", lambda prompt="": asked.append(prompt) or "n")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    write_json(tmp_path / "config.json", {"model_type": "own", "vocab_size": 8, "auto_map": classes})
    write_json(tmp_path / "tokenizer_config.json", {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}})
    backbone = Backbone.resolve(str(tmp_path))
    for use in (backbone.load, backbone.tokenizer):
        with pytest.raises(InputError, match="needs code of its own"):
            use()
    assert not asked


@pytest.mark.parametrize("settings", [{}, {"finetune": True, "epochs": 1}], ids=["frozen", "fine-tuned"])
@pytest.mark.parametrize("kind", ["clip", "text"])
def test_a_run_keeps_the_pooling_that_it_was_trained_with(tmp_path, monkeypatch, kind, settings):
    folder, inputs = tmp_path / "model", IMAGES if kind == "clip" else [text * n for text in TEXTS for n in range(1, 5)]
    save_image_model(folder, kind) if kind == "clip" else save_text_model(folder, {"pooling_mode": "cls"})
    resolved, predictions = Backbone.resolve(str(folder)), []
    for pooling in (resolved.pooling, None):
        with monkeypatch.context() as patch:
            patch.setattr(Backbone, "resolve", lambda *_, pooling=pooling: replace(resolved, pooling=pooling))
            model = Classifier(model=str(folder), method="ce", settings={"epochs": 1} | settings).fit(inputs, LABELS)
        model.save(run := tmp_path / str(pooling))
        # The first release's RUNs name no pooling.
        text = json.dumps(json.loads((run / "run.json").read_text()))
        (run / "run.json").write_text(text.replace(', "pooling": null', ""))
        assert ('"pooling"' in (run / "run.json").read_text()) == bool(pooling)
        predictions.append(load(run).predict_proba(inputs))
        assert np.array_equal(predictions[-1], model.predict_proba(inputs))
    assert not np.allclose(*predictions)


@pytest.mark.parametrize("kind", ["siglip", "convnext"])
def test_the_plain_pooling_is_the_first_token_or_the_mean_of_the_map(tmp_path, kind):
    model = save_image_model(tmp_path, kind)
    states = getattr(model, "vision_model", model)(pixels()).last_hidden_state
    body = replace(Backbone.resolve(str(tmp_path)), pooling=None).load()
    assert torch.equal(body(pixels()), states[:, 0] if kind == "siglip" else states.mean((2, 3)))
    assert body.model.state_dict().keys() == model.state_dict().keys()


def test_cached_features_are_found_again_unless_the_pooling_differs(tmp_path):
    save_image_model(tmp_path, "dinov2")
    backbone = replace(Backbone.resolve(str(tmp_path)), name="a/b", revision="c")
    column, pixel_format = Column("x", "pixels", IMAGES), PixelFormat(32, 32, 3, [0.5] * 3, [0.25] * 3)
    plain, own = (
        Encoding(each, column, pixel_format, torch.device("cpu"))
        for each in (backbone, replace(backbone, pooling="own"))
    )
    assert plain.identity != own.identity
    assert plain.identity == (
        "(Backbone(library='hf', name='a/b', revision='c', takes='image', prefix='', max_tokens=256, size=32, "
        "mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25)), PixelFormat(height=32, width=32, channels=3, "
        f"mean=[0.5, 0.5, 0.5], std=[0.25, 0.25, 0.25], white=None), {plain.bfloat16})"
    )


def test_predicting_adds_nothing_to_the_cache(tmp_path, monkeypatch):
    save_text_model(tmp_path / "model")
    monkeypatch.setenv("STEADFIT_CACHE", str(cache := tmp_path / "cache"))
    model = Classifier(model=str(tmp_path / "model"), effort="quick").fit(TEXTS * 4, [0, 1, 0] * 4)
    [database] = cache.iterdir()
    before, first = database.read_bytes(), model.predict_proba(["blue dog"])
    assert database.read_bytes() == before
    database.unlink()
    assert np.array_equal(model.predict_proba(["blue dog"]), first) and not any(cache.iterdir())
