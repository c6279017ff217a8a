import numpy as np
import pandas as pd
import pytest
from commands import refusal, steadfit
from PIL import Image

from steadfit.io.answers import read_answers
from steadfit.run.folder import load_findings
from steadfit.run.queue import Queue, mark_reached, random_order
from steadfit.run.source import stored_answers


def table_of(p_wrong):
    return pd.DataFrame({"row": np.arange(len(p_wrong)), "given": "a", "p_wrong": p_wrong})


def next_rows(table, answers, count):
    """With the most suspect rows as the picks."""
    is_open = ~table["row"].isin([] if answers is None else answers["row"]).to_numpy()
    suspects = np.argsort(-table["p_wrong"].where(table["given"].notna(), -1).to_numpy(), kind="stable")
    positions, is_draw = Queue(table).next(is_open, count, (suspects, suspects))
    return table.iloc[positions].assign(sampled=is_draw)


def answered(lines):
    return lines[["row", "sampled"]].assign(label="a", key=None, id=None)


def with_sample_marked(table, answers):
    return mark_reached(Queue(table).draws, answers)


def test_every_start_of_the_queue_has_the_mix():
    queue = next_rows(table_of(np.linspace(1, 0, 1000)), None, 90)
    assert queue["row"].is_unique and len(queue) == 90
    assert np.abs(queue["sampled"].cumsum() - np.arange(1, 91) / 3).max() < 1
    suspects, draws = (queue["row"][queue["sampled"] == drawn].tolist() for drawn in (False, True))
    assert suspects == [row for row in range(1000) if row not in draws][: len(suspects)]


def test_the_order_of_the_draw_is_splitmix64():
    # Its first outputs from the seed 0 begin e220, 6e78, 06c4, f88b and 1b39.
    assert random_order(np.arange(5)).tolist() == [2, 4, 1, 0, 3]


def test_a_long_queue_holds_each_row_once_and_never_draws_an_unlabelled_one():
    table = table_of(np.linspace(1, 0, 10)).assign(given=[None, *"aaaaaaaaa"])
    queue = next_rows(table, None, 50)
    assert sorted(queue["row"]) == list(range(10))
    assert queue[["row", "sampled"]].iloc[-1].tolist() == [0, False]


def test_the_two_rankings_take_turns():
    queue, up = Queue(table_of(np.zeros(100))), np.arange(100)
    positions, is_draw = queue.next(up >= 0, 6, (up, up[::-1]))
    assert positions[~is_draw].tolist() == [0, 99, 1, 98] and positions[is_draw].tolist() == queue.draws[:2].tolist()


def test_the_sample_is_unbiased_over_rounds_refits_and_skips():
    random, marked, unmarked = np.random.default_rng(0), [], []
    for _ in range(80):
        is_wrong, answers = random.permutation(200) < 60, None
        for _ in range(3):
            table = table_of(is_wrong + random.random(200))  # each refit ranks anew
            queue = next_rows(table, answers, 45)
            answers = pd.concat([answers, answered(queue[random.random(45) > 0.1])], ignore_index=True)
        unmarked.append(is_wrong[answers["row"][answers["sampled"]]].mean())
        marked.append(is_wrong[answers["row"][with_sample_marked(table, answers)["sampled"]]].mean())
    assert np.mean(marked) == pytest.approx(0.3, abs=0.012)
    assert np.mean(unmarked) < 0.26


def test_a_sample_of_the_users_own_is_left_as_it_is():
    answers = answered(pd.DataFrame({"row": np.arange(300), "sampled": np.arange(300) >= 100}))
    assert with_sample_marked(table_of(np.zeros(2000)), answers)["sampled"].sum() == 200


def test_stored_suspects_join_the_sample_when_the_draw_reaches_them(run):
    table, answers = load_findings(run).audit.table, stored_answers(run, load_findings(run))
    order = random_order(np.arange(59))
    answers.add(answered(pd.DataFrame({"row": order[[1, 40]], "sampled": False})))
    queue = next_rows(table, answers.table(), 9)
    answers.add(answered(queue))
    sampled = read_answers(run / "checked.csv").set_index("row")["sampled"]
    assert set(sampled.index[sampled]) == set(order[: queue["sampled"].sum() + 1])


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_queue_file_shows_the_rows(run, data, tmp_path, suffix):
    out = tmp_path / f"queue{suffix}"
    steadfit("review", run, "--queue", 12, "--out", out)
    answers = read_answers(out)
    assert len(answers) == 12 and answers["label"].isna().all() and answers["key"].notna().all()
    assert answers["sampled"].sum() == 4
    if suffix == ".csv":
        sheet = pd.read_csv(out)
        assert list(sheet) == ["row", "label", "key", "sampled", "given", "suggested", "p_wrong", "text", "Key_2"]
        assert sheet["text"].tolist() == pd.read_csv(data)["text"][sheet["row"]].tolist()


def test_a_formula_goes_through_the_queue_and_checked_csv_as_text(run, data, tmp_path):
    out = tmp_path / "queue.csv"
    steadfit("review", run, "--queue", 12, "--out", out)
    sheet = pd.read_csv(out, dtype=str)
    assert "'=SUM(A1)" in set(sheet["given"])
    sheet.assign(label=sheet["given"]).to_csv(out, index=False)
    assert "holds answers" in refusal("review", run, "--queue", 12, "--out", out)

    options = ["--method", "ce", "--model", "linear", "--epochs", 2, "--no-pretrained", "--overwrite"]
    steadfit("fit", data, "--out", run, "--checked", out, *options)
    assert ",'=SUM(A1)," in (run / "checked.csv").read_text()
    assert "=SUM(A1)" in set(read_answers(run / "checked.csv")["label"])
    findings = load_findings(run)
    assert (len(findings.classes), findings.audit.checked, findings.audit.interval[0]) == (3, 12, 0)

    steadfit("review", run, "--queue", 100, "--out", out)
    assert set(read_answers(out)["row"]) == set(range(60)) - set(map(int, sheet["row"]))


def test_a_queue_replaces_neither_the_data_nor_the_run(run, data):
    (run / "checked.csv").write_text("row,label\n0,cat\n")
    for out in (data, run / "labels.csv", run / "checked.csv"):
        before = out.read_bytes()
        refusal("review", run, "--queue", 3, "--out", out)
        assert out.read_bytes() == before
    assert "go together" in refusal("review", run, "--queue", 3)


def test_arrays_get_pictures_in_a_queue_and_a_manifest_as_export(tmp_path):
    x = np.random.default_rng(0).integers(0, 256, (30, 8, 8), dtype=np.uint8)
    np.savez(tmp_path / "a.npz", x=x, y=np.arange(30) % 2 * 7)
    run = tmp_path / "run"
    steadfit("fit", tmp_path / "a.npz", "--out", run, "--method", "ce", "--model", "linear", "--epochs", 1)
    steadfit("review", run, "--queue", 3, "--out", tmp_path / "q.csv")
    for line in pd.read_csv(tmp_path / "q.csv").itertuples():
        assert np.array_equal(Image.open(tmp_path / line.image), x[line.row])
    (run / "checked.csv").write_text("row,label\n2,7\n")
    steadfit("export", run, "--corrected", tmp_path / "out.csv")
    manifest = pd.read_csv(tmp_path / "out.csv")
    assert manifest.loc[:3, ["label", "original_label"]].to_numpy().tolist() == [[0, 0], [7, 7], [7, 0], [7, 7]]
