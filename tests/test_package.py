import doctest
import os
import pkgutil
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import write_api
from helpers import TINY_FLAGS

import microseg_jax as ms

ROOT = Path(__file__).parents[1]
WITHOUT_EXAMPLE = ("Segmenter.load", "Segmenter.__call__", "metrics.score_all", "UserError")


@pytest.mark.parametrize(
    "program",
    [
        [Path(sys.executable).with_name("microseg")],
        [sys.executable, "-m", "microseg_jax"],
        [sys.executable, ROOT / "microseg_jax/main.py"],
    ],
)
def test_three_names_for_one_program_and_no_traceback(program, tmp_path):
    ended = subprocess.run([*program, "check", "--data=absent"], cwd=tmp_path, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n")) == (1, 1)
    assert ended.stderr.startswith(f"Error: {tmp_path / 'absent'} is not a folder")


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "microseg_jax", "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in ended.stdout
    assert "numpy" not in ended.stderr


def test_a_checkout_is_whole_without_an_editable_install():
    program = (
        "from importlib.util import find_spec;"
        "print(*(find_spec(f'microseg_jax.{n}').submodule_search_locations[0] for n in ('configs', 'tfds_builders')))"
    )
    ended = subprocess.run([sys.executable, "-S", "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert ended.stdout == f"{ROOT / 'configs'} {ROOT / 'tfds_builders'}\n"


def test_the_wheel_holds_every_source_file_and_trains_elsewhere(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "__pycache__")
    )
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", source],
        cwd=tmp_path,
        check=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    for folder in ("microseg_jax", "configs", "tfds_builders"):
        shipped = tmp_path / "site/microseg_jax" / folder.removeprefix("microseg_jax")
        assert all((shipped / path.relative_to(source / folder)).exists() for path in (source / folder).rglob("*"))
    command = [
        sys.executable,
        "-m",
        "microseg_jax",
        "--config=demo",
        "--workdir=w",
        "--config.train.epochs=0",
        *TINY_FLAGS[:2],
    ]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")}, check=True)
    assert (tmp_path / "w/report.html").exists()


def test_the_version_is_printed():
    ended = subprocess.run(
        [sys.executable, "-m", "microseg_jax", "--version"], capture_output=True, text=True, check=True
    )
    assert ended.stdout == f"microseg_jax {ms.__version__}\n"


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name in ("train", "sweep", "export") else [])
        for name in write_api.NAMES
        if name not in WITHOUT_EXAMPLE
    ],
)
def test_the_references_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, found = doctest.DocTestRunner(), doctest.DocTestFinder().find(pkgutil.resolve_name(f"microseg_jax.{name}"))
    assert any(test.examples for test in found)
    assert [runner.run(test).failed for test in found] == [0] * len(found)


def test_the_reference_is_current_and_whole():
    assert write_api.PAGE.read_text() == write_api.page(), "Run python scripts/write_api.py."
    assert set(ms.__all__) - {name.partition(".")[0] for name in write_api.NAMES} == {"losses", "SAMPLE"}
