"""Pretrained backbones: `hf:NAME` and `timm:NAME`, where NAME is on the Hugging Face hub or is a local folder."""

import inspect
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from steadfit.errors import InputError, warn
from steadfit.models import hub
from steadfit.models.network import Network
from steadfit.models.pooling import OWN, image_pooling, pool_image, pool_text, text_pooling
from steadfit.wording import counted

MOST_TOKENS = 256
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_MEAN_POOLED = ("intfloat/e5-small-v2",)  # known, so that a cache with its weights and tokenizer alone is enough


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
    max_tokens: int = MOST_TOKENS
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
                max_tokens = min(MOST_TOKENS, config.get("max_position_embeddings", 512) - 2)
                pooling = _sentence_pooling(name, revision) if pretrained else None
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
        size = config.get("input_size", (3, 224, 224))[1]
        return replace(
            self, size=size, mean=list(config.get("mean", IMAGENET[0])), std=list(config.get("std", IMAGENET[1]))
        )

    @property
    def _is_folder(self) -> bool:
        return Path(self.name).is_absolute()

    def load(self) -> "Body":
        if self._is_folder and self.revision and hub.folder_hash(Path(self.name)) != self.revision:
            raise InputError(f"The model in {self.name} has changed or moved since training; put the same files back.")
        with hub.loading(str(self)):
            if self.library == "hf":
                from transformers import AutoModel

                load = partial(AutoModel.from_pretrained, dtype=torch.float32)
                return Body(hub.from_pretrained(load, self.name, self.revision), self)
            import timm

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
        """Token ids, padded with -1."""
        tokenizer = self.tokenizer()
        tokens, truncated = np.full((len(texts), self.max_tokens), -1, np.int32), 0
        for start in range(0, len(texts), 4096):
            # Characters far beyond the limit would be tokenised only to be dropped.
            chunk = [self.prefix + text[: 40 * self.max_tokens] for text in texts[start : start + 4096]]
            for row, ids in enumerate(
                tokenizer(chunk, truncation=True, max_length=self.max_tokens)["input_ids"], start
            ):
                tokens[row, : max(len(ids), 1)] = ids or [0]
                truncated += len(ids) == self.max_tokens
        if truncated:
            warn(f"Truncated {counted(truncated, 'long text')} to the first {self.max_tokens} tokens.")
        return tokens[:, : (tokens >= 0).any(0).sum()]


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
        """Also the check that the model can take its inputs."""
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
                f"The model {self.backbone} cannot take {inputs} ({hub.cause_of(error)}); choose another {remedy}."
            ) from error


class FineTuned(Network):
    def __init__(self, classes: int, backbone: dict[str, Any]) -> None:
        super().__init__()
        body = Backbone(**backbone).load()
        self.body, self.head = body, nn.Linear(body.width(), classes)

    def gains_from_bfloat16(self, device: torch.device) -> bool:
        return True


def _sentence_pooling(name: str, revision: str) -> str | None:
    """The pooling that a sentence-transformers model was trained with."""
    if name in _MEAN_POOLED:
        return None
    try:
        for module in hub.optional_json(name, "modules.json", revision) or []:
            if module["type"].endswith(".Pooling"):
                return text_pooling(hub.optional_json(name, f"{module['path']}/config.json", revision) or {})
    except ConnectionError as error:
        warn(f"The mean of the tokens is used, since the pooling of {name} cannot be looked up: {error}.")
    return None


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
