"""Who can read what steadfit writes, and what a killed command leaves behind."""

import os
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager

import numpy as np
import pandas as pd
import pytest
from commands import steadfit

from steadfit.errors import InputError
from steadfit.features.cache import FeatureCache
from steadfit.files import replacing
from steadfit.io import write as tables
from steadfit.run.storage import new_results

with_modes = pytest.mark.skipif(os.name != "posix", reason="Windows has no modes")
WRITER = """
import pathlib, sys
from steadfit.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("theirs")
    print(flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("STEADFIT_CACHE", str(folder := tmp_path_factory.mktemp("home") / "cache"))
    umask = os.umask(0o022)
    yield folder
    os.umask(umask)


def mode(path):
    return path.stat().st_mode & 0o777


def write(path):
    with replacing(path) as draft:
        draft.write_text("new")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@contextmanager
def writer_of(path):
    with subprocess.Popen(
        [sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        yield writer


@with_modes
@pytest.mark.parametrize("old", [0o600, 0o640, 0o664, 0o400])
def test_a_replaced_file_keeps_its_mode_and_its_draft_is_private(tmp_path, old):
    write(path := tmp_path / "out.csv")
    assert mode(path) == 0o644
    path.chmod(old)
    with replacing(path) as draft:
        draft.write_text("newer")
        assert mode(draft) == 0o600
    assert (mode(path), path.read_text(), names(tmp_path)) == (old, "newer", ["out.csv"])


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_a_replaced_file_keeps_its_owner_and_group_or_else_shuts_the_group_out(tmp_path, monkeypatch):
    def forbidden(*_):
        raise PermissionError

    (path := tmp_path / "out.csv").touch(0o640)
    os.chown(path, 1234, 5678)
    write(path)
    assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (1234, 5678, 0o640)
    monkeypatch.setattr(os, "chown", forbidden)
    write(path)
    assert mode(path) == 0o600


@with_modes
def test_a_runs_results_are_a_private_draft_and_keep_their_modes(tmp_path):
    (tmp_path / "report.html").touch(0o600)
    with new_results(tmp_path) as folder:
        assert folder.name.startswith(".draft-") and mode(folder) == 0o700
        write(folder / "report.html"), write(folder / "run.json")
    assert {path.name: mode(path) for path in tmp_path.iterdir()} == {"report.html": 0o600, "run.json": 0o644}


def test_a_workbooks_rows_are_gathered_in_a_draft(tmp_path, monkeypatch):
    def rows(_):
        gathered.extend(path.parent.name[:7] for path in tmp_path.glob("*/*"))
        yield ["secret"]

    gathered, usual = [], tempfile.gettempdir()
    monkeypatch.setattr(tables, "_rows", rows)
    tables.write_table(pd.DataFrame({"name": ["secret"]}), tmp_path / "out.xlsx")
    assert (set(gathered), names(tmp_path), tempfile.gettempdir()) == ({".draft-"}, ["out.xlsx"], usual)


def test_any_next_command_removes_a_killed_commands_draft(tmp_path, cache):
    with writer_of(tmp_path / "out.csv") as writer:
        writer.kill()
    assert names(tmp_path)
    steadfit("--help")
    assert names(tmp_path) == names(cache) == []


def test_a_living_commands_draft_stays(tmp_path):
    with writer_of(tmp_path / "out.csv") as writer:
        steadfit("--help")
        write(tmp_path / "other.csv")
        writer.communicate(b"\n")
    assert (tmp_path / "out.csv").read_text() == "theirs" and names(tmp_path) == ["other.csv", "out.csv"]


def test_without_a_cache_the_next_write_to_the_folder_removes_drafts_and_only_them(tmp_path, cache):
    cache.write_text("no folder")
    for name in (f".draft-{'a0' * 16}.csv", ".draft-letter.txt"):
        (tmp_path / name).touch()
    write(tmp_path / "out.csv")
    assert names(tmp_path) == [".draft-letter.txt", "out.csv"]


@with_modes
def test_the_feature_cache_is_private(cache):
    FeatureCache("encoder").close()
    assert (mode(cache), mode(cache / "features.sqlite")) == (0o700, 0o600)


def test_an_earlier_releases_cache_is_removed(cache):
    cache.mkdir()
    for name in (f"features-{'a0' * 12}.sqlite", "features-mine.sqlite"):
        (cache / name).touch()
    FeatureCache("encoder").close()
    assert names(cache) == ["features-mine.sqlite", "features.sqlite"]


def test_a_full_feature_cache_drops_its_oldest_rows(cache, monkeypatch):
    monkeypatch.setenv("STEADFIT_CACHE_GIB", str(1 / 1024))
    keys, vectors = list(map(str, range(400))), np.random.default_rng(0).random((400, 384), np.float32)
    with closing(FeatureCache("old")) as old, closing(FeatureCache("new")) as new:
        old.put(keys, vectors)
        new.put(keys, -vectors)
        assert old.get("0") is None and np.array_equal(old.get("399"), vectors[399])
        assert np.array_equal(new.get("0"), -vectors[0])
    assert 2**19 < (cache / "features.sqlite").stat().st_size <= 2**20
    monkeypatch.setenv("STEADFIT_CACHE_GIB", "4G")
    with pytest.raises(InputError, match="set it to a number"):
        FeatureCache("new")
