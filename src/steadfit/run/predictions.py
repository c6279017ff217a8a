"""The table that `predict` writes."""

import pandas as pd

from steadfit.data.cells import cell_text
from steadfit.data.examples import Examples
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks


def prediction_table(predictor: Predictor, examples: Examples, ranks: Ranks, per_class: bool) -> pd.DataFrame:
    probabilities = predictor.probabilities(examples, ranks) if per_class else None
    if probabilities is None:
        best, confidence = predictor.best_classes(examples, ranks)
    else:
        best, confidence = probabilities.argmax(1), probabilities.max(1)
    table = pd.DataFrame(
        {"row": examples.rows, "id": examples.ids, "predicted": predictor.classes[best], "confidence": confidence}
    ).round({"confidence": 6})
    if probabilities is None:
        return table
    names = [cell_text(name) for name in predictor.classes.tolist()]
    if set(names) & set(table.columns):
        names = [f"p_{name}" for name in names]
    return pd.concat([table, pd.DataFrame(probabilities.round(8), columns=names)], axis=1)
