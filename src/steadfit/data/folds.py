"""Splitting rows for validation, so that a group is never on both sides."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

NEARLY_ALL = 0.8


def linked_groups(*groupings: np.ndarray | None) -> np.ndarray:
    """Group numbers under which two rows are together if any of the groupings puts them together."""
    import pandas as pd

    memberships = []
    for grouping in groupings:
        if grouping is not None:
            codes, rows = pd.factorize(grouping)[0], np.arange(len(grouping))
            codes = np.where(codes < 0, len(codes) + rows, codes)  # a row without a group stands alone
            memberships.append(sparse.csr_matrix((np.ones(len(codes), bool), (rows, codes))))
    links = sparse.hstack(memberships)
    return connected_components(sparse.bmat([[None, links], [links.T, None]]), directed=False)[1][: links.shape[0]]


def copies_of(groups: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns for each row the number of labelled rows in its group, or 1."""
    return np.bincount(groups, labels >= 0)[groups].clip(1)


def share_labels(groups: np.ndarray, labels: np.ndarray, purity: float = 1.0) -> bool:
    """Whether nearly all rows of each class are in a group of which that share has their label."""
    groups, labels = groups[labels >= 0], labels[labels >= 0]
    _, cells, alike = np.unique(np.c_[groups, labels], axis=0, return_inverse=True, return_counts=True)
    is_shared = alike[cells.ravel()] >= np.maximum(purity * np.bincount(groups)[groups], 2)
    counts = np.bincount(labels)
    return bool(len(labels) and (np.bincount(labels, is_shared)[counts > 0] / counts[counts > 0]).mean() >= NEARLY_ALL)


def assign_folds(labels: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A fold for each row. Groups are dealt out like cards, class by class, so that the folds match in both."""
    rng = np.random.default_rng(seed)
    _, first_row, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort((rng.random(len(first_row)), labels[first_row]))
    fold_of_group = np.empty(len(order), np.int64)
    fold_of_group[order] = np.arange(len(order)) % count
    return fold_of_group[group_of_row]


def validation_split(labels: np.ndarray, groups: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Two folds, of which 1 holds the labelled rows for validation. Every class keeps a row to train on."""
    labelled, folds = np.flatnonzero(labels >= 0), np.zeros_like(labels)
    labels, groups = labels[labelled], groups[labelled]
    count = len(np.unique(groups))
    place = assign_folds(labels, groups, count, seed)
    held = np.floor((place + 1) * share) > np.floor(place * share)
    held &= ~np.isin(groups, groups[~np.isin(labels, labels[~held])])
    folds[labelled] = held
    return folds
