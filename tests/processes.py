"""Processes for tests that signal one or need two. They are forks of one server, since the imports take seconds."""

import multiprocessing
import os
import signal
import sys
from typing import NamedTuple, TextIO

import torch

from steadfit.cli import main

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["steadfit.workflow", "torch._dynamo"])  # an optimizer's first use imports the second


class Command(NamedTuple):
    process: multiprocessing.Process
    printed: TextIO

    def stopped_by(self, number):
        """Returns the exit status and what was not yet read."""
        os.kill(self.process.pid, number)
        with self.printed:
            rest = self.printed.read()
        self.process.join()
        return self.process.exitcode, rest


def started(*arguments, watched):
    """Starts a steadfit command, whose "stdout" or "stderr" can be read."""
    reader, writer = FORKS.Pipe(duplex=False)
    with reader, writer:
        process = FORKS.Process(target=_run, args=(list(map(str, arguments)), watched, writer), daemon=True)
        process.start()
        return Command(process, os.fdopen(os.dup(reader.fileno())))


def _run(arguments, watched, writer):
    setattr(sys, watched, os.fdopen(os.dup(writer.fileno()), "w", buffering=1))
    # A shell's background job, which may be running the tests, ignores Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    main(arguments)


def on_two_ranks(work, *arguments):
    """Calls `work` in two processes, with the store and the variables that torchrun would give them."""
    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True)
    torch.multiprocessing.start_processes(_as_rank, (store.port, work, arguments), 2, start_method="forkserver")


def _as_rank(rank, port, work, arguments):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), TORCHELASTIC_USE_AGENT_STORE="True")
    work(*arguments)
