"""Keeping the control characters in a name from the terminal, which would obey them."""

import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO, cast

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but the tab and the line feed


def printable(text: str) -> str:
    """Returns the text with each control character spelled out, as `repr` would spell it."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


class PrintableStream(io.TextIOBase):
    """It does not claim to be a terminal, so libraries send it no colours."""

    def __init__(self, unfiltered: TextIO) -> None:
        self.unfiltered = unfiltered

    def write(self, text: str) -> int:
        self.unfiltered.write(printable(text))
        return len(text)

    def flush(self) -> None:
        self.unfiltered.flush()

    def close(self) -> None:
        """The stream beneath is not ours, and may be closed already."""


@contextmanager
def printable_output() -> Iterator[None]:
    """Passes all that is written to stdout and stderr through `printable`."""
    out, err = (stream and cast(TextIO, PrintableStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield
