"""How convnet's recipe follows from the pixels, the rows and the visits to each row.

The settings were measured at two ends, Fashion-MNIST and CIFAR-10. Between those they are interpolated, and beyond them
they stay.
"""

import math
from dataclasses import dataclass, replace

from steadfit.effort import Effort
from steadfit.models.catalogue import NARROWEST, WIDEST, convnet_width
from steadfit.training.recipe import Recipe

LONG_RUN = 30  # visits; with fewer, blanking and mixing slow learning more than they hold back memorising
LONGEST_RUN = 68
FEW_ROWS, MANY_ROWS = 3000, 6000


@dataclass(frozen=True)
class ImageRecipe:
    shape: tuple[int, ...]
    rows: int
    effort: Effort

    @property
    def width(self) -> int:
        return convnet_width(self.shape)

    @property
    def is_ample(self) -> bool:
        """Whether the richer layers and relighting pay.

        The narrowest network gains nothing. On few rows they fit the right labels later, so that some get flagged.
        """
        return self.width > NARROWEST and self.rows >= FEW_ROWS

    @property
    def layers(self) -> dict[str, float]:
        return {"bias_scale": 11.0, "pools_mean": True, "smooth": True} if self.is_ample else {}

    @property
    def capacity(self) -> float:
        """From 0 to 1."""
        return _position(self.width, NARROWEST, WIDEST)

    def scaled(self, narrow: Recipe) -> Recipe:
        """A wider network goes on gaining for longer, and its dearer optimizer step pays only in larger batches."""
        share, effort = self.capacity, self.effort
        epochs = round(_between(narrow.epochs, 17, share))
        return replace(
            narrow,
            epochs=math.ceil(epochs * _between(effort.epochs_factor, effort.widest_epochs_factor, share)),
            batch_size=round(_between(narrow.batch_size, 256, share)),
            lr=round(_between(narrow.lr, 0.07, share), 3),
            relight=self.is_ample,
        )

    def blanks_patches(self, visits: int) -> bool:
        return visits >= LONG_RUN

    def auto_settings(self, recipe: Recipe) -> dict[str, float]:
        """In a long run, a wide network would memorise few rows during the usual warm-up, so doubt comes sooner.

        The narrowest network loses accuracy by that, so it keeps the usual warm-up.
        """
        risk = _position(recipe.epochs, LONG_RUN, LONGEST_RUN) * _position(self.rows, MANY_ROWS, FEW_ROWS)
        settings = _doubt(self.capacity * risk)
        least = min(self.least_warmup, recipe.epochs // 2)
        if round(settings["warmup"] * recipe.epochs) < least:
            settings["warmup"] = round(least / recipe.epochs, 3)
        return settings | {"mixup": float(recipe.epochs >= LONG_RUN and recipe.augment != "none")}

    @property
    def least_warmup(self) -> int:
        """In epochs. A network that has hardly learned takes its own mistakes for wrong labels, and keeps them."""
        return round(_between(2, 3, self.capacity))


class FirstImageRecipe(ImageRecipe):
    """The first release's rules, under which its checkpoints go on."""

    @property
    def width(self) -> int:
        return WIDEST if self.shape[0] > 1 else NARROWEST

    @property
    def is_ample(self) -> bool:
        return False

    def blanks_patches(self, visits: int) -> bool:
        return self.width == WIDEST and self.effort.widest_epochs_factor > 1

    def auto_settings(self, recipe: Recipe) -> dict[str, float]:
        return _doubt(self.width == WIDEST and recipe.epochs >= LONGEST_RUN and self.rows < FEW_ROWS)


def _doubt(risk: float) -> dict[str, float]:
    return {"warmup": round(_between(0.15, 0.04, risk), 3), "sharpness": round(_between(1.8, 2.5, risk), 2)}


def _position(value: float, start: float, end: float) -> float:
    """From 0 at `start` to 1 at `end`, on a log scale."""
    return min(max(math.log(value / start) / math.log(end / start), 0.0), 1.0)


def _between(start: float, end: float, position: float) -> float:
    return start ** (1 - position) * end**position
