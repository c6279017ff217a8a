"""The labelling tools' own files. Each tool has a module that describes its layout as a `Tool`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from json import JSONDecodeError
from pathlib import Path
from typing import Any

import pandas as pd

from steadfit.data.checks import ORDINARY
from steadfit.errors import InputError
from steadfit.io.tools import label_studio, label_studio_flat, mturk, prodigy, spacy, toloka
from steadfit.io.tools.addresses import with_local_files
from steadfit.io.tools.layout import Tool

TOOLS = (*label_studio.TOOLS, *label_studio_flat.TOOLS, *toloka.TOOLS, *mturk.TOOLS, *spacy.TOOLS, *prodigy.TOOLS)


def tools_of(header: Sequence[Any]) -> list[Tool]:
    """Return the tools that write such a header. Our own lists of rows may repeat a tool's columns."""
    return [] if {"given", "suggested"} <= set(header) else [tool for tool in TOOLS if tool.has_marked(header)]


def may_be_omitted(header: Sequence[Any]) -> int:
    """Return the number of cells that the tool may leave off the end of a row."""
    patterns = [tool.may_omit for tool in tools_of(header) if tool.may_omit]
    is_optional = [any(re.fullmatch(pattern, str(name)) for pattern in patterns) for name in reversed(header)]
    return [*is_optional, False].index(False)


def as_lines(frame: pd.DataFrame, path: Path, encoding: str | None, knows_tools: bool) -> pd.DataFrame | None:
    """Return a tool's table with a line for each answer, which carries its `Layout`. None for any other table.

    Without `knows_tools`, as in `Schema`, only Label Studio's JSON export is understood.
    """
    for tool in tools_of(frame.columns.tolist()):
        try:
            found = tool.lines(frame) if len(frame) and (knows_tools or tool is label_studio.JSON) else None
        except (AttributeError, LookupError, TypeError, JSONDecodeError, RecursionError) as error:
            raise InputError(f"{path} is from {tool.name}, but an annotation is damaged; export it again.") from error
        if found:
            lines, layout = with_local_files(*found, path, encoding, reads_texts=knows_tools)
            lines.attrs["layout"] = replace(
                layout, tool=tool.name, ranks=layout.ranks or bytes([ORDINARY]) * len(lines)
            )
            return lines
    return None
