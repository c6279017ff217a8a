"""What a user installs is whole, holds nothing else, and asks for every library that it imports."""

import ast
import re
import shutil
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

from hatchling.build import build_sdist, build_wheel

ROOT = Path(__file__).parents[1]
SOURCES = [path for path in (ROOT / "src/steadfit").rglob("*") if path.is_file() and "__pycache__" not in path.parts]


def test_the_wheel_that_the_sdist_builds_holds_every_source_file_and_none_of_the_users(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "src", "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, name)
    for stray in map(Path, ["customers.csv", "src/steadfit/kernels/__pycache__/cdr.nbi"]):
        stray.parent.mkdir(exist_ok=True)
        stray.touch()
    with tarfile.open(Path("dist", name := build_sdist("dist"))) as sdist:
        assert not [each for each in sdist.getnames() if each.endswith((".csv", ".nbi"))]
        sdist.extractall(filter="data")

    monkeypatch.chdir(name.removesuffix(".tar.gz"))
    with zipfile.ZipFile(Path("dist", build_wheel("dist"))) as wheel:
        packed = {each for each in wheel.namelist() if ".dist-info/" not in each}
    assert packed == {path.relative_to(ROOT / "src").as_posix() for path in SOURCES}
    assert {Path(each).suffix for each in packed} == {".py", ".typed", ".html", ".css", ".js", ".toml"}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def package_in(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_each_imported_library_is_a_dependency_or_in_a_users_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [extra for name, extra in project["optional-dependencies"].items() if name not in ("dev", "benchmarks")]
    declared = {package_in(each) for group in (project["dependencies"], *extras) for each in group}
    imported = {name.partition(".")[0] for path in SOURCES if path.suffix == ".py" for name in imported_by(path)}
    libraries, providers = imported - sys.stdlib_module_names - {"steadfit"}, packages_distributions()
    assert "torch" in libraries
    assert not {name for name in libraries if declared.isdisjoint(map(package_in, providers[name]))}
