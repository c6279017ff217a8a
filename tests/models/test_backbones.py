"""Our features beside the libraries' own."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import IMAGE_MODELS, change_json, save_image_model, save_text_model, save_timm_model, write_json
from torch.testing import assert_close

from steadfit import Classifier, load
from steadfit.data.examples import Column
from steadfit.data.pixels import PixelFormat
from steadfit.errors import DataWarning, InputError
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


@pytest.mark.parametrize(
    ("model", "tokenizers", "trained", "expected"),
    [
        ({}, 512, None, 512),
        ({}, 512, 128, 128),
        ({}, 300, None, 300),
        ({"max_position_embeddings": 40}, 512, 128, 40),
        ({"max_position_embeddings": 4096}, int(1e30), None, 2048),
        ({"class_name": "RobertaModel", "max_position_embeddings": 66}, int(1e30), None, 64),
    ],
)
def test_an_encoder_reads_as_many_tokens_as_it_takes(tmp_path, model, tokenizers, trained, expected):
    save_text_model(tmp_path, {"pooling_mode": "mean"}, **model)
    change_json(tmp_path / "tokenizer_config.json", model_max_length=tokenizers)
    write_json(tmp_path / "sentence_bert_config.json", {"max_seq_length": trained})
    backbone = Backbone.resolve(str(tmp_path))
    with pytest.warns(DataWarning, match=f"Truncated 1 long text to the first {expected} tokens"):
        tokens = backbone.tokens(["red " * 3000, "dog"])
    assert (tokens >= 0).sum(1).tolist() == [expected, 3]
    assert backbone.load()(torch.tensor(tokens)).isfinite().all()


@pytest.mark.filterwarnings("ignore:Truncated")
def test_a_run_keeps_the_token_limit_that_it_was_trained_with(tmp_path, monkeypatch):
    save_text_model(folder := tmp_path / "model")
    shorter = replace(Backbone.resolve(str(folder)), max_tokens=256)
    with monkeypatch.context() as patch:
        patch.setattr(Backbone, "resolve", lambda *_: shorter)
        Classifier(model=str(folder), effort="quick").fit(TEXTS * 4, [0, 1, 0] * 4).save(tmp_path / "run")
    cut, longer = load(tmp_path / "run").predict_proba(["cat " * 254, "cat " * 254 + "dog " * 200])
    assert cut == pytest.approx(longer, abs=1e-6)


def without(folder, part):
    weights = load_file(folder / "model.safetensors")
    assert any(part in name for name in weights)
    save_file({name: each.clone() for name, each in weights.items() if part not in name}, folder / "rest")
    del weights
    (folder / "rest").replace(folder / "model.safetensors")


@pytest.mark.parametrize(
    ("save", "spoil"),
    [
        (save_text_model, lambda folder: change_json(folder / "config.json", model_type="distilbert", dim=24)),
        (save_text_model, lambda folder: change_json(folder / "config.json", num_hidden_layers=2)),
        (save_text_model, lambda folder: change_json(folder / "config.json", intermediate_size=32)),
        (lambda folder: save_image_model(folder, "clip"), lambda folder: without(folder, "patch_embedding")),
        (save_timm_model, lambda folder: without(folder, "blocks.1.")),
        (
            save_timm_model,
            lambda folder: change_json(
                folder / "config.json", architecture="test_resnet", pretrained_cfg={"classifier": "fc"}, num_classes=9
            ),
        ),
    ],
    ids=["architecture", "depth", "width", "part", "timm-part", "timm-architecture"],
)
def test_weights_that_do_not_match_the_architecture_are_refused(tmp_path, save, spoil):
    save(tmp_path)
    spoil(tmp_path)
    with pytest.raises(InputError, match="do not match the architecture"):
        Backbone.resolve(str(tmp_path)).load()


@pytest.mark.parametrize(
    ("class_name", "config"),
    [("BertForMaskedLM", {}), ("T5EncoderModel", {"d_kv": 8, "d_ff": 16})],
)
def test_a_checkpoint_may_lack_what_makes_no_features(tmp_path, class_name, config):
    model = save_text_model(tmp_path, class_name=class_name, **config)
    change_json(tmp_path / "config.json", is_encoder_decoder=class_name == "T5EncoderModel")  # as in sentence-t5
    tokens = torch.tensor([[2, 5, 3]])
    expected = getattr(model, "bert", model)(tokens).last_hidden_state.mean(1)
    assert_close(Backbone.resolve(str(tmp_path)).load()(tokens), expected)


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


def test_cached_features_of_another_pooling_are_not_taken(tmp_path):
    save_image_model(tmp_path, "dinov2")
    backbone = replace(Backbone.resolve(str(tmp_path)), name="a/b", revision="c")
    column, pixel_format = Column("x", "pixels", IMAGES), PixelFormat(32, 32, 3, [0.5] * 3, [0.25] * 3)
    plain, own = (
        Encoding(each, column, pixel_format, torch.device("cpu"))
        for each in (backbone, replace(backbone, pooling="own"))
    )
    assert plain.identities != own.identities


def test_predicting_adds_nothing_to_the_cache(tmp_path, monkeypatch):
    save_text_model(tmp_path / "model")
    monkeypatch.setenv("STEADFIT_CACHE", str(cache := tmp_path / "cache"))
    model = Classifier(model=str(tmp_path / "model"), effort="quick").fit(TEXTS * 4, [0, 1, 0] * 4)
    [database] = cache.iterdir()
    before, first = database.read_bytes(), model.predict_proba(["blue dog"])
    assert database.read_bytes() == before
    database.unlink()
    assert np.array_equal(model.predict_proba(["blue dog"]), first) and not any(cache.iterdir())
