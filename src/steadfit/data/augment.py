"""Random views of a whole batch at once. Images are N×C×H×W and already standardised."""

import torch
import torch.nn.functional as F
from torch import Tensor


def shifted(images: Tensor, reach: int, mirrored: Tensor | None = None) -> Tensor:
    """Each image moved by up to `reach` pixels, and some `mirrored`, in one gather. The border is reflected."""
    count, channels, height, width = images.shape

    def positions(size: int) -> Tensor:
        moved = torch.arange(size, device=images.device) + torch.randint(
            -reach, reach + 1, (count, 1), device=images.device
        )
        return (size - 1 - (size - 1 - moved.abs()).abs()).clamp_(min=0)

    rows, columns = positions(height), positions(width)
    if mirrored is not None:
        columns = torch.where(mirrored[:, None], columns.flip(1), columns)
    source = (rows[:, :, None] * width + columns[:, None, :]).view(count, height * width, 1).expand(-1, -1, channels)
    pixels = images.permute(0, 2, 3, 1).reshape(count, height * width, channels)
    return pixels.gather(1, source).view(count, height, width, channels).permute(0, 3, 1, 2)


def lighting_of(images: Tensor) -> Tensor:
    """N×(2 + C): each image's log contrast, its brightness, and how far each channel's lies from that."""
    means = images.mean((2, 3))
    brightness, contrast = means.mean(1, keepdim=True), images.std((1, 2, 3), correction=0)[:, None]
    return torch.cat([contrast.add(1e-3).log(), brightness, means - brightness], 1)


def relit(images: Tensor, reach: Tensor) -> Tensor:
    """Each measure of `lighting_of` changed by up to its `reach`."""
    change = (torch.rand(len(images), len(reach), 1, 1, device=images.device) * 2 - 1) * reach[:, None, None]
    means = images.mean((2, 3), keepdim=True)
    return (images - means) * change[:, :1].exp() + (means + change[:, 1:2] + change[:, 2:])


def distorted(images: Tensor) -> Tensor:
    """A strong view: each image turned and zoomed a little, its contrast and brightness changed, a patch blanked."""
    count = len(images)
    turn, zoom, contrast, brightness = torch.rand(4, count, device=images.device) * 2 - 1
    cos, sin, zero = (turn / 4).cos() * (1 + zoom / 6), (turn / 4).sin() * (1 + zoom / 6), torch.zeros_like(turn)
    grid = F.affine_grid(torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(count, 2, 3), list(images.shape), False)
    images = F.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    return cut_out(images * (1 + 0.4 * contrast.view(-1, 1, 1, 1)) + 0.3 * brightness.view(-1, 1, 1, 1))


def cut_out(images: Tensor) -> Tensor:
    """Each image with a patch blanked, about a third as wide and as high (DeVries and Taylor, 2017)."""
    count, _, height, width = images.shape
    across, down = torch.rand(2, count, device=images.device) * 2 - 1
    patch_rows = (torch.linspace(-1, 1, height, device=images.device) - down[:, None]).abs() < 0.35
    patch_columns = (torch.linspace(-1, 1, width, device=images.device) - across[:, None]).abs() < 0.35
    patch = patch_rows[:, None, :, None] & patch_columns[:, None, None, :]
    return images.masked_fill(patch, 0).contiguous(memory_format=torch.channels_last)


def thinned(features: Tensor) -> Tensor:
    """A strong view of feature rows: a fifth of the entries are dropped."""
    return features * (torch.rand_like(features) >= 0.2) / 0.8
