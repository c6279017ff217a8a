"""CPU tensors that claim to be on a GPU, so that the code for one runs on any machine.

It catches what a real device refuses: tensors of two devices in one operation, `.numpy()`, and float64 on MPS. It also
lists each operation for which the host would wait. It cannot see missing kernels, autocast or NCCL.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Their result, or its shape, is needed on the host.
WAITING = {
    *("item", "tolist", "equal", "__bool__", "__int__", "__float__", "__index__", "__format__", "__contains__"),
    *("nonzero", "unique", "bincount", "masked_select"),
}
INDEXING = {"__getitem__", "__setitem__"}
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}


def tensors_in(values) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def is_on_device(tensor):
    """The mark is on the storage, which views and parameters share."""
    return not tensor.is_sparse and hasattr(tensor.untyped_storage(), "is_on_device")


def placed(result):
    for tensor in tensors_in([result]):
        tensor.untyped_storage().is_on_device = True
    return result


class PretendDevice(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device, self.waits, self.pinned = torch.device(kind, 0), [], 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__, dict(keywords or {})
        if name == "__get__":
            return self.attribute(function, arguments[0])
        if name in ("to", "cpu"):
            return self.moved(*arguments, **keywords | ({"device": "cpu"} if name == "cpu" else {}))
        tensors = list(tensors_in([*arguments, *keywords.values()]))
        on_device = any(map(is_on_device, tensors))
        if on_device:
            self.check(name, tensors, arguments, keywords)
        if name in ("copy_", "__set__", "backward", "_has_compatible_shallow_copy_type"):
            return function(*arguments, **keywords)
        if name == "register_hook" and on_device:
            return function(arguments[0], lambda gradient: self.hooked(arguments[1], gradient))
        if keywords.get("device") is not None and function is not torch._C._nn._parse_to:
            was_on_device, on_device = on_device, torch.device(keywords["device"]).type != "cpu"
            keywords["device"] = "cpu"
            if name in ("tensor", "as_tensor"):  # these may share their argument's memory
                self.waits += [name] * (on_device != was_on_device)
                return self.result(function(*arguments, **keywords).clone(), on_device)
        return self.result(function(*arguments, **keywords), on_device)

    def result(self, result, on_device):
        if on_device and self.device.type == "mps" and any(t.dtype == torch.float64 for t in tensors_in([result])):
            raise TypeError("MPS has no float64.")
        return placed(result) if on_device else result

    def attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if not is_on_device(tensor):
            return value
        claims = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
        return claims[name] if name in claims else placed(value)

    def moved(self, tensor, *arguments, copy=False, **keywords):
        device, dtype, non_blocking, memory_format = torch._C._nn._parse_to(*arguments, **keywords)
        was_on_device = on_device = is_on_device(tensor)
        if arguments and isinstance(arguments[0], Tensor):
            on_device = is_on_device(arguments[0])
        elif device is not None:
            on_device = device.type != "cpu"
        crosses = on_device != was_on_device
        self.waits += ["to"] * (crosses and not non_blocking)
        layout = memory_format or torch.preserve_format
        return self.result(tensor.to(dtype or tensor.dtype, copy=copy or crosses, memory_format=layout), on_device)

    def check(self, name, tensors, arguments, keywords):
        if name in ("numpy", "__array__") and not keywords.get("force"):
            raise TypeError(f"A tensor on {self.device} cannot become an array.")
        if name in INDEXING:
            indices = list(tensors_in(arguments[1:2]))
            self.waits += [name] * any(index.dtype == torch.bool or not is_on_device(index) for index in indices)
            if is_on_device(arguments[0]):  # its indices may be on the host, and so may what a slice is given
                tensors = list(tensors_in(arguments[2:])) if indices else []
        if name not in MAY_MIX and any(tensor.ndim and not is_on_device(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} got tensors on {self.device} and on the CPU.")
        self.waits += [name] * (name in WAITING or name == "numpy")

    def hooked(self, hook, gradient):
        """Autograd makes its tensors, and calls its hooks, out of the mode's sight."""
        placed(gradient)
        with self:
            return hook(gradient)


@contextmanager
def pretending(kind, free_memory=2**33):
    mode = PretendDevice(kind)

    def pin_memory(tensor):
        mode.pinned += 1
        return tensor

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tensor, "pin_memory", pin_memory)
        patch.setattr(torch.cuda, "mem_get_info", lambda device: (free_memory, free_memory))
        patch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))  # too old for bfloat16
        patch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *version: True)  # older autocast asks
        patch.setattr(torch.cuda, "default_generators", [torch.Generator()])
        patch.setattr(getattr(torch, kind), "get_rng_state", lambda device: None)
        patch.setattr(getattr(torch, kind), "set_rng_state", lambda state, device: None)
        with mode:
            yield mode
