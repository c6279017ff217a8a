"""Pretrained backbones: `hf:NAME` and `timm:NAME`, where NAME is on the Hugging Face hub or is a local folder."""

import inspect
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from steadfit.errors import InputError, cause_of, warn
from steadfit.models import hub
from steadfit.models.network import Network
from steadfit.models.pooling import OWN, image_pooling, pool_image, pool_text, text_pooling
from steadfit.wording import counted, listed

MOST_TOKENS = 2048  # of a model that would take more, since time and memory grow with the square
USUAL_TOKENS = 512  # of a model that states no limit
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
# The default encoders' token limits. Both average their tokens, so a cache with their weights and tokenizer is enough.
_KNOWN_LIMITS = {"intfloat/e5-small-v2": 512, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": 128}


def is_backbone(name: str) -> bool:
    return name.startswith(("hf:", "timm:")) or Path(name, "config.json").is_file()


@dataclass(frozen=True)
class Backbone:
    """Everything needed to get the same features again."""

    library: Literal["hf", "timm"]
    name: str
    revision: str | None  # a commit on the hub, or a hash of a folder's files; None without pretrained weights
    takes: Literal["text", "image"]
    prefix: str = ""
    max_tokens: int = USUAL_TOKENS
    size: int = 224
    mean: Sequence[float] = ()
    std: Sequence[float] = ()
    pooling: str | None = None  # see pooling.py; timm's models do their own

    def __post_init__(self) -> None:
        # JSON gives lists, and a backbone must hash.
        vars(self).update(mean=tuple(self.mean), std=tuple(self.std))

    def __str__(self) -> str:
        return f"{self.library}:{self.name}"

    @classmethod
    def resolve(cls, model: str, pretrained: bool = True) -> Self:
        """Look a model up, without loading its weights. `pretrained` says whether they will be."""
        library, name = model.split(":", 1) if model.startswith(("hf:", "timm:")) else ("", model)
        if is_folder := Path(name).is_dir():
            name = str(Path(name).resolve())
        with hub.loading(model):
            if library == "timm" and not is_folder:
                import timm

                bare = name if pretrained else name.removeprefix("timm/")
                if "/" not in name and not timm.is_model(name):
                    raise InputError(f"timm has no model called {name!r}; timm.list_models() shows the names.")
                if "/" not in bare and timm.is_model(bare):
                    known = timm.get_pretrained_cfg(bare)
                    if not pretrained:
                        return cls("timm", bare, None, "image")._with_timm_config(known.to_dict() if known else {})
                    name = known.hf_hub_id.rstrip("/") if known and known.hf_hub_id else f"timm/{name}"
            path = hub.model_file(name, "config.json")
            config = json.loads(path.read_bytes())
            revision = hub.folder_hash(Path(name)) if is_folder else path.parent.name
            if library == "timm" or (not library and "architecture" in config):
                backbone = cls("timm", name, revision if pretrained else None, "image")
                return backbone._with_timm_config(config.get("pretrained_cfg", config))
            if "vocab_size" in config and "image_size" not in config:  # BEiT has a vocabulary of patches
                # The E5 family was trained with this prefix, and asks for it in classification.
                prefix = "query: " if "e5" in Path(name).name.lower().split("-") else ""
                pooling, trained_tokens = _sentence_settings(name, revision) if pretrained else (None, None)
                max_tokens = _token_limit(config, trained_tokens or _tokenizer_limit(name, revision))
                return cls("hf", name, revision, "text", prefix, max_tokens, pooling=pooling)
            backbone = cls("hf", name, revision, "image", pooling=image_pooling(config))
            return backbone._with_processor(_image_processor(name, revision))

    def _with_processor(self, processor: dict[str, Any]) -> Self:
        crop = processor.get("crop_size") if processor.get("do_center_crop") is not False else None
        size = crop or processor.get("size") or 224
        mean, std = processor.get("image_mean") or IMAGENET[0], processor.get("image_std") or IMAGENET[1]
        if processor.get("do_normalize") is False:
            mean, std = [0.0] * 3, [1.0] * 3
        return replace(
            self,
            size=min(filter(None, size.values())) if isinstance(size, dict) else size,
            mean=np.broadcast_to(mean, 3).tolist(),
            std=np.broadcast_to(std, 3).tolist(),
        )

    def _with_timm_config(self, config: dict[str, Any]) -> Self:
        mean, std = config.get("mean", IMAGENET[0]), config.get("std", IMAGENET[1])
        return replace(self, size=config.get("input_size", (3, 224, 224))[1], mean=mean, std=std)

    @property
    def _is_folder(self) -> bool:
        return Path(self.name).is_absolute()

    def load(self) -> "Body":
        if self._is_folder and self.revision and hub.folder_hash(Path(self.name)) != self.revision:
            raise InputError(f"The model in {self.name} has changed or moved since training; put the same files back.")
        with hub.loading(str(self)):
            return self._load_hf() if self.library == "hf" else self._load_timm()

    def _load_hf(self) -> "Body":
        from transformers import AutoModel

        load = partial(AutoModel.from_pretrained, dtype=torch.float32, output_loading_info=True)
        model, report = hub.from_pretrained(load, self.name, self.revision)
        body = Body(model, self)
        # Checkpoints often lack a pooler or a mask token, and a decoder is not kept. None of them makes our features.
        kept, missing = set(body.parameters()), set(report["missing_keys"])
        if random := [
            name
            for name, weight in model.named_parameters()
            if name in missing and weight in kept and "pooler." not in name and "mask_token" not in name
        ]:
            raise hub.mismatch(self, f"they lack {listed(random, 1)}")
        return body

    def _load_timm(self) -> "Body":
        import timm

        with _refusing_missing_timm_weights(self):
            model = timm.create_model(self._timm_source(), pretrained=self.revision is not None, num_classes=0)
        patches, size = getattr(model, "patch_embed", None), (self.size, self.size)
        is_fixed = getattr(patches, "strict_img_size", False) and getattr(patches, "img_size", None)
        if is_fixed and is_fixed != size and hasattr(model, "set_input_size"):
            model.set_input_size(img_size=size)
        return Body(model, self)

    def _timm_source(self) -> str:
        if self._is_folder:
            return f"local-dir:{self.name}"
        if self.revision is None and "/" not in self.name:
            return self.name
        weights = ("model.safetensors", "pytorch_model.bin")
        if self.revision is None or any(hub.cached_file(self.name, file, self.revision) for file in weights):
            return f"local-dir:{hub.model_file(self.name, 'config.json', self.revision).parent}"
        return f"hf-hub:{self.name}@{self.revision}"

    def tokenizer(self) -> Any:
        return _tokenizer(self)

    def tokens(self, texts: Sequence[str] | np.ndarray) -> np.ndarray:
        """Returns the texts' token ids, padded with -1."""
        tokenizer, rows = self.tokenizer(), list[np.ndarray]()
        for start in range(0, len(texts), 1024):
            # Characters far beyond the limit would be tokenised only to be dropped.
            chunk = [self.prefix + text[: 40 * self.max_tokens] for text in texts[start : start + 1024]]
            encoded = tokenizer(chunk, truncation=True, max_length=self.max_tokens)
            rows += (np.array(ids or [0], np.int32) for ids in encoded["input_ids"])
        if truncated := sum(len(ids) == self.max_tokens for ids in rows):
            warn(f"Truncated {counted(truncated, 'long text')} to the first {self.max_tokens} tokens.")
        tokens = np.full((len(rows), max(map(len, rows), default=0)), -1, np.int32)
        for row, ids in zip(tokens, rows, strict=True):
            row[: len(ids)] = ids
        return tokens


class Body(nn.Module):
    """One feature vector for each image, or for each row of token ids."""

    def __init__(self, model: Any, backbone: Backbone) -> None:
        super().__init__()
        if getattr(getattr(model, "config", None), "is_encoder_decoder", False):
            model = model.get_encoder()
        if backbone.pooling == OWN:  # under the plain pooling, stored weights include the text tower's
            model = getattr(model, "vision_model", model)
        self.model, self.backbone = model, backbone
        self.keywords: dict[str, Any] = {}
        self.shuffled_patches = 0
        if backbone.library == "hf" and backbone.takes == "image":
            self._adapt_to_images(model.config)

    def _adapt_to_images(self, config: Any) -> None:
        size, is_own = self.backbone.size, self.backbone.pooling == OWN
        can_interpolate = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        if can_interpolate and (is_own or config.model_type == "vit") and size != getattr(config, "image_size", size):
            self.keywords["interpolate_pos_encoding"] = True
        if is_own and config.model_type == "vit_mae":  # it would shuffle the patches, and drop most
            config.mask_ratio, self.shuffled_patches = 0.0, (size // config.patch_size) ** 2

    def skip_unread_patches(self) -> None:
        """Only DINOv2's first token is read, so its last MLP takes no other. That saves a twentieth of the time."""
        if self.backbone.library == "hf" and self.model.config.model_type == "dinov2":
            mlps = [module for name, module in self.model.named_modules() if name.endswith(".mlp")]
            for last in mlps[-1:]:
                last.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])

    def forward(self, inputs: Tensor) -> Tensor:
        if self.backbone.library == "timm":
            return self.model(inputs)
        if self.backbone.takes == "image":
            return self._of_images(inputs)
        if not (torch.jit.is_tracing() or torch.compiler.is_compiling()):  # a graph would keep this batch's length
            inputs = inputs[:, : int((inputs >= 0).sum(1).max())]
        mask = inputs >= 0
        states = self.model(input_ids=inputs.clamp(min=0), attention_mask=mask.long()).last_hidden_state
        return pool_text(states, mask, self.backbone.pooling)

    def _of_images(self, pixels: Tensor) -> Tensor:
        model, keywords = getattr(self.model, "vision_model", self.model), self.keywords
        if self.shuffled_patches:
            in_order = torch.arange(self.shuffled_patches, dtype=torch.float32, device=pixels.device)
            keywords = keywords | {"noise": in_order.expand(pixels.shape[0], -1)}
        return pool_image(model, model(pixel_values=pixels, **keywords), self.backbone.pooling)

    def width(self) -> int:
        """Returns the number of features, or refuses if the model cannot take its inputs."""
        size = self.backbone.size
        if self.backbone.takes == "text":
            example, inputs, remedy = torch.zeros(1, 4, dtype=torch.int64), "text alone", "--model"
        else:
            example, inputs, remedy = torch.zeros(1, 3, size, size), f"images of {size} pixels", "image_size or --model"
        try:
            with torch.no_grad():
                return self.eval()(example).shape[1]
        except Exception as error:
            raise InputError(
                f"The model {self.backbone} cannot take {inputs} ({cause_of(error)}); choose another {remedy}."
            ) from error


class FineTuned(Network):
    def __init__(self, classes: int, backbone: dict[str, Any]) -> None:
        super().__init__()
        body = Backbone(**backbone).load()
        self.body, self.head = body, nn.Linear(body.width(), classes)

    def gains_from_bfloat16(self, device: torch.device) -> bool:
        return True


@contextmanager
def _refusing_missing_timm_weights(backbone: Backbone) -> Iterator[None]:
    """When timm drops a checkpoint's classifier, it leaves any other missing weights random, and only logs that."""

    def refuse(record: logging.LogRecord) -> bool:
        if record.getMessage().startswith("Missing keys"):
            raise hub.mismatch(backbone, "some are missing")
        return False

    logger = logging.getLogger("timm.models._builder")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(refuse)
    try:
        yield
    finally:
        logger.removeFilter(refuse)
        logger.setLevel(level)


def _sentence_settings(name: str, revision: str) -> tuple[str | None, int | None]:
    """Returns the pooling and the token limit that a sentence-transformers model was trained with."""
    if name in _KNOWN_LIMITS:
        return None, _KNOWN_LIMITS[name]
    read, pooling, limit = partial(hub.optional_json, name, revision=revision), None, None
    try:
        modules = read("modules.json") or []
        for module in modules:
            if module["type"].endswith(".Pooling"):
                pooling = text_pooling(read(f"{module['path']}/config.json") or {})
        if modules or Path(name).is_dir():
            limit = (read("sentence_bert_config.json") or {}).get("max_seq_length")
    except ConnectionError as error:
        raise InputError(
            f"The pooling and token limit of {name} cannot be looked up ({error}); connect once, "
            "give a folder with all its files as --model, or work offline with --no-pretrained."
        ) from error
    return pooling, limit


def _tokenizer_limit(name: str, revision: str) -> int | None:
    limit = (hub.optional_json(name, "tokenizer_config.json", revision) or {}).get("model_max_length")
    return int(limit) if limit and limit < 1e9 else None  # a huge number stands for none


def _token_limit(config: dict[str, Any], stated: int | None) -> int:
    """Returns the stated limit, as far as the model has positions for it."""
    positions, padding = config.get("max_position_embeddings") or config.get("n_positions"), config.get("pad_token_id")
    if not positions:
        return min(stated or USUAL_TOKENS, MOST_TOKENS)
    # RoBERTa and its kin, whose padding token is 1, number their positions from the one after that token.
    if padding == 1 or "roberta" in config.get("model_type", ""):
        positions -= 2
    return min(stated or positions, positions, MOST_TOKENS)


def _image_processor(name: str, revision: str) -> dict[str, Any]:
    read = partial(hub.optional_json, name, revision=revision)
    processor = read("preprocessor_config.json") or (read("processor_config.json") or {}).get("image_processor")
    if not processor:
        raise InputError(
            f"The model {name} has neither a vocabulary nor an image processor; save its processor beside it, "
            "or choose another --model."
        )
    return processor


@lru_cache(maxsize=2)  # a large vocabulary takes a second to load, which each prediction would pay
def _tokenizer(backbone: Backbone) -> Any:
    from transformers import AutoTokenizer

    with hub.loading(str(backbone)):
        tokenizer = hub.from_pretrained(
            AutoTokenizer.from_pretrained, backbone.name, backbone.revision, _has_vocabulary
        )
    if not _has_vocabulary(tokenizer):
        raise InputError(f"The tokenizer of {backbone} is missing; download it, or save it in the model's folder.")
    return tokenizer


def _has_vocabulary(tokenizer: Any) -> bool:
    """Where its files are missing, transformers builds a tokenizer of special tokens and perhaps a space."""
    return len(tokenizer) > len(tokenizer.all_special_ids) + 1
