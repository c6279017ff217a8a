"""What the plots have in common. Nothing here touches pyplot's global state."""

import math

from matplotlib.axes import Axes
from matplotlib.figure import Figure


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
