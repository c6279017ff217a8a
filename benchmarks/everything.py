"""Every benchmark in turn, each in a process of its own. Repeat the command to resume."""

import subprocess
import sys
from pathlib import Path

from common import arguments

WITH_DATA = (
    "speed",
    "panel",
    "accuracy",
    "checks",
    "systematic",
    "reviewing",
    "batches",
    "votes",
    "tags_and_numbers",
    "findings",
    "from_scratch",
    "languages",
    "trainer",
    "fine_tuning",
    "serving",
    "estimates",
    "ranks",
)
WITHOUT_DATA = ("scale", "kills", "miniatures")
RECIPES = ("all-methods", "cdr-mnist-short", "cdr-wide", "cifar10-small", "cifar10-long", "cifar10-right")


def command(name: str, data: Path, out: Path) -> list[str | Path]:
    if name in RECIPES:
        return ["-m", "steadfit", "bench", name, "--data", data, "--out", out / name]
    return [Path(__file__).with_name(f"{name}.py"), "--out", out, *(["--data", data] if name in WITH_DATA else [])]


if __name__ == "__main__":
    flags = arguments(__doc__, [*WITH_DATA, *WITHOUT_DATA, *RECIPES], data=True)
    device, failed = ["--device", flags.device] if flags.device else [], []
    for name in flags.only:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, *command(name, flags.data, flags.out), *device], check=False).returncode:
            failed.append(name)
    raise SystemExit(f"Failed: {', '.join(failed)}" if failed else 0)
