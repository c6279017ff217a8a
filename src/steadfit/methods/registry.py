"""Methods by name."""

from collections.abc import Callable
from typing import TypeVar

from steadfit.errors import InputError
from steadfit.training.method import Method

M = TypeVar("M", bound=type[Method])

METHODS: dict[str, type[Method]] = {}


def register(name: str) -> Callable[[M], M]:
    """Returns a class decorator that makes a `Method` available as `Classifier(method=name)`."""

    def add(method: M) -> M:
        taken = METHODS.get(name)
        # Running a notebook cell again redefines the same class, which is no clash.
        if name == "auto" or (
            taken and (taken.__module__, taken.__qualname__) != (method.__module__, method.__qualname__)
        ):
            raise ValueError(f"There is already a method called {name!r}; choose another name.")
        method.name = name
        METHODS[name] = method
        return method

    return add


def method_named(name: str) -> type[Method]:
    if name not in METHODS:
        raise InputError(f"There is no method called {name!r}; choose from auto, {', '.join(sorted(METHODS))}.")
    return METHODS[name]
