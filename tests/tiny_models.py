"""Tiny random models of transformers' architectures, saved as a user's folder would be."""

import json

import torch

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "green", "blue", "cat", "dog", "a", "the"]
LAYERS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
PATCHES = LAYERS | {"image_size": 32, "patch_size": 8}
TOWERS = {"vision_config": PATCHES, "text_config": LAYERS | {"vocab_size": 8}}
IMAGE_MODELS = {
    "vit": ("ViTForImageClassification", PATCHES),
    "dinov2": ("Dinov2Model", PATCHES),
    "siglip": ("SiglipModel", TOWERS),
    "clip": ("CLIPModel", TOWERS),
    "clip-vision": ("CLIPVisionModel", PATCHES),
    "swin": ("SwinModel", {"image_size": 32, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 2}),
    "beit": ("BeitModel", PATCHES | {"use_relative_position_bias": True}),
    "convnext": ("ConvNextModel", {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    "vit-mae": ("ViTMAEModel", PATCHES),
    "deit": ("DeiTForImageClassification", PATCHES),
    "ijepa": ("IJepaModel", PATCHES),
    "resnet": ("ResNetModel", {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]}),
}


def random_model(class_name, **config):
    """Every weight is disturbed, so that no layer norm is the identity."""
    import transformers

    model_class = getattr(transformers, class_name)
    model, random = model_class(model_class.config_class(**config)), torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(0.3 * torch.randn(parameter.shape, generator=random))
    return model.eval()


def save_image_model(folder, kind):
    class_name, config = IMAGE_MODELS[kind]
    model = random_model(class_name, **config)
    model.save_pretrained(folder)
    write_json(folder / "preprocessor_config.json", {"size": 32, "image_mean": [0.5] * 3, "image_std": [0.25] * 3})
    return model


def save_text_model(folder, pooling=None, class_name="BertModel", **config):
    """`pooling` is the config of a sentence-transformers Pooling module."""
    model = random_model(class_name, vocab_size=len(WORDS), **LAYERS | config)
    model.save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(WORDS))
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "BertTokenizer"})
    if pooling is not None:
        modules = {"": "Transformer", "1_Pooling": "Pooling"}
        entries = [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in modules.items()]
        write_json(folder / "modules.json", entries)
        write_json(folder / "1_Pooling" / "config.json", pooling)
    return model


def save_trainable_bert(folder):
    """With transformers' own initial weights and no dropout, so that a few steps can teach it something."""
    model = save_text_model(folder, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    torch.manual_seed(0)
    type(model)(model.config).save_pretrained(folder)


def save_timm_model(folder, architecture="test_vit", size=160):
    import timm
    from safetensors.torch import save_file

    model = timm.create_model(architecture, num_classes=0).eval()
    folder.mkdir(exist_ok=True)
    save_file(model.state_dict(), folder / "model.safetensors")
    known = {"input_size": [3, size, size], "fixed_input_size": True, "num_classes": 0}
    write_json(folder / "config.json", {"architecture": architecture, "pretrained_cfg": known})
    return model


def change_json(path, **changes):
    write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | changes)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
