"""What a row's other tags say of each of its tags, beyond what its inputs say."""

import numpy as np
from scipy import sparse

MOST_RELATED = 1500  # the commonest tags; a rarer one has too few rows to show what it goes with
FOLDS, PRIOR_ROWS = 5, 4.0


def context_signals(tags: np.ndarray, said: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Returns N×k×3, from what was `said` of the candidates and what the inputs let one expect. None sees its own cell.

    The signals are what the surprises at the other tags foretell, the log of one more than their number, and whether
    there is none. A row of weight 0 teaches nothing.
    """
    others = (said.sum(1, keepdims=True) - said).clip(0)
    foretold = _foretold(tags, said - expected, weights)
    return np.stack([foretold, np.log1p(others), (1 - others).clip(0)], 2, dtype=np.float32)


def _foretold(tags: np.ndarray, surprises: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each tag is regressed on all others, out of fold. One inverse holds all these ridge regressions."""
    rows, width = tags.shape
    variances = np.bincount(tags.ravel(), (surprises**2 * weights[:, None]).ravel())
    related = np.argsort(-variances)[:MOST_RELATED]
    places = np.full(len(variances), len(related))  # the others share a last place, which takes no part
    places[related] = np.arange(len(related))
    places, size = places[tags], len(related) + 1
    values = (surprises * (places < len(related))).astype(np.float32)
    matrix = sparse.csr_matrix((values.ravel(), places.ravel(), np.arange(rows + 1) * width), (rows, size))
    folds = [np.arange(fold, rows, FOLDS) for fold in range(FOLDS)]
    grams = [(matrix[own].T @ matrix[own].multiply(weights[own, None]).tocsr()).toarray() for own in folds]
    total, foretold = sum(grams), np.zeros(tags.shape, np.float32)
    for own, gram in zip(folds, grams, strict=True):
        rest = total - gram
        precision = np.linalg.inv(rest + np.diag(PRIOR_ROWS + 0.05 * rest.diagonal()))
        slopes = (np.eye(size) - precision / precision.diagonal()).astype(np.float32)
        for part in np.array_split(own, 1 + len(own) // 4096):
            foretold[part] = np.take_along_axis(matrix[part] @ slopes, places[part], 1)
    return foretold
