"""All findings together."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from steadfit.audit.annotators import are_near_chance
from steadfit.audit.batches import BATCHES
from steadfit.audit.duplicates import DUPLICATES
from steadfit.audit.finding import Evidence
from steadfit.audit.label_issues import LABEL_ISSUES
from steadfit.audit.leaks import LEAKS
from steadfit.audit.outliers import OUTLIERS, remotest_rows
from steadfit.audit.reasons import with_slices
from steadfit.audit.sampled import FEWEST_TO_VERIFY, fairly_sampled, sampled_noise_rate
from steadfit.audit.slices import SLICE_COLUMNS, names_of, slice_table

FINDINGS = [LABEL_ISSUES, DUPLICATES, OUTLIERS, LEAKS, BATCHES]
WIDE_RANGE = 0.12
FEWEST_HELD_OUT = 30


@dataclass(frozen=True)
class Audit:
    table: pd.DataFrame  # labels.csv, in row order
    transition: np.ndarray
    noise_rate: float | None  # None when the inputs say nothing about the labels
    interval: tuple[float, float] | None = None  # 95%, from rows that were drawn at random and checked
    checked: int = 0
    sampled: int = 0
    model_range: tuple[float, float] | None = None  # what the given labels allow; the first release stored none
    confirmed: tuple[int, ...] = ()  # the rows whose label a check has changed
    spent: tuple[int, ...] = ()  # rows that were checked before the labels were corrected, and so are no sample of them
    dropped: tuple[int, ...] = ()  # the rows that a check has taken out of the data
    remotest: tuple[int, ...] = ()  # the first outliers' rows, the most remote first
    agreement: float | None = None  # how often the model names the given label of rows that it did not learn from
    # On the answers of the random rows. An older RUN's accuracy has no interval, and was not measured.
    accuracy: float | None = None
    accuracy_interval: tuple[float, float] | None = None
    accuracy_without_checks: float | None = None
    is_accuracy_of_judges: bool = False
    target: str = "class"
    measured: str = ""  # in its place for tags and numbers, such as "a micro F1 of 80% (95% interval ...)"
    commonest: float | None = None  # the share of the commonest true class
    annotators: pd.DataFrame | None = None  # annotators.csv, if there are votes
    slices: pd.DataFrame | None = None  # slices.csv, if there were categories, dates or sources to compare
    # What the checks make of the class names as a source: "untried", "trusted" or "dismissed"; "" without texts.
    names: str = ""
    disputed: int = 0  # the labels that the class names disagree with

    @property
    def noise_range(self) -> tuple[float, float]:
        """It holds the rate. Until random rows are checked, mistakes that a model can learn may lie above it."""
        if self.noise_rate is None:
            return 0.0, 1.0
        low, high = self.interval or self.model_range or (0.0, 0.0)
        return min(low, self.noise_rate), max(high, self.noise_rate)

    @property
    def listed_slices(self) -> pd.DataFrame:
        """Without a line, if none was compared."""
        return pd.DataFrame(columns=list(SLICE_COLUMNS)) if self.slices is None else self.slices.copy()

    @property
    def has_classes(self) -> bool:
        return self.target == "class"

    @property
    def poor_annotators(self) -> np.ndarray:
        """Marks those near chance, which only classes have."""
        assert self.annotators is not None
        return np.asarray(are_near_chance(self.annotators, len(self.transition))) & self.has_classes

    @property
    def is_verified(self) -> bool:
        """Whether checks have measured the noise rate."""
        if self.interval is None:
            return False
        return self.sampled >= FEWEST_TO_VERIFY or self.interval[0] == self.interval[1]

    @property
    def is_uninformed(self) -> bool:
        """Whether the inputs say nothing about the labels."""
        return self.noise_rate is None or (self.model_range == (0.0, 1.0) and bool(self.interval))

    @property
    def is_rate_given(self) -> bool:
        """Whether the rate is the user's own figure, and so no finding. An estimate always has a range."""
        return not self.checked and self.model_range is not None and self.model_range[0] == self.model_range[1]

    @property
    def is_ambiguous(self) -> bool:
        """Whether the labels alone leave it open how much is overlap and how much is mistakes."""
        low, high = self.noise_range
        return self.noise_rate is not None and not self.interval and high - low > WIDE_RANGE

    def rate_and_range(self, given_rate: float | None) -> tuple[float | None, tuple[float, float]]:
        """Returns what run.json says. A given rate stands until checked rows measure it."""
        if given_rate is None or self.interval:
            return self.noise_rate, self.noise_range
        return given_rate, (given_rate, given_rate)


def audit(evidence: Evidence) -> Audit:
    table = _table(evidence, pd.DataFrame())
    return _summed_up(table, evidence, remotest_rows(table, evidence))


def revised(earlier: Audit, evidence: Evidence) -> Audit:
    """After further checks. What the evidence cannot show, such as duplicates without a likeness, stays as it was."""
    found = _summed_up(_table(evidence, earlier.table), evidence, earlier.remotest)
    found = replace(found, annotators=earlier.annotators) if found.annotators is None else found
    return replace(found, agreement=earlier.agreement)  # the fit knew the held-out rows


def _table(evidence: Evidence, earlier: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"row": evidence.examples.rows, "id": evidence.examples.ids})
    for finding in FINDINGS:
        columns = finding.find(evidence) or {name: earlier[name].array for name in finding.columns if name in earlier}
        table = table.assign(**columns)
        if columns and finding.revise:
            table = table.assign(**finding.revise(table, evidence))
    return table.assign(reason=with_slices(evidence.target.reasons(table, evidence, earlier), evidence))


def _summed_up(table: pd.DataFrame, evidence: Evidence, remotest: tuple[int, ...]) -> Audit:
    inference, given = evidence.inference, evidence.annotations.given
    checks = fairly_sampled(evidence.annotations.checks, table)
    noise_rate, interval = float(table["p_wrong"][given >= 0].mean()) if inference.better_than_chance else None, None
    if sample := sampled_noise_rate(checks, given, noise_rate):
        noise_rate, interval = sample[0], sample[1:]
    is_changed = (evidence.annotations.best_known != given) & (given >= 0)
    names, disputed = names_of(evidence)
    return Audit(
        table,
        noise_rate=noise_rate,
        interval=interval,
        checked=len(checks),
        sampled=int(checks.sampled.sum()),
        model_range=inference.noise_range,
        confirmed=tuple(evidence.examples.rows[is_changed].tolist()),
        spent=tuple(evidence.examples.rows[checks.spent].tolist()),
        dropped=tuple(evidence.examples.rows[checks.dropped].tolist()),
        remotest=remotest,
        slices=slice_table(table, evidence),
        names=names,
        disputed=disputed,
        target=evidence.examples.schema.target,
        **evidence.target.summary(evidence),
    )


def exported_columns(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """What a corrected copy of the data carries beside the labels. An older RUN has none of it."""
    names = [name for finding in (DUPLICATES, OUTLIERS) for name in finding.columns if name in table]
    return {name: table[name].to_numpy(object, na_value=None) for name in names}
