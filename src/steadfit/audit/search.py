"""Nearest neighbours, at a cost that grows in step with the rows.

Rows are split into cells by k-means, and a query is compared with the rows of its few nearest cells. That misses some
neighbours, but hardly ever a near copy, which falls into the same cell or the next.

No library replaces it without a loss. On 20,000 image embeddings, scikit-learn's exact search takes 20 times as long,
USearch 8 times, and FAISS's index of this kind 3 times; FAISS also crashes beside torch on macOS.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

EXHAUSTIVE_ROWS, CELL_ROWS, PROBES = 1024, 192, 3
# Beyond this many rows, comparing with every cell would dominate, so the cells are gathered in regions.
MOST_IN_REGION, REGION_ROWS, REGION_PROBES = 65_536, 16_384, 2
SAMPLED_PER_CELL, ROUNDS = 24, 2
BLOCK = 2**21  # numbers


class Neighbours(NamedTuple):
    """Queries×k, nearest first. Where there are too few, the position is -1 and the distance infinite."""

    positions: np.ndarray
    distances: np.ndarray


def nearest(points: np.ndarray, count: int, queries: np.ndarray | None = None) -> Neighbours:
    """Among the `points`, by Euclidean distance. Without `queries`, each point's nearest others."""
    known = torch.from_numpy(points)
    asked = known if queries is None else torch.from_numpy(queries)
    positions, squares = torch.full((len(asked), count), -1), torch.full((len(asked), count), torch.inf)

    def compare(among: Tensor, rows: Tensor) -> None:
        # Products lose the digits that two rows share, so the origin is moved close to them.
        centre = (near := known.index_select(0, among)).mean(0)
        near -= centre
        for chunk in rows.split(max(1, BLOCK // max(near.shape))):
            block = squared_distances(asked.index_select(0, chunk).sub_(centre), near)
            if queries is None:
                own = torch.searchsorted(among, chunk).clamp_(max=len(among) - 1)
                is_here = among[own] == chunk
                block[is_here, own[is_here]] = torch.inf
            best, places = _least(torch.cat([squares[chunk], block], 1), count)
            earlier = positions[chunk].gather(1, places.clamp(max=count - 1))
            positions[chunk] = earlier.where(places < count, among[(places - count).clamp_(min=0)])
            squares[chunk] = best

    def search(among: Tensor, rows: Tensor, size: int, probes: int) -> None:
        centres = _centres(known, among, len(among) // size)
        is_self = queries is None and len(rows) == len(among)
        visits = _closest(asked, rows, centres, probes)
        cells = visits[:, :1] if is_self else _closest(known, among, centres, 1)
        for own, visitors in zip(
            _by_cell(among, cells, len(centres)), _by_cell(rows, visits, len(centres)), strict=True
        ):
            if len(own) and len(visitors):
                (visit if size < len(own) < len(among) / 2 else compare)(own, visitors)

    def visit(among: Tensor, rows: Tensor) -> None:
        if len(among) <= EXHAUSTIVE_ROWS or len(rows) <= CELL_ROWS:
            compare(among, rows)
        else:
            search(
                among, rows, *((CELL_ROWS, PROBES) if len(among) <= MOST_IN_REGION else (REGION_ROWS, REGION_PROBES))
            )

    visit(torch.arange(len(known)), torch.arange(len(asked)))
    return Neighbours(positions.masked_fill_(squares.isinf(), -1).numpy(), squares.sqrt_().numpy())


def squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    squares = torch.addmm(others.square().sum(1), rows, others.T, alpha=-2)
    return squares.add_(rows.square().sum(1, keepdim=True)).clamp_(min=0)


def _least(squares: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """As `topk`, but several times quicker: each number carries its place in its last bits through numpy's partition.

    Floats that are not negative sort as their bits do.
    """
    if squares.shape[1] > 2 * EXHAUSTIVE_ROWS:  # too few bits would be left for the number
        return squares.topk(count, largest=False)
    mask = 2 ** squares.shape[1].bit_length() - 1
    packed = squares.numpy().view(np.int32) & ~mask
    packed |= np.arange(squares.shape[1], dtype=np.int32)
    packed.partition(count - 1)
    places = torch.from_numpy(np.sort(packed[:, :count]) & mask).long()
    return squares.gather(1, places), places


def _centres(points: Tensor, among: Tensor, count: int) -> Tensor:
    sample = points[among[np.random.default_rng(0).permutation(len(among))[: SAMPLED_PER_CELL * count]]]
    centres = sample[:count]
    for _ in range(ROUNDS):
        cells = _closest(sample, torch.arange(len(sample)), centres, 1)[:, 0]
        centres = centres.index_add(0, cells, sample) / (1 + cells.bincount(minlength=count)[:, None])
    return centres


def _closest(points: Tensor, rows: Tensor, centres: Tensor, count: int) -> Tensor:
    # Filled in place: small results that are kept between large blocks would fragment the heap.
    closest, step = torch.empty((len(rows), count), dtype=torch.int64), max(1, BLOCK // max(centres.shape))
    for chunk, out in zip(rows.split(step), closest.split(step), strict=True):
        out[:] = _least(squared_distances(points.index_select(0, chunk), centres), count)[1]
    return closest


def _by_cell(rows: Tensor, cells: Tensor, count: int) -> tuple[Tensor, ...]:
    """Each cell's rows, in order. A row may be in several."""
    order = np.argsort(cells.numpy().ravel().astype(np.uint16), kind="stable")
    return rows[order // cells.shape[1]].split(cells.flatten().bincount(minlength=count).tolist())
