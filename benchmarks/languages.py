"""The default features of texts that are not in English, beside n-grams and each encoder alone.

Each set is DATA/NAME/ with train.csv and test.csv. It is trained on its true labels, and with 30% of them changed.
"""

from typing import Any

from common import CLEAN, Record, arguments, trial

from steadfit.pipeline.fit import fit
from steadfit.pipeline.options import Options
from steadfit.pipeline.text_encoders import MULTILINGUAL_ENCODER, TEXT_ENCODER
from steadfit.research.corruption import Noise

SETS = [
    *(f"fortunes-{language}" for language in ("de", "es", "pl", "ru")),
    "reviews-zh",
    *(f"messages-{language}" for language in ("ar", "de", "ja", "tr", "vi", "cy", "ta")),
    "hausa-news",
]
FEATURES: dict[str, dict[str, Any]] = {
    "n-grams": {"pretrained": False},
    "english": {"model": TEXT_ENCODER},
    "multilingual": {"model": MULTILINGUAL_ENCODER},
    "default": {},
}
NOISES = {"right": None, "30% wrong": Noise("symmetric", 0.3)}


def measure(flags: Any, name: str, features: str, labels: str) -> dict[str, Any]:
    each = trial(flags, name + CLEAN, Options(effort="quick", **FEATURES[features]), noise=NOISES[labels])
    return {"accuracy": each.accuracy(fit(each.job).predictor), "plan": each.job.plan.reasons}


if __name__ == "__main__":
    flags = arguments(__doc__, SETS, data=True)
    record = Record(flags.out, "languages")
    for name in flags.only:
        for labels in NOISES:
            for features in FEATURES:
                record.measure(measure, flags, name, features, labels, data=name, labels=labels, features=features)
    record.print_means(["data", "labels", "features"], ["accuracy"])
