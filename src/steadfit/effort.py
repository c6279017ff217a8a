"""What each effort means."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Effort:
    # On frozen features
    landmarks: int  # of the kernel ridge regression (Nyström)
    landmarks_per_class: int  # at most, beside boosted trees, whose cost also grows with the classes
    boosting_rate: float
    boosting_rounds: int  # at most
    rounds: int  # of expectation-maximisation
    # Whether further learners follow the first ones: never, where they promise to pay, or always.
    stacks: Literal["never", "promising", "always"]
    head_steps: int  # of a fold's network, within these bounds on its epochs
    head_epochs: tuple[int, int]
    image_size: int | None  # for the default encoder, if not its own
    # End to end
    epochs_factor: float
    widest_epochs_factor: float  # of convnet at its widest

    def landmarks_for(self, classes: int, boosts: bool) -> int:
        return min(self.landmarks, self.landmarks_per_class * max(classes - 1, 1)) if boosts else self.landmarks


EFFORTS = {
    # 154 pixels are eleven of the encoder's patches.
    "quick": Effort(512, 64, 0.15, 300, 2, "never", 200, (2, 10), 154, 0.4, 0.4),
    "standard": Effort(2048, 192, 0.06, 1000, 4, "promising", 500, (5, 20), None, 1.0, 1.0),
    "best": Effort(4096, 1024, 0.03, 3000, 4, "always", 1500, (15, 50), None, 2.5, 4.0),
}
