"""The usual ways of doing what steadfit does faster."""

import copy
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, random_split
from torchvision import transforms
from transformers import AutoImageProcessor, AutoModel, AutoTokenizer


def sorted_masks(weights: list[Tensor], noise_rate: float) -> list[Tensor]:
    """CDR's rule as its authors apply it: rank every score."""
    scores = torch.cat([(weight.detach() * weight.grad).abs().flatten() for weight in weights])
    threshold = scores.topk(int((1 - noise_rate) * len(scores))).values[-1]
    return [(weight.detach() * weight.grad).abs() >= threshold for weight in weights]


class _OneByOne(Dataset):
    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self.images, self.labels = images, labels
        self.transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.13], [0.31])])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[row])), self.labels[row]


def lenet_script(images: np.ndarray, labels: np.ndarray, noise_rate: float, device: torch.device) -> Callable[[], None]:
    """An epoch of CDR with validation, the authors' way: a DataLoader of PIL images, two forward passes, a ranking."""
    network = nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    ).to(device)
    weights = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    optimizer = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=1e-3)
    train, held_out = random_split(_OneByOne(images, labels), [0.9, 0.1])

    def agreeing(x: Tensor, y: Tensor) -> int:
        return int((network(x.to(device)).argmax(1) == y.to(device)).sum())

    def epoch() -> None:
        for x, y in DataLoader(train, 32, shuffle=True):
            agreeing(x, y)  # for the log
            optimizer.zero_grad()
            F.cross_entropy(network(x.to(device)), y.to(device)).backward()
            for weight, mask in zip(weights, sorted_masks(weights, noise_rate), strict=True):
                weight.grad.mul_(mask * (1 - noise_rate))
            optimizer.step()
        with torch.no_grad():
            sum(agreeing(x, y) for x, y in DataLoader(held_out, 32))

    return epoch


def encoder_pipeline(name: str, inputs: list[str], are_images: bool, device: torch.device) -> Callable[[], Tensor]:
    """The features of texts or image files as the model's card makes them: float32, here 32 at a time."""
    model = AutoModel.from_pretrained(name).to(device).eval()
    prepared = (AutoImageProcessor if are_images else AutoTokenizer).from_pretrained(name)

    def features(batch: list[str]) -> Tensor:
        if are_images:
            pixels = prepared([Image.open(path).convert("RGB") for path in batch], return_tensors="pt")
            return model(**pixels.to(device)).last_hidden_state[:, 0]
        tokens = prepared(batch, padding=True, truncation=True, return_tensors="pt").to(device)
        mask = tokens["attention_mask"][:, :, None]
        return (model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)

    @torch.inference_mode()
    def encode() -> Tensor:
        return torch.cat([features(inputs[start : start + 32]).cpu() for start in range(0, len(inputs), 32)])

    return encode


def with_torch_layers(network: nn.Module) -> nn.Module:
    """A copy of a convnet in which each stage runs its layers one by one, without our kernels."""
    network = copy.deepcopy(network)
    for number, part in enumerate(network.body):
        if isinstance(part, nn.Sequential):
            network.body[number] = nn.Sequential(*part)
    return network
