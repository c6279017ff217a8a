"""A row's tags as one text, such as "billing|urgent", so that they are stored, compared and shown like any label."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from steadfit.data.cells import cell_text, object_array
from steadfit.data.labels import match_labels

SEPARATOR, NO_TAGS = "|", "[]"


def joined(tags: Iterable[Any]) -> str:
    return SEPARATOR.join(sorted(set(map(cell_text, tags)))) or NO_TAGS


def split(text: str) -> list[str]:
    return [] if text == NO_TAGS else text.split(SEPARATOR)


def tags_in(texts: Iterable[Any]) -> np.ndarray:
    """Returns each tag once, in the order in which they first appear."""
    return object_array(dict.fromkeys(tag for text in texts if isinstance(text, str) for tag in split(text)))


def matrix_of(texts: np.ndarray, tags: np.ndarray) -> sparse.csr_matrix:
    """Returns a 1 for each text's tags, under any spelling. Unknown tags are left out, and a missing text has none."""
    codes, distinct = pd.factorize(texts)
    named = tags_in(distinct)
    places = dict(zip(named, match_labels(named, tags)[0].tolist(), strict=True))
    lists = [sorted({places[tag] for tag in split(text) if 0 <= places[tag] < len(tags)}) for text in distinct] + [[]]
    columns = np.array([place for each in lists for place in each], np.int64)
    starts = np.cumsum([0, *map(len, lists)])
    return sparse.csr_matrix((np.ones(len(columns), np.float32), columns, starts), (len(lists), len(tags)))[codes]


def texts_of(marks: Any, tags: np.ndarray) -> np.ndarray:
    """Returns the text of each row of a matrix, whose entries that are not 0 mark its tags."""
    marks, names = sparse.csr_matrix(marks, copy=True), object_array(map(cell_text, tags.tolist()))
    marks.eliminate_zeros()
    named, ends = names[marks.indices].tolist(), marks.indptr.tolist()
    return object_array(joined(named[start:end]) for start, end in pairwise(ends))


def vote_shares(positions: np.ndarray, votes: sparse.csr_matrix, rows: int) -> sparse.csr_matrix:
    """Returns the share of each row's votes that name each tag."""
    shares = 1 / np.bincount(positions, minlength=rows)[positions]
    return sparse.csr_matrix((shares, (positions, np.arange(len(positions)))), (rows, len(positions))) @ votes


def majority_tags(positions: np.ndarray, texts: np.ndarray, rows: int) -> np.ndarray:
    """Returns the tags that at least half of each row's votes name, or None if it has no vote."""
    tags = object_array(match_labels(tags_in(texts), object_array([]))[1])
    agreed = texts_of(vote_shares(positions, matrix_of(texts, tags), rows) > 0.499, tags)
    return np.where(np.bincount(positions, minlength=rows) > 0, agreed, np.array(None))
