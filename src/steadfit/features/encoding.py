"""Frozen features of texts and images."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache

import numpy as np
import torch

from steadfit.data.batches import Inputs
from steadfit.data.examples import Column
from steadfit.data.keys import column_keys
from steadfit.data.pixels import PixelFormat
from steadfit.features.cache import FeatureCache
from steadfit.hardware import computing_on, is_fast_at_bfloat16, laid_out
from steadfit.models.pretrained import Backbone, Body
from steadfit.progress import progress_bar
from steadfit.ranks import Ranks

# On a CPU, batches this small keep their activations in cache.
TOKENS_PER_BATCH, IMAGES_PER_BATCH, GPU_FACTOR = 1024, 16, 16


@lru_cache(maxsize=2)
def frozen_body(backbone: Backbone, device: torch.device) -> Body:
    with torch.random.fork_rng([]):  # building a model draws its initial weights
        body = backbone.load()
        if backbone.takes == "image":
            body.width()  # refuses a size that the model cannot take
    return body.to(device).eval()


class Encoding:
    """The features of one column: those that the cache has, and the means to make the rest."""

    def __init__(
        self,
        backbone: Backbone,
        column: Column,
        pixel_format: PixelFormat | None,
        device: torch.device,
        exact: bool = False,
    ) -> None:
        self.backbone, self.device, self.bfloat16 = backbone, device, is_fast_at_bfloat16(device) and not exact
        self.name, self.keys = column.name, column_keys([column])
        self.identity = repr((backbone, pixel_format, self.bfloat16))
        if pixel_format:
            self.inputs: Inputs = pixel_format.inputs(column, read_once=True)
            self.costs = np.full(len(self.keys), TOKENS_PER_BATCH // IMAGES_PER_BATCH)
        else:
            tokens = backbone.tokens(column.values)
            self.inputs, self.costs = Inputs(tokens), (tokens >= 0).sum(1)

    def features(self, ranks: Ranks, *, keep: bool = True) -> np.ndarray:
        """Returns each row's features. With `keep`, those that had to be made are added to the cache."""
        _, first_rows, place = np.unique(self.keys, return_index=True, return_inverse=True)
        rows = ranks.share(torch.tensor(first_rows)).numpy() if len(first_rows) >= ranks.size else first_rows
        with closing(FeatureCache(self.identity, read_only=not keep)) as cache:
            vectors = {row: cache.get(self.keys[row]) for row in rows}
            missing = np.array([row for row in rows if vectors[row] is None], np.int64)
            with computing_on(self.device), progress_bar(f"Encoding {self.name}", self.costs[missing].sum()) as show:
                done = 0
                for batch, encoded in self.encoded(missing):
                    cache.put(self.keys[batch].tolist(), encoded)
                    vectors.update(zip(batch, encoded, strict=True))
                    show(done := done + self.costs[batch].sum())
        own = torch.from_numpy(np.stack([vector for vector in vectors.values() if vector is not None]))
        return (ranks.gathered(own) if len(first_rows) >= ranks.size else own).numpy()[place]

    def uncached(self) -> np.ndarray:
        with closing(FeatureCache(self.identity, read_only=True)) as cache:
            return np.array([row for row, key in enumerate(self.keys) if cache.get(key) is None], np.int64)

    def encoded(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields batches of rows and their features. The next batch is decoded while this one is encoded."""
        if not len(rows):
            return
        body, batches = frozen_body(self.backbone, self.device), list(self.batches(rows))
        with ThreadPoolExecutor(1) as decoder:
            upcoming = decoder.submit(self.inputs.take, torch.tensor(batches[0]))
            for batch, following in zip(batches, [*batches[1:], None], strict=True):
                inputs = upcoming.result()
                if following is not None:
                    upcoming = decoder.submit(self.inputs.take, torch.tensor(following))
                with torch.inference_mode(), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                    features = body(laid_out(inputs.to(self.device)))
                yield batch, features.float().cpu().numpy()

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the longest rows first, so that little is spent on padding."""
        rows = rows[np.argsort(-self.costs[rows], kind="stable")]
        budget = TOKENS_PER_BATCH * (1 if self.device.type == "cpu" else GPU_FACTOR)
        while len(rows):
            batch, rows = np.split(rows, [max(1, budget // self.costs[rows[0]])])
            yield batch
