"""spaCy: texts with their `cats`, as JSON or JSON Lines."""

from typing import Any

import pandas as pd

from steadfit.data.cells import is_missing, to_texts
from steadfit.data.label_lists import parsed_container
from steadfit.io.tools import prodigy
from steadfit.io.tools.layout import LABEL, Layout, Lines, Tool, column_of, opposite, ticked

_OF_TOKENS = {"ents", "entities", "sents", "words"}


def _from_docs(frame: pd.DataFrame) -> Lines | None:
    cats = [_cats(cell) for cell in frame["cats"].tolist()]
    docs = [each for each in cats if each is not None]
    if len(docs) < len(cats) or not any(docs):
        return None
    names = {name for doc in docs for name in doc}
    if len(names) == 1:
        [name] = names
        docs = [doc and doc | {opposite(name): 1 - doc[name]} for doc in docs]
    if "answer" in frame:  # the texts have been through Prodigy
        docs = [
            {} if verdict == "ignore" else doc for doc, verdict in zip(docs, to_texts(frame["answer"]), strict=True)
        ]
    are_probabilities = any(value not in (0, 1) for doc in docs for value in doc.values())
    labels = column_of((doc or None) if are_probabilities else ticked(doc) for doc in docs)
    inputs = [name for name in frame if not prodigy.is_bookkeeping(name) and name not in {"cats", LABEL, *_OF_TOKENS}]
    annotator = None if are_probabilities else prodigy.annotator_of(frame)
    layout = Layout(inputs, [LABEL], annotator, spent=["cats", "answer", "accept"], aliases={"cats": LABEL})
    return frame.assign(**{LABEL: labels}), layout


def _cats(cell: Any) -> dict[str, float] | None:
    """Return a text's value for each class, or None if the cell is something else."""
    if is_missing(cell):
        return {}
    cats = parsed_container(cell) if isinstance(cell, str) else cell
    if isinstance(cats, list) and all(isinstance(each, dict) and each.keys() == {"label", "value"} for each in cats):
        cats = {each["label"]: each["value"] for each in cats}
    if not isinstance(cats, dict):
        return None
    cats = {name: value for name, value in cats.items() if not is_missing(value)}
    is_numeric = all(isinstance(value, int | float) for value in cats.values())
    return {name: float(value) for name, value in cats.items()} if is_numeric else None


TOOLS = (Tool("spaCy", ("text", "cats"), _from_docs),)
