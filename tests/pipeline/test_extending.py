"""A new learner, or a new kind of finding, is one class or function and one entry in a list."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_blobs

from steadfit import Classifier, load
from steadfit.audit import summary
from steadfit.audit.finding import Finding
from steadfit.learners.learner import CrossFit, Setup, out_of_fold, training_rows
from steadfit.models.catalogue import build, design

X, Y = make_blobs(120, centers=6 * np.eye(3, 4), random_state=0)


@dataclass
class NearestCentroid:
    setup: Setup

    def is_useful(self):
        return True

    def cross_fit(self, features, targets, folds, include):
        architecture, parts = design("linear", features.shape, targets.num_classes), []
        for rows in training_rows(targets, folds):
            shares = targets.dense(rows)
            means = shares.T @ features.take(torch.tensor(rows)) / shares.sum(0)[:, None]
            parts.append(build(architecture))
            parts[-1].load_state_dict({"head.weight": means, "head.bias": -means.square().sum(1) / 2})
        scores = out_of_fold(parts, features, folds, include, targets.num_classes, self.setup.runtime.ranks)
        return CrossFit("centroids", parts, [architecture] * len(parts), scores=scores)


def test_a_new_learner_joins_the_stack_and_the_run(monkeypatch, tmp_path):
    monkeypatch.setattr("steadfit.pipeline.stack.STACKED", [NearestCentroid])
    Classifier().fit(X, Y).save(tmp_path)
    assert "centroids" in (tmp_path / "run.json").read_text()
    assert load(tmp_path).score(X, Y) == 1


def test_a_new_finding_reaches_the_list_of_labels_and_comes_back(tmp_path, request):
    summary.FINDINGS.append(Finding({"far": "flag"}, lambda evidence: {"far": evidence.examples.rows >= 117}))
    request.addfinalizer(summary.FINDINGS.pop)
    Classifier(effort="quick").fit(X, Y).save(tmp_path)
    assert pd.read_csv(tmp_path / "labels.csv")["far"].sum() == 3
    assert load(tmp_path).audit_.query("far")["row"].tolist() == [117, 118, 119]
