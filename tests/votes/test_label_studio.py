import json
from pathlib import Path

import pandas as pd
import pytest
from commands import refusal, steadfit
from label_studio_sdk.label_interface import LabelInterface
from label_studio_sdk.label_interface.objects import AnnotationValue
from PIL import Image

from steadfit.data.examples import Columns
from steadfit.errors import InputError
from steadfit.io.read import read_data

pytestmark = pytest.mark.filterwarnings("ignore::steadfit.errors.DataWarning", "ignore::DeprecationWarning")
SETUP = LabelInterface(
    """<View><Text name="text" value="$text"/>
    <Choices name="mood" toName="text"><Choice value="good"/><Choice value="bad"/></Choices>
    <Choices name="topic" toName="text"><Choice value="food"/><Choice value="staff"/></Choices></View>"""
)


def annotation(who, setup=SETUP, was_cancelled=False, **answers):
    """As the SDK writes one."""
    regions = [setup.get_control(name).label(choice) for name, choice in answers.items()]
    written = AnnotationValue(result=regions, completed_by=1, was_cancelled=was_cancelled).model_dump()
    assert setup.validate_annotation(written)
    return written | {"completed_by": who}


def exported(*tasks):
    numbered = [{"id": 101 + i, "data": data, "annotations": each} for i, (data, each) in enumerate(tasks)]
    Path("export.json").write_text(json.dumps(numbered))
    return "export.json"


def test_every_annotation_is_a_vote():
    ann = {"id": 1, "email": "ann@example.com"}
    path = exported(
        ({"text": "Fine soup", "label": "bad"}, [annotation(ann, mood="good"), annotation(2, mood="good")]),
        (
            {"text": "Cold soup", "label": "good"},
            [annotation(2, mood="bad"), annotation(ann, was_cancelled=True, mood="good")],
        ),
        ({"text": "Some soup", "label": "good"}, []),
    )
    examples = read_data(path)
    assert examples.ids.tolist() == ["101", "102", "103"] and examples.labels.tolist() == ["good", "bad", None]
    assert examples.schema.inputs == {"text": "text"}
    assert examples.votes.names == ("2", "ann@example.com") and examples.votes.annotators.tolist() == [0, 1, 0]
    assert len(read_data(path, schema=examples.schema, labelled=False)) == 3


def test_one_of_several_questions_is_the_label_and_the_others_are_no_features():
    path = exported(
        ({"text": "Fine soup"}, [annotation(1, mood="good", topic="food")]),
        ({"text": "Rude waiter"}, [annotation(1, mood="bad", topic="staff")]),
    )
    with pytest.raises(InputError, match=r"name one with --label.*'mood', 'topic'"):
        read_data(path)
    examples = read_data(path, Columns(label="topic"))
    assert examples.labels.tolist() == ["food", "staff"] and list(examples.schema.inputs) == ["text"]


def test_an_export_without_classes_is_refused():
    boxes = {"result": [{"type": "rectanglelabels", "value": {"x": 1, "rectanglelabels": ["cat"]}}]}
    with pytest.raises(InputError, match="rectanglelabels"):
        read_data(exported(({"image": "a.png"}, [boxes])))


def checked_tasks():
    setup = LabelInterface(steadfit("export", "run", "--label-studio", "tasks.json").out.partition("\n")[2])
    setup.validate()
    tasks = json.loads(Path("tasks.json").read_text())
    for task in tasks:  # the SDK's check of a task breaks on one that has predictions
        assert setup.validate_task({"data": task["data"]}) and setup.validate_prediction(task["predictions"][0])
    return setup, tasks


def test_suggestions_go_there_and_answers_come_back(pets, opinions, truth):
    pets.join(opinions).to_csv("pets.csv", index=False)
    steadfit(
        "fit", "pets.csv", "--label", "bob", "--label", "cyd", "--ignore", "ann", "--out", "run", "--effort", "quick"
    )
    setup, tasks = checked_tasks()
    labels = pd.read_csv("run/labels.csv")
    assert [task["data"]["id"] for task in tasks] == labels["id"].tolist()
    assert [task["predictions"][0]["result"][0]["value"]["choices"][0] for task in tasks] == labels[
        "suggested"
    ].tolist()

    path = exported(*((task["data"], [annotation(7, setup, label="owl")] * (i < 2)) for i, task in enumerate(tasks)))
    assert "annotators' votes" in refusal("export", "run", "--label-studio", path)
    steadfit("refit", "run", "--checked", path)
    checked = pd.read_csv("run/checked.csv")
    assert checked["row"].tolist() == labels["row"][:2].tolist() and set(checked["label"]) == {"owl"}
    assert read_data("pets.csv", Columns(votes=Path(path))).votes.rows.tolist() == sorted(labels["row"][:2])


def test_images_are_found_both_ways():
    setup = LabelInterface(
        '<View><Image name="image" value="$image"/>'
        '<Choices name="kind" toName="image"><Choice value="dark"/><Choice value="light"/></Choices></View>'
    )
    Path("images").mkdir()
    tasks = []
    for number in range(20):
        Image.new("L", (8, 8), number + 200 * (number % 2)).save(f"images/photo {number}.png")
        address = ["/data/upload/3/", "/data/local-files/?d=images/"][number % 2] + f"photo%20{number}.png"
        tasks.append(({"image": address}, [annotation(1, setup, kind=["dark", "light"][number % 2])]))
    steadfit("fit", exported(*tasks), "--out", "run", "--no-pretrained", "--model", "linear", "--epochs", 5)
    addresses = {task["data"]["image"] for task in checked_tasks()[1]}
    assert addresses == {f"/data/local-files/?d=images/photo%20{number}.png" for number in range(20)}


def test_images_beside_the_table_are_served_from_the_folder_above():
    Path("project").mkdir()
    for number in range(12):
        Image.new("L", (8, 8), number + 200 * (number % 2)).save(f"project/{number}.png")
    table = pd.DataFrame({"image": [f"{number}.png" for number in range(12)], "label": ["dark", "light"] * 6})
    table.to_csv("project/data.csv", index=False)
    steadfit("fit", "project/data.csv", "--out", "run", "--no-pretrained", "--model", "linear", "--epochs", 2)
    assert f"DOCUMENT_ROOT={Path.cwd()}," in steadfit("export", "run", "--label-studio", "tasks.json").err
    addresses = {task["data"]["image"] for task in json.loads(Path("tasks.json").read_text())}
    assert addresses == {f"/data/local-files/?d=project/{number}.png" for number in range(12)}
