"""How far the checking is, and what it has gained."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from steadfit.audit.sampled import wilson
from steadfit.data.reviewers import agreement
from steadfit.pipeline.verdict import Verdict, verdict_of
from steadfit.review.loop import Loop, ReviewState
from steadfit.review.stopping import advice_on
from steadfit.run.checked import Answers
from steadfit.wording import counted, listed

FEWEST_DRAWN = 10  # for a figure to be shown

Estimate = tuple[float, float, float]  # a share, and its 95% interval


@dataclass(frozen=True)
class Progress:
    """What the checks have shown so far. Printing it gives a summary in sentences.

    An `Estimate` is a share with the two ends of its 95% interval. It is None until there are enough answers.

    Attributes
    ----------
    checked
        The number of checked rows.
    changed
        How many of those got an answer other than their given label.
    sampled
        How many of the checked rows were drawn at random.
    revised
        The number of unchecked rows whose likeliest class the answers have changed.
    noise_rate
        The share of wrong labels.
    accuracy
        The model's accuracy on true labels.
    accuracy_without_checks
        The same, for the model as it was before any answer.
    goal
        The number of checks to aim for. It is time to stop when `checked` reaches it.
    advice
        Whether to go on, as a sentence.
    verdict
        The verdict, with its `name` and its `headline`.
    dropped
        The number of rows that reviewers have dropped.
    conflicts
        The number of rows on which reviewers disagree, and which nobody has settled.
    overlap
        The number of rows that several reviewers have answered.
    agreement
        How often the reviewers agree on those rows.
    """

    checked: int
    changed: int
    sampled: int
    revised: int
    noise_rate: Estimate | None
    accuracy: Estimate | None
    accuracy_without_checks: float | None
    goal: int
    advice: str
    verdict: Verdict
    dropped: int
    conflicts: int = 0
    overlap: int = 0
    agreement: Estimate | None = None

    def of_team(self, answers: Answers) -> Self:
        agrees = agreement(answers.table(), answers.classes)
        share = wilson(agrees) if len(agrees) else None
        return replace(self, conflicts=len(answers.disputed()), overlap=len(agrees), agreement=share)

    @property
    def figures(self) -> list[str]:
        lines = []
        if (rate := self.noise_rate) and rate[1] == rate[2]:
            lines.append(f"Wrong labels: exactly {rate[0]:.1%}.")
        elif rate:
            lines.append(f"Wrong labels: {_estimate(rate)}, from {self.sampled:,} random rows and the model.")
        else:
            lines.append(f"The share of wrong labels follows once {FEWEST_DRAWN} rows drawn at random are checked.")
        if self.accuracy:
            before = f"{self.accuracy_without_checks:.1%} before the model learned from any answer"
            lines.append(f"Accuracy on true labels: {_estimate(self.accuracy)}; {before}.")
        if self.revised:
            lines.append(f"The answers have changed the likeliest label of {counted(self.revised, 'other row')}.")
        if self.agreement:
            shared = counted(self.overlap, "shared row")
            lines.append(f"The reviewers agree on {_estimate(self.agreement)} of {shared}.")
        return lines

    def __str__(self) -> str:
        counts = {"dropped": self.dropped, "in conflict": self.conflicts}
        more = "".join(f", {count:,} {name}" for name, count in counts.items() if count)
        tally = f"{self.checked:,} checked, {self.changed:,} changed{more}."
        return "\n".join([tally, self.verdict.headline, *self.figures, self.advice])


def progress_of(loop: Loop, state: ReviewState) -> Progress:
    checks, checked, found = state.checks, state.checked, state.audit
    sampled, rate = found.sampled, None
    if found.interval and found.noise_rate is not None and (sampled >= FEWEST_DRAWN or found.is_verified):
        rate = found.noise_rate, *found.interval
    accuracy = before = None
    if found.accuracy is not None and found.accuracy_interval and not found.is_accuracy_of_judges:
        accuracy, before = (found.accuracy, *found.accuracy_interval), found.accuracy_without_checks
    is_revised = checked.beliefs.likeliest(checked.posterior) != checked.beliefs.likeliest(checked.beliefs.posterior)
    revised = int(np.delete(is_revised, checks.positions).sum())
    asked, figures = checks.asked, (sampled, revised, rate, accuracy, before)
    test = loop.facts.test if loop.facts else None
    verdict = verdict_of(found, replace(test, is_old=True) if test and checked.is_surprising else test)
    changed = int((asked.labels != loop.given[asked.positions]).sum())
    return Progress(len(asked), changed, *figures, *advice_on(loop, state), verdict, len(checks.dropped))


def refit_advice(loop: Loop, answers: Answers) -> str:
    """Returns what a refit would add to the model that has followed the answers."""
    gains = []
    if added := loop.spelling.added(answers.table()):
        gains.append(f"learn the new {loop.spelling.noun[0]} {listed(added)}")
    if (dropped := len(answers.checks(loop.classes).dropped) - (loop.facts.data.dropped if loop.facts else 0)) > 0:
        gains.append(f"train without {counted(dropped, 'dropped row')}")
    if gains:
        return f"It takes a refit to {', and to '.join(gains)}."
    again = " A refit would measure it on the test set again." * bool(loop.facts and loop.facts.test)
    return f"The model follows the answers without a refit.{again}"


def _estimate(estimate: Estimate) -> str:
    return "{:.1%} (95% interval {:.1%} to {:.1%})".format(*estimate)
