"""run.json. docs/reference.md describes the format."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError

from steadfit.data.examples import Schema
from steadfit.errors import InputError
from steadfit.models.catalogue import Architecture
from steadfit.pipeline.outcome import DataFacts, Facts, TestFacts
from steadfit.run.migrate import upgraded
from steadfit.run.storage import stored

FORMAT = 4
_LIBRARIES = ("steadfit", "torch", "numpy", "scikit-learn", "transformers", "timm")


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True)
class Manifest:
    classes: np.ndarray
    facts: Facts
    audit: dict[str, Any]  # the fields of Audit that are no arrays
    members: list[Architecture]
    combination: dict[str, Any]  # of the members: their `weights`, or the `sizes` and `calibration` of a stack
    schema: Schema
    input_kind: str
    input_config: dict[str, Any]
    verdict: str = ""  # for other programs; it follows from the rest, and is not read back

    def text(self, run: Path) -> str:
        relative, tested = {}, self.facts.test.path if self.facts.test else None
        added = [file[name] for file in self.facts.data.added for name in ("path", "votes")]
        for path in filter(None, [self.facts.data.path, tested, self.schema.votes, *added]):
            with suppress(ValueError):  # on another drive
                relative[path] = Path(os.path.relpath(path, run.resolve())).as_posix()
        entries = {
            "format": FORMAT,
            "classes": self.classes.tolist(),
            "classes_dtype": self.classes.dtype.str,
            "target": self.schema.target,
            "verdict": self.verdict,
            **{name: value for name, value in asdict(self.facts).items() if value or name != "test"},
            "audit": self.audit,
            "architecture": {"members": self.members, **self.combination},
            "schema": asdict(self.schema),
            "inputs": {"kind": self.input_kind, "config": self.input_config},
            "relative_paths": relative,
            "versions": _versions(),
        }
        return json.dumps(entries, indent=2) + "\n"

    @classmethod
    def read(cls, run: Path) -> Self:
        if not stored(run, "run.json").is_file():
            raise InputError(f"{run} is not a RUN folder, since it has no run.json; pass the --out of a finished fit.")
        with undamaged(run, "run.json") as path:
            entries = json.loads(path.read_bytes())
            if (found := entries["format"]) > FORMAT:
                raise InputError(f"{run} has format {found}, and this steadfit reads up to {FORMAT}; upgrade steadfit.")
            _follow_project(upgraded(entries, run), run)
            plain = {
                name: entries[name] for name in ("method", "model", "noise_rate", "reasons", "settings", "options")
            }
            test = TestFacts(**entries["test"]) if "test" in entries else None
            return cls(
                np.array(entries["classes"], dtype=entries["classes_dtype"]),
                Facts(DataFacts(**entries["data"]), **plain, noise_range=tuple(entries["noise_range"]), test=test),
                {name: tuple(value) if isinstance(value, list) else value for name, value in entries["audit"].items()},
                entries["architecture"].pop("members"),
                entries["architecture"],
                Schema(**entries["schema"]),
                entries["inputs"]["kind"],
                entries["inputs"]["config"],
            )


def _follow_project(entries: dict[str, Any], run: Path) -> None:
    """A RUN that was copied or moved together with its data belongs to that copy, not to the original."""
    added = [(file, name) for file in entries["data"].get("added", []) for name in ("path", "votes")]
    for part, name in (
        (entries["data"], "path"),
        (entries.get("test", {}), "path"),
        (entries["schema"], "votes"),
        *added,
    ):
        path = part.get(name)
        if path in entries["relative_paths"] and Path(path).is_absolute():
            beside = Path(os.path.normpath(run.resolve() / entries["relative_paths"][path]))
            part[name] = str(beside) if beside.exists() else path


@contextmanager
def undamaged(run: Path, name: str) -> Iterator[Path]:
    try:
        yield stored(run, name)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{run / name} is missing or damaged; restore it from a copy, or fit again.") from error
