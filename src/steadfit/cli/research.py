"""corrupt, bench and diagnose."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from steadfit.cli import flags
from steadfit.errors import InputError

OutFolder = Annotated[Path, Option("--out", metavar="DIR", help="The folder to write to.")]


def corrupt(
    data: flags.Data,
    noise: Annotated[str, Option(metavar="KIND", help="symmetric, asymmetric, pairflip or instance.")],
    rate: Annotated[float, Option(metavar="R", help="The chance that a label changes, from 0 to 1.")],
    out: Annotated[Path, Option(metavar="FILE", help="A table, or an .npz for arrays and IDX files.")],
    map_: Annotated[
        list[str] | None,
        Option("--map", metavar="FROM:TO", help="Two classes, or a paper's map such as cifar10; may be repeated."),
    ] = None,
    inclusive: Annotated[bool, Option("--inclusive", help="Symmetric noise may draw the old label again.")] = False,
    truth: Annotated[Path | None, Option(metavar="FILE", help="Write the old labels here, for diagnose.")] = None,
    seed: flags.Seed = 0,
    label: flags.Label = None,
    text: flags.Text = None,
    image: flags.Image = None,
    id_: flags.Id = None,
    group: flags.Group = None,
    ignore: flags.Ignore = None,
    encoding: flags.Encoding = None,
) -> None:
    """Write a copy of the data with some labels made wrong."""
    from steadfit.research.corrupt import corrupt
    from steadfit.research.corruption import Noise
    from steadfit.run.outputs import protect

    for path in filter(None, (out, truth)):
        protect(path, None, data)
    columns = flags.columns_of(label, text, image, id_, group, ignore, encoding)
    changed, labelled = corrupt(data, columns, Noise(noise, rate, tuple(map_ or ()), inclusive), seed, out, truth)
    print(f"Changed {changed:,} of {labelled:,} labels ({changed / labelled:.1%}) in {out}.")


def bench(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="A TOML file, or a shipped recipe such as cdr-table1.")],
    data: Annotated[Path, Option(metavar="DIR", help="The folder that holds the data sets.")] = Path("data"),
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder to write to; by default results/RECIPE.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run only this data set, noise or method; may be repeated.")
    ] = None,
    epochs: Annotated[int | None, Option(metavar="N", min=1, help="Instead of the recipe's epochs.")] = None,
    seed: Annotated[
        list[int] | None, Option(metavar="N", min=0, help="Instead of the recipe's seeds; may be repeated.")
    ] = None,
    rows: Annotated[int | None, Option(metavar="N", min=20, help="Use only N rows of each data set.")] = None,
    jobs: Annotated[int, Option(metavar="N", min=1, help="Runs at once; they share the threads and GPUs.")] = 1,
    device: flags.Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Redo runs that were made under other settings.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="List the runs, their data and their time, and stop.")] = False,
) -> None:
    """Compare methods under a recipe's noise and seeds. Repeat the command to resume."""
    from steadfit.research.bench import bench
    from steadfit.research.dry_run import describe_bench
    from steadfit.research.recipe import read_recipe

    chosen = read_recipe(recipe).miniature(epochs, seed or (), rows)
    data, out = data.expanduser(), (out or Path("results", chosen.name)).expanduser()
    if dry_run:
        print(describe_bench(chosen, data, out, only=only or (), device=device, overwrite=overwrite), end="")
        return
    results, failures = bench(chosen, data, out, only=only or (), jobs=jobs, device=device, overwrite=overwrite)
    print(results, end="")
    if failures:
        name, error = next(iter(failures.items()))
        raise InputError(f"{len(failures):,} of the runs failed. The first was {name}: {error}")


def diagnose(
    data: flags.Data,
    truth: Annotated[Path, Option(metavar="FILE", help="The true labels: a table with the columns row and label.")],
    out: OutFolder,
    model: Annotated[str, Option(metavar="NAME", help="As for fit; by default a small one that memorises.")] = "auto",
    noise_rate: Annotated[
        float | None, Option(metavar="R", help="What the methods are told; by default an estimate.")
    ] = None,
    epochs: flags.Epochs = None,
    seed: flags.Seed = 0,
    device: flags.Device = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting of the model or its training.")
    ] = None,
    label: flags.Label = None,
    text: flags.Text = None,
    image: flags.Image = None,
    id_: flags.Id = None,
    group: flags.Group = None,
    ignore: flags.Ignore = None,
    encoding: flags.Encoding = None,
) -> None:
    """Plot how wrong labels are memorised, and what CDR and GSS do about it."""
    from steadfit.io.read import read_data
    from steadfit.pipeline.options import Options
    from steadfit.ranks import Ranks
    from steadfit.research.datasets import read_truth
    from steadfit.research.diagnose import diagnose
    from steadfit.training.engine import Runtime

    # Plain training has no settings of its own, so only those that all methods share pass.
    options = Options(
        method="ce",
        model=model,
        noise_rate=noise_rate,
        epochs=epochs,
        seed=seed,
        settings=flags.settings_of(assignments),
    )
    runtime = Runtime(Ranks.alone(device), seed)
    examples = read_data(data, flags.columns_of(label, text, image, id_, group, ignore, encoding))
    print(diagnose(examples, read_truth(truth.expanduser(), examples, encoding), options, runtime, out.expanduser()))
