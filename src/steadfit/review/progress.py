"""How far the checking is, what it has gained, and when to stop."""

from dataclasses import dataclass

import numpy as np

from steadfit.audit.sampled import sampled_noise_rate
from steadfit.review.loop import FIRST_GOAL, Loop, ReviewState
from steadfit.sources.checks import CheckedPosterior
from steadfit.wording import counted

FEWEST_DRAWN = 10  # for a figure to be shown
RECENT, SETTLED, NEXT_GOAL = 25, 0.03, 50  # answers; the share of the suggestions that they change; further answers

Estimate = tuple[float, float, float]  # a share, and its 95% interval


@dataclass(frozen=True)
class Progress:
    checked: int
    changed: int  # of those, the ones whose answer is not their given label
    sampled: int
    revised: int  # unchecked rows whose likeliest class the answers have changed
    noise_rate: Estimate | None
    accuracy: Estimate | None  # of the model on true labels
    accuracy_without_checks: float | None
    goal: int  # checks; no more than `checked` when it is time to stop
    advice: str

    @property
    def figures(self) -> list[str]:
        lines = []
        if (rate := self.noise_rate) and rate[1] == rate[2]:
            lines.append(f"Wrong labels: exactly {rate[0]:.1%}.")
        elif rate:
            lines.append(f"Wrong labels: {_estimate(rate)}, from {self.sampled:,} rows drawn at random.")
        else:
            lines.append(f"The share of wrong labels follows once {FEWEST_DRAWN} rows drawn at random are checked.")
        if self.accuracy:
            before = f"{self.accuracy_without_checks:.1%} without the checks"
            lines.append(f"Accuracy on true labels: {_estimate(self.accuracy)}; {before}.")
        if self.revised:
            lines.append(f"The answers have changed the likeliest class of {counted(self.revised, 'other row')}.")
        return lines

    def __str__(self) -> str:
        return "\n".join([f"{self.checked:,} checked, {self.changed:,} changed.", *self.figures, self.advice])


def progress_of(loop: Loop, state: ReviewState) -> Progress:
    checks, checked = state.checks, state.checked
    given = loop.given[checks.positions]
    sampled, rate = int((checks.sampled & (given >= 0)).sum()), sampled_noise_rate(checks, loop.given)
    if rate and state.audit.noise_rate is not None:  # the one figure that the report gives too
        rate = (state.audit.noise_rate, *rate[1:]) if sampled >= FEWEST_DRAWN or rate[1] == rate[2] else None
    accuracy = before = None
    if (found := state.audit).accuracy is not None and found.accuracy_interval and not found.is_accuracy_of_judges:
        accuracy, before = (found.accuracy, *found.accuracy_interval), found.accuracy_without_checks
    is_revised = checked.posterior.argmax(1) != checked.beliefs.posterior.argmax(1)
    revised = int(np.delete(is_revised, checks.positions).sum())
    changed = int((checks.labels != given).sum())
    return Progress(len(checks), changed, sampled, revised, rate, accuracy, before, *_advice(loop, state))


def _advice(loop: Loop, state: ReviewState) -> tuple[int, str]:
    done, rows, checked = len(state.checks), len(loop.given), state.checked
    if done == rows:
        return done, "Every row is checked."
    if done < (goal := min(FIRST_GOAL, rows)):
        return goal, f"Go on to {goal}: that many show whether the mistakes follow a pattern."
    if not checked.is_surprising:
        left = int(state.audit.table["flagged"].sum())
        rest = f" Going on mends the {counted(left, 'suspect')} left." if left else ""
        return done, f"You can stop: the answers show no pattern that the model has missed.{rest}"
    moved = (_likeliest(checked) != _likeliest(loop.checked(state.checks[:-RECENT]))).mean()
    recent = f"the last {RECENT} answers changed {moved:.0%} of the suggestions"
    if moved > SETTLED:
        return min(rows, (done // NEXT_GOAL + 1) * NEXT_GOAL), f"Going on still pays: {recent}."
    return done, f"You can stop: {recent}."


def _likeliest(checked: CheckedPosterior) -> np.ndarray:
    return np.take_along_axis(checked.beliefs.classes, checked.posterior.argmax(1)[:, None], 1)


def _estimate(estimate: Estimate) -> str:
    return "{:.1%} (95% interval {:.1%} to {:.1%})".format(*estimate)
