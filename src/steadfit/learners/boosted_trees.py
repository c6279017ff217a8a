"""Gradient-boosted trees on a table's columns: what most people would use, and so what we must never lose to."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from steadfit.data.batches import Inputs
from steadfit.data.scores import Scores, Targets
from steadfit.errors import InputError
from steadfit.learners.growers import Grower
from steadfit.learners.learner import FEW_CLASSES, CrossFit, Setup
from steadfit.models.boosted import BoostedTrees
from steadfit.progress import progress_bar

# Beyond both, the features are an embedding, on which trees are dear and weak.
MOST_COLUMNS, MOST_CELLS = 300, 10_000_000
MOST_LOGITS = 20_000_000
PATIENCE = 1.5  # rounds without a gain, times the learning rate
# One thread, since the folds share the cores among them. On macOS, LightGBM's threads would also crash beside torch's.
PARAMETERS = {"objective": "none", "num_leaves": 15, "lambda_l2": 0.5, "num_threads": 1, "verbose": -1}
PARAMETERS |= {"force_col_wise": True, "feature_pre_filter": False, "metric": "none", "max_delta_step": 8}


def can_boost(rows: int, columns: int, classes: int) -> bool:
    """A column of categories counts once, since LightGBM bundles features of which a row has only one."""
    outputs = max(classes - 1, 1)
    is_affordable = columns <= MOST_COLUMNS or rows * columns * outputs <= MOST_CELLS
    return columns > 0 and outputs < FEW_CLASSES and is_affordable and rows * outputs <= MOST_LOGITS


@dataclass
class Boosting:
    setup: Setup
    grower: type[Grower] = Grower
    # Posterior targets are smooth in the inputs, and would never stop the boosting. So the first fit bounds later ones.
    most_rounds: int | None = None

    def is_useful(self) -> bool:
        return can_boost(len(self.setup.features), self.setup.table_columns, self.setup.num_classes)

    def cross_fit(self, features: Inputs, targets: Targets, folds: np.ndarray, include: np.ndarray) -> CrossFit:
        return self.setup.runtime.ranks.once(lambda: self._cross_fit(features, targets, folds, include))

    def _cross_fit(self, features: Inputs, targets: Targets, folds: np.ndarray, include: np.ndarray) -> CrossFit:
        """All folds stop at one round, the best on all held-out rows together, so that none is fitted to its own."""
        lightgbm = _imported_lightgbm()
        started, effort, columns = time.perf_counter(), self.setup.effort, self.setup.table_width
        every = np.arange(len(features))
        table = features.matrix(every)[:, :columns]
        shares = np.ascontiguousarray(targets.dense(every).numpy().T)
        weights = targets.weights / targets.weights[targets.weights > 0].mean()
        bias, outputs = self.grower.start(shares, weights), self.grower.trees_a_round(len(shares))
        parameters = PARAMETERS | self.grower.parameters(len(every), columns)
        parameters |= {"learning_rate": effort.boosting_rate, "num_class": outputs}
        data = lightgbm.Dataset(table, np.zeros(len(every)), params=parameters).construct()
        if not any(data.feature_num_bin(column) > 1 for column in range(columns)):
            # LightGBM refuses a table with nothing to split, so it gets one that it may not split.
            parameters["min_gain_to_split"], stand_in = 1e30, np.tile(every[:, None] % 2, columns)
            data = lightgbm.Dataset(stand_in, np.zeros(len(every)), params=parameters).construct()
        growers = [
            self.grower(
                lightgbm.Booster(parameters | {"seed": (self.setup.runtime.seed + fold) % 2**31}, data),
                shares,
                bias,
                weights,
                folds == fold,
            )
            for fold in range(folds.max() + 1)
        ]

        least, best_round, held_out = np.inf, 0, np.zeros(shares.shape, np.float32)
        threads = min(torch.get_num_threads(), len(growers))
        pool = ThreadPoolExecutor(threads, initializer=_imported_lightgbm)
        with pool, progress_bar("Boosting", effort.boosting_rounds, may_stop_early=True) as show:
            for number in range(1 + (self.most_rounds or effort.boosting_rounds)):
                # A round first sees the trees before it.
                loss = sum((pool.map if threads > 1 else map)(Grower.grow, growers)) / weights.sum()
                if loss < least - 1e-5:
                    least, best_round = loss, number
                    for grower in growers:
                        held_out[:, grower.held] = grower.held_scores
                elif number - best_round > PATIENCE / effort.boosting_rate:
                    break
                show(number)
        self.most_rounds = self.most_rounds or best_round + 20
        texts = [grower.booster.model_to_string(num_iteration=max(best_round, 1)) for grower in growers]
        parts = [BoostedTrees.of(text, columns, torch.tensor(bias).float(), outputs) for text in texts]
        scores = Scores.top(torch.tensor(held_out.T), torch.tensor(include))
        history = [{"stage": "boosting", "loss": float(least), "seconds": time.perf_counter() - started}]
        architectures, settings = [part.architecture for part in parts], {"boosting_rounds": best_round}
        return CrossFit("boosted trees", parts, architectures, history, settings, scores=scores)


def _imported_lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            "LightGBM, which learns from tables, cannot load its library, most likely since OpenMP is missing; "
            "install it with `brew install libomp` on macOS, or as libgomp on Linux."
        ) from error
    # LightGBM keeps a verbosity for each thread, and takes it from the last parameters that the thread gave.
    lightgbm.Dataset(np.zeros((1, 1)), params={"verbose": -1, "num_threads": 1}).construct()
    return lightgbm
