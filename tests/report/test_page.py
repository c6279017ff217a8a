import base64
import io
import json
import pickle
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse

from steadfit.audit.finding import row_numbers
from steadfit.audit.summary import Audit
from steadfit.data.examples import Column, Examples, Schema, Skipped
from steadfit.data.keys import row_keys
from steadfit.data.votes import Votes
from steadfit.pipeline import outcome
from steadfit.pipeline.outcome import DataFacts, Facts
from steadfit.pipeline.verdict import verdict_of
from steadfit.report.confusion import confusion_of
from steadfit.report.curves import charts_of
from steadfit.report.excerpts import Excerpts, Leaks, excerpts_of
from steadfit.report.page import render
from steadfit.report.row_views import Cell
from steadfit.run.folder import Findings


def audit_of(given, suggested, noise_rate=0.2, **more):
    """The rows on which the two differ are flagged, the first most surely."""
    rows, flagged = np.arange(len(given)), np.asarray(given) != np.asarray(suggested)
    p_wrong = flagged * np.linspace(0.9, 0.8, len(rows))
    table = pd.DataFrame({"row": rows, "id": rows.astype(str), "given": given, "suggested": suggested})
    return Audit(
        table.assign(p_suggested=0.8, p_wrong=p_wrong, flagged=flagged, reason=""), np.zeros((0, 0)), noise_rate, **more
    )


def excerpts(audit, *inputs, skipped=(), **more):
    table = audit.table
    examples = Examples(inputs, None, table["row"].to_numpy(), table["id"].to_numpy(), Schema({}), skipped=skipped)
    return pickle.loads(pickle.dumps(excerpts_of(examples, audit, row_keys(examples), **more)))


def page_of(audit, shown=Excerpts(), history=(), **facts):  # noqa: B008 (it is frozen)
    classes = audit.table["given"].unique()
    return render(
        Findings(classes, Schema({"x": "number"}), audit, pd.DataFrame(history), Facts(DataFacts(None, 0), **facts)),
        shown,
    )


def words(page):
    return " ".join(unescape(re.sub("(?s)<script.*?</script>|<[^>]*>", " ", page.split("</head>")[1])).split())


@pytest.mark.parametrize("flags", [0, 2, 40])
def test_unverified_labels_are_never_called_clean_and_the_model_gets_no_accuracy(flags):
    suggested = [2] * flags + [0, 1] * (100 - flags // 2)
    audit = audit_of([0, 1] * 100, suggested, flags / 200, model_range=(0, flags / 200 + 0.01), agreement=0.98)
    text = words(page_of(audit, method="ce", model="mlp"))
    assert verdict_of(audit).headline in text and "accuracy is unknown" in text
    assert not re.search("clean|as they are|% right", text)


def test_a_verified_report_gives_both_intervals():
    measured = {"interval": (0.25, 0.36), "sampled": 30, "accuracy": 0.9, "accuracy_interval": (0.74, 0.97)}
    text = words(page_of(audit_of([0, 1] * 100, [0, 1] * 100, 0.3, **measured), method="ce"))
    assert "30.0% (95% interval 25.0% to 36.0%) of the given labels are wrong" in text
    assert "90.0% right on 30 random rows that were checked (95% interval 74.0% to 97.0%)" in text


def slices_of(*statuses):
    figures = {"rows": 50, "flagged": 9, "checked": 0, "wrong": 0.4, "wrong_low": 0.3, "wrong_high": 0.5}
    return pd.DataFrame(
        {"column": "site", "value": list("wen")[: len(statuses)], "status": statuses, "odd": "Odd."} | figures
    )


@pytest.mark.parametrize(
    ("slices", "said", "unsaid"),
    [
        (slices_of("noisy", "untried"), "'site' is 'w' are at odds with the rest Odd. About 40% of its 50", "evenly"),
        (
            slices_of("question"),
            "Are the rows where 'site' is 'w' really different, or labelled differently?",
            "at odds",
        ),
        (slices_of("answered"), "evenly spread", "?"),
        (slices_of("not compared", "untried"), "1 source could not be compared with the rest", "evenly"),
        (slices_of("like the rest"), "like the rest, but not checked", "could not"),
        (slices_of(), "evenly spread", "slices.csv"),
        (None, "Unverified", "come from"),
    ],
)
def test_where_the_mistakes_come_from(slices, said, unsaid):
    text = words(page_of(audit_of([0, 1], [0, 1], slices=slices))).replace("How good is the model?", "")
    assert said in text and unsaid not in text


def test_without_a_test_set_it_says_that_leaks_were_not_looked_for():
    assert "leaks were not looked for" in words(page_of(audit_of([0, 1], [0, 1]), method="ce"))


def test_an_audit_without_a_model_suggests_no_command_that_needs_a_run():
    text = words(page_of(audit_of([0, 1, 1], [1, 1, 1])))
    assert "RUN" not in text and "training" not in text and "labels.csv" in text


def test_test_accuracy_and_the_meaning_of_validation_accuracy():
    history = [{"loss": 1.0, "validation_accuracy": 0.5}] * 2
    text = words(page_of(audit_of([0, 1], [0, 1]), history=history, method="ce", test=outcome.TestFacts(0.912, 0.8)))
    assert "91.2% right on your test set; 80.0% for plain training" in text
    assert "Validation accuracy, against noisy labels" in text


def test_curves_break_between_stages():
    history = {"stage": list("aabbb"), "loss": [5, 4, 2, np.nan, 0], "chosen": [False, False, True, False, False]}
    [chart] = charts_of(pd.DataFrame(history).assign(validation_accuracy=np.nan))
    assert chart.lines == [[(0, 0), (25, 20)], [(50, 60), (100, 100)]]
    assert (chart.kept, chart.stages) == ([(50, 60)], [(0, "a"), (50, "b")])
    assert (chart.y_ticks[0], chart.x_ticks[-1]) == ((100, "0"), (100, "5"))


def test_confusions_are_counted_among_flagged_rows():
    confusion = confusion_of(audit_of(list("aaaabbc"), list("bbaaabc")).table)
    assert confusion.pairs == [("a", "b", 2), ("b", "a", 1)]
    assert [(line.name, line.rows, line.wrong, line.counts) for line in confusion.lines] == [
        ("a", 4, 2, [0, 2]),
        ("b", 2, 1, [1, 0]),
    ]


def test_the_telling_columns_come_first():
    given, true = ["mouse"] * 11 + ["horse"] * 10, ["horse"] + ["mouse"] * 10 + ["horse"] * 10
    is_horse = np.array(true) == "horse"
    noise = [Column(f"n{i}", "number", np.arange(21.0) % (i + 2)) for i in range(8)]
    weight = Column("kg", "number", np.where(is_horse, 500.0, 0.02) + np.r_[12, [0] * 20])
    home = Column("home", "category", np.where(is_horse, "stable", "hole").astype(object))
    born = Column("born", "date", np.where(is_horse, 0.0, 19_000))
    [look] = excerpts(audit_of(given, true), *noise, weight, home, born).suspects
    assert set(look.cells[:3]) == {
        Cell("kg", "512", "0.02", "500"),
        Cell("home", "stable", "hole", "stable"),
        Cell("born", "1970-01-01", "2022-01-08", "1970-01-01"),
    }


def test_sparse_rows_show_their_largest_entries():
    x = sparse.csr_matrix([[0, 2, 0, -5], [1, 0, 0, 0]])
    [look] = excerpts(audit_of([0, 1], [1, 1]), Column("x", "vectors", x)).suspects
    assert look.cells == [Cell("x[3]", "-5"), Cell("x[1]", "2")]


@pytest.mark.parametrize(("kind", "scale"), [("pixels", 255), ("pixels", 1), ("tensor", 1)])
def test_arrays_become_thumbnails(kind, scale):
    x = np.zeros((2, 8, 8, 3), np.uint8 if scale == 255 else np.float32)
    x[0, 1, 2, 0] = scale
    column = Column("x", kind, x.transpose(0, 3, 1, 2) if kind == "tensor" else x)
    [look] = excerpts(audit_of([0, 1], [1, 1]), column).suspects
    image = Image.open(io.BytesIO(base64.b64decode(look.picture.split(",")[1])))
    assert (image.getpixel((2, 1)), image.getpixel((0, 0))) == ((255, 0, 0), (0, 0, 0))


def test_a_rows_votes_are_shown_by_label():
    names, audit = tuple("abcdefgh"), audit_of(["cat", "cat"], ["cat", "dog"])
    votes = Votes(np.r_[0, [1] * 7], np.arange(8), np.array(["cat", "dog"] + ["cat"] * 6, object), np.ones(8), names)
    examples = Examples((), None, np.arange(2), np.array(["0", "1"]), Schema({}), votes=votes)
    [look] = excerpts_of(examples, audit, np.arange(2)).suspects
    assert look.votes == [("cat", "6 votes (annotators c, d, e, f, g, …)"), ("dog", "1 vote (annotator b)")]


def test_skipped_rows():
    audit, texts = audit_of(["a", "b"], ["a", "b"]), Column("text", "text", np.array(["one", "two"], object))
    shown = excerpts(audit, texts, skipped=(Skipped(7, "cat/7.png", "truncated or damaged"),))
    assert "7 cat/7.png truncated or damaged" in words(page_of(audit, shown))


def test_confirmed_labels_count_in_the_headline_and_the_confusions():
    audit = audit_of(list("aaaabbbb"), list("bbaaabbb"), confirmed=(0, 1), checked=3, model_range=(0.15, 0.2))
    audit.table.loc[:1, "flagged"] = False
    assert "2 labels are confirmed wrong, and 1 more of the 8 suspected" in words(page_of(audit))
    assert confusion_of(audit.table, audit.confirmed).pairs == [("a", "b", 2), ("b", "a", 1)]


@pytest.mark.parametrize(
    ("test", "said", "unsaid"),
    [
        (None, "Its accuracy is unknown", "93"),
        (
            {"leaked": 12, "accuracy_without_leaks": 0.9},
            "90.0% without the 12 rows that repeat",
            "Every test",
        ),
        ({"leaked": 12}, "Every test row repeats a training row", "without the"),
        (
            {"leaked": 0, "accuracy_without_leaks": 0.95},
            "No test row was found to repeat",
            "without the",
        ),
        ({"is_old": True}, "An earlier model was 95.0%", "always naming"),
    ],
)
def test_how_good_the_model_is(test, said, unsaid):
    audit = audit_of([0, 1, 1, 1], [0, 1, 1, 1], agreement=0.75, accuracy=0.931, commonest=0.6)
    text = words(page_of(audit, method="auto", test=test and outcome.TestFacts(0.95, **test)))
    assert said in text and unsaid not in text
    assert "75.0% agreement with the given labels" in text and "75.0% of those labels name the commonest" in text


def test_a_cut_list_keeps_the_rare_classes_and_the_order_of_suspicion():
    audit = audit_of(["common"] * 997 + ["rare"] * 3, ["other"] * 1000)
    shown = excerpts(audit, Column("text", "text", np.full(1000, "long " * 50, object)), room=6000)
    cards = json.loads(shown.wrong.json)["cards"]
    rows = [members[0][0] for (_, _, members, *_), *_ in cards]
    assert rows == [*range(len(rows) - 3), 997, 998, 999] and len(shown.wrong.json) <= 6000
    assert [len(card) for card in cards[-4:]] == [1, 2, 2, 2]  # the rare ones have their contents
    said = f"lists {len(rows)} of the 1,000 rows, and holds the contents of {shown.wrong.shown} rows;"
    assert said in words(page_of(audit, shown))


def test_the_page_stays_small_and_offline_with_the_bulkiest_data(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 2, (192, 192, 3), np.uint8) * 255).save(tmp_path / "a.png")
    rows, names = np.arange(20_000), np.array([f"{i} " + "<" * 200 for i in range(5000)], object)
    audit = audit_of(names[rows % 5000], names[(rows + 1) % 5000])
    audit.table["duplicate_of"], audit.table["outlier"] = row_numbers(np.where(rows % 2, rows - 1, -1)), True
    audit.table["id"] = ids = np.full(len(rows), "<" * 300, object)
    inputs = [Column("photo", "image", np.full(len(rows), str(tmp_path / "a.png"), object))]
    inputs += [Column(f"t{i}", "text", np.full(len(rows), "<" * 10_000, object)) for i in range(5)]
    skipped = tuple(Skipped(row, "&" * 1000, "the file is missing") for row in range(1000))
    examples = Examples(tuple(inputs), None, rows, ids, Schema({}), skipped=skipped)
    history = {"stage": rows.astype(str), "loss": rows, "validation_accuracy": rows / len(rows)}
    page = page_of(audit, excerpts_of(examples, audit, rows, Leaks(examples, examples, rows)), history)
    assert 8_000_000 < len(page.encode()) < 9_500_000
    assert "Of 5,000 classes, those with the most flags" in page and "4 of 4" in page
    assert not re.search(r'(src|href)="(?!data:|#)|url\(|@import', page)
