"""Running the command line in this process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest

from steadfit.cli import main


class Printed(NamedTuple):
    out: str
    err: str


def steadfit(*arguments, status=0):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    assert stop.value.code == status, err.getvalue()
    return Printed(out.getvalue(), err.getvalue())


def refusal(*arguments):
    """The one message of a command that must end with status 2 and no result."""
    out, err = steadfit(*arguments, status=2)
    assert out == "" and err.count("Error: ") == 1 and "Traceback" not in err
    return err.partition("Error: ")[2].strip()
