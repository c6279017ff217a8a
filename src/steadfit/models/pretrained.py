"""Pretrained backbones: `hf:NAME` and `timm:NAME`, where NAME is on the Hugging Face hub or is a local folder."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from steadfit.errors import InputError, warn
from steadfit.models.network import Network
from steadfit.wording import counted

MOST_TOKENS = 256
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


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

    def __post_init__(self) -> None:
        # JSON gives lists, and a backbone must hash.
        vars(self).update(mean=tuple(self.mean), std=tuple(self.std))

    def __str__(self) -> str:
        return f"{self.library}:{self.name}"

    @classmethod
    def resolve(cls, model: str, pretrained: bool = True) -> Self:
        """RowView a model up, without loading its weights."""
        library, name = model.split(":", 1) if model.startswith(("hf:", "timm:")) else ("", model)
        if is_folder := Path(name).is_dir():
            name = str(Path(name).resolve())
        with _loading(model):
            if library == "timm" and not is_folder and "/" not in name:
                import timm

                if not timm.is_model(name):
                    raise InputError(f"timm has no model called {name!r}; timm.list_models() shows the names.")
                known = timm.get_pretrained_cfg(name)
                if not pretrained:
                    return cls("timm", name, None, "image")._with_timm_config(known.to_dict() if known else {})
                name = known.hf_hub_id.rstrip("/") if known and known.hf_hub_id else f"timm/{name}"
            path = _file(name, "config.json")
            config = json.loads(path.read_text(encoding="utf-8"))
            revision = _folder_hash(Path(name)) if is_folder else path.parent.name
            if library == "timm" or (not library and "architecture" in config):
                return cls("timm", name, revision, "image")._with_timm_config(config.get("pretrained_cfg", config))
            if "vocab_size" in config:
                # The E5 family was trained with this prefix, and asks for it in classification.
                prefix = "query: " if "e5" in Path(name).name.lower().split("-") else ""
                return cls(
                    "hf",
                    name,
                    revision,
                    "text",
                    prefix,
                    min(MOST_TOKENS, config.get("max_position_embeddings", 512) - 2),
                )
            processor = json.loads(_file(name, "preprocessor_config.json", revision).read_text(encoding="utf-8"))
        size = processor.get("crop_size") or processor.get("size") or 224
        mean, std = processor.get("image_mean", IMAGENET[0]), processor.get("image_std", IMAGENET[1])
        return cls(
            "hf",
            name,
            revision,
            "image",
            size=min(size.values()) if isinstance(size, dict) else size,
            mean=mean,
            std=std,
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
        if self._is_folder and _folder_hash(Path(self.name)) != self.revision:
            raise InputError(f"The model in {self.name} has changed or moved since training; put the same files back.")
        with _loading(str(self)):
            if self.library == "hf":
                from transformers import AutoModel

                return Body(
                    AutoModel.from_pretrained(self.name, revision=self._hub_revision, dtype=torch.float32), self
                )
            import timm

            source = (
                f"local-dir:{self.name}"
                if self._is_folder
                else f"hf-hub:{self.name}@{self.revision}"
                if self.revision
                else self.name
            )
            return Body(timm.create_model(source, pretrained=self.revision is not None, num_classes=0), self)

    @property
    def _hub_revision(self) -> str | None:
        return None if self._is_folder else self.revision

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with _loading(str(self)):
            return AutoTokenizer.from_pretrained(self.name, revision=self._hub_revision)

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
        self.model = (
            model.get_encoder() if getattr(getattr(model, "config", None), "is_encoder_decoder", False) else model
        )
        self.backbone = backbone

    def forward(self, inputs: Tensor) -> Tensor:
        if self.backbone.library == "timm":
            return self.model(inputs)
        if self.backbone.takes == "text":
            inputs = inputs[:, : int((inputs >= 0).sum(1).max())]
            mask = inputs >= 0
            states = self.model(input_ids=inputs.clamp(min=0), attention_mask=mask.long()).last_hidden_state
            return (states * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True)
        states = getattr(self.model, "vision_model", self.model)(pixel_values=inputs).last_hidden_state
        return states.mean((2, 3)) if states.ndim == 4 else states[:, 0]

    def width(self) -> int:
        size = self.backbone.size
        example = (
            torch.zeros(1, 4, dtype=torch.int64) if self.backbone.takes == "text" else torch.zeros(1, 3, size, size)
        )
        with torch.no_grad(), _loading(str(self.backbone)):
            return self.eval()(example).shape[1]


class FineTuned(Network):
    def __init__(self, classes: int, backbone: dict[str, Any]) -> None:
        super().__init__()
        body = Backbone(**backbone).load()
        self.body, self.head = body, nn.Linear(body.width(), classes)

    def gains_from_bfloat16(self, device: torch.device) -> bool:
        return True


def _file(name: str, file: str, revision: str | None = None) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file, revision=revision))


def _folder_hash(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*")):
        if path.suffix in (".safetensors", ".bin", ".pth", ".json") and path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


@contextmanager
def _loading(model: str) -> Iterator[None]:
    """Keeps the libraries' chatter off the terminal, and turns their many errors into one message."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
        raise InputError(
            f"The model {model} could not be downloaded or loaded ({cause}); check the name and the connection, "
            "give a local folder as --model, or work offline with --no-pretrained."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
