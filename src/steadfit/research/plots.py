"""The plots of `bench` and `diagnose`, each drawn from tables alone. None touches pyplot's global state."""

import math
from collections.abc import Callable

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = {"clean": "tab:blue", "wrong": "tab:red"}
CURVES_IN_A_PANEL = 6
FEWEST_VISITS = 10  # a mean of fewer is mostly chance
QUANTITIES = {"features": "features a", "directions": "gradient directions d"}


def panels(count: int, title: str, *, across: int = 3, same_y: bool = False) -> tuple[Figure, list[Axes]]:
    across = min(count, across)
    down = math.ceil(count / across)
    figure = Figure(figsize=(max(4.8 * across, 7), 3.7 * down + 0.4), dpi=110, layout="constrained")
    figure.suptitle(title, parse_math=False)
    axes: list[Axes] = []
    for i in range(count):
        axes.append(figure.add_subplot(down, across, i + 1, sharey=axes[0] if same_y and axes else None))
        axes[-1].grid(alpha=0.25)
        axes[-1].spines[["top", "right"]].set_visible(False)
    return figure, axes


def by_epoch(axes: Axes, ylabel: str) -> None:
    axes.set(xlabel="epoch", ylabel=ylabel)
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=8)


def learning_curves(curves: dict[str, pd.DataFrame], baseline: str, title: str) -> Figure:
    """Each method's table has a line for each seed and a column for each epoch. Every panel shows the baseline."""
    others = [name for name in curves if name != baseline]
    count = max(1, math.ceil(len(others) / CURVES_IN_A_PANEL))
    size = math.ceil(len(others) / count)
    figure, axes = panels(count, f"{title}: mean and range over seeds", same_y=True)
    for i, panel in enumerate(axes):
        for name in filter(curves.__contains__, [baseline, *others[i * size : (i + 1) * size]]):
            values, colour = 100 * curves[name], "black" if name == baseline else None
            [line] = panel.plot(values.columns + 1, values.mean(), ".-", markersize=3, label=name, color=colour)
            panel.fill_between(values.columns + 1, values.min(), values.max(), color=line.get_color(), alpha=0.15, lw=0)
        by_epoch(panel, "test accuracy (%)")
    return figure


def memorisation(table: pd.DataFrame) -> Figure:
    methods = table.groupby("method", sort=False)
    figure, axes = panels(len(methods), "What the network predicts for its training rows", across=4, same_y=True)
    curves = {
        "clean_learned": ("clean rows: their label", COLOURS["clean"]),
        "wrong_memorised": ("wrong rows: the wrong label", COLOURS["wrong"]),
        "wrong_corrected": ("wrong rows: the true label", "tab:green"),
    }
    for panel, (method, lines) in zip(axes, methods, strict=True):
        for name, (label, colour) in curves.items():
            panel.plot(
                lines["epoch"], 100 * lines[name], ".-", ms=3, color=colour, label=label if panel is axes[0] else ""
            )
        panel.set(title=method, ylim=(-2, 102))
        by_epoch(panel, "share of the rows (%)")
    return figure


def gradient_weight(table: pd.DataFrame) -> Figure:
    methods = table.groupby("method", sort=False)
    figure, axes = panels(len(methods), "How hard a row pulls towards its given label", across=4)
    for panel, (method, lines) in zip(axes, methods, strict=True):
        panel.plot([0, 1], [1, 0], ":", color="black", label="cross-entropy: $1 - p_y$")
        for label, bins in lines[lines["visits"] >= FEWEST_VISITS].groupby("label"):
            panel.plot(bins["confidence"], bins["weight"], "o-", ms=3, color=COLOURS[label], label=f"{label} rows")
        panel.set(title=method, xlabel="confidence in the given label, $p_y$", ylabel=r"$-\partial L / \partial z_y$")
    axes[0].legend(fontsize=8)
    return figure


def gradient_bias(table: pd.DataFrame) -> Figure:
    figure, axes = panels(
        2, f"Gradient bias of a wrong row over the last {table['window'].iloc[0]} epochs", same_y=True
    )
    for panel, name, title in zip(
        axes, ("bias", "bias_unfrozen"), ("held fixed (Eq. 14)", "changing (Eq. 13)"), strict=True
    ):
        for (method, switching), lines in table.groupby(["method", "switching"]):
            label = f"{method}'s network, {'with' if switching else 'without'} switching"
            panel.plot(lines["epoch"], lines[name], ".-" if switching else ".--", ms=3, label=label)
        panel.set_title(f"a and d {title}")
        by_epoch(panel, "Δg")
    axes[0].set_ylim(bottom=0)
    return figure


def drift(table: pd.DataFrame) -> Figure:
    figure, axes = panels(2, "Mean cosine distance between two epochs of gss-sb")
    for panel, (name, title) in zip(axes, QUANTITIES.items(), strict=True):
        grid = table.pivot(index="other_epoch", columns="epoch", values=name)
        figure.colorbar(panel.imshow(grid, origin="lower", extent=(0.5, len(grid) + 0.5) * 2, vmin=0, cmap="magma"))
        panel.set_title(title)
        panel.grid(False)
        panel.locator_params(axis="y", integer=True, min_n_ticks=1)
        by_epoch(panel, "epoch")
    return figure


def drift_by_row(table: pd.DataFrame) -> Figure:
    figure, axes = panels(2, f"Each row's change under gss-sb over the last {table['window'].iloc[0]} epochs")
    for panel, (name, title) in zip(axes, QUANTITIES.items(), strict=True):
        for is_wrong, lines in table.groupby("wrong"):
            label, rows = "wrong" if is_wrong else "clean", lines.pivot(index="epoch", columns="row", values=name)
            panel.plot(rows.index, rows.to_numpy(), color=COLOURS[label], alpha=0.12, linewidth=0.8)
            panel.plot(rows.index, rows.mean(axis=1), ".-", color=COLOURS[label], label=f"{label} rows, mean", zorder=3)
        panel.set_title(title)
        by_epoch(panel, "cosine distance")
    return figure


def critical_weights(table: pd.DataFrame) -> Figure:
    shares = 100 * table.pivot(index="layer", columns="epoch", values="share").loc[table["layer"].unique()]
    figure, (bars, grid) = panels(2, "Share of each layer's weights that CDR finds critical (%)")
    figure.set_figheight(max(figure.get_figheight(), 0.17 * len(shares) + 1))
    overall = 100 * (table["share"] * table["weights"]).sum() / table["weights"].sum()
    bars.barh(shares.index, shares.mean(axis=1))
    bars.axvline(overall, color="black", linestyle=":")
    bars.set(xlim=(0, 100), ylim=(len(shares) - 0.5, -0.5), xlabel="mean over the run (dotted: all layers)")
    bars.tick_params(axis="y", labelsize=8)
    extent = 0.5, shares.shape[1] + 0.5, len(shares) - 0.5, -0.5
    figure.colorbar(grid.imshow(shares, aspect="auto", extent=extent, vmin=0, vmax=100))
    grid.set_yticks([])
    grid.grid(False)
    by_epoch(grid, "")
    return figure


PLOTS: dict[str, Callable[[pd.DataFrame], Figure]] = {
    "memorisation": memorisation,
    "gradient-weight": gradient_weight,
    "gradient-bias": gradient_bias,
    "drift": drift,
    "drift-by-row": drift_by_row,
    "critical-weights": critical_weights,
}
