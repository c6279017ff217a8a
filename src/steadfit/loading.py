"""Opening a RUN in Python."""

import os
from pathlib import Path
from typing import Any

from steadfit.classifier import Classifier
from steadfit.errors import InputError
from steadfit.estimator import SHARED_WITH_OPTIONS, Estimator
from steadfit.regressor import Regressor
from steadfit.review.session import Session
from steadfit.review.unlearned import not_learned, unlearned_source
from steadfit.run import storage
from steadfit.run.folder import findings_of, load_run
from steadfit.run.source import stored_answers
from steadfit.tagger import MultiLabelClassifier

ESTIMATORS: dict[str, type[Estimator]] = {"class": Classifier, "tags": MultiLabelClassifier, "number": Regressor}


def load(path: str | os.PathLike[str], model: Any = None) -> Any:
    """Opens a run folder as a fitted `Classifier`, `MultiLabelClassifier` or `Regressor`, whichever suits its labels.

    Parameters
    ----------
    path
        A folder that `steadfit fit` or `save` wrote.
    model
        Needed only if the run was trained with a model of your own, because a run folder holds no code. Pass a PyTorch
        module that is built like the original, or the fitted `estimator_` that you kept.
    """
    run = Path(path)
    fitted, report = load_run(run, model), storage.stored(run, "report.html")
    options = fitted.facts.options
    known = {name: options.get(name) for name in SHARED_WITH_OPTIONS} | {
        "model": options["model"] if model is None else model
    }
    known |= {
        "settings": options["settings"] or None,
        "random_state": options["seed"],
        "empty": fitted.predictor.schema.empty,
    }
    estimator = ESTIMATORS[fitted.predictor.schema.target]()
    estimator.set_params(**{name: known[name] for name in known.keys() & estimator.get_params()})
    page = report.read_text(encoding="utf-8") if report.exists() else ""
    answers, source = stored_answers(run, findings_of(fitted)).kept_in(None), unlearned_source(run)
    session = Session(fitted, answers, source=source or (None, None), report=page or None)
    session.shared[run.resolve()] = answers.said()
    estimator._begin(session)
    if source:
        try:
            estimator._adopt(session.fitted())
        except InputError as error:
            raise not_learned(run, error) from error
    return estimator
