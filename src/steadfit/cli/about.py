"""The commands methods and demo."""

import json
from typing import Any

from steadfit.cli import flags


def methods(as_json: flags.Json = False) -> None:
    """List the methods, and the settings that --set reaches."""
    from steadfit.methods.posterior import OnlinePosterior
    from steadfit.methods.registry import METHODS
    from steadfit.pipeline.general import General
    from steadfit.settings import describe_settings
    from steadfit.training.recipe import Recipe

    entries: list[dict[str, Any]] = [
        {
            "name": name,
            "summary": (method.__doc__ or "").strip().partition("\n")[0],
            "networks": method.networks,
            "needs_noise_rate": method.needs_noise_rate,
            "settings": describe_settings(method),
        }
        for name, method in ({"auto": OnlinePosterior} | dict(sorted(METHODS.items()))).items()
    ]
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    for entry in entries:
        print(f"{entry['name']}: {entry['summary']}")
        for each in entry["settings"]:
            print(f"    {each['name']}={each['default']}".ljust(31), each["about"])
    print("\nFor every method, with defaults that follow the model:")
    for each in describe_settings(Recipe) + describe_settings(General):
        print(f"    {each['name']}".ljust(31), each["about"])


def demo() -> None:
    """Corrupt 30% of the digits' labels, then train plainly and robustly."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    from steadfit import Classifier, noise

    x, x_test, truth, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    labels = noise.symmetric(truth, 0.3)
    corrupted = labels != truth
    print(f"Corrupted {corrupted.sum()} of {len(labels):,} labels of scikit-learn's digits.", flush=True)
    plain = Classifier(method="ce", model="mlp").fit(x, labels)
    print(f"Plain training, stopped early: {plain.score(x_test, y_test):.1%} test accuracy", flush=True)
    robust = Classifier().fit(x, labels)
    print(f"steadfit:                      {robust.score(x_test, y_test):.1%} test accuracy")
    flagged = robust.audit_["flagged"].to_numpy()
    found, mistaken = (flagged & corrupted).sum(), (flagged & ~corrupted).sum()
    print(f"Found {found} of the {corrupted.sum()} corrupted labels, and flagged {mistaken} that were right.")
