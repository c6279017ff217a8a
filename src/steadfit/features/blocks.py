"""Any mix of columns as one matrix of features."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from steadfit.data.batches import Inputs
from steadfit.data.examples import Column, Examples, Kind
from steadfit.data.pixels import PixelFormat, fitted_within, native_shape
from steadfit.data.stores import Computed
from steadfit.features.encoding import Encoding, fastest_precision
from steadfit.features.ngrams import NgramFeatures
from steadfit.features.tabular import Arrays, TableFeatures, arrays_at, side_by_side
from steadfit.models.pretrained import Backbone
from steadfit.ranks import Ranks

TABULAR: tuple[Kind, ...] = ("number", "category", "date", "vectors")
THUMBNAIL_SIDE = 16
BLOCK_VARIANCE = 256.0  # of a whole row, shared equally among its blocks
MOST_COPIED_BYTES = 2**29


@dataclass
class Block:
    """The features of some columns: all the tabular ones, or one of text or images.

    Text without a backbone becomes character n-grams, and an image without one a thumbnail.
    """

    columns: list[str]
    backbone: Backbone | None = None
    pixel_format: PixelFormat | None = None
    scaler: TableFeatures | NgramFeatures | None = None
    weight: float = 1.0
    allows_int16: bool = False  # a RUN or a fit that an earlier version began does not

    @classmethod
    def of(cls, column: Column, backbone: Backbone | None) -> Self:
        if column.kind == "text":
            return cls([column.name], backbone)
        if backbone is None:
            thumbnail = fitted_within(native_shape(column), THUMBNAIL_SIDE)
            return cls([column.name], None, PixelFormat.fit(column, thumbnail))
        return cls([column.name], backbone, backbone_format(column, backbone))

    def encoding(self, examples: Examples, device: torch.device, exact: bool = False) -> Encoding | None:
        if self.backbone is None:
            return None
        precision = "float32" if exact else fastest_precision(device, self.allows_int16)
        return Encoding(self.backbone, self._own(examples)[0], self.pixel_format, device, precision)

    def _own(self, examples: Examples) -> list[Column]:
        by_name = {column.name: column for column in examples.inputs}
        return [by_name[name] for name in self.columns]

    def raw(self, examples: Examples, ranks: Ranks, *, keep: bool = True, exact: bool = False) -> list[Column]:
        """Returns the scaler's input. With `keep`, an encoder's features are cached; with `exact`, made in float32."""
        columns = self._own(examples)
        if encoding := self.encoding(examples, ranks.device, exact):
            return [Column("x", "vectors", encoding.features(ranks, keep=keep))]
        if self.pixel_format:
            pixels = self.pixel_format.inputs(columns[0], read_once=True)
            thumbnails = [pixels.take(rows).flatten(1) for rows in torch.arange(len(pixels)).split(1024)]
            return [Column("x", "vectors", torch.cat(thumbnails).numpy())]
        return columns

    def fit(self, columns: list[Column], prunes: bool) -> Self:
        is_text = columns[0].kind == "text"
        self.scaler = NgramFeatures.fit(columns[0].values) if is_text else TableFeatures.fit(columns, prunes)
        return self

    def transform(self, columns: list[Column]) -> Any:
        assert self.scaler is not None
        if isinstance(self.scaler, NgramFeatures):
            return self.scaler.transform(columns[0].values)
        scaler, first = self.scaler, columns[0]
        if len(columns) == 1 and isinstance(first.values, np.ndarray) and 4 * first.values.size > MOST_COPIED_BYTES:

            def compute(rows: np.ndarray) -> np.ndarray:
                return scaler.transform([replace(first, values=first.values[rows])])

            return Computed((len(first.values), compute(np.arange(1)).shape[1]), compute)
        return scaler.transform(columns)


def backbone_format(column: Column, backbone: Backbone) -> PixelFormat:
    return PixelFormat.fit(column, (backbone.size, backbone.size, 3), list(backbone.mean), list(backbone.std))


@dataclass
class Features:
    blocks: list[Block]
    table_width: int = 0  # how many of the features, from the first, are a table's columns; known once fitted
    predicts_exactly: bool = True  # RUNs of format 1 do not
    prunes: bool = True  # constant columns and rare categories; a fit that an earlier version began does not

    @property
    def table_columns(self) -> int:
        """`table_width`, with each column of categories counted once."""
        table = self.blocks[0].scaler
        if not self.table_width or not isinstance(table, TableFeatures):
            return 0
        return sum(len(part.kept) if part.kind == "category" else part.feature_count for part in table.parts)

    def fit_transform(self, examples: Examples, ranks: Ranks) -> Inputs:
        raw = [block.raw(examples, ranks) for block in self.blocks]
        matrices = [
            block.fit(columns, self.prunes).transform(columns) for block, columns in zip(self.blocks, raw, strict=True)
        ]
        first = self.blocks[0]
        is_table = isinstance(first.scaler, TableFeatures) and not (first.backbone or first.pixel_format)
        self.table_width = matrices[0].shape[1] if is_table else 0
        used = self._with_features(matrices)
        if not _stands_alone(used):
            # Equal variance, so that a few table columns are not drowned by hundreds of encoder features.
            for block, matrix in used:
                matrix = _whole(matrix)
                variance = matrix.power(2).sum() / matrix.shape[0] if sparse.issparse(matrix) else matrix.var(0).sum()
                block.weight = math.sqrt(BLOCK_VARIANCE / len(used) / max(float(variance), 1e-3))
        return self._joined(matrices)

    def transform(self, examples: Examples, ranks: Ranks, *, to_predict: bool = False) -> Inputs:
        """Rows `to_predict` are always encoded in float32, so that any machine, or an ONNX file, answers alike."""
        # A test set comes back. Rows to predict do not, and would fill the cache without end.
        keep, exact = examples.labels is not None, to_predict and self.predicts_exactly
        raw = (block.raw(examples, ranks, keep=keep, exact=exact) for block in self.blocks)
        return self._joined([block.transform(columns) for block, columns in zip(self.blocks, raw, strict=True)])

    def _with_features(self, matrices: list[Any]) -> list[tuple[Block, Any]]:
        """Returns each block with its matrix, unless all of its columns were constant."""
        return [(block, matrix) for block, matrix in zip(self.blocks, matrices, strict=True) if matrix.shape[1]]

    def _joined(self, matrices: list[Any]) -> Inputs:
        if not (used := self._with_features(matrices)):  # every learner needs a feature
            return Inputs(np.zeros((matrices[0].shape[0], 1), np.float32))
        if _stands_alone(used):
            return Inputs(used[0][1])
        return Inputs(side_by_side([_whole(matrix) * np.float32(block.weight) for block, matrix in used]))

    def state(self) -> tuple[dict[str, Any], Arrays]:
        blocks, arrays = [], Arrays()
        for position, block in enumerate(self.blocks):
            assert block.scaler is not None
            config, own_arrays = block.scaler.state()
            arrays |= {f"{position}.{name}": array for name, array in own_arrays.items()}
            blocks.append(
                {
                    "columns": block.columns,
                    "backbone": block.backbone and asdict(block.backbone),
                    "pixel_format": block.pixel_format and block.pixel_format.state(),
                    "ngrams" if isinstance(block.scaler, NgramFeatures) else "table": config,
                    "weight": block.weight,
                    "allows_int16": block.allows_int16,
                }
            )
        return {"blocks": blocks, "predicts_exactly": self.predicts_exactly}, arrays

    @classmethod
    def from_state(cls, config: dict[str, Any], arrays: Arrays) -> Self:
        blocks = []
        for position, block in enumerate(config["blocks"]):
            kind, own = "ngrams" if "ngrams" in block else "table", arrays_at(position, arrays)
            scaler = (NgramFeatures if kind == "ngrams" else TableFeatures).from_state(block[kind], own)
            backbone = block["backbone"] and Backbone(**block["backbone"])
            pixel_format = block["pixel_format"] and PixelFormat(**block["pixel_format"])
            allows_int16 = block.get("allows_int16", False)
            blocks.append(Block(block["columns"], backbone, pixel_format, scaler, block["weight"], allows_int16))
        return cls(blocks, predicts_exactly=config.get("predicts_exactly", False))


def _stands_alone(used: list[tuple[Block, Any]]) -> bool:
    return len(used) == 1 and not sparse.issparse(used[0][1])


def _whole(matrix: Any) -> Any:
    return matrix[np.arange(matrix.shape[0])] if isinstance(matrix, Computed) else matrix
