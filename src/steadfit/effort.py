"""What each effort means."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    # On frozen features
    landmarks: int  # of the kernel ridge regression (Nyström)
    rounds: int  # of expectation-maximisation
    stacks: bool  # whether other learners join the regression
    head_steps: int  # of a fold's network, within these bounds on its epochs
    head_epochs: tuple[int, int]
    image_size: int | None  # for the default encoder, if not its own
    # End to end
    epochs_factor: float
    colour_epochs: int | None  # of convnet on colour images, with cutout; otherwise the factor applies


EFFORTS = {
    "quick": Effort(512, 2, False, 200, (2, 10), 154, 0.4, None),  # 154 pixels are eleven of the encoder's patches
    "standard": Effort(2048, 4, True, 500, (5, 20), None, 1.0, None),
    "best": Effort(4096, 4, True, 1500, (15, 50), None, 2.5, 68),
}
