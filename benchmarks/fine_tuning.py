"""`finetune=true` beside the frozen default, on 300 and 3,000 rows of each set of texts.

`always` is the accuracy of the fine-tuned encoder if it were always kept. A name that ends in :true has right labels.
The part `default` has the default encoder, for which 3,000 rows need a GPU; `tiny` has a BERT of two layers, and
`tiny-longer` trains that at the higher rate that so small a model needs.
"""

from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np
from common import CLEAN, Record, arguments, trial

from steadfit.learners.learner import Member
from steadfit.models.network import Ensemble
from steadfit.pipeline.end_to_end import train_network
from steadfit.pipeline.fit import fit
from steadfit.pipeline.job import Job, prepare
from steadfit.pipeline.options import Options
from steadfit.pipeline.predictor import Predictor

TINY = "hf:google/bert_uncased_L-2_H-128_A-2"
ENCODERS = {"default": ("auto", {}), "tiny": (TINY, {}), "tiny-longer": (TINY, {"lr": 3e-4, "epochs": 5})}
SETS = ["ag-news", f"ag-news{CLEAN}", "sentiment", "trec-rules", f"trec-rules{CLEAN}"]
SIZES, TEST_ROWS = (300, 3000), 2000


def measure(flags: Any, name: str, model: str, changes: dict[str, Any], rows: int, seed: int) -> dict[str, Any]:
    whole, random = trial(flags, name, Options(model=model, seed=seed)), np.random.default_rng(seed)
    examples = whole.job.examples.taken(np.sort(random.permutation(len(whole.job.examples))[:rows]))
    sample = replace(whole, test=whole.test.taken(np.sort(random.permutation(len(whole.test))[:TEST_ROWS])))

    def job(**settings: Any) -> Job:
        return prepare(examples, replace(whole.job.options, settings=settings), whole.job.runtime)

    def train_and_note(tuning: Job, *args: Any, **keywords: Any) -> Member:
        member = train_network(tuning, *args, **keywords)
        known = tuning.classes, examples.schema, tuning.plan.representation
        figures["always"] = sample.accuracy(Predictor(*known, member.architectures, Ensemble(member.parts)))
        return member

    figures = {"frozen": sample.accuracy(fit(job()).predictor)}
    with patch("steadfit.pipeline.fine_tuning.train_network", train_and_note):
        tuned = fit(job(finetune=True, **changes))
    is_kept = tuned.predictor.architectures[0]["family"] == "fine-tuned"
    return figures | {"finetune": sample.accuracy(tuned.predictor), "kept": is_kept, "reason": tuned.facts.reasons[-1]}


def main() -> None:
    flags = arguments(__doc__, list(ENCODERS), data=True, seeds=3)
    record = Record(flags.out, "fine-tuning")
    for encoder in flags.only:
        for name in SETS:
            for rows in SIZES:
                for seed in flags.seeds:
                    key = {"encoder": encoder, "set": name, "rows": rows, "seed": seed}
                    record.measure(measure, flags, name, *ENCODERS[encoder], rows, seed, **key)
    record.print_means(["encoder", "set", "rows"], ["frozen", "finetune", "always", "kept"])


if __name__ == "__main__":
    main()
