"""Toloka: a pool's results or aggregated answers as TSV, and its assignments as JSON."""

from dataclasses import replace

import pandas as pd

from steadfit.data.label_lists import parsed_container
from steadfit.io.tools.layout import Lines, Tool, column_of, ranks_of, records_of, ticked, without_prefixes

_WORKER, _TASK, _STATUS = "ASSIGNMENT:worker_id", "ASSIGNMENT:task_id", "ASSIGNMENT:status"
_REJECTIONS = {_STATUS: "REJECTED|SKIPPED|EXPIRED|ACTIVE", "ACCEPT:verdict": "-"}


def _from_results(frame: pd.DataFrame) -> Lines:
    frame, layout = without_prefixes(frame, "INPUT:", "OUTPUT:")
    frame = frame.assign(**{name: column_of(map(_answer, frame[name].tolist())) for name in layout.questions})
    return frame, replace(layout, annotator=_WORKER, id=_TASK, ranks=ranks_of(frame, _REJECTIONS))


def _answer(cell: object) -> object:
    """A group of checkboxes is written as a record."""
    boxes = parsed_container(cell) if isinstance(cell, str) else cell
    return ticked(boxes) if isinstance(boxes, dict) and all(type(box) is bool for box in boxes.values()) else cell


def _from_assignments(frame: pd.DataFrame) -> Lines | None:
    """An assignment is a page of tasks, with a solution for each once it is submitted."""
    lines = []
    for page in records_of(frame):
        if not isinstance(page.get("tasks"), list):
            return None
        for task, solution in zip(page["tasks"], page.get("solutions") or [{}] * len(page["tasks"]), strict=False):
            lines.append(
                {f"INPUT:{name}": cell for name, cell in task["input_values"].items()}
                | {f"OUTPUT:{name}": cell for name, cell in solution.get("output_values", {}).items()}
                | {_TASK: task.get("id"), _WORKER: page.get("user_id"), _STATUS: page.get("status")}
            )
    return _from_results(pd.DataFrame(lines, dtype=object))


TOOLS = (
    Tool("Toloka", (r"INPUT:\S.*",), _from_results, may_omit="ACCEPT:.*"),
    Tool("Toloka", ("tasks", "solutions", "user_id"), _from_assignments),
)
