"""What each rank of test_ranks.py does. It writes what it ended with to RANK.json."""

import hashlib
import json

import numpy as np
import torch

from steadfit import noise
from steadfit.io.objects import as_examples
from steadfit.methods import registry
from steadfit.pipeline.fit import fit
from steadfit.pipeline.job import prepare
from steadfit.pipeline.options import Options
from steadfit.ranks import Ranks, joined
from steadfit.training.engine import Runtime

METHODS = [name for name, method in registry.METHODS.items() if method.__module__.startswith("steadfit.")]
TRUTH = np.arange(301) % 3  # an odd number, so that the ranks' shares differ
X = (5 * np.eye(3, 6)[TRUTH] + np.random.default_rng(0).normal(size=(301, 6))).astype(np.float32)


def digest(tensors):
    return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()


def outcome(ranks, x=X, **options):
    examples, row_state = as_examples(x, noise.symmetric(TRUTH, 0.2)), []

    def observer(run):
        row_state.append(digest(run.row_tensors().values()))
        return {}

    fitted = fit(prepare(examples, Options(**options), Runtime(ranks)), observer)
    return {
        "weights": digest(fitted.predictor.model.state_dict().values()),
        "row_state": row_state,
        "p_wrong": fitted.audit.table["p_wrong"].tolist(),
        "probabilities": fitted.predictor.probabilities(examples, ranks).tolist(),
    }


def train_each(folder):
    with joined("cpu") as ranks:
        small = {
            "noise_rate": 0.2,
            "epochs": 10,
            "effort": "quick",
            "settings": {"width": 16, "batch_size": 64, "lr": 0.06},
        }
        outcomes = {name: outcome(ranks, method=name, model="mlp", **small) for name in ["auto", *METHODS]}
        outcomes["stack"] = outcome(ranks, settings={"width": 16, "folds": 2})
        # Without batch norm or random views, sharing a batch out changes nothing but the rounding.
        for name, these in (("linear", ranks), ("linear alone", Ranks(torch.device("cpu")))):
            outcomes[name] = outcome(these, method="cdr", model="linear", **small)
        (folder / f"{ranks.rank}.json").write_text(json.dumps(outcomes))
