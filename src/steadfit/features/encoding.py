"""Frozen features of texts and images."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache
from typing import Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from steadfit.data.batches import Inputs
from steadfit.data.examples import Column
from steadfit.data.keys import column_keys
from steadfit.data.pixels import PixelFormat
from steadfit.features.cache import FeatureCache
from steadfit.hardware import computing_on, is_fast_at_bfloat16, laid_out, one_thread
from steadfit.models.pretrained import Backbone, Body
from steadfit.progress import progress_bar
from steadfit.ranks import Ranks

# On a CPU, batches this small keep their activations in cache.
TOKENS_PER_BATCH, IMAGES_PER_BATCH, GPU_FACTOR = 1024, 16, 16
IMAGES_PER_THREAD = 8  # where each thread has a batch of its own

Precision = Literal["float32", "bfloat16", "int16"]
# What a precision's features are cached under, and what else it takes: float32 serves for all.
# False and True are the marks that existing caches have for float32 and bfloat16.
CACHE_MARKS: dict[Precision, list[object]] = {"float32": [False], "bfloat16": [True, False], "int16": ["int16", False]}

T = TypeVar("T")


def fastest_precision(device: torch.device, allows_int16: bool = True) -> Precision:
    if is_fast_at_bfloat16(device):
        return "bfloat16"
    if device.type != "cpu" or not allows_int16:
        return "float32"
    from steadfit.kernels.int16 import lanes

    return "int16" if lanes() else "float32"


@lru_cache(maxsize=2)
def frozen_body(backbone: Backbone, device: torch.device) -> Body:
    with torch.random.fork_rng([]):  # building a model draws its initial weights
        body = backbone.load()
        if backbone.takes == "image":
            body.skip_unread_patches()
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
        precision: Precision = "float32",
    ) -> None:
        self.backbone, self.device, self.precision = backbone, device, precision
        self.name, self.keys = column.name, column_keys([column])
        self.identities = [repr((backbone, pixel_format, mark)) for mark in CACHE_MARKS[precision]]
        # The kernel has no threads of its own, which torch's would compete with.
        self.batches_at_once = torch.get_num_threads() if precision == "int16" else 1
        if pixel_format:
            self.inputs: Inputs = pixel_format.inputs(column, read_once=True)
            images = IMAGES_PER_THREAD if precision == "int16" else IMAGES_PER_BATCH
            self.costs = np.full(len(self.keys), TOKENS_PER_BATCH // images)
        else:
            tokens = backbone.tokens(column.values)
            self.inputs, self.costs = Inputs(tokens), (tokens >= 0).sum(1)

    def features(self, ranks: Ranks, *, keep: bool = True) -> np.ndarray:
        """Returns each row's features. With `keep`, those that had to be made are added to the cache."""
        _, first_rows, place = np.unique(self.keys, return_index=True, return_inverse=True)
        rows = ranks.share(torch.tensor(first_rows)).numpy() if len(first_rows) >= ranks.size else first_rows
        with closing(FeatureCache(*self.identities, read_only=not keep)) as cache:
            vectors = {row: cache.get(self.keys[row]) for row in rows}
            missing = np.array([row for row in rows if vectors[row] is None], np.int64)
            if len(missing):
                self.prepare()
            with computing_on(self.device), progress_bar(f"Encoding {self.name}", self.costs[missing].sum()) as show:
                done = 0
                for batch, encoded in self.encoded(missing):
                    cache.put(self.keys[batch].tolist(), encoded)
                    vectors.update(zip(batch, encoded, strict=True))
                    show(done := done + self.costs[batch].sum())
        own = torch.from_numpy(np.stack([vector for vector in vectors.values() if vector is not None]))
        return (ranks.gathered(own) if len(first_rows) >= ranks.size else own).numpy()[place]

    def uncached(self) -> np.ndarray:
        with closing(FeatureCache(*self.identities, read_only=True)) as cache:
            return np.array([row for row, key in enumerate(self.keys) if cache.get(key) is None], np.int64)

    def prepare(self) -> None:
        """Does the work that is needed only once, so that it does not count towards an estimate of the rate."""
        with computing_on(self.device):
            body = frozen_body(self.backbone, self.device)
        if self.precision == "int16":
            from steadfit.features.rounding import weights_to_round

            weights_to_round(body)

    def encoded(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields batches of rows and their features."""
        if len(rows):
            body, batches = frozen_body(self.backbone, self.device), list(self.batches(rows))
            encode = self._in_int16 if self.precision == "int16" else self._in_floats
            # Features may be a view of all tokens' states, which would stay in memory with them.
            yield from zip(batches, map(np.copy, encode(body, batches)), strict=True)

    def _in_floats(self, body: Body, batches: list[np.ndarray]) -> Iterator[np.ndarray]:
        """The next batch is decoded while this one is encoded."""
        is_bfloat16 = self.precision == "bfloat16"
        for inputs in _in_order(self._inputs_of, batches, threads=1):
            with torch.inference_mode(), torch.autocast(self.device.type, torch.bfloat16, enabled=is_bfloat16):
                features = body(laid_out(inputs.to(self.device)))
            yield features.float().cpu().numpy()

    def _in_int16(self, body: Body, batches: list[np.ndarray]) -> Iterator[np.ndarray]:
        """Each thread decodes and encodes whole batches."""
        from steadfit.features.rounding import weights_to_round
        from steadfit.kernels.int16 import Int16Products

        def encode(batch: np.ndarray) -> np.ndarray:
            inputs = self._inputs_of(batch)
            with torch.inference_mode(), Int16Products(weights):
                return body(inputs).numpy()

        weights = weights_to_round(body)
        with one_thread():
            yield from _in_order(encode, batches, self.batches_at_once)

    def _inputs_of(self, batch: np.ndarray) -> Tensor:
        return self.inputs.take(torch.tensor(batch))

    def batches(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the longest rows first, so that little is spent on padding."""
        rows = rows[np.argsort(-self.costs[rows], kind="stable")]
        budget = TOKENS_PER_BATCH * (1 if self.device.type == "cpu" else GPU_FACTOR)
        while len(rows):
            batch, rows = np.split(rows, [max(1, budget // self.costs[rows[0]])])
            yield batch


def _in_order(work: Callable[[np.ndarray], T], batches: list[np.ndarray], threads: int) -> Iterator[T]:
    """Yields each batch's result. Only a few are made ahead, which bounds the memory and the wait after Ctrl-C."""
    pending = deque[Future[T]]()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            pending.append(pool.submit(work, batch))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
