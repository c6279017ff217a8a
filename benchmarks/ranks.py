"""Two torchrun nodes on loopback against one, with one thread each, on fashion10k-sym40."""

import argparse
import hashlib
import json
import os
import socket
import subprocess
import sys
from dataclasses import replace
from typing import Any

from common import Record, arguments, trial

from steadfit.pipeline.fit import fit
from steadfit.pipeline.options import Options
from steadfit.ranks import joined
from steadfit.training.engine import Runtime

PARTS = {
    **{name: Options(method=name, model="mlp", noise_rate=0.4) for name in ("cdr", "gss-sb", "gss-ssl")},
    "auto": Options(pretrained=False),
    "auto-batch-512": Options(pretrained=False, settings={"batch_size": 512}),
}


def as_rank(flags: argparse.Namespace) -> None:
    [part], [seed] = flags.only, flags.seeds
    with joined(flags.device) as ranks:
        this = trial(flags, "fashion10k-sym40", replace(PARTS[part], seed=seed))
        fitted = fit(replace(this.job, runtime=Runtime(ranks, seed)))
        weights = b"".join(t.cpu().numpy().tobytes() for t in fitted.predictor.model.state_dict().values())
        figures = {
            "accuracy": fitted.predictor.evaluate(this.test, ranks)["accuracy"],
            "seconds": fitted.history["seconds"].sum(),
            "identical": len(set(ranks.each(hashlib.sha256(weights).digest()))) == 1,
        }
    print(json.dumps(figures))


def launched(part: str, seed: int, nodes: int) -> dict[str, Any]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={nodes}", f"--master-port={port}"]
    processes = [
        subprocess.Popen(
            [*torchrun, "--master-addr=127.0.0.1", f"--node-rank={node}", *sys.argv, "--only", part, f"--seeds={seed}"],
            env=os.environ | {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
        )
        for node in range(nodes)
    ]
    first, *_ = [process.communicate()[0] for process in processes]
    return json.loads(first)


if __name__ == "__main__":
    flags = arguments(__doc__, list(PARTS), data=True, seeds=1)
    if "RANK" in os.environ:
        as_rank(flags)
    else:
        record = Record(flags.out, "ranks")
        for part, seed, nodes in [(part, seed, n) for part in flags.only for seed in flags.seeds for n in (1, 2)]:
            record.measure(launched, part, seed, nodes, part=part, seed=seed, nodes=nodes)
        record.print_means(["part", "nodes"], ["accuracy", "seconds", "identical"])
