"""Sources that copy each other, whose votes would else be counted several times."""

import numpy as np
from scipy import sparse

from steadfit.data.annotations import Annotations
from steadfit.label_model import priors


def independence(annotations: Annotations, is_rule: np.ndarray) -> np.ndarray:
    """Returns for each vote one over the number of its copies on the same row. `is_rule` is of the annotators."""
    assert annotations.strengths is not None
    positions, annotators, strengths = annotations.positions, annotations.annotators, annotations.strengths

    def incidence(items: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((strengths, (items, annotators)), (items.max() + 1, len(is_rule)))

    voted, said = incidence(positions), incidence(annotations.cells)
    shared = (voted.T @ voted).tocoo()
    is_pair = (shared.row != shared.col) & (shared.data >= priors.FEWEST_VOTES)
    first, second, both = shared.row[is_pair], shared.col[is_pair], shared.data[is_pair]
    if not len(both):
        return np.ones(len(positions))
    agreed, counts = (said.T @ said).tocsr()[first, second], voted.sum(0)

    def per_annotator(values: np.ndarray) -> np.ndarray:
        return np.bincount(first, values, len(is_rule))

    usual = per_annotator(both - agreed) / per_annotator(both).clip(1)
    expected = priors.COPY_DISAGREEMENT * both * np.minimum(usual[first], usual[second])
    # Two spare disagreements, so that a few shared rows prove little.
    similarity = (1 - (both - agreed + 2) / expected.clip(1e-9)).clip(0)
    # Rules for one class cannot disagree. They are alike if they fire on the same rows.
    jaccard = agreed / (counts[first] + counts[second] - agreed)
    similarity = np.where(is_rule[first] | is_rule[second], jaccard, similarity)
    copies = sparse.csr_array((similarity, (first, second)), (len(is_rule),) * 2)
    copies.eliminate_zeros()
    return 1 / (1 + (voted @ copies)[positions.copy(), annotators.copy()])
