"""The batch that each row came with, once a RUN has several."""

import numpy as np

from steadfit.audit.finding import Evidence, Finding


def _find(evidence: Evidence) -> dict[str, np.ndarray]:
    names = evidence.examples.sources.get(evidence.examples.batch_source)
    return {} if names is None else {"batch": names}


BATCHES = Finding({"batch": "text"}, _find)
