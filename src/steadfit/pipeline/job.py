"""A fit, once the data is understood and before anything is trained."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from steadfit.audit.likeness import Likeness, likeness_of
from steadfit.data.annotations import Annotations, Checks, annotations_of
from steadfit.data.batches import Inputs
from steadfit.data.checks import checks_of, located, with_checked_classes
from steadfit.data.examples import Examples
from steadfit.data.folds import linked_groups
from steadfit.data.identity import Identities
from steadfit.data.keys import fingerprint, row_keys
from steadfit.data.scores import Targets
from steadfit.data.weights import class_weights
from steadfit.errors import InputError
from steadfit.label_model.annotators import from_votes_alone
from steadfit.pipeline.network_plan import NetworkPlan
from steadfit.pipeline.options import Options
from steadfit.pipeline.outcome import Fitted
from steadfit.pipeline.plan import Plan, make_plan
from steadfit.training.engine import Runtime

FEWEST_PERCEPTUAL = 100


@dataclass(frozen=True)
class Job:
    examples: Examples
    options: Options
    plan: Plan
    runtime: Runtime
    classes: np.ndarray
    annotations: Annotations
    keys: np.ndarray
    groups: np.ndarray  # identical rows, and the user's groups, are never parted
    answers: pd.DataFrame | None = None  # those behind the checks, located

    @cached_property
    def inputs(self) -> Inputs:
        """Fits the representation, and encodes the data if that is needed."""
        return self.plan.representation.fit_transform(self.examples, self.runtime.ranks)

    @cached_property
    def likeness(self) -> Likeness:
        features = self.features  # which all ranks make together
        return self.runtime.ranks.once(lambda: likeness_of(self.examples, self.keys, self.labels, features))

    @cached_property
    def fold_groups(self) -> np.ndarray:
        """With near duplicates too, which would vouch for each other's labels. The first plan knew none."""
        groups = linked_groups(self.groups, self.likeness.originals)
        return groups if self.plan.version > 1 and len(np.unique(groups[self.labels >= 0])) > 1 else self.groups

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.keys, self.examples.labels)

    @property
    def votes_digest(self) -> str:
        return self.examples.votes.digest() if self.examples.votes else ""

    @property
    def is_cross_validated(self) -> bool:
        return self.options.method == "auto" and self.plan.model == "auto"

    @property
    def labels(self) -> np.ndarray:
        return self.annotations.given

    @property
    def is_perceptual(self) -> bool:
        """Whether the inputs are pictures or texts, or so many measurements that they are probably made from such."""
        is_table = bool(self.examples.of_kind("category", "date"))
        return not is_table and (
            bool(self.examples.of_kind("text", "image", "pixels", "tokens"))
            or math.prod(self.inputs.shape) >= FEWEST_PERCEPTUAL
        )

    @cached_property
    def given_targets(self) -> Targets:
        """What the first models learn: the labels, or the consensus of the votes alone."""
        labels = from_votes_alone(self.annotations) if self.annotations.are_votes else self.labels
        return Targets.hard(labels, len(self.classes), self.annotations.weights)

    @property
    def network(self) -> NetworkPlan:
        return NetworkPlan(self.options, self.plan, int((self.labels >= 0).sum()), len(self.classes))

    @property
    def features(self) -> Inputs | None:
        """The inputs, if they are frozen features."""
        return self.inputs if self.plan.has_features else None

    @cached_property
    def identities(self) -> Identities:
        return Identities.of(self.examples, self.keys)

    def with_given_arrays(self, fitted: Fitted) -> Fitted:
        """A refit reads the data again, but no file holds the weights and the groups that came as arrays."""
        examples = self.examples
        groups = None if examples.groups is None or examples.schema.group else pd.factorize(examples.groups)[0]
        return replace(fitted, weights=None if examples.schema.weight else examples.weights, groups=groups)

    def variant(self, **changes: Any) -> Self:
        """Another training on the same inputs."""
        job = replace(self, **changes)
        vars(job).update(inputs=self.inputs, likeness=self.likeness)
        return job


def prepare(examples: Examples, options: Options, runtime: Runtime, answers: pd.DataFrame | None = None) -> Job:
    """Everything that can be wrong with the data or the options is found here, before any long work."""
    if examples.labels is None:
        raise InputError("fit requires y to be passed, but the target y is None; give a label for each row.")
    try:
        classes, annotations = annotations_of(examples, options.general.merge_spellings)
    except InputError as error:
        place = ", ".join(
            filter(None, [str(examples.source or ""), examples.schema.label and f"column {examples.schema.label!r}"])
        )
        raise InputError(f"{place}: {error}" if place else str(error)) from None
    keys, checks, labels = row_keys(examples), Checks(), annotations.given
    if answers is not None:
        identities = Identities.of(examples, keys)
        answers = located(answers, identities)
        classes = with_checked_classes(classes, answers[identities.positions(answers["row"]) >= 0])
        checks = checks_of(answers, identities, classes)
    groups = linked_groups(keys, examples.groups)
    if examples.groups is not None and len(np.unique(groups[labels >= 0])) < 2:
        raise InputError("All labelled rows fall in one group, so none can be held out; leave --group out.")
    annotations = replace(annotations, num_classes=len(classes), checks=checks)
    if (weights := examples.weights) is not None:
        if len(np.unique(labels[(labels >= 0) & (weights > 0)])) < 2:
            raise InputError("The rows with a weight above zero hold only one class; a classifier needs at least two.")
        annotations = replace(annotations, weights=weights)
    class_weights(options.class_weight, classes, np.ones(len(classes)))
    return Job(examples, options, make_plan(examples, options), runtime, classes, annotations, keys, groups, answers)
