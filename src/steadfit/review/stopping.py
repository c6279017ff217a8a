"""When to stop checking.

The answers are judged at milestones, each by the answers up to it. So the advice depends on nothing but checked.csv,
and further answers do not turn it back and forth: it changes once more only if they bring a pattern to light.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from steadfit.audit.sampled import FEWEST_TO_VERIFY
from steadfit.data.annotations import Checks
from steadfit.review.loop import FIRST_GOAL, Loop, ReviewState, new_batches
from steadfit.sources.checks import CheckedPosterior
from steadfit.wording import counted

RECENT, SETTLED = 25, 0.03  # answers, and the share of the suggestions that they may change
RECENT_DRAWS = 5  # among those answers; with fewer they were given under a filter, and speak for one class only


@dataclass(frozen=True)
class Milestone:
    is_thorough: bool  # enough random rows are checked, and no question is open
    has_pattern: bool
    moved: float  # the share of the suggestions that the recent answers have changed; 1 where they cannot tell


_judged: WeakKeyDictionary[Loop, dict[bytes, Milestone]] = WeakKeyDictionary()


def advice_on(loop: Loop, state: ReviewState) -> tuple[int, str]:
    """Returns the number of answers to aim for, which is the present one when it is time to stop, and the reason."""
    asked, sampled = state.checks.asked, loop.sample_size(state.checks)
    done, left = len(asked), len(loop.given) - len(state.checks) - len(state.checks.dropped)
    if not left:
        return done, "Every row is checked."
    goal = min(next(count for count in milestones() if count > done), done + left)
    if done < FIRST_GOAL:
        return goal, f"Check {goal} rows in all, to see whether the mistakes follow a pattern."
    if (lacking := min(FEWEST_TO_VERIFY, len(loop.queue.draws)) - sampled) > 0:
        return goal, f"Go on with {counted(lacking, 'more random row')}: only those show mistakes that nothing flags."
    if len(state.checked.questions):
        return goal, "Go on with the queue and any skipped rows: a group of labels that may be wrong is still untried."
    if due := new_batches(state.audit.table, state.checks)[1]:
        return max(goal, done + due), f"Go on: the new batch needs {counted(due, 'more answer')} to catch up."
    if reason := _reason_to_stop(loop, asked):
        suspects = int(state.audit.table["flagged"].sum())
        rest = f" Going on mends the {counted(suspects, 'suspect')} left." if suspects else ""
        return done, f"You can stop: {reason}.{rest}"
    if state.checked.is_surprising:
        return goal, f"Go on to {goal}: the answers show a pattern, and the model is still learning it."
    return goal, f"Go on to {goal}, which will show whether to stop."


def milestones() -> Iterator[int]:
    """100, 125, ..., 200, 250, ..., 400, 500, ...: few enough to judge them all again when a review is opened."""
    count, step = FIRST_GOAL, RECENT
    while True:
        yield count
        step *= 2 if count >= 8 * step else 1
        count += step


def _reason_to_stop(loop: Loop, checks: Checks) -> str | None:
    reason, has_pattern = None, False
    for count in milestones():
        if count > len(checks):
            break
        found = _milestone(loop, checks[:count])
        has_pattern |= found.has_pattern
        if has_pattern and found.is_thorough and found.moved <= SETTLED:
            share = f"only {found.moved:.0%}" if found.moved >= 0.01 else "under 1%" if found.moved else "none"
            return f"answers {count - RECENT + 1} to {count} changed {share} of the suggestions"
        if has_pattern:
            reason = None
        elif found.is_thorough:
            reason = reason or f"the first {count} answers showed no pattern that the model has missed"
    return reason


def _milestone(loop: Loop, checks: Checks) -> Milestone:
    known, key = _judged.setdefault(loop, {}), b"".join(each.tobytes() for each in vars(checks).values())
    if key not in known:
        now, before = loop.checked(checks), loop.checked(checks[:-RECENT])
        has_draws = loop.sample_size(checks) >= min(FEWEST_TO_VERIFY, len(loop.queue.draws))
        has_recent_draws = (
            checks.sampled[-RECENT:].sum() >= RECENT_DRAWS or np.isin(loop.queue.draws, checks.positions).all()
        )
        is_new = now.is_surprising and not before.is_surprising  # a pattern has only just come to light
        moved = float((_likeliest(now) != _likeliest(before)).mean()) if has_recent_draws and not is_new else 1.0
        known[key] = Milestone(has_draws and not len(now.questions), now.is_surprising, moved)
    return known[key]


def _likeliest(checked: CheckedPosterior) -> np.ndarray:
    return checked.beliefs.likeliest(checked.posterior)
