import socket

import pytest
from commands import refusal

from steadfit.review.server import create_app
from steadfit.review.state import Review
from steadfit.run.checked import stored_answers


@pytest.fixture
def client(run):
    return create_app(Review(run)).test_client()


def answer_for(client, label="cat", **view):
    return client.post("/next", json=view).json["item"] | view | {"label": label}


@pytest.mark.parametrize(
    "headers",
    [{"Host": "example.org"}, {"Host": "localhost.example.org"}, {"Origin": "http://localhost:1"}, {"Origin": "null"}],
)
def test_other_hosts_and_origins_are_refused(client, run, headers):
    assert client.get("/", headers=headers).status_code == 403
    assert client.post("/answer", json=answer_for(client), headers=headers).status_code == 403
    assert stored_answers(run) is None


def test_only_this_runs_rows_and_classes_are_served(client, run):
    answer = answer_for(client)
    for change in ({"row": 60}, {"row": -1}, {"key": "a0"}, {"label": "owl"}):
        assert client.post("/answer", json=answer | change).status_code == 409
    for body in ([], answer | {"row": "0"}, answer | {"skipped": [[]]}):
        assert client.post("/answer", json=body).status_code == 400
    assert client.post("/answer", data=answer).status_code == 415
    assert [client.get(path).status_code for path in ("/run.json", "/static/review.js")] == [404, 404]
    assert stored_answers(run) is None


def test_the_running_rate_counts_drawn_rows_alone(client):
    state = client.post("/next", json={}).json
    for is_wrong in (True, True, True, True, False, False):  # three of the four picks, and one of the two draws
        item = state["item"]
        other = "cat" if item["given"] != "cat" else "=SUM(A1)"
        state = client.post("/answer", json=item | {"label": other if is_wrong else item["given"]}).json
    assert (state["checked"], state["changed"], state["sampled"]) == (6, 4, 2)
    assert state["rate"] == pytest.approx([0.5, 0.0945, 0.9055], abs=1e-4)


def test_rows_under_a_filter_are_no_sample(client, run):
    for _ in range(3):
        state = client.post("/answer", json=answer_for(client, only=2)).json
    assert stored_answers(run)["row"].tolist()[:2] == [0, 3]
    assert (state["sampled"], state["rate"]) == (0, None)


def test_a_taken_port_and_stale_checks_get_a_message(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refusal("review", run, "--port", taken.getsockname()[1])
    (run / "checked.csv").write_text("row,label,key\n0,cat,a000000000000000\n")
    assert "changed since the check" in refusal("review", run, "--port", 0)
