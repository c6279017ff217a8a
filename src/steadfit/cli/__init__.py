"""The command line. Commands import what they need when they run, so that --help answers at once."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from steadfit.cli.app import app
from steadfit.errors import DataWarning, InputError
from steadfit.files import NO_ROOM
from steadfit.progress import narrated


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name may be in a script that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    speaks = os.environ.get("RANK", "0") == "0"
    show_other, shown = warnings.showwarning, set()

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if not issubclass(category, DataWarning):
            show_other(message, category, *place)
        elif speaks and str(message) not in shown:
            shown.add(str(message))
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings(action="always", category=DataWarning), narrated(speaks):
        warnings.showwarning = show  # type: ignore[assignment]
        try:
            app(arguments, prog_name="steadfit")
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            place = error.filename or "A file in the temporary folder or the cache"
            print(f"Error: {place} cannot be written ({error.strerror}); make room, or set TMPDIR.", file=sys.stderr)
            sys.exit(2)
