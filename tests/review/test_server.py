import json
import socket

import pandas as pd
import pytest
from commands import refusal, steadfit

from steadfit import load
from steadfit.review.loop import Loop
from steadfit.review.server import Page, create_app
from steadfit.review.state import Review


@pytest.fixture
def client(run):
    return create_app(Review(run), "token").test_client()


def answer_for(client, label="cat", **view):
    return client.post("/token/next", json=view).json["item"] | view | {"label": label}


@pytest.mark.parametrize(
    "headers",
    [{"Host": "example.org"}, {"Host": "localhost.example.org"}, {"Origin": "http://localhost:1"}, {"Origin": "null"}],
)
def test_other_hosts_and_origins_are_refused(client, run, headers):
    assert client.get("/token/", headers=headers).status_code == 403
    assert client.post("/token/answer", json=answer_for(client), headers=headers).status_code == 403
    assert not (run / "checked.csv").exists()


def test_without_the_token_nothing_is_read_or_answered(client, run):
    for start in ("", "/other"):
        assert client.get(f"{start}/").status_code == client.post(f"{start}/next", json={}).status_code == 403
        assert client.post(f"{start}/answer", json=answer_for(client)).status_code == 403
    assert not (run / "checked.csv").exists()


def test_the_token_outlasts_a_restart_while_it_is_private(run):
    def token():
        with Page(review, 0) as page:
            return page.url.split("/")[3]

    review = Review(run)
    assert len(first := token()) == 32 and token() == first
    (run / ".review-token").chmod(0o644)
    assert token() != first and (run / ".review-token").stat().st_mode & 0o777 == 0o600


def test_the_answers_of_a_killed_server_are_learned(ruled_run, _ruled_run, ruled, unseen):
    review = Review(ruled_run)
    review.answers.add(review.loop.identities.references(range(60)).assign(label=ruled[2][:60].tolist(), sampled=False))
    client = create_app(review, "token").test_client()
    item = answer_for(client)
    client.post("/token/answer", json=item | {"label": ruled[2].iloc[item["row"]]})
    assert load(ruled_run).score(*unseen) > 0.96
    scores = steadfit("evaluate", ruled_run, _ruled_run.parent / "test.csv", "--json").out
    assert json.loads(scores)["accuracy"] > 0.96 and not (ruled_run / ".unlearned").exists()


def test_an_error_in_the_learning_thread_loses_no_answer(run, monkeypatch):
    review = Review(run)
    client = create_app(review, "token").test_client()
    with monkeypatch.context() as patch:
        patch.setattr(Loop, "state", lambda *_: 1 / 0)
        client.post("/token/answer", json=answer_for(client))
        with pytest.raises(ZeroDivisionError):
            review.save()
    assert review.save() and load(run).audit_.loc[0, "p_wrong"] == 0


def test_only_this_runs_rows_and_classes_are_served(client, run):
    answer = answer_for(client)
    for change in ({"row": 60}, {"row": -1}, {"key": "a0"}, {"label": "owl"}):
        assert client.post("/token/answer", json=answer | change).status_code == 409
    for body in ([], answer | {"row": "0"}, answer | {"only": []}):
        assert client.post("/token/answer", json=body).status_code == 400
    assert client.post("/token/answer", data=answer).status_code == 415
    assert [client.get(path).status_code for path in ("/token/run.json", "/token/static/review.js")] == [404, 404]
    assert not (run / "checked.csv").exists()


def test_every_third_answer_is_of_a_drawn_row(client, run):
    state = client.post("/token/next", json={}).json
    for is_wrong in (True, True, True, True, False, False):  # three of the four picks, and one of the two draws
        item = state["item"]
        other = "cat" if item["given"] != "cat" else "=SUM(A1)"
        state = client.post("/token/answer", json=item | {"label": other if is_wrong else item["given"]}).json
    assert (state["checked"], state["changed"]) == (6, 4)
    assert pd.read_csv(run / "checked.csv")["sampled"].tolist() == [False, False, True] * 2


def test_rows_under_a_filter_are_no_sample(client, run):
    for _ in range(3):
        client.post("/token/answer", json=answer_for(client, only=2))
    assert pd.read_csv(run / "checked.csv")["row"].tolist()[:2] == [0, 3]
    assert not pd.read_csv(run / "checked.csv")["sampled"].any()


def test_a_taken_port_and_stale_checks_get_a_message(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refusal("review", run, "--port", taken.getsockname()[1])
    (run / "checked.csv").write_text("row,label,key\n0,cat,a000000000000000\n")
    assert "changed since the check" in refusal("review", run, "--port", 0)
