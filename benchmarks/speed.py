"""Times, each beside its baseline in the same run. Run it on a quiet machine."""

import argparse
import os
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import peers
import stock
import torch
from cleanlab.classification import CleanLearning
from common import Record, arguments, trial
from PIL import Image
from sklearn.linear_model import LogisticRegression

from steadfit import Classifier
from steadfit.data.examples import Column, Columns
from steadfit.data.labels import match_labels
from steadfit.data.pixels import PixelFormat
from steadfit.features.encoding import Encoding, Precision, fastest_precision
from steadfit.hardware import choose_device
from steadfit.models.catalogue import build, design
from steadfit.models.pretrained import Backbone
from steadfit.optim import CDR
from steadfit.pipeline.fit import fit
from steadfit.pipeline.job import prepare
from steadfit.pipeline.options import Options
from steadfit.pipeline.plan import IMAGE_ENCODER, TEXT_ENCODER
from steadfit.ranks import Ranks
from steadfit.research.datasets import locate
from steadfit.training.engine import Runtime

RATE = 0.4


def median_seconds(works: dict[str, Callable[[], Any]], repeats: int, device: torch.device) -> dict[str, float]:
    """They take turns, so that a slow spell of the machine hits all alike. One thread is timed by its CPU time."""
    clock = time.process_time if device.type == "cpu" and torch.get_num_threads() == 1 else time.perf_counter
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(repeats):
        for name, work in works.items():
            started = clock()
            work()
            torch.zeros(1, device=device).item()  # waits for a GPU
            times[name].append(clock() - started)
    return {name: statistics.median(each) for name, each in times.items()}


def cdr_step(flags: argparse.Namespace, model: str) -> dict[str, Any]:
    torch.manual_seed(0)
    device = choose_device(flags.device)
    network = build(design(model, (3, 32, 32), 10)).placed_on(device)
    network(torch.randn(8, 3, 32, 32, device=device)).logsumexp(1).mean().backward()
    weights = [parameter for parameter in network.parameters() if parameter.ndim > 1]

    # After one step without decay, the momentum is the masked gradient.
    expected = [
        mask & (weight.grad != 0) for mask, weight in zip(stock.sorted_masks(weights, RATE), weights, strict=True)
    ]
    first = CDR(weights, lr=0, noise_rate=RATE, momentum=0.9)
    first.step()
    masks = [first.state[weight]["momentum_buffer"] != 0 for weight in weights]

    shared = {"lr": 1e-6, "momentum": 0.9, "weight_decay": 1e-3}
    cdr = CDR(network.parameters(), noise_rate=RATE, **shared)
    sgd = torch.optim.SGD(network.parameters(), fused=True, **shared)

    def sorting_step() -> None:
        for weight, mask in zip(weights, stock.sorted_masks(weights, RATE), strict=True):
            weight.grad.mul(mask).mul_(1 - RATE)
        sgd.step()

    seconds = median_seconds({"cdr": cdr.step, "sgd": sgd.step}, 31, device)
    seconds |= median_seconds({"sorting": sorting_step}, 3, device)
    return seconds | {
        "same_mask": all(map(torch.equal, masks, expected)),
        "times_sgd": seconds["cdr"] / seconds["sgd"],
        "faster_than_sorting": seconds["sorting"] / seconds["cdr"],
    }


def gss_epoch(flags: argparse.Namespace) -> dict[str, Any]:
    epochs: dict[str, list[float]] = {"ce": [], "gss-sb": []}
    for method in [*epochs, *reversed(epochs)]:
        job = trial(flags, "fashion10k-sym40", Options(method=method, model="convnet", epochs=4)).job
        epochs[method] += fit(job).history["seconds"].tolist()[1:]  # the first is GSS's warm-up
    seconds = {method: statistics.median(each) for method, each in epochs.items()}
    return seconds | {"ratio": seconds["gss-sb"] / seconds["ce"]}


def lenet_epoch(flags: argparse.Namespace) -> dict[str, Any]:
    job = trial(flags, "mnist", Options(method="cdr", model="lenet", noise_rate=RATE, epochs=3)).job
    ours = statistics.median(fit(job).history["seconds"])
    script = stock.lenet_script(job.examples.inputs[0].values[..., 0], job.labels, RATE, job.runtime.ranks.device)
    seconds = median_seconds({"script": script}, 1, job.runtime.ranks.device)
    return seconds | {"ours": ours, "faster": seconds["script"] / ours}


def convnet_step(flags: argparse.Namespace) -> dict[str, Any]:
    """The forward and backward pass of one batch."""
    device = choose_device(flags.device)
    images = torch.randn(256, 3, 32, 32).to(device, memory_format=torch.channels_last)
    ours = build(design("convnet", (3, 32, 32), 10, width=64))
    ours.calibrate(images.cpu())
    layers = stock.with_torch_layers(ours.placed_on(device))
    networks = {"ours": ours, "torch": layers, "compiled": torch.compile(layers)}
    works = {name: lambda network=network: network(images).sum().backward() for name, network in networks.items()}
    first = median_seconds(works, 1, device)
    seconds = median_seconds(works, 7, device)
    return seconds | {"compiling": first["compiled"], "faster": seconds["torch"] / seconds["ours"]}


def encoding(flags: argparse.Namespace, takes_images: bool) -> dict[str, Any]:
    device, backbone = choose_device(flags.device), Backbone.resolve(IMAGE_ENCODER if takes_images else TEXT_ENCODER)
    with tempfile.TemporaryDirectory() as folder:
        if takes_images:
            inputs = [f"{folder}/{row}.jpg" for row in range(24)]
            for path, pixels in zip(inputs, np.load(flags.data / "cifar10" / "test.npz")["x"], strict=False):
                Image.fromarray(pixels).resize((500, 375)).save(path)
            column = Column("x", "image", np.array(inputs, object))
            pixel_format = PixelFormat(backbone.size, backbone.size, 3, list(backbone.mean), list(backbone.std))
        else:
            texts = pd.read_csv(flags.data / "ag-news" / "test.csv")["text"].to_numpy(object)[:256]
            inputs, column, pixel_format = [backbone.prefix + text for text in texts], Column("x", "text", texts), None
        features, fastest = {}, fastest_precision(device)

        def encode(precision: Precision) -> None:
            encoding = Encoding(backbone, column, pixel_format, device, precision)
            features[precision] = np.concatenate([each for _, each in encoding.encoded(np.arange(len(inputs)))])

        works = {
            "ours": lambda: encode(fastest),
            "float32": lambda: encode("float32"),
            "stock": stock.encoder_pipeline(backbone.name, inputs, takes_images, device),
        }
        Encoding(backbone, column, pixel_format, device, fastest).prepare()
        seconds = median_seconds(works, 3, device)
    errors = np.linalg.norm(features[fastest] - features["float32"], axis=1)
    rates = {f"{name}_per_second": len(inputs) / each for name, each in seconds.items()}
    return rates | {
        "precision": fastest,
        "faster": seconds["stock"] / seconds["ours"],
        "largest_error": float((errors / np.linalg.norm(features["float32"], axis=1)).max()),
    }


def precision_cost(flags: argparse.Namespace, name: str, most_rows: int) -> dict[str, Any]:
    """Default fits on features in float32 and in the fastest precision. Both are tested as `predict` does it."""
    data, runtime = locate(flags.data, name, ("test",), Columns()).read(), Runtime(Ranks.alone(flags.device), 0)
    train, test = (
        each.taken(np.sort(np.random.default_rng(0).permutation(len(each))[:most_rows]))
        for each in (data.train, data.tests["test"])
    )
    with patch("steadfit.features.blocks.fastest_precision", return_value="float32"):
        fits = {"float32": fit(prepare(train, Options(), runtime))}
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, STEADFIT_CACHE=empty):
        fits["ours"] = fit(prepare(train, Options(), runtime))

    figures, predicted = {"rows": len(train), "test_rows": len(test)}, []
    for arm, fitted in fits.items():
        chances = fitted.predictor.probabilities(test, runtime.ranks)
        labels = match_labels(test.labels, fitted.predictor.classes)[0]
        predicted.append(chances.argmax(1))
        figures[f"{arm}_accuracy"] = float(np.mean(predicted[-1] == labels))
        figures[f"{arm}_log_loss"] = float(-np.log(chances[np.arange(len(test)), labels]).mean())
    flagged = [fitted.audit.table["flagged"] for fitted in fits.values()]
    return figures | {
        "precision": fastest_precision(runtime.ranks.device),
        "other_predictions": int(np.not_equal(*predicted).sum()),
        "other_flags": int(np.not_equal(*flagged).sum()),
    }


def features(flags: argparse.Namespace) -> dict[str, Any]:
    job = trial(flags, "cifar10n-worst-features", Options()).job
    x, y = job.examples.inputs[0].values, job.labels
    works = {
        "quick": lambda: Classifier(effort="quick", device=flags.device).fit(x, y),
        "standard": lambda: Classifier(device=flags.device).fit(x, y),
    }
    seconds = median_seconds(works, 1, job.runtime.ranks.device)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    scaled = peers.matrix(job.inputs)
    models = {"cleanlab": LogisticRegression(), "cleanlab_tuned": peers.tuned("linear", scaled, y, 0)}
    works = {name: lambda model=model: CleanLearning(model).fit(scaled, np.array(y)) for name, model in models.items()}
    return seconds | median_seconds(works, 1, job.runtime.ranks.device) | {"peak_gib": peak}


PARTS = {
    "features": features,  # first, since peak memory is the process's
    "cdr-resnet18": lambda flags: cdr_step(flags, "resnet18"),
    "cdr-resnet50": lambda flags: cdr_step(flags, "resnet50"),
    "gss-epoch": gss_epoch,
    "lenet-epoch": lenet_epoch,
    "convnet-step": convnet_step,
    "encode-texts": lambda flags: encoding(flags, takes_images=False),
    "encode-images": lambda flags: encoding(flags, takes_images=True),
    "precision-banking-rules": lambda flags: precision_cost(flags, "banking-rules", 1200),
    "precision-trec-rules": lambda flags: precision_cost(flags, "trec-rules", 2000),
    "precision-sentiment": lambda flags: precision_cost(flags, "sentiment", 2000),
    "precision-cifar10": lambda flags: precision_cost(flags, "cifar10", 160),
}

if __name__ == "__main__":
    flags = arguments(__doc__, list(PARTS), data=True)
    record = Record(flags.out, "speed")
    for part in flags.only:
        record.measure(PARTS[part], flags, part=part, threads=torch.get_num_threads())
