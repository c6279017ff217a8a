"""Answers that the review page took, and that the RUN's model has not learned because the server was killed."""

import json
from contextlib import suppress
from pathlib import Path

from steadfit.errors import InputError
from steadfit.files import replacing
from steadfit.progress import log
from steadfit.run.manifest import Manifest, undamaged
from steadfit.run.storage import UNLEARNED, RunInUseError

Source = tuple[Path | None, str | None]  # --data and --encoding


def note_unlearned(run: Path, source: Source) -> None:
    if not (run / UNLEARNED).exists():
        with replacing(run / UNLEARNED) as draft:
            draft.write_text(json.dumps([source[0] and str(source[0].resolve()), source[1]]))


def unlearned_source(run: Path) -> Source | None:
    """None if the model has learned every answer."""
    if not (run / UNLEARNED).exists():
        return None
    with undamaged(run, UNLEARNED) as path:
        data, encoding = json.loads(path.read_bytes())
    return Path(data) if data and Path(data).exists() else None, encoding


def learn_what_is_left(run: Path, data: Path | None = None, encoding: str | None = None) -> None:
    """Before a command uses the RUN's model or audit. A model of the user's own learns when it is loaded."""
    if (source := unlearned_source(run)) is None or Manifest.read(run).facts.options["model"] == "own":
        return
    from steadfit.review.state import Review

    log.info(f"Learning the answers that the review page left in {run}.")
    try:
        with suppress(RunInUseError):  # by the process that is learning them
            Review(run, data or source[0], encoding or source[1]).save()
    except InputError as error:
        raise not_learned(run, error) from error


def not_learned(run: Path, error: InputError) -> InputError:
    return InputError(
        f"The model in {run} has yet to learn its latest answers, and cannot: {error} Mend that and open steadfit "
        f"review once, or delete {run / UNLEARNED} to use the model without them."
    )
