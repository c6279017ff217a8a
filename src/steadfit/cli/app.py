"""The commands, in the order in which --help lists them."""

import typer

from steadfit.cli.about import demo, methods
from steadfit.cli.checking import export, review
from steadfit.cli.fitting import fit
from steadfit.cli.predicting import audit, evaluate, predict
from steadfit.cli.refitting import refit
from steadfit.cli.research import bench, corrupt, diagnose

app = typer.Typer(
    help="Train accurate classifiers on noisy labels, and find the labels that are wrong.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
)
for command in (fit, predict, evaluate, audit, review, refit, export, corrupt, bench, diagnose, methods, demo):
    app.command()(command)

# Calling `app` itself would build this anew each time, and replace the process's hook for uncaught errors.
program = typer.main.get_command(app)
