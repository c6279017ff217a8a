"""The review loop as people use it, answered from the true labels.

stopping: when the page first advises stopping, and whether the pattern was found by then. It counts as found if the
flags and the answers together have an F1 of at least 0.5. With a filter, the first 100 answers are for one class, and
the queue is followed from there. Each simulation has its own random draws; all share one fit with `effort="quick"`.
The first three run until they are told to stop, and the others end as soon as the pattern is found.

team: two reviewers answer at once through their servers, and then in sheets. One server is killed midway.
The second reviewer drops half of their rows, so that there are conflicts.
"""

import argparse
import itertools
import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

import numpy as np
import pandas as pd
from checks import GOAL, QUICK, ROUND, Simulation
from common import Record, arguments, trial
from sklearn.metrics import f1_score

from steadfit.data.annotations import Checks
from steadfit.errors import DataWarning
from steadfit.review.loop import ReviewState, suspects_of
from steadfit.review.stopping import advice_on
from steadfit.run.queue import mark_reached

PATTERNED = ("banking-rules", "trec-rules", "adult-site-missed80")
MOST_ANSWERS, FOUND, TO_THE_END = 400, 0.5, 3
TEAM_DATA, ANSWERS, SHEET, SLIPS = "spambase-sym20", 40, 20, 0.5


def stopping(flags: argparse.Namespace, record: Record) -> None:
    simulation = cache(lambda name: Simulation(trial(flags, name, QUICK)))

    def first_stop(name: str, is_filtered: bool, seed: int) -> dict[str, Any]:
        this = simulation(name)
        loop, truth, lines = this.loop, this.trial.truth, None
        loop.queue.draws, state = this.draws(seed), loop.state(Checks())
        only = np.random.default_rng(seed).choice(loop.given[loop.given >= 0])
        while not (stops := advice_on(loop, state)[0] <= len(state.checks)) and len(state.checks) < MOST_ANSWERS:
            if seed >= TO_THE_END and _f1(this, state) >= FOUND:
                break
            picks = suspects_of(state.audit.table)
            picks = picks[(loop.given[picks] == only) & ~np.isin(picks, state.checks.positions)][: GOAL // 4]
            if is_filtered and len(state.checks) < GOAL and len(picks):
                new = pd.DataFrame({"row": picks, "sampled": False})
            else:
                new = loop.upcoming(state, ROUND)["sampled"].rename_axis("row").reset_index()
            lines = mark_reached(loop.queue.draws, pd.concat([lines, new.assign(label="")]))
            state = _state(this, Checks(rows := lines["row"].to_numpy(), truth[rows], lines["sampled"].to_numpy()))
        f1 = _f1(this, state)
        return {"stops": stops, "answers": len(state.checks), "f1": f1, "too_soon": bool(stops and f1 < FOUND)}

    lines = [
        record.measure(first_stop, *key, part="stopping", data=key[0], filtered=key[1], seed=key[2])
        for key in itertools.product(PATTERNED, (False, True), flags.seeds)
    ]
    table, by = pd.DataFrame(lines), ["data", "filtered"]
    at_the_end = table[table["seed"] < TO_THE_END].groupby(by)[["answers", "f1"]].agg(["min", "max"])
    print(table.groupby(by)["too_soon"].agg(["sum", "size"]), at_the_end.round(2), sep="\n")


def _f1(this: Simulation, state: ReviewState) -> float:
    is_found, has_label = state.audit.table["flagged"].to_numpy().copy(), this.loop.given >= 0
    is_found[state.checks.positions] = this.trial.is_wrong[state.checks.positions]
    return float(f1_score(this.trial.is_wrong[has_label], is_found[has_label]))


def _state(this: Simulation, checks: Checks) -> ReviewState:
    """Without the accuracy on the random rows, which takes most of the time and has no part in the advice."""
    return replace(this.loop.state(replace(checks, sampled=np.zeros_like(checks.sampled))), checks=checks)


class Server:
    def __init__(self, run: Path, reviewer: str) -> None:
        self._command = [sys.executable, "-m", "steadfit", "review", str(run), "--port", "0", "--reviewer", reviewer]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        self.url = re.findall(r"http://\S+", self.process.stdout.readline())[0]

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def post(self, action: str, body: dict[str, Any]) -> dict[str, Any]:
        request = urllib.request.Request(
            self.url + action,
            json.dumps(body | {"tab": self._command[-1]}).encode(),
            {"Content-Type": "application/json"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)


def team(flags: argparse.Namespace, record: Record) -> None:
    truth = pd.read_csv(flags.data / TEAM_DATA / "truth.csv", dtype=str)["label"].to_numpy()
    slipped = np.where(np.random.default_rng(0).random(len(truth)) < SLIPS, "(drop)", truth)
    opinions, given = {"first": truth, "second": slipped}, {}

    def steadfit(*words: object) -> str:
        command = [sys.executable, "-m", "steadfit", *map(str, words)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def on_the_page(name: str, server: Server) -> None:
        """An answer counts as given once the server has replied to it."""
        while sum(who == name for _, who in list(given)) < ANSWERS:
            try:
                item = server.post("next", {})["item"]
                server.post("answer", item | {"label": opinions[name][item["row"]]})
                given[item["row"], name] = opinions[name][item["row"]]
            except HTTPError:
                raise
            except (OSError, HTTPException):
                time.sleep(0.5)

    def in_a_sheet(name: str, run: Path) -> None:
        steadfit("review", run, "--reviewer", name, "--queue", SHEET, "--out", path := run.parent / f"{name}.csv")
        sheet = pd.read_csv(path)
        sheet.assign(label=opinions[name][sheet["row"]]).to_csv(path, index=False)
        steadfit("review", run, "--checked", path)
        given.update({(row, name): opinions[name][row] for row in sheet["row"]})

    def outcome() -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
            steadfit(
                "fit", flags.data / TEAM_DATA / "train.csv", "--effort", "quick", "--out", run := Path(folder) / "run"
            )
            servers = {name: Server(run, name) for name in opinions}
            try:
                work = [pool.submit(on_the_page, *each) for each in servers.items()]
                while sum(who == "first" for _, who in list(given)) < ANSWERS // 2 and not work[0].done():
                    time.sleep(0.3)
                servers["first"].kill()
                servers["first"].start()
                for each in work:
                    each.result()
                list(pool.map(in_a_sheet, opinions, [run] * 2))
                on_page = {each["row"] for each in servers["second"].post("overview", {})["conflicts"]}
            finally:
                for server in servers.values():
                    server.kill()
            listed = set(map(int, re.findall(r"Row (\d+) is open", steadfit("review", run, "--conflicts"))))
            lines = pd.read_csv(run / "checked.csv", dtype={"label": str})
        lines = lines[~lines["from_copy"]] if "from_copy" in lines else lines
        kept = lines.set_index(["row", "reviewer"])["label"].to_dict()
        shared = {row for row, name in kept if name == "first" and (row, "second") in kept}
        conflicts = {row for row in shared if truth[row] != slipped[row]}
        return {
            "given": len(given),
            "lost": len(given.items() - kept.items()),
            "shared": len(shared),
            "conflicts": len(conflicts),
            "all_listed": conflicts == listed == on_page,
        }

    print(record.measure(outcome, part="team", data=TEAM_DATA))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (stopping, team)}
    flags = arguments(__doc__, list(parts), data=True, seeds=20)
    warnings.simplefilter("ignore", DataWarning)
    for part in flags.only:
        parts[part](flags, Record(flags.out, "reviewing"))
