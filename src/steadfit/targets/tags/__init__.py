"""Any number of tags a row."""

from steadfit.targets.tags.target import Tags

__all__ = ["Tags"]
