"""The paths for CUDA and MPS, on a pretend device."""

import io
import pickle
import threading

import numpy as np
import pytest
import torch
from commands import steadfit
from pretend_device import is_on_device, pretending
from torch import nn

from steadfit import Classifier
from steadfit.data.batches import Inputs, Pixels
from steadfit.data.stores import Computed, Spooled
from steadfit.errors import DataWarning, InputError
from steadfit.hardware import choose_device, computing_on
from steadfit.methods.registry import METHODS
from steadfit.models.catalogue import build, design
from steadfit.models.own import OwnModule
from steadfit.ranks import Ranks, joined
from steadfit.training.checkpoints import Checkpoints, Stopped
from steadfit.training.context import Task
from steadfit.training.engine import Runtime, train
from steadfit.training.optimizers import new_optimizer
from steadfit.training.recipe import Recipe
from steadfit.training.scoring import scan

NAMES = [name for name, method in METHODS.items() if method.__module__.startswith("steadfit.")]
ROWS = np.arange(48)
TRUTH = ROWS % 3
LABELS = (TRUTH + (ROWS % 8 == 0)) % 3
FEATURES = np.random.default_rng(0).normal(3 * np.eye(3)[TRUTH], 0.3).astype(np.float32)
IMAGES = (np.random.default_rng(0).integers(0, 99, (48, 8, 8, 3)) + 150 * np.eye(3)[TRUTH, None, None]).astype(np.uint8)
both_devices = pytest.mark.parametrize("kind", ["cuda", "mps"])


def trained_weights(name, device, store=IMAGES, checkpoints=None, **observers):
    method = METHODS[name](**{"trials": 2, "round_size": 1} if name == "s2e" else {})
    task = Task(Pixels(store, [100.0] * 3, [60.0] * 3), LABELS, 3, ROWS[:40], ROWS[40:], 0.2)
    recipe = Recipe(epochs=4, batch_size=20, augment="shift-flip", precision="float32")
    runtime = Runtime(Ranks.alone(device), checkpoints=checkpoints)
    trained = train(task, method, recipe, lambda: build(design("mlp", (3, 8, 8), 3, 8)), runtime, **observers)
    return nn.utils.parameters_to_vector(trained.networks[0].parameters()).cpu()


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda there: there + torch.ones(2), "on the CPU"),
        (lambda there: nn.Linear(2, 2)(there), "on the CPU"),
        (lambda there: torch.ones(2)[there.long()], "on the CPU"),
        (lambda there: there[:1].numpy(), "array"),
        (lambda there: there.double(), "float64"),
    ],
)
def test_the_pretence_refuses_what_a_device_would(misuse, complaint):
    with pretending("mps"), pytest.raises((TypeError, RuntimeError), match=complaint):
        misuse(torch.ones(2, device="mps"))


@both_devices
@pytest.mark.parametrize("name", NAMES)
def test_every_method_trains_as_on_the_cpu_and_never_waits_within_an_epoch(name, kind):
    def count_waits(run, batch):
        if run.step:
            assert device.waits == []
        device.waits.clear()

    # MPS reads its rows from the host, and has no float64 for dmi.
    observers = {"step_observer": count_waits} if kind == "cuda" else {}
    with pretending(kind) as device:
        weights = trained_weights(name, kind, **observers)
    torch.testing.assert_close(weights, trained_weights(name, "cpu"), atol=1e-3, rtol=0)


@both_devices
def test_a_checkpoint_resumes_on_the_device(kind, tmp_path):
    def stop(run):
        if len(run.history) == 2:
            raise Stopped(0)
        return {}

    with pretending(kind):
        with pytest.raises(Stopped):
            trained_weights("gss-ssl", kind, checkpoints=Checkpoints(tmp_path, {}), observer=stop)
        resumed = trained_weights("gss-ssl", kind, checkpoints=Checkpoints(tmp_path, {}))
        assert torch.equal(resumed, trained_weights("gss-ssl", kind))


@both_devices
@pytest.mark.parametrize("x", [FEATURES, IMAGES], ids=["features", "images"])
def test_a_default_fit_predicts_and_leaves_the_device_out_of_its_pickle(kind, x):
    with pretending(kind):
        model = Classifier(pretrained=False, settings={"width": 16}, epochs=8, device=kind).fit(x, LABELS)
        assert model.score(x, TRUTH) > 0.8
        assert_pickles_for_a_cpu(model)
        assert model.score(x, TRUTH) > 0.8


def test_the_users_module_is_pickled_for_a_cpu_too():
    with pretending("cuda"):
        model = Classifier("ce", nn.Linear(3, 3), epochs=1, device="cuda").fit(FEATURES, LABELS)
        model.predict(FEATURES)
        assert_pickles_for_a_cpu(model)


def assert_pickles_for_a_cpu(model):
    class Watching(pickle.Pickler):
        def persistent_id(self, value):
            if isinstance(value, torch.Tensor):
                places.add(is_on_device(value))
                return "tensor"

    places = set()
    Watching(io.BytesIO()).dump(model)
    assert places == {False}


@pytest.fixture(params=["no kernel image is available", "out of memory"])
def broken_gpu(request, monkeypatch):
    def zeros(*size, device=None, **keywords):
        if device is not None and torch.device(device).type == "cuda":
            raise RuntimeError(f"CUDA error: {request.param}\nCUDA kernel errors might be reported later.")
        return original(*size, device=device, **keywords)

    original = torch.zeros
    monkeypatch.setattr(torch, "zeros", zeros)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    return request.param


def test_a_gpu_that_fails_gives_way_to_the_cpu_unless_it_is_named(broken_gpu):
    with pytest.warns(DataWarning, match=f"The CPU is used.*{broken_gpu}"):
        assert Classifier(effort="quick").fit(FEATURES, LABELS).score(FEATURES, TRUTH) > 0.8
    with pytest.raises(InputError, match=f"{broken_gpu}.*give --device cpu"):
        choose_device("cuda")


def test_a_nearly_full_gpu_is_taken_only_by_name(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pretending("cuda"):
        assert choose_device(None).type == "cuda"
    with pretending("cuda", free_memory=2**26), pytest.warns(DataWarning, match="only 64 MiB"):
        assert (choose_device("auto").type, choose_device("cuda").type) == ("cpu", "cuda")


def test_a_gpu_that_runs_full_gets_a_message():
    def run_full(run, batch):
        raise torch.OutOfMemoryError

    with pretending("cuda"), pytest.raises(InputError, match=r"ran out of memory.*batch_size"):
        trained_weights("ce", "cuda", step_observer=run_full)


def test_all_ranks_take_the_cpu_if_one_must(monkeypatch):
    store, backends = torch.distributed.HashStore(), []
    store.set("attempt-0/device-1", "cpu")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.distributed, "rendezvous", lambda _: iter([(store, 0, 2)]))
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda backend, **_: backends.append(backend))
    monkeypatch.setattr(torch.distributed, "destroy_process_group", lambda: None)
    with pretending("cuda"), pytest.warns(DataWarning, match="The CPU is used"), joined("cuda") as ranks:
        assert (ranks.device.type, backends) == ("cpu", ["gloo"])


def cuda_settings():
    cudnn = torch.backends.cudnn
    return cudnn.benchmark, cudnn.allow_tf32, cudnn.deterministic, torch.are_deterministic_algorithms_enabled()


def test_cuda_is_exact_and_repeatable_while_steadfit_works_and_only_then(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    module, seen = nn.Linear(3, 3), set()
    module.register_forward_hook(lambda _, inputs, __: seen.add(cuda_settings()) if inputs[0].is_cuda else None)
    with pretending("cuda"):
        Classifier("ce", module, epochs=1, device="cuda").fit(FEATURES, LABELS).predict(FEATURES)
    assert seen == {(False, False, True, True)} and cuda_settings() == (True, True, False, False)


def test_work_that_overlaps_leaves_the_callers_settings():
    before, (first, second) = cuda_settings(), (computing_on(torch.device("cuda")) for _ in range(2))
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert cuda_settings() == before


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", ["convnet", "resnet18", "own"])
def test_batch_norm_never_sees_channels_last_on_mps(name, channels):
    own = nn.Sequential(nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.LazyLinear(3))
    network = OwnModule(own, 3) if name == "own" else build(design(name, (channels, 16, 16), 3, 8))
    images, are_contiguous = torch.rand(4, 16, 16, channels).permute(0, 3, 1, 2), set()
    network.placed_on(torch.device("cpu"))(images)
    for norm in filter(lambda module: isinstance(module, nn.BatchNorm2d), network.modules()):
        norm.register_forward_pre_hook(lambda _, inputs: are_contiguous.add(inputs[0].is_contiguous()))
    with pretending("mps"):
        network.placed_on(torch.device("mps"))(images.to("mps"))
    assert are_contiguous == {True}


def test_diagnose_needs_no_float64(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("steadfit.research.diagnose.METHODS", ("ce", "cdr", "gss-sb"))
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, path: None)
    np.savez("data.npz", x=FEATURES, y=LABELS)
    np.savetxt("truth.csv", np.c_[ROWS, TRUTH], "%d", ",", header="row,label", comments="")
    with pretending("mps"):
        flags = "--truth truth.csv --out plots --epochs 2 --noise-rate 0.1 --device mps"
        assert "12.5% of 48 labels are wrong" in steadfit("diagnose", "data.npz", *flags.split()).out


@pytest.mark.parametrize("name", ["sgd", "adamw", "muon"])
def test_a_cdr_step_never_makes_the_host_wait(name):
    with pretending("cuda") as device:
        network = build(design("lenet", (1, 28, 28), 10)).to("cuda")
        network(torch.randn(4, 1, 28, 28, device="cuda")).square().sum().backward()
        optimizer = new_optimizer(Recipe(optimizer=name, weight_decay=0), list(network.parameters()), 0.4, True)
        device.waits.clear()
        optimizer.step()
        assert device.waits == []
        states = [optimizer.state[weight] for weight in network.parameters() if weight.ndim > 1]
        moved = sum(int(state["exp_avg" if name == "adamw" else "momentum_buffer"].count_nonzero()) for state in states)
    assert 0 < moved <= 36_882  # 60% of the weights


def test_a_gpu_scores_large_images_many_at_a_time():
    def chunks(device):
        store = Computed((100, 224, 224, 3), lambda rows: np.zeros((len(rows), 224, 224, 3), np.uint8))
        ranks = Ranks.alone(device)
        inputs, rows = Pixels(store, [0.0] * 3, [1.0] * 3).to(ranks.device), torch.arange(100, device=ranks.device)
        return scan(inputs, rows, lambda x, at: at.new_full((1,), len(x)), ranks).tolist()

    with pretending("cuda"):
        assert chunks("cuda") == [66, 34] and max(chunks("cpu")) == 8


@pytest.mark.parametrize("store", [IMAGES, Spooled(IMAGES.shape, IMAGES.__getitem__)], ids=["array", "spooled"])
def test_images_that_do_not_fit_on_the_gpu_go_through_pinned_memory(store):
    def count_waits(run, batch):
        waits.extend(device.waits if run.step else ())
        device.waits.clear()

    waits = []
    with pretending("cuda", free_memory=1000) as device:
        weights = trained_weights("dividemix", "cuda", store, step_observer=count_waits)
    assert waits == [] and device.pinned > 8
    torch.testing.assert_close(weights, trained_weights("dividemix", "cpu"), atol=1e-3, rtol=0)


def test_images_are_decoded_ahead_and_a_failure_comes_with_its_batch():
    def decode(rows):
        if rows[0] == 4:
            reached.set()
            raise InputError("unreadable")
        return IMAGES[rows]

    reached = threading.Event()
    taken = Inputs(Computed(IMAGES.shape, decode)).take_each(torch.arange(48).split(2))
    assert np.array_equal(next(taken), IMAGES[:2]) and reached.wait(30)
    assert np.array_equal(next(taken), IMAGES[2:4])
    with pytest.raises(InputError, match="unreadable"):
        next(taken)


@pytest.mark.parametrize(("device", "remedy"), [("cuda:1", "CUDA_VISIBLE_DEVICES"), ("cuda", "--nproc-per-node 2")])
def test_ranks_never_share_a_gpu(device, remedy, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_RANK", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(InputError, match=remedy), joined(device):
        pass
