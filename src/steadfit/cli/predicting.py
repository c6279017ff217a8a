"""predict, evaluate and audit: applying a model to other data."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from steadfit.cli import flags
from steadfit.errors import InputError


def predict(
    run: flags.Run,
    data: flags.Data,
    out: Annotated[Path, Option("--out", metavar="FILE", help="A .csv, .tsv, .parquet, .jsonl or .xlsx file.")],
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class or tag.")] = False,
    encoding: flags.Encoding = None,
    device: flags.Device = None,
) -> None:
    """Predict the class, the tags or the number of new rows."""
    from steadfit.data.examples import Columns
    from steadfit.files import check_writable
    from steadfit.io.read import read_data
    from steadfit.io.write import check_table_path, write_table
    from steadfit.pipeline.mismatch import warn_of_mismatch
    from steadfit.ranks import Ranks
    from steadfit.review.unlearned import learn_what_is_left
    from steadfit.run.loading import load_predictor
    from steadfit.run.outputs import protect
    from steadfit.run.predictions import prediction_table
    from steadfit.wording import counted

    check_table_path(out)
    protect(out, run, data)
    learn_what_is_left(run)
    ranks, predictor = Ranks.alone(device), load_predictor(run)
    examples = read_data(data, Columns(encoding=encoding), schema=predictor.schema, split="test", labelled=False)
    warn_of_mismatch(examples, predictor.representation)
    check_writable(out.parent)
    write_table(prediction_table(predictor, examples, ranks, probabilities), out)
    print(f"Wrote {counted(len(examples), 'prediction')} to {out}.")


def evaluate(
    run: flags.Run,
    data: flags.Data,
    as_json: flags.Json = False,
    label: flags.Label = None,
    unlabelled: flags.Unlabelled = None,
    empty: flags.Empty = None,
    encoding: flags.Encoding = None,
    device: flags.Device = None,
) -> None:
    """Measure the model against DATA's labels."""
    from steadfit.data.examples import Columns
    from steadfit.io.read import read_data
    from steadfit.pipeline.evaluation import leak_line
    from steadfit.pipeline.held_out import find_leaks
    from steadfit.pipeline.mismatch import warn_of_mismatch
    from steadfit.pipeline.outputs import OUTPUTS
    from steadfit.ranks import Ranks
    from steadfit.review.unlearned import learn_what_is_left
    from steadfit.run.loading import load_predictor
    from steadfit.run.training_rows import NOT_AT_HAND, training_rows

    learn_what_is_left(run)
    ranks, predictor = Ranks.alone(device), load_predictor(run)
    columns = Columns(label=label, encoding=encoding, unlabelled=tuple(unlabelled or ()), empty=empty)
    examples = read_data(data, columns, schema=predictor.schema, split="test")
    warn_of_mismatch(examples, predictor.representation)
    training = training_rows(run)
    leaks = None if training is None else find_leaks(examples, training, predictor, ranks)
    outputs = OUTPUTS[predictor.schema.target]
    figures = outputs.evaluate(predictor, examples, ranks, leaks)
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    (first, *others), facts = outputs.lines(figures, predictor), outputs.facts(figures)
    on_leaks = leak_line(facts.leaked, facts.accuracy_without_leaks, facts.measure) if facts.leaked else NOT_AT_HAND
    print(first, *[on_leaks] * (facts.leaked != 0), *others, sep="\n")


def audit(
    data: flags.Data,
    out: Annotated[Path, Option("--out", metavar="DIR", help="The folder for labels.csv and report.html.")],
    run: Annotated[Path | None, Option("--run", metavar="RUN", help="Judge with this run's model.")] = None,
    probabilities: Annotated[
        Path | None, Option(metavar="FILE", help="Or with any model's: a table or .npy, a column for each class.")
    ] = None,
    label: flags.Label = None,
    text: flags.Text = None,
    image: flags.Image = None,
    id_: flags.Id = None,
    group: flags.Group = None,
    ignore: flags.Ignore = None,
    unlabelled: flags.Unlabelled = None,
    encoding: flags.Encoding = None,
    probabilities_encoding: Annotated[
        str | None, Option(metavar="NAME", help="Of the probabilities, if they are text that is not UTF-8.")
    ] = None,
    device: flags.Device = None,
) -> None:
    """Check the labels of data that a model was not trained on."""
    import pandas as pd

    from steadfit.data.keys import row_keys
    from steadfit.io.read import read_data
    from steadfit.pipeline.held_out import audit_by_file, audit_by_model, measured
    from steadfit.pipeline.mismatch import warn_of_mismatch
    from steadfit.pipeline.outcome import DataFacts, Facts
    from steadfit.progress import log
    from steadfit.ranks import Ranks
    from steadfit.report.excerpts import Leaks, excerpts_of
    from steadfit.report.page import render
    from steadfit.report.summary import summary_lines
    from steadfit.review.unlearned import learn_what_is_left
    from steadfit.run import storage
    from steadfit.run.folder import Findings, load_findings
    from steadfit.run.label_list import write_label_list
    from steadfit.run.loading import load_predictor
    from steadfit.run.training_rows import NOT_AT_HAND, stored_audit, training_rows

    if storage.is_run(out):
        raise InputError(f"{out} is a RUN, whose labels.csv would be replaced; choose another --out.")
    storage.protect_inputs(out, data, probabilities)
    storage.protect_others_files(out, ("labels.csv", "report.html"))
    columns = flags.columns_of(label, text, image, id_, group, ignore, encoding)
    columns = replace(columns, unlabelled=tuple(unlabelled or ()))
    test, leaks, is_unsought, found = None, None, False, None
    if run and not probabilities:
        learn_what_is_left(run)
        ranks, predictor = Ranks.alone(device), load_predictor(run)
        examples, classes = read_data(data, columns, schema=predictor.schema, split="test"), predictor.classes
        warn_of_mismatch(examples, predictor.representation)
        keys, training = row_keys(examples), training_rows(run)
        if found := stored_audit(load_findings(run), examples, keys, training):
            log.info(f"The model was trained on these labels and would favour them, so this is the audit of {run}.")
        else:
            found, is_unsought = audit_by_model(examples, predictor, ranks, training), training is None
            if training is not None:
                test = measured(predictor, examples, ranks, found)
                leaks = Leaks(examples, training, found.table["leak_of"].to_numpy(int, na_value=-1))
    elif probabilities and not run:
        examples = read_data(data, columns, split="test", needs_inputs=False)
        keys, (classes, found) = row_keys(examples), audit_by_file(examples, probabilities, probabilities_encoding)
    else:
        raise InputError("Give either --run or --probabilities, to say which model judges the labels.")

    facts = Facts(DataFacts(str(data), len(examples)), test=test)
    excerpts = excerpts_of(examples, found, keys, leaks)
    page = render(Findings(classes, examples.schema, found, pd.DataFrame(), facts), excerpts)
    with storage.claimed(out), storage.new_results(out) as folder:
        write_label_list(found.table, folder / "labels.csv")
        storage.write_report(page, folder)
    print(*summary_lines(found, facts), sep="\n")
    if is_unsought:
        print(NOT_AT_HAND)
    print(f"Open {out / 'report.html'}; the whole list is {out / 'labels.csv'}.")
