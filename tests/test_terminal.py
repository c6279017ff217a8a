"""Control characters in names are spelled out."""

import io
import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit

from steadfit.errors import DataWarning, InputError, warn
from steadfit.progress import log, progress_bar
from steadfit.terminal import printable_output

NAME, SPELLED = "\x1b[2J\x1b]0;hi\x07\x9b1m\x08café", r"\x1b[2J\x1b]0;hi\x07\x9b1m\x08café"


def test_commands_print_no_control_character(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.arange(40) % 2
    table = pd.DataFrame({NAME: np.random.default_rng(0).normal(4 * labels), "label": np.array([NAME, "dog"])[labels]})
    table.to_csv("data.csv", index=False)
    printed = [
        steadfit("fit", "data.csv", "--out", "run", "--effort", "quick").err,
        steadfit("evaluate", "run", "data.csv").out,
        refusal("fit", f"{NAME}.csv", "--out", "other"),
        steadfit("methods", f"--{NAME}", status=2).err,
    ]
    for text in printed:
        assert "\\x1b[2J" in text and text.replace("\n", "").isprintable()


def test_an_unforeseen_error_prints_none():
    fault = f"def fail(*_): raise ValueError({NAME!a})\n"
    program = fault + "from steadfit import cli; cli.program.commands['methods'].invoke = fail; cli.main()"
    printed = subprocess.run([sys.executable, "-X", "utf8", "-c", program, "methods"], capture_output=True).stderr
    assert f"ValueError: {SPELLED}" in printed.decode() and b"\x1b" not in printed


def test_messages_in_python_hold_none(caplog):
    assert str(InputError(f"{NAME}\r")) == SPELLED + r"\r"
    with pytest.warns(DataWarning) as warned, caplog.at_level(logging.INFO, "steadfit"):
        warn(NAME)
        log.info(f"100% {NAME}")
    assert (str(warned[0].message), caplog.messages) == (SPELLED, [f"100% {SPELLED}"])


def test_a_progress_bar_keeps_its_own_and_lets_no_others_through(monkeypatch, caplog):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with caplog.at_level(logging.INFO, "steadfit"), printable_output(), progress_bar(f"Encoding {NAME}", 1):
        print(f"Warning: {NAME}", file=sys.stderr)
    shown = terminal.getvalue()
    assert "\x1b[?25l" in shown and "\x1b[2J" not in shown and shown.count("café") >= 2 and "\x07" not in shown
