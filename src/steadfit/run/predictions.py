"""The table that `predict` writes."""

import pandas as pd

from steadfit.data.examples import Examples
from steadfit.pipeline.outputs import OUTPUTS
from steadfit.pipeline.predictor import Predictor
from steadfit.ranks import Ranks


def prediction_table(predictor: Predictor, examples: Examples, ranks: Ranks, per_class: bool) -> pd.DataFrame:
    columns = OUTPUTS[predictor.schema.target].table(predictor, examples, ranks, per_class)
    return pd.concat([pd.DataFrame({"row": examples.rows, "id": examples.ids}), columns], axis=1)
