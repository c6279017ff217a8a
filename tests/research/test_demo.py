import re
from functools import partial

from commands import refusal, steadfit
from PIL import Image

from steadfit.pipeline.options import Options


def test_plain_training_memorises_and_gss_and_the_default_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr("steadfit.research.demo.Options", partial(Options, effort="quick"))
    printed = steadfit("demo", "--out", tmp_path).out
    lines = {title: figures for title, *figures in (re.split(r"%? {2,}", line[:-1]) for line in printed.splitlines())}
    last, memorised = ({title: float(lines[title][at]) for title in list(lines)[3:7]} for at in (-2, -1))
    assert min(memorised["Plain training"], memorised["CDR"]) > 50
    assert max(memorised["GSS"], memorised["steadfit's default"]) < 25
    assert last["Plain training"] + 8 < last["GSS"] < last["steadfit's default"]
    assert Image.open(tmp_path / "memorisation.png").width > 1000


def test_anothers_picture_is_kept(tmp_path):
    (tmp_path / "memorisation.png").write_text("mine")
    assert "would be replaced" in refusal("demo", "--out", tmp_path)
