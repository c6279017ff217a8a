"""RobustTrainer beside Hugging Face's Trainer: a small pretrained BERT on 2,000 rows of ag-news.

The rows take their true labels, and 40% of those are changed at random. Both trainers get the same arguments.

accuracy  test accuracy at the last epoch, and the audit's average precision
right     the same on right labels
cdr       cross-entropy with CDR's selection over AdamW
step      the processor time of a training step, as a ratio to Trainer's
resume    whether a run that is resumed in the middle of an epoch ends with the same pools
"""

import statistics
import tempfile
import time
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import Record, arguments
from sklearn.metrics import average_precision_score, f1_score
from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments, set_seed

import steadfit
from steadfit.integrations.transformers import RobustTrainer

MODEL, TOKENS = "google/bert_uncased_L-2_H-128_A-2", 48
ROWS, NOISE, EPOCHS, LEARNING_RATE = 2000, 0.4, 15, 1e-4


class Comparison:
    def __init__(self, flags: Any, seed: int, noise: float) -> None:
        folder, self.seed, self.device = flags.data / "ag-news", seed, flags.device
        train = pd.read_csv(folder / "train.csv").assign(label=pd.read_csv(folder / "truth.csv")["label"])
        train, test = train.sample(ROWS, random_state=seed), pd.read_csv(folder / "test.csv")
        classes, self.truth = np.unique(train["label"], return_inverse=True)
        self.labels = steadfit.noise.symmetric(self.truth, noise, seed=seed)
        self.tokenizer, self.classes = AutoTokenizer.from_pretrained(MODEL), len(classes)
        self.train = self.dataset(train["text"], self.labels)
        self.test = self.dataset(test["text"], classes.searchsorted(test["label"]))

    def dataset(self, texts: pd.Series, labels: np.ndarray) -> list[dict[str, Any]]:
        tokens = self.tokenizer(list(texts), truncation=True, max_length=TOKENS)["input_ids"]
        return [{"input_ids": ids, "label": int(label)} for ids, label in zip(tokens, labels, strict=True)]

    def trainer(self, folder: str, robust: dict[str, Any] | None, **changes: Any) -> Trainer:
        set_seed(self.seed)
        model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=self.classes)
        usual = {"num_train_epochs": EPOCHS, "learning_rate": LEARNING_RATE, "save_strategy": "no"}
        sizes = {"per_device_train_batch_size": 32, "per_device_eval_batch_size": 128}
        quiet = {"report_to": "none", "disable_tqdm": True, "logging_strategy": "no"}
        args = TrainingArguments(
            folder, seed=self.seed, use_cpu=self.device == "cpu", **usual | sizes | quiet | changes
        )
        given = {"train_dataset": self.train, "processing_class": self.tokenizer}
        return Trainer(model, args, **given) if robust is None else RobustTrainer(model, args, **given, **robust)

    def accuracy(self, robust: dict[str, Any] | None) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            trainer = self.trainer(folder, robust)
            trainer.train()
        test, is_wrong = trainer.predict(self.test), self.labels != self.truth
        figures = {"accuracy": float(np.mean(test.predictions.argmax(1) == test.label_ids))}
        if is_wrong.any():
            learned = trainer.predict(self.train).predictions.argmax(1) == self.labels
            figures["memorised"] = float(learned[is_wrong].mean())
        if robust is not None:
            audit = trainer.audit()
            figures["flagged"] = float(audit["flagged"].mean())
            if is_wrong.any():
                figures["ap"] = average_precision_score(is_wrong, audit["p_wrong"])
                figures["f1"] = f1_score(is_wrong, audit["flagged"])
                figures["fixed"] = float((audit["suggested"] == self.truth)[is_wrong].mean())
        return figures

    def step(self) -> dict[str, Any]:
        """Short trainings take turns, so that the machine's load weighs on all alike. Switching starts at once."""
        kinds = {
            "plain": None,
            "robust": {"settings": {"warmup": 0}},
            "cdr": {"method": "cdr", "cdr_noise_rate": NOISE},
        }
        clock = time.process_time if self.device == "cpu" else time.perf_counter
        seconds: dict[str, list[float]] = {name: [] for name in kinds}
        with tempfile.TemporaryDirectory() as folder:
            trainers = {name: self.trainer(folder, robust, max_steps=15) for name, robust in kinds.items()}
            for _ in range(9):
                for name, trainer in trainers.items():
                    started = clock()
                    trainer.train()
                    seconds[name].append(clock() - started)
        ratios = {name: statistics.median(np.divide(seconds[name], seconds["plain"])) for name in ("robust", "cdr")}
        return ratios | {"plain_ms": 1000 * statistics.median(seconds["plain"]) / 15}

    def resume(self) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            whole, resumed = (
                self.trainer(folder, {}, num_train_epochs=3, save_strategy="steps", save_steps=100) for _ in range(2)
            )
            whole.train()
            resumed.train(f"{folder}/checkpoint-100")
        pools = whole.criterion.pool, resumed.criterion.pool
        return {"same_pools": torch.equal(*pools), "same_audit": whole.audit().equals(resumed.audit())}


def main() -> None:
    flags = arguments(__doc__, ["accuracy", "right", "cdr", "step", "resume"], data=True, seeds=3)
    record = Record(flags.out, "trainer")
    runs: dict[str, dict[str, Any]] = {
        "accuracy": {"Trainer": None, "gss-sb": {}},
        "right": {"Trainer": None, "gss-sb": {}},
        "cdr": {"cdr": {"method": "cdr", "cdr_noise_rate": NOISE}},
    }
    for part in flags.only:
        noise = 0.0 if part == "right" else NOISE
        for seed in flags.seeds if part in runs else flags.seeds[:1]:
            comparison = Comparison(flags, seed, noise)
            for name, robust in runs.get(part, {}).items():
                record.measure(comparison.accuracy, robust, noise=noise, trainer=name, seed=seed)
            if part not in runs:
                record.measure(getattr(comparison, part), part=part)
    record.print_means(["noise", "trainer"], ["accuracy", "memorised", "ap", "f1", "fixed", "flagged"])


if __name__ == "__main__":
    main()
