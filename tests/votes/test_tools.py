"""The labelling tools' own files, made up here after each tool's layout."""

import base64
import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import steadfit
from label_studio_sdk.converter import Converter
from PIL import Image

from steadfit.data.examples import Columns
from steadfit.errors import DataWarning, InputError
from steadfit.io.answers import read_answers
from steadfit.io.description import describe
from steadfit.io.read import read_data
from steadfit.io.rewrite import write_relabelled

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning", "ignore::DeprecationWarning")
COUNT = 24
MOODS = ["good", "bad"] * (COUNT // 2)
TOPICS = ["food", "food", "staff"] * (COUNT // 3)
TEXTS = [f"The meal at table {row} was {('lovely', 'awful')[row % 2]} that evening" for row in range(COUNT)]
OTHER = {"good": "bad", "bad": "good"}
SETUP = """<View><Text name="text" value="$text"/><Rating name="stars" toName="text"/>
<TextArea name="note" toName="text"/>
<Choices name="mood" toName="text"><Choice value="good"/><Choice value="bad"/></Choices>
<Choices name="topic" toName="text"><Choice value="food"/><Choice value="staff"/></Choices></View>"""


def votes(annotators=3):
    """Each row, annotator and vote. The third annotator is wrong on every fifth row."""
    for row, mood in enumerate(MOODS):
        for who in range(annotators):
            yield row, who, OTHER[mood] if who == 2 and row % 5 == 0 else mood


def write_rows(path, rows, delimiter=",", unwritten=()):
    with Path(path).open("w", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerows([[*rows[0], *unwritten], *(row.values() for row in rows)])
    return path


def write_lines(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def tasks(annotators=3, data=lambda row: {"text": TEXTS[row]}, more=lambda row: {}):
    found = [{"id": 50 + row, "data": data(row), "annotations": []} for row in range(COUNT)]
    for number, (row, who, mood) in enumerate(votes(annotators)):
        values = {"mood": {"choices": [mood]}} | more(row)
        result = [{"from_name": name, "to_name": "text", "value": value} for name, value in values.items()]
        time = f"2025-01-{1 + number % 28:02}T10:00:00Z"
        annotation = {"id": number, "completed_by": who, "result": result, "lead_time": number / 7}
        found[row]["annotations"].append(annotation | {"created_at": time, "updated_at": time})
    return found


def converted(found, kind="CSV"):
    """As Label Studio's own converter writes it."""
    Path("tasks.json").write_text(json.dumps(found))
    Converter(SETUP, ".").convert("tasks.json", "flat", kind, is_dir=False)
    return "flat/result.csv" if kind == "CSV" else "flat/result.json"


def storage(by_task=False):
    Path("bucket").mkdir()
    for task in tasks():
        if by_task:
            Path(f"bucket/{task['id']}.json").write_text(json.dumps(task))
        for each in [] if by_task else task["annotations"]:
            Path(f"bucket/{each['id']}").write_text(
                json.dumps(each | {"task": {"id": task["id"], "data": task["data"]}})
            )
    return "bucket"


def toloka(path="pool.tsv", without=(), **more):
    rows = [
        {"INPUT:text": TEXTS[row], "OUTPUT:mood": mood, "GOLDEN:mood": MOODS[row] * (row < 4), "HINT:text": ""}
        | {name: cell(row, who) for name, cell in more.items()}
        | {"ASSIGNMENT:task_id": f"t{row}", "ASSIGNMENT:assignment_id": f"page{row // 4}-{who}"}
        | {"ASSIGNMENT:worker_id": f"w{who}", "ASSIGNMENT:started": f"2025-01-0{1 + who}T10:00:00"}
        for row, who, mood in votes()
    ]
    rows = [{name: cell for name, cell in row.items() if name not in without} for row in rows]
    return write_rows(path, rows, "\t", ["ACCEPT:verdict", "ACCEPT:comment"])


def toloka_pages():
    pages = [
        {"id": f"p{who}", "user_id": f"w{who}", "status": "ACCEPTED"}
        | {"tasks": [{"id": f"t{row}", "input_values": {"text": text}} for row, text in enumerate(TEXTS)]}
        | {"solutions": [{"output_values": {"mood": mood}} for _, by, mood in votes() if by == who]}
        for who in range(3)
    ]
    Path("pages.json").write_text(json.dumps({"items": pages, "has_more": False}))
    return "pages.json"


def mturk(answer=lambda mood: {"Answer.mood": mood}, status=lambda row, who: "Approved", **more):
    rows = [
        {
            "HITId": f"H{row}",
            "Title": "mood",
            "Keywords": "text",
            "AssignmentId": f"A{row}-{who}",
            "WorkerId": f"W{who}",
        }
        | {"AssignmentStatus": status(row, who), "WorkTimeInSeconds": row + who, "Input.text": TEXTS[row]}
        | {name: cell(row, who) for name, cell in more.items()}
        | answer(mood)
        for row, who, mood in votes()
    ]
    return write_rows("batch.csv", rows, unwritten=["Approve", "Reject"])


def mturk_items():
    rows = [
        {"HITId": f"H{first}", "WorkerId": f"W{who}"}
        | {f"Input.text{1 + item}": (TEXTS[first + item :] or [""])[0] for item in range(5)}
        | {f"Answer.mood{1 + item}": (MOODS[first + item :] or [""])[0] for item in range(5)}
        for first in range(0, COUNT, 5)
        for who in range(3)
    ]
    return write_rows("batch.csv", rows)


def prodigy(answer, annotators=1):
    return write_lines(
        "set.jsonl",
        (
            {"text": TEXTS[row], "meta": {"score": row}, "_input_hash": -row, "_task_hash": 7 * row, "_timestamp": who}
            | ({"_annotator_id": f"set-{who}", "_session_id": f"set-{who}"} if annotators > 1 else {})
            | answer(row, mood)
            for row, who, mood in votes(annotators)
        ),
    )


def choice(row, mood):
    return {"options": [{"id": name, "text": name} for name in OTHER], "accept": [mood], "answer": "accept"}


def cats(value):
    return write_lines(
        "docs.jsonl", ({"text": text, "cats": value(mood)} for text, mood in zip(TEXTS, MOODS, strict=True))
    )


def buttons(mood):
    return {name: name == mood for name in OTHER}


FILES = {  # how to write each, and its number of annotators
    "Label Studio's CSV": (lambda: converted(tasks()), 3),
    "Label Studio's CSV of one annotator": (lambda: converted(tasks(1)), 1),
    "Label Studio's JSON-MIN": (lambda: converted(tasks(), "JSON_MIN"), 3),
    "Label Studio's CSV with notes": (
        lambda: converted(tasks(1, more=lambda row: {"note": {"text": [f"Hard, see {row}"]}} if row < 3 else {})),
        1,
    ),
    "Label Studio's CSV with imported labels": (
        lambda: converted(tasks(data=lambda row: {"text": TEXTS[row], "label": MOODS[row // 2]})),
        3,
    ),
    "a storage of annotations": (storage, 3),
    "a storage of tasks": (lambda: storage(by_task=True), 3),
    "Toloka": (toloka, 3),
    "Toloka without task ids": (lambda: toloka(without=["ASSIGNMENT:task_id"]), 3),
    "Toloka without workers": (lambda: toloka(without=["ASSIGNMENT:worker_id"]), 1),
    "Toloka with comments": (lambda: toloka(**{"OUTPUT:why": lambda row, who: f"{row} {who}"}), 3),
    "Toloka's JSON": (toloka_pages, 3),
    "MTurk": (mturk, 3),
    "MTurk with control answers": (lambda: mturk(**{"Input.check": lambda row, _: MOODS[row] * (row < 3)}), 3),
    "MTurk's classifier": (lambda: mturk(lambda mood: {"Answer.mood.label": mood}), 3),
    "MTurk's buttons": (lambda: mturk(lambda mood: {f"Answer.mood.{k}": v for k, v in buttons(mood).items()}), 3),
    "MTurk's lone buttons": (lambda: mturk(lambda mood: {f"Answer.{k}.on": v for k, v in buttons(mood).items()}), 3),
    "MTurk's form": (lambda: mturk(lambda mood: {"Answer.taskAnswers": json.dumps([{"mood": buttons(mood)}])}), 3),
    "MTurk's several items": (mturk_items, 3),
    "Prodigy's choices": (lambda: prodigy(choice), 0),
    "Prodigy's sessions": (lambda: prodigy(choice, 3), 3),
    "spaCy": (lambda: cats(lambda mood: {name: float(name == mood) for name in OTHER}), 0),
    "spaCy's booleans": (lambda: cats(buttons), 0),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_without_options_and_so_is_its_corrected_copy(name):
    write, annotators = FILES[name]
    examples = read_data(path := write())
    assert examples.schema.inputs == {"text": "text"} and examples.inputs[0].values.tolist() == TEXTS
    assert examples.labels.tolist() == MOODS and len(examples.votes.names if examples.votes else ()) == annotators
    assert "you asked" not in "".join(describe(examples))

    as_trained = Columns(annotator=examples.schema.annotator)
    again = read_data(path, as_trained, schema=examples.schema, is_training_data=True)
    assert again.labels.tolist() == MOODS and again.ids.tolist() == examples.ids.tolist()
    bare = write_rows("new.csv", [{"text": text} for text in TEXTS[:2]])
    assert read_data(bare, schema=examples.schema, labelled=False).inputs[0].values.tolist() == TEXTS[:2]

    extra = {"original_label": examples.labels, "label_weight": np.ones(COUNT)}
    for copy in ("copy.csv", "copy.jsonl"):
        write_relabelled(again, as_trained, Path(copy), {int(examples.rows[1]): "good"}, extra)
        corrected = read_data(copy, Columns(label="mood" if "imported" in name else None))
        assert corrected.labels.tolist() == ["good", "good", *MOODS[2:]] and list(corrected.schema.inputs) == ["text"]


def test_from_an_export_to_predictions_and_a_copy_under_the_tools_names():
    steadfit("fit", toloka(), "--out", "run", "--effort", "quick", "--no-pretrained")
    steadfit("predict", "run", write_rows("new.csv", [{"text": text} for text in TEXTS]), "--out", "out.csv")
    assert pd.read_csv("out.csv").iloc[:, 2].tolist() == MOODS
    steadfit("export", "run", "--corrected", "copy.tsv")
    copy = pd.read_csv("copy.tsv", sep="\t")
    assert copy["OUTPUT:mood"].tolist() == MOODS and copy["INPUT:text"].tolist() == TEXTS


@pytest.mark.parametrize(
    "write",
    [
        lambda: converted(tasks(1, more=lambda row: {"topic": {"choices": [TOPICS[row]]}})),
        lambda: converted(
            tasks(1, more=lambda row: {"stars": {"rating": row % 5}, "topic": {"choices": [TOPICS[row]]}})
        ),
        lambda: toloka(**{"OUTPUT:topic": lambda row, _: TOPICS[row]}),
        lambda: mturk(**{"Answer.topic.label": lambda row, _: TOPICS[row]}),
    ],
)
def test_one_of_several_questions_is_named_and_the_others_are_no_features(write):
    with pytest.raises(InputError, match=r"name one with --label.*'topic'"):
        read_data(path := write())
    for label, labels in (("mood", MOODS), ("topic", TOPICS)):
        examples = read_data(path, Columns(label=label))
        assert examples.labels.tolist() == labels and list(examples.schema.inputs) == ["text"]


def test_a_category_on_which_annotators_never_differ_is_an_input():
    path = converted(tasks(data=lambda row: {"text": TEXTS[row], "course": TOPICS[row], "room": {"floor": row / 3}}))
    assert read_data(path).schema.inputs == {"course": "category", "text": "text", "floor": "number"}


def test_a_text_that_differs_within_a_task_is_not_taken_for_an_answer():
    frame = pd.read_csv(converted(tasks())).rename(columns=str.title)
    frame.to_csv("titled.csv", index=False)
    assert read_data("titled.csv").schema.inputs == {"Text": "text"}
    frame.loc[0, "Text"] += "!"
    frame.to_csv("edited.csv", index=False)
    with pytest.raises(InputError, match="same 'id' differ in 'Text'"):
        read_data("edited.csv")


def test_an_annotator_is_no_further_source():
    with pytest.warns(DataWarning, match="--source changes nothing"):
        assert read_data(mturk(), Columns(source="WorkerId")).sources == {}


def test_a_rating_is_read_from_its_json():
    path = converted(tasks(1, more=lambda row: {"stars": {"rating": 1 + row % 3}}))
    assert read_data(path, Columns(label="stars")).labels.tolist() == [1, 2, 3] * 8


def test_options_may_use_the_tools_names():
    names = {"annotator": "ASSIGNMENT:worker_id", "id": "ASSIGNMENT:task_id", "ignore": ("GOLDEN:mood",)}
    examples = read_data(toloka(), Columns(label="OUTPUT:mood", text=("INPUT:text",), **names))
    assert examples.labels.tolist() == MOODS and examples.ids[:2].tolist() == ["t0", "t1"]
    assert read_data(mturk(lambda mood: {"Answer.mood.label": mood}), Columns(label="Answer.mood.label")).schema.label


def test_the_datas_own_id_names_the_examples_and_matches_votes_and_answers():
    path = toloka(**{"INPUT:id": lambda row, _: f"R{row}"})
    assert read_data(path).ids.tolist() == [f"R{row}" for row in range(COUNT)]
    data = write_rows("data.csv", [{"id": f"R{row}", "text": TEXTS[row]} for row in reversed(range(COUNT))])
    examples = read_data(data, Columns(votes=Path(path)))
    assert examples.labels.tolist() == MOODS[::-1] and examples.votes.names == ("w0", "w1", "w2")
    assert read_answers(path, schema=examples.schema)["label"].tolist() == [mood for *_, mood in votes()]


def test_rejected_work_is_no_vote():
    path = mturk(status=lambda row, who: "Rejected" if who < 2 and row == 0 else "Approved")
    with pytest.warns(DataWarning, match="Left out 2 answers"):
        examples = read_data(path)
    assert examples.labels[0] == "bad" and len(examples.votes) == 3 * COUNT - 2


def test_prodigys_verdicts():
    def verdicts(label):
        return lambda row, mood: {"label": label(row), "answer": ["accept", "reject", "ignore"][row % 3]}

    assert read_data(prodigy(verdicts(lambda row: "SPAM"))).labels[:3].tolist() == ["SPAM", "not SPAM", None]
    assert read_data("set.jsonl", Columns(label="answer")).labels[:2].tolist() == ["accept", "reject"]
    assert read_data(prodigy(verdicts(MOODS.__getitem__))).labels[:4].tolist() == ["good", None, None, "bad"]
    ignored = prodigy(lambda row, mood: choice(row, mood) | ({} if row else {"answer": "ignore"}))
    assert read_data(ignored).labels.tolist() == [None, *MOODS[1:]]


def test_spacys_single_class_and_probabilities():
    assert read_data(cats(lambda mood: {"OK": int(mood == "good")})).labels[:2].tolist() == ["OK", "not OK"]
    examples = read_data(cats(lambda mood: {mood: 0.8, OTHER[mood]: 0.2}))
    assert examples.labels.tolist() == MOODS and examples.votes.are_probabilities


def test_an_older_run_reads_the_columns_that_it_was_trained_on():
    older = replace(read_data(toloka()).schema, inputs={"INPUT:text": "text"}, label="OUTPUT:mood", knows_tools=False)
    assert len(read_data("pool.tsv", schema=replace(older, annotator=None, id=None))) == 3 * COUNT


def test_uploaded_texts_are_read_from_their_files():
    Path("tasks.json").write_text(
        json.dumps(tasks(data=lambda row: {"text": f"/data/upload/2/{row:08x}-note_{row}.txt"}))
    )
    with pytest.raises(InputError, match="24 files in its column 'text' that steadfit cannot find"):
        read_data("tasks.json")
    Path("notes").mkdir()
    for row, text in enumerate(TEXTS):
        Path(f"notes/note {row}.txt").write_text(text)
    assert read_data("tasks.json").inputs[0].values.tolist() == TEXTS


def test_no_text_is_read_from_outside_the_exports_folder():
    Path("private.txt").write_text("Not for the report")
    Path("sent").mkdir()
    Path("sent/tasks.json").write_text(
        json.dumps(tasks(data=lambda _: {"text": "/data/local-files/?d=../private.txt"}))
    )
    with pytest.raises(InputError, match="cannot find"):
        read_data("sent/tasks.json")


def pictures(*folders):
    for folder in folders:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for row in range(COUNT):
            Image.new("L", (4, 4), row).save(f"{folder}/{row}.png")


def paths_in(examples):
    return [Path(path).relative_to(Path.cwd()).as_posix() for path in examples.inputs[0].values]


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/2/0a1b2c3d-{}.png",
        "http://localhost:8080/data/local-files/?d=project/photos/{}.png",
        "s3://bucket/photos/{}.png",
        "https://example.org/{}.png?signature=1",
        "https://example.org/view/{}",
    ],
)
def test_images_are_found_beside_the_export(address):
    Path("tasks.json").write_text(json.dumps(tasks(data=lambda row: {"image": address.format(row)})))
    with pytest.raises(InputError, match="cannot find"):
        read_data("tasks.json")
    pictures("photos")
    assert paths_in(read_data("tasks.json")) == [f"photos/{row}.png" for row in range(COUNT)]


def test_a_missing_image_is_not_replaced_by_its_namesake():
    pictures("copy/train", "copy/test")
    Path("copy/test/3.png").unlink()
    Path("tasks.json").write_text(json.dumps(tasks(data=lambda row: {"image": f"s3://bucket/test/{row}.png"})))
    assert paths_in(read_data("tasks.json")) == [f"copy/test/{row}.png" for row in range(COUNT) if row != 3]


def test_prodigys_embedded_images():
    pictures(".")
    files = [Path(f"{row}.png").read_bytes() for row in range(COUNT)]

    def task(row, mood):
        image = f"data:image/png;base64,{base64.b64encode(files[row]).decode()}"
        return choice(row, mood) | {"image": image, "text": str(row), "path": f"/photos/{row}.png"}

    examples = read_data(prodigy(task))
    assert examples.schema.inputs == {"image": "image"} and examples.inputs[0].values.tolist() == files


def test_bare_ids_name_images():
    pictures("train", "test")
    write_rows("labels.csv", [{"id": row, "kind": mood} for row, mood in enumerate(MOODS)])
    examples = read_data("labels.csv")
    assert paths_in(examples) == [f"train/{row}.png" for row in range(COUNT)] and examples.labels.tolist() == MOODS
    assert examples.ids[:2].tolist() == ["0", "1"]
    later = write_rows("sample_submission.csv", [{"id": row, "good": 0.5, "bad": 0.5} for row in range(2)])
    assert paths_in(read_data(later, schema=examples.schema, labelled=False)) == ["test/0.png", "test/1.png"]
    shutil.rmtree("test")
    with pytest.raises(InputError, match=r"labels\.csv holds the labels"):
        read_data(".")


def test_the_ids_of_a_wider_table_only_name_images_on_request():
    pictures("train_images")
    rows = [{"name": f"{row}", "age": row % 7 / 2, "label": mood} for row, mood in enumerate(MOODS)]
    assert read_data(write_rows("train.csv", rows)).schema.inputs == {"age": "number"}
    assert read_data("train.csv", Columns(image="name")).schema.inputs == {"age": "number", "image": "image"}
