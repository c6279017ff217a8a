"""What the user is told when something is amiss."""

import warnings

from steadfit.terminal import printable


class InputError(ValueError):
    """The data or an option is wrong. The message names the place, the cause and the remedy."""

    def __str__(self) -> str:
        return printable(super().__str__())


class DataWarning(UserWarning):
    """Work goes on, but the user should know how the data was treated."""


def cause_of(error: BaseException) -> str:
    """Returns the first line of a library's error, to quote in a message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")


def warn(message: str) -> None:
    warnings.warn(printable(message), DataWarning, stacklevel=3)
