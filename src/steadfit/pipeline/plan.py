"""Choosing the representation and the model. Only the inputs are looked at, and nothing is encoded yet."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from scipy import sparse
from torch import nn

from steadfit.data.examples import Column, Examples
from steadfit.data.pixels import PixelFormat, fitted_within, native_shape
from steadfit.errors import InputError
from steadfit.features.blocks import TABULAR, Block, Features, backbone_format
from steadfit.features.representations import AsGiven, Images, Representation, Tokens
from steadfit.models.catalogue import HEADS, IMAGE_MODELS
from steadfit.models.pretrained import Backbone, is_backbone
from steadfit.pipeline.options import Options
from steadfit.pipeline.text_encoders import TEXT_ENCODER, choose_by_vocabulary, choose_for

IMAGE_ENCODER = "hf:facebook/dinov2-small"
# A checkpoint fits only the features that it was made on. Version 1 pools plainly, knows English alone,
# and has the first release's rules for convnet. Versions 1 and 2 keep constant columns and rare categories.
# Up to version 3, auto fine-tunes an encoder from a random head, and always keeps it.
# Up to version 4, no encoder runs in 16-bit integers.
PLAN_VERSION = 5
LONGEST_SIDE = {"linear": 32, "mlp": 32, "lenet": 32, "convnet": 96}  # for files; other models take 224


@dataclass(frozen=True)
class Plan:
    representation: Representation
    # A catalogue name, "pretrained" (a backbone trained end to end), "own", or "auto" (heads on frozen features).
    model: str
    backbone: Backbone | None = None
    reasons: list[str] = field(default_factory=list)
    is_sparse: bool = False
    version: int = PLAN_VERSION
    fine_tuning: "Plan | None" = None  # of an encoder that may replace the models on frozen features

    @property
    def has_features(self) -> bool:
        return isinstance(self.representation, Features)


def make_plan(examples: Examples, options: Options, version: int = PLAN_VERSION) -> Plan:
    plan = _plan(examples, options, version)
    if not plan.has_features and not examples.schema.has_classes:  # a network from scratch needs one class a row
        plan = _on_features(examples, replace(options, pretrained=False), "auto", chosen=None, by_language=False)
    plan = replace(plan, version=version)
    if plan.backbone and options.pretrained and options.method == "auto" and version > 3:
        return _frozen_then_fine_tuned(examples, options, version)
    if isinstance(plan.representation, Features):
        plan.representation.prunes = version > 2
        for block in plan.representation.blocks:
            block.allows_int16 = version > 4
    return plan


def _frozen_then_fine_tuned(examples: Examples, options: Options, version: int) -> Plan:
    frozen = make_plan(examples, replace(options, settings={**options.settings, "finetune": False}), version)
    assert isinstance(frozen.representation, Features)
    encoders = (str(block.backbone) for block in frozen.representation.blocks if block.backbone)
    fine_tuning = _for_backbone(examples, options, next(encoders, TEXT_ENCODER), version)
    reason = f"Then {fine_tuning.backbone} is fine-tuned, and kept if it agrees with clearly more held-out labels."
    return replace(frozen, fine_tuning=fine_tuning, reasons=[*frozen.reasons, reason])


def _plan(examples: Examples, options: Options, version: int) -> Plan:
    model = options.model
    if isinstance(model, nn.Module):
        return _for_own_module(examples, options, model)
    if examples.of_kind("tensor", "tokens"):
        raise InputError("Token ids and other raw tensors need a module of your own; pass one as model, or pass texts.")
    if options.has_estimator:  # the features are only for a second opinion, which is not worth a download
        return _on_features(examples, replace(options, pretrained=False), "auto", chosen=None, by_language=False)
    if is_backbone(model):
        return _for_backbone(examples, options, model, version)
    if model not in ("auto", *HEADS, *IMAGE_MODELS):
        names = ", ".join(("auto", *HEADS, *IMAGE_MODELS, "timm:NAME", "hf:NAME"))
        raise InputError(f"There is no model called {model!r}; choose from {names}, or give a model's folder.")

    if _is_one_image(examples):
        if model != "auto":
            return _from_scratch(examples, options, model)
        height, width, channels = native_shape(examples.inputs[0])
        if min(height, width) < 8:
            return _from_scratch(examples, options, "mlp", "Model: mlp, since the images are too small to convolve.")
        if not options.pretrained:
            return _from_scratch(examples, options, "convnet", "Model: convnet, from scratch as asked.")
        if max(height, width) < 16 or channels not in (1, 3, 4) or (channels == 1 and max(height, width) <= 32):
            reason = "Model: convnet from scratch, since these images are unlike the photographs that encoders know."
            return _from_scratch(examples, options, "convnet", reason)
    elif model in IMAGE_MODELS:
        raise InputError(f"{model} takes images and nothing else; use --model auto, or --ignore the other columns.")
    if options.general.finetune and options.pretrained and model == "auto":
        return _for_backbone(examples, options, IMAGE_ENCODER if _is_one_image(examples) else TEXT_ENCODER, version)
    return _on_features(examples, options, model, chosen=None, by_language=version > 1)


def _is_one_image(examples: Examples) -> bool:
    return len(examples.inputs) == len(examples.of_kind("image", "pixels")) == 1


def _from_scratch(examples: Examples, options: Options, model: str, *reasons: str) -> Plan:
    column = examples.inputs[0]
    shape, longest = native_shape(column), options.general.image_size
    if longest:
        shape = (
            round(shape[0] * longest / max(shape[:2])) or 1,
            round(shape[1] * longest / max(shape[:2])) or 1,
            shape[2],
        )
    elif column.kind == "image":
        shape = fitted_within(shape, LONGEST_SIDE.get(model, 224))
    described = f"Inputs: {shape[0]}×{shape[1]} pixels in {'grey' if shape[2] == 1 else f'{shape[2]} channels'}."
    return Plan(Images(PixelFormat.fit(column, shape)), model, reasons=[described, *reasons])


def _for_backbone(examples: Examples, options: Options, model: str, version: int) -> Plan:
    if not options.pretrained and not model.startswith("timm:"):
        raise InputError(f"{model} is a pretrained model, which --no-pretrained rules out; leave one of them out.")
    backbone = Backbone.resolve(model, options.pretrained)
    pooling = backbone.pooling if version > 1 else None
    backbone = replace(backbone, size=options.general.image_size or backbone.size, pooling=pooling)
    taken = examples.of_kind("text") if backbone.takes == "text" else examples.of_kind("image", "pixels")
    if not taken:
        raise InputError(
            f"{model} takes {backbone.takes}, and the data has none; name a column with --{backbone.takes}."
        )
    if options.pretrained and not options.general.finetune:
        return _on_features(examples, options, "auto", backbone, by_language=version > 1)
    if len(taken) < len(examples.inputs):
        raise InputError(
            f"Training {model} end to end takes {backbone.takes} and nothing else; --ignore the other columns."
        )
    representation = Tokens(backbone) if backbone.takes == "text" else Images(backbone_format(taken[0], backbone))
    reason = f"Model: {backbone}, {'fine-tuned' if options.pretrained else 'from scratch'}."
    return Plan(representation, "pretrained", backbone, [reason])


def _on_features(examples: Examples, options: Options, model: str, chosen: Backbone | None, by_language: bool) -> Plan:
    blocks, reasons = [], []
    if tabular := examples.of_kind(*TABULAR):
        blocks.append(Block([column.name for column in tabular]))
    for column in examples.of_kind("text", "image", "pixels"):
        if chosen and (chosen.takes == "text") == (column.kind == "text"):
            backbones: Sequence[Backbone | None] = [chosen]
            reason = f"frozen features of {chosen}, as asked"
        else:
            backbones, reason = _default_encoders(column, options, by_language)
        blocks += [Block.of(column, backbone) for backbone in backbones]
        reasons.append(f"Inputs: {column.name} as {reason}.")
    plain = {name for block in blocks if not block.backbone for name in block.columns}
    is_sparse = any(sparse.issparse(c.values) or (c.kind == "text" and c.name in plain) for c in examples.inputs)
    return Plan(Features(blocks), model, reasons=reasons, is_sparse=is_sparse)


def _default_encoders(column: Column, options: Options, by_language: bool) -> tuple[Sequence[Backbone | None], str]:
    if not options.pretrained:
        return [None], "character n-grams" if column.kind == "text" else "a thumbnail's pixels"
    if column.kind != "text":
        backbone = Backbone.resolve(IMAGE_ENCODER)
        size = options.general.image_size or options.preset.image_size or backbone.size
        return [replace(backbone, size=size)], f"frozen features of the pretrained {backbone}, at {size} pixels"
    choice = (choose_for if by_language else choose_by_vocabulary)(column.values)
    return choice.backbones, choice.reason


def _for_own_module(examples: Examples, options: Options, module: nn.Module) -> Plan:
    first = examples.inputs[0]
    if first.kind in ("tensor", "tokens"):
        return Plan(AsGiven(), "own")
    if _is_one_image(examples):
        size = options.general.image_size
        height, width, channels = (
            native_shape(first) if first.kind == "pixels" else fitted_within(native_shape(first), 224)
        )
        shape = (size or height, size or width, channels)
        return Plan(Images(PixelFormat.fit(first, shape, [0.0] * channels, [1.0] * channels)), "own")
    if len(examples.of_kind("text")) == len(examples.inputs) and (name := getattr(module, "name_or_path", "")):
        return Plan(Tokens(replace(Backbone.resolve(f"hf:{name}", pretrained=False), prefix="")), "own")
    # The module was built for a certain number of features, which a second block would change.
    return _on_features(examples, options, "own", chosen=None, by_language=False)
