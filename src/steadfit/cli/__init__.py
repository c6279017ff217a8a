"""The command line. Commands import what they need when they run, so that --help answers at once."""

import atexit
import gc
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any

from steadfit.cli.app import program
from steadfit.drafts import remove_abandoned_drafts
from steadfit.errors import DataWarning, InputError
from steadfit.files import NO_ROOM
from steadfit.progress import narrated
from steadfit.terminal import printable, printable_output


def _tune_process() -> None:
    """Changes process-wide settings, so it runs only where steadfit is the whole program, and before torch loads."""
    # An idle thread spins for milliseconds by default, on the core that its displaced partner is waiting for.
    if "OMP_WAIT_POLICY" not in os.environ:
        for name, brief in {"GOMP_SPINCOUNT": "10000", "KMP_BLOCKTIME": "1", "OPENBLAS_THREAD_TIMEOUT": "20"}.items():
            os.environ.setdefault(name, brief)
    # Full collections walk the libraries' million objects, several times during the imports and again at the end.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    sys.excepthook = lambda *fault: sys.stderr.write(printable("".join(traceback.format_exception(*fault))))


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        _tune_process()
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

    remove_abandoned_drafts()
    with printable_output(), warnings.catch_warnings(action="always", category=DataWarning), narrated(speaks):
        warnings.showwarning = show  # type: ignore[assignment]
        try:
            program(arguments, prog_name="steadfit")
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            place = error.filename or "A file in the temporary folder or the cache"
            print(f"Error: {place} cannot be written ({error.strerror}); make room, or set TMPDIR.", file=sys.stderr)
            sys.exit(2)
