"""The search for odd slices, as a step of a fit. It comes first, so that no judge learns a noisy slice's mistakes."""

from dataclasses import replace

import numpy as np

from steadfit.features.blocks import Block, Features
from steadfit.features.tabular import TableFeatures
from steadfit.label_model.rivals import Rival
from steadfit.pipeline.job import Job
from steadfit.pipeline.stack import setup_of
from steadfit.ranks import Ranks
from steadfit.slices.rivals import rivals_of
from steadfit.slices.search import FOLDS, MOST_QUESTIONS, search


def odd_slices(job: Job) -> tuple[Rival, ...]:
    partitions = list(job.partitions)
    weights = (job.annotations.weights * (job.labels >= 0) > 0) / job.target.copies
    if not (searching := _on_features(job)):
        return rivals_of([], set(), partitions, job.classes)
    # One rank searches, since ranks that round differently could examine different slices.
    ranks, folds = job.runtime.ranks, job.folds(FOLDS)
    setup = replace(setup_of(searching), runtime=replace(job.runtime, ranks=Ranks(ranks.device)))

    def rivals() -> tuple[Rival, ...]:
        found, compared = search(setup, _date_features(searching), partitions, job.labels, weights, folds)
        if job.annotations.are_votes:  # votes that agree outweigh what a slice is like
            found = [each._replace(is_noisy=False) for each in found[:MOST_QUESTIONS]]
        return rivals_of(found, compared, partitions, job.classes)

    return ranks.once(rivals)


def _date_features(job: Job) -> np.ndarray:
    """Marks them among the table's features, which come first."""
    assert isinstance(job.plan.representation, Features)
    scaler = job.plan.representation.blocks[0].scaler
    parts = scaler.parts if isinstance(scaler, TableFeatures) else []
    return np.array([part.kind == "date" for part in parts for _ in range(part.feature_count)], bool)


def _on_features(job: Job) -> Job | None:
    """Pictures that no encoder sees are compared as thumbnails."""
    if job.plan.has_features:
        return job
    if not (pictures := job.examples.of_kind("image", "pixels")):
        return None
    return replace(job, plan=replace(job.plan, representation=Features([Block.of(pictures[0], None)]), model="auto"))
