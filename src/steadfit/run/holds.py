"""Which rows are out with a reviewer, in a tab or a sheet, so that no other gets them. The file holds no answer."""

import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from steadfit.files import replacing

HOLDS = ".holds.json"


@dataclass(frozen=True)
class Hold:
    reviewer: str
    rows: list[int]
    until: float  # seconds since 1970
    view: Any = None  # of a tab: what it had asked for
    is_draw: bool = False


def read_holds(run: Path) -> dict[str, Hold]:
    """Returns those that have not run out, by the name of their tab or sheet."""
    try:
        holds = {holder: Hold(**fields) for holder, fields in json.loads((run / HOLDS).read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}
    return {holder: hold for holder, hold in holds.items() if hold.until > time.time()}


def write_hold(run: Path, holder: str, hold: Hold) -> None:
    """Replaces the holder's earlier one. The caller has the lock of the answers."""
    holds = read_holds(run) | {holder: hold}
    with replacing(run / HOLDS) as draft:
        draft.write_text(json.dumps({name: asdict(each) for name, each in holds.items()}))
