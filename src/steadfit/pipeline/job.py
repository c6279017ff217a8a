"""A fit, once the data is understood and before anything is trained."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from steadfit.audit.likeness import Likeness, likeness_of
from steadfit.data.annotations import Annotations, Checks
from steadfit.data.batches import Inputs
from steadfit.data.checks import located, warn_of_open_conflicts
from steadfit.data.examples import PASSED_SOURCE, Examples
from steadfit.data.folds import assign_folds, copies_of, linked_groups, share_labels
from steadfit.data.identity import Identities
from steadfit.data.keys import fingerprint, row_keys
from steadfit.data.labels import with_described_classes
from steadfit.data.mended import with_doubtful_sample, with_spent
from steadfit.data.scores import Targets
from steadfit.data.weights import class_weights
from steadfit.errors import InputError, warn
from steadfit.features.blocks import Features
from steadfit.io.kinds import is_exported_weight
from steadfit.io.spellings import Spelling, spelling_of
from steadfit.label_model.rivals import Rival
from steadfit.pipeline.network_plan import NetworkPlan
from steadfit.pipeline.options import Options
from steadfit.pipeline.outcome import Fitted
from steadfit.pipeline.plan import Plan, make_plan
from steadfit.slices.candidates import Partition
from steadfit.targets import TARGETS, Assumptions, Target
from steadfit.training.engine import Runtime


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
    slices: tuple[Rival, ...] = ()
    partitions: tuple[Partition, ...] = ()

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
    def table_width(self) -> int:
        """How many of the features, from the first, are a table's columns. The inputs must have been made."""
        return self.plan.representation.table_width if isinstance(self.plan.representation, Features) else 0

    @property
    def needs_noise_rate(self) -> bool:
        return self.options.method_class.needs_noise_rate or self.network.recipe.optimizer == "cdr"

    @cached_property
    def target(self) -> Target:
        examples, options = self.examples, self.options
        has_table = self.features is not None and self.table_width > 0
        inputs_fix_class = bool(examples.of_kind("text", "image", "pixels", "tokens")) and not has_table
        assumed = Assumptions(inputs_fix_class, options.noise_rate == 0, options.general.equal_classes)
        counted = np.where(self.annotations.weights > 0, self.annotations.kinds, -1)
        groups = linked_groups(self.likeness.originals, examples.groups)
        copies = copies_of(groups if share_labels(groups, counted) else self.likeness.originals, counted)
        return replace(self.bare_target, assumed=assumed, copies=copies, slices=self.slices, partitions=self.partitions)

    @property
    def bare_target(self) -> Target:
        """What is known of the labels before the inputs are encoded."""
        return TARGETS[self.examples.schema.target](self.annotations, classes=self.classes)

    @property
    def spelling(self) -> Spelling:
        return spelling_of(self.examples.schema, self.classes)

    @cached_property
    def given_targets(self) -> Targets:
        return self.target.given()

    def folds(self, count: int) -> np.ndarray:
        """Returns each row's fold. There are fewer folds where there are fewer groups."""
        given, groups = self.given_targets, self.fold_groups
        count = min(count, len(np.unique(groups[given.weights > 0])))
        return assign_folds(self.target.strata, groups, count, self.runtime.seed)

    @property
    def network(self) -> NetworkPlan:
        return NetworkPlan(self.options, self.plan, int((self.labels >= 0).sum()), self.annotations.num_classes)

    @property
    def features(self) -> Inputs | None:
        """The inputs, if they are frozen features."""
        return self.inputs if self.plan.has_features else None

    @cached_property
    def identities(self) -> Identities:
        return Identities.of(self.examples, self.keys)

    def with_given_arrays(self, fitted: Fitted) -> Fitted:
        """A refit reads the data again, but no file holds the weights, groups and sources that came as arrays."""
        examples = self.examples
        groups = None if examples.groups is None or examples.schema.group else pd.factorize(examples.groups)[0]
        sources = None if examples.schema.source else examples.sources.get(PASSED_SOURCE)
        return replace(
            fitted, weights=None if examples.schema.weight else examples.weights, groups=groups, sources=sources
        )

    def variant(self, **changes: Any) -> Self:
        """Another training on the same inputs."""
        job = replace(self, **changes)
        vars(job).update(inputs=self.inputs, likeness=self.likeness)
        return job


def prepare(examples: Examples, options: Options, runtime: Runtime, answers: pd.DataFrame | None = None) -> Job:
    """Everything that can be wrong with the data or the options is found here, before any long work."""
    if examples.labels is None:
        raise InputError("fit requires y to be passed, but the target y is None; give a label for each row.")
    target = TARGETS[examples.schema.target]
    _check_options(examples, options, target)
    try:
        classes, annotations = target.parse(examples, options.general.merge_spellings)
    except InputError as error:
        place = ", ".join(
            filter(None, [str(examples.source or ""), examples.schema.label and f"column {examples.schema.label!r}"])
        )
        raise InputError(f"{place}: {error}" if place else str(error)) from None
    classes = with_described_classes(classes, options.descriptions or {})
    if any((options.descriptions or {}).values()) and not examples.of_kind("text"):
        warn("The descriptions of the classes are not used, since they are compared with texts and no input is one.")
    keys, checks, labels = row_keys(examples), Checks(), annotations.given
    if answers is not None:
        identities, spelling = Identities.of(examples, keys), spelling_of(examples.schema, classes)
        by_row = pd.Series(examples.labels, examples.rows)
        answers = spelling.unrounded(located(spelling.spelled(answers), identities), by_row)
        is_copy = any(map(is_exported_weight, [*examples.schema.left_out, examples.schema.weight or ""]))
        answers = with_doubtful_sample(answers, by_row, spelling.answer, is_copy)
        answers = with_spent(answers, by_row, spelling.answer)
        classes = spelling.with_added(answers[identities.positions(answers["row"]) >= 0])
        checks = spelling_of(examples.schema, classes).checks(answers, identities, examples.labels)
        warn_of_open_conflicts(answers, classes)
    groups = linked_groups(keys, examples.groups)
    if examples.groups is not None and len(np.unique(groups[labels >= 0])) < 2:
        raise InputError("All labelled rows fall in one group, so none can be held out; leave --group out.")
    annotations = replace(annotations, num_classes=len(classes) or 1, checks=checks)
    weights = examples.weights
    if len(checks.dropped):
        weights = np.where(np.isin(np.arange(len(labels)), checks.dropped), 0, 1.0 if weights is None else weights)
    if weights is not None:
        if len(np.unique(annotations.kinds[(labels >= 0) & (weights > 0)])) < 2:
            raise InputError(
                "The rows with a weight above zero hold only one class or value; a model needs at least two."
            )
        # A tree's splits can turn on a weight's last digits.
        annotations = replace(annotations, weights=np.char.mod("%.4g", weights).astype(float))
    class_weights(options.class_weight, classes, np.ones(len(classes)))
    return Job(examples, options, make_plan(examples, options), runtime, classes, annotations, keys, groups, answers)


def _check_options(examples: Examples, options: Options, target: type[Target]) -> None:
    if options.has_estimator and options.estimator_type not in (None, target.estimator_type):
        kinds = f"a name{', a torch.nn.Module' * examples.schema.has_classes} or a scikit-learn {target.estimator_type}"
        raise InputError(f"model must be {kinds}, not {type(options.model).__name__}.")
    if examples.schema.empty and examples.schema.target != "tags":
        raise InputError("--empty is for tags, and these labels are none; add --target tags, or leave it out.")
    if not examples.schema.has_classes and (asked := options.needing_classes()):
        raise InputError(
            f"{asked[0]} needs one class a row, and these labels are {spelling_of(examples.schema).noun[1]}; leave it "
            "out. Tags and numbers are learned from frozen features."
        )
