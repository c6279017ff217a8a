import logging
from types import SimpleNamespace

import pytest
import torch

from steadfit import progress
from steadfit.pipeline import cost


@pytest.mark.parametrize(("may_stop_early", "bound"), [(False, ""), (True, "at most ")])
def test_the_time_left_ignores_a_first_step_that_compiles(monkeypatch, caplog, may_stop_early, bound):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    with caplog.at_level(logging.INFO, "steadfit"), progress.progress_bar("Training", 100, 0, may_stop_early) as show:
        for step in range(1, 101):
            clock.now += 80 if step == 1 else 1
            show(step)
    assert caplog.messages == [f"Training: {done}%, {bound}{100 - done} s left" for done in (32, 63, 94)]


def test_a_dry_run_times_the_steps_after_the_first(monkeypatch):
    steps = [80.0, *[0.04, 0.12] * 20]
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(cost, "time", clock)

    def step():
        clock.now += steps.pop(0)

    assert cost._timed(step, torch.device("cpu")) == pytest.approx(0.08)
