"""The commands methods and demo."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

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


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the plot to.")] = Path("results/demo"),
) -> None:
    """Corrupt 30% of the digits' labels, then compare plain training, CDR, GSS and the default."""
    from steadfit.research.demo import demo

    for line in demo(out.expanduser()):
        print(line, flush=True)
