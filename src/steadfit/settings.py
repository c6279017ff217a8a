"""Typed settings: dataclass fields that `--set KEY=VALUE` reaches and `steadfit methods` shows."""

import dataclasses
import math
import numbers
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from steadfit.errors import InputError

T = TypeVar("T")


def setting(default: T, about: str = "", *, low: float = 0, high: float = math.inf) -> T:
    """A field with a description and, if it is a number, its legal range."""
    return dataclasses.field(default=default, metadata={"about": about, "low": low, "high": high})


def describe_settings(owner: Any) -> list[dict[str, Any]]:
    return [
        {"name": field.name, "default": field.default, "about": field.metadata.get("about", "")}
        for field in dataclasses.fields(owner)
    ]


def settings_for(owner: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """The entries of `given` that name a field of the dataclass `owner`, converted from text and checked."""
    hints, values = typing.get_type_hints(owner), {}
    for field in dataclasses.fields(owner):
        if field.name in given:
            limits = field.metadata.get("low", -math.inf), field.metadata.get("high", math.inf)
            try:
                values[field.name] = _converted(given[field.name], hints[field.name], *limits)
            except ValueError as expected:
                raise InputError(f"{field.name} must be {expected}, not {given[field.name]!r}.") from None
    return values


def _converted(value: Any, hint: Any, low: float, high: float) -> Any:
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    word = str(value).strip().lower()
    if origin in (types.UnionType, typing.Union):
        return None if word == "none" and type(None) in options else _converted(value, options[0], low, high)
    if origin is Literal:
        if word not in options:
            raise ValueError(f"one of {', '.join(options)}")
        return word
    if origin is tuple:
        parts = value if isinstance(value, list | tuple) else filter(None, word.split(","))
        return tuple(_converted(part, options[0], low, high) for part in parts)
    if hint is bool:
        if word not in ("true", "false"):
            raise ValueError("true or false")
        return word == "true"
    return _number(value, hint, low, high) if hint in (int, float) else value


def _number(value: Any, kind: type, low: float, high: float) -> Any:
    try:
        number = float(value) if isinstance(value, str | numbers.Real) else math.nan
    except ValueError:
        number = math.nan
    if math.isfinite(number) and low <= number <= high and (kind is float or number.is_integer()):
        return kind(number)
    bounds = f" from {low:g} to {high:g}" if high < math.inf else f" of at least {low:g}" if low > -math.inf else ""
    raise ValueError(("a whole number" if kind is int else "a number") + bounds)
