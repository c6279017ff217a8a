"""Models that learn from soft targets and score rows that they were not trained on."""

from collections.abc import Callable

from steadfit.learners.extra_trees import ExtraTrees
from steadfit.learners.learner import Setup, Stacked
from steadfit.learners.networks import Networks
from steadfit.learners.sparse_ridge import SparseRidge

# Those that follow the ridge regression and the boosted trees on frozen features.
STACKED: list[Callable[[Setup], Stacked]] = [Networks, ExtraTrees, SparseRidge]
