"""What the user is told when something is amiss."""

import warnings


class InputError(ValueError):
    """The data or an option is wrong. The message names the place, the cause and the remedy."""


class DataWarning(UserWarning):
    """Work goes on, but the user should know how the data was treated."""


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
