"""A fit, once the data is understood and before anything is trained."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from steadfit.audit.checks import Checks, match_checks
from steadfit.audit.correction import corrected_posterior
from steadfit.auto.options import Options
from steadfit.auto.plan import Plan, make_plan
from steadfit.data.batches import Inputs
from steadfit.data.examples import Examples
from steadfit.data.folds import linked_groups
from steadfit.data.keys import fingerprint, row_keys
from steadfit.data.labels import encode_labels
from steadfit.errors import InputError
from steadfit.noise.balance import chance_of_equal_classes, rebalanced
from steadfit.noise.model import NoiseModel, fit_noise_model
from steadfit.noise.shortlist import Shortlist
from steadfit.training.engine import Site


@dataclass(frozen=True)
class Job:
    examples: Examples
    options: Options
    plan: Plan
    site: Site
    classes: np.ndarray
    labels: np.ndarray  # as given, by number; -1 where missing
    keys: np.ndarray
    groups: np.ndarray  # identical rows, and the user's groups, are never parted
    checks: Checks

    @cached_property
    def inputs(self) -> Inputs:
        """Encodes the data, if that is needed."""
        return self.plan.representation.inputs(self.examples, self.site.ranks)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.keys, self.examples.labels)

    @property
    def is_cross_validated(self) -> bool:
        return self.options.method == "auto" and self.plan.model == "auto"

    @property
    def fixed_labels(self) -> np.ndarray:
        """The given labels, with the checked ones in their place."""
        labels = self.labels.copy()
        labels[self.checks.positions] = self.checks.labels
        return labels

    def keyed(self, answers: pd.DataFrame) -> pd.DataFrame:
        """With their rows' keys, so that a later change to the data is noticed."""
        positions = pd.Index(self.examples.rows).get_indexer(answers["row"])
        keys = np.where(positions >= 0, self.keys[positions].astype(object), answers["key"].to_numpy(object))
        return answers.assign(key=pd.Series(keys, answers.index, dtype=object))

    def variant(self, **changes: Any) -> Self:
        """Another training on the same inputs."""
        job = replace(self, **changes)
        vars(job)["inputs"] = self.inputs
        return job

    def equal_classes(self, shortlist: Shortlist) -> float:
        """The chance that the true classes are equally common."""
        stated = self.options.general.equal_classes
        return chance_of_equal_classes(shortlist) if stated is None else float(stated)

    def noise_model(self, shortlist: Shortlist, equal_classes: float, *, may_pull: bool = False) -> NoiseModel:
        if self.options.noise_rate is not None:
            return fit_noise_model(shortlist, self.options.noise_rate)
        return rebalanced(fit_noise_model(shortlist, may_pull=may_pull), shortlist, equal_classes)

    def with_checked_classes(self, shortlist: Shortlist) -> Shortlist:
        return shortlist.including(torch.tensor(self.checks.positions), torch.tensor(self.checks.labels))

    def posterior(self, shortlist: Shortlist, model: NoiseModel) -> Tensor:
        return corrected_posterior(shortlist, model, self.checks, self.inputs if self.plan.has_features else None)


def prepare(examples: Examples, options: Options, site: Site, answers: pd.DataFrame | None = None) -> Job:
    """Everything that can be wrong with the data or the options is found here, before any long work."""
    if examples.labels is None:
        raise InputError("fit requires y to be passed, but the target y is None; give a label for each row.")
    try:
        classes, labels = encode_labels(examples.labels, merge_spellings=options.general.merge_spellings)
    except InputError as error:
        place = ", ".join(
            filter(None, [str(examples.source or ""), examples.schema.label and f"column {examples.schema.label!r}"])
        )
        raise InputError(f"{place}: {error}" if place else str(error)) from None
    keys, checks = row_keys(examples), Checks()
    if answers is not None:
        checks, classes = match_checks(answers, examples, keys, classes)
    groups = linked_groups(keys, examples.groups)
    if examples.groups is not None and len(np.unique(groups[labels >= 0])) < 2:
        raise InputError("All labelled rows fall in one group, so none can be held out; leave --group out.")
    return Job(examples, options, make_plan(examples, options), site, classes, labels, keys, groups, checks)
