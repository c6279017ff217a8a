"""What the user is told when something is amiss."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from steadfit.terminal import printable


class InputError(ValueError):
    """The data or an option is wrong. The message names the place, the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class DataWarning(UserWarning):
    """Work goes on, but the user should know how the data was treated."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns what can go wrong with any file into a message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read ({error.strerror or error}); check it.") from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in the memory that is free; use fewer rows, or more memory.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply to be read; flatten it.") from error


def cause_of(error: BaseException) -> str:
    """Returns the first line of a library's error, to quote in a message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")


def warn(message: str) -> None:
    warnings.warn(printable(message), DataWarning, stacklevel=3)
