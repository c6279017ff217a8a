"""A refit that the page has asked for. It is a process of its own, so the page goes on meanwhile."""

import subprocess
import sys
import threading
from pathlib import Path


class Refit:
    def __init__(self, run: Path, data: Path | None, encoding: str | None) -> None:
        flags = [f"--{name}={value}" for name, value in (("data", data), ("encoding", encoding)) if value]
        self._command = [sys.executable, "-m", "steadfit", "refit", *flags, "--", str(run)]
        self.is_running, self.message = False, ""

    def start(self) -> None:
        if not self.is_running:
            self.is_running, self.message = True, "Refitting; you can go on checking."
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        try:
            done = subprocess.run(self._command, capture_output=True, text=True, errors="replace", check=False)
            if done.returncode:
                cause = (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1]
                self.message = f"The refit failed, and the RUN is as it was. {cause}"
            else:
                self.message = " ".join(["Refitted.", *done.stdout.splitlines()[:-1]])
        finally:
            self.is_running = False
