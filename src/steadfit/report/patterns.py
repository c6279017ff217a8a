"""For each kind of target, the section of the report on the pattern of the mistakes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from steadfit.audit.summary import Audit
from steadfit.report import number_views, tag_views
from steadfit.report.confusion import confusion_of


class Pattern(NamedTuple):
    title: str
    template: str
    drawn: Callable[[Audit, np.ndarray], Any]  # from the audit and the classes, what the template shows
    mistakes_in: Callable[[Any], list[str]]  # a line of the audit
    filters: tuple[str, ...]  # of the list of wrong labels
    needs_mistakes: bool = True


PATTERNS = {
    "class": Pattern(
        "Confused classes",
        "confusion.html",
        lambda audit, _: confusion_of(audit.table, audit.confirmed),
        lambda _: [],
        ("given", "suggested"),
    ),
    "tags": Pattern("Missed and spare tags", "tags.html", tag_views.tag_lines, tag_views.mistakes_in, ("mistake",)),
    "number": Pattern(
        "Given and expected", "numbers.html", number_views.scatter_of, number_views.mistakes_in, ("mistake",), False
    ),
}
