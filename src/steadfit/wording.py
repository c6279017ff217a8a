"""Small phrases for messages about data."""

from collections.abc import Iterable


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def with_interval(share: float, low: float, high: float) -> str:
    return f"{share:.1%} (95% interval {low:.1%} to {high:.1%})"


def listed(items: Iterable[object], most: int = 5) -> str:
    """The first few items in quotes, and how many more there are."""
    texts = [str(item) for item in items]
    shown = ", ".join(repr(text if len(text) <= 80 else text[:79] + "…") for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def chance(probability: float) -> str:
    """Never says "100%", since no model is that sure."""
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def amount(value: float) -> str:
    """Returns a number to three digits, or to all those before its point."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"
