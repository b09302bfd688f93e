import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import TINY_FLAGS, cli, photograph, read_csv, save, snapshot, tiny, two_discs
from hypothesis import given
from hypothesis import strategies as st

import microseg_jax as ms
from microseg_jax import config
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.metrics.overlap import Confusion
from microseg_jax.reporting import sweep_report
from microseg_jax.support import files
from microseg_jax.training import collapse, sources, sweeps
from microseg_jax.training.workdir import Workdir

DOCS = Path(__file__).parents[2] / "docs"


def nothing_there(logits, target):
    return ((logits + 9) ** 2).mean((1, 2, 3))


def test_a_sweep_is_paired_survives_a_failure_names_a_collapse_and_resumes(tmp_path, capsys):
    variants = [
        {"name": "base"},
        {"name": "broken", "loss": "absent.py:term"},
        {"name": "twin", "train.checkpoint_seconds": 99},
        {"name": "slow", "train.epochs": 2},
        {"name": "dead", "loss": f"{__file__}:nothing_there"},
    ]
    config = tiny({"sweep": {"variants": variants, "seeds": [0, 1]}})
    with pytest.raises(ms.UserError, match="broken, seed 1"):
        ms.sweep(config, tmp_path)
    rows = {row["variant"]: row for row in read_csv(tmp_path / "summary.csv")}
    dice = [Workdir(tmp_path / f"runs/base/seed{seed}").metrics("test")["dice"] for seed in (0, 1)]
    assert list(rows) == ["base", "twin", "slow", "dead"]
    assert (float(rows["base"]["dice"]), float(rows["base"]["dice_std"])) == pytest.approx(
        (np.mean(dice), np.std(dice, ddof=1)), abs=1e-6
    )
    assert dice[0] != dice[1]
    assert [float(rows["twin"][f"validation_gain{end}"]) for end in ("", "_low", "_high")] == [0, 0, 0]
    assert float(rows["slow"]["test_gain_low"]) < float(rows["slow"]["test_gain"]) < 0
    assert [rows["dead"][key] for key in ("seeds", "collapsed_seeds", "dice", "test_gain")] == ["0", "0 1", "", ""]
    assert "| dead | 0 | seed 0, seed 1 |  |" in (tmp_path / "summary.md").read_text()
    page = (tmp_path / "report.html").read_text()
    assert "Failed: broken" in page and "dead, seed 1: it finds almost nothing" in page
    assert "failed to learn: it finds almost nothing" in (tmp_path / "runs/dead/seed0/report.html").read_text()
    assert "dead/seed0 failed to learn" in capsys.readouterr().err

    before = snapshot(tmp_path / "runs")
    config = tiny({"sweep": {"variants": variants[:1] + variants[2:], "seeds": [0, 1]}})
    assert ms.sweep(config, tmp_path).count("\n") == 6
    assert snapshot(tmp_path / "runs") == before
    before = snapshot(tmp_path)
    ms.sweep(config, tmp_path)
    assert snapshot(tmp_path) == before


def test_the_docs_example_runs_and_its_model_outlives_the_loss_file(tmp_path, monkeypatch):
    code = re.search(r"```python\n(# my_loss.py\n.*?)```", (DOCS / "losses.md").read_text(), re.DOTALL)[1]
    assert len(code.splitlines()) <= 15
    (tmp_path / "my_loss.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    cli("sweep", "--config=my_loss.py", "--workdir=w", *TINY_FLAGS, "--config.sweep.seeds=[0]")
    rows = read_csv("w/summary.csv")
    assert {row["variant"] for row in rows} == {"dice", "mine"}
    assert rows[0]["dice"] != rows[1]["dice"]

    (tmp_path / "my_loss.py").unlink()
    save(tmp_path / "a.png", photograph(two_discs()))
    subprocess.run(
        [sys.executable, "-m", "microseg_jax", "predict", "a.png", "--model=w/runs/mine/seed0", "--out=o"], check=True
    )
    assert (tmp_path / "o/masks/a.png").exists()


def test_names_stay_text_in_markdown_and_latex():
    cells = [{"Variant": "a|b_c & 50%", "Dice": "0.9 \xb1 0.1"}]
    assert sweep_report.markdown(cells).splitlines()[2] == "| a\\|b_c & 50% | 0.9 \xb1 0.1 |"
    assert r"a$|$b\_c \& 50\% & 0.9 $\pm$ 0.1 \\" in sweep_report.latex(cells)


def test_a_sweep_refuses_edited_code_and_keeps_a_users_table(tmp_path):
    source = tmp_path / "mine.py"
    source.write_text("def term(logits, target):\n    return ((logits - target) ** 2).mean((1, 2, 3))\n")
    variants = [{"name": "mine", "loss": f"{source}:term"}]

    def sweep(*seeds):
        return ms.sweep(tiny({"train.epochs": 0, "sweep": {"variants": variants, "seeds": seeds}}), tmp_path / "w")

    table = sweep(0)
    source.write_text(
        f"# A remark, and a function that the term does not use.\ndef other(): pass\n{source.read_text()}"
    )
    assert sweep(0) == table
    source.write_text(source.read_text().replace("** 2", "** 4"))
    before = snapshot(tmp_path)
    for seeds in ([0], [1, 0]):
        with pytest.raises(ms.UserError, match=r"mine\.py:term has been edited.*seed0"):
            sweep(*seeds)
    assert snapshot(tmp_path) == before
    (tmp_path / "w/summary.csv").write_text("mine")
    with pytest.raises(ms.UserError, match=r"summary\.csv"):
        sweep(1)


def test_code_includes_the_users_modules_that_it_imports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_constants.py").write_text("POWER = 2")
    (tmp_path / "mine.py").write_text(
        "from my_constants import POWER\ndef half(): return POWER / 2\ndef term(): half()"
    )
    seen = []
    for name, old, new in (("mine.py", "", ""), ("my_constants.py", "2", "3"), ("mine.py", "/ 2", "/ 3")):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
        seen += sources.digests(tiny({"loss": f"{tmp_path}/mine.py:term"})).values()
    assert len(set(seen)) == 3


def test_a_further_seed_shares_the_split_of_a_sweep_from_0_2_0_and_no_stored_model_runs_code(tmp_path):
    def sweep(*seeds):
        ms.sweep(tiny({"train.epochs": 0, "sweep": {"variants": [{"name": "a"}], "seeds": seeds}}), tmp_path)

    sweep(0)
    run = tmp_path / "runs/a/seed0"
    stored, model = (files.read_json(path) for path in (run / "config.json", run / "model/config.json"))
    del stored["data"]["near_copies_together"]
    model["config"]["model"]["name"] = "absent.py:Network"
    files.write_json(run / "config.json", stored)
    files.write_json(run / "model/config.json", model)
    sweep(0, 1)
    assert not Workdir(tmp_path / "runs/a/seed1").stored_config().data.near_copies_together


@pytest.mark.parametrize("is_older", [True, False])
def test_further_runs_share_the_wiring_that_a_sweep_of_tvnet_began_with(tmp_path, monkeypatch, is_older):
    def note_wiring(settings, place, *_):
        pooling[place.path.parent.name, settings.seed] = place.resume(settings).model.options.get("pooling")

    pooling, own = {}, {"name": "own", "model.pooling": False}
    variants = [{"name": "a"}, own, {"name": "new", "loss": "dice"}, {"name": "urnet", "model.name": "urnet"}]
    sweep = tiny({"model.name": "tvnet", "sweep": {"variants": variants, "seeds": [0, 1]}})
    begun = config.load(sweep, {"data.fingerprint": "ab"})
    Workdir(tmp_path / "runs/own/seed0").begin(config.load(begun, {"model.pooling": False}))
    if is_older:
        Workdir(tmp_path / "runs/a/seed0").begin(begun)
    monkeypatch.setattr(sweeps, "_run", note_wiring)
    monkeypatch.setattr(sweeps, "_summarise", lambda *_: "")
    ms.sweep(sweep, tmp_path)
    expected = {"a": not is_older, "own": False, "new": not is_older, "urnet": None}
    assert pooling == {(name, seed): value for name, value in expected.items() for seed in (0, 1)}


@given(st.integers(1, 999), st.integers(1, 999), st.integers(0, 100))
def test_any_guess_that_ignores_the_image_is_a_collapse_and_a_fair_model_is_none(objects, background, percent):
    guess = Confusion(percent * objects, percent * background, (100 - percent) * objects, (100 - percent) * background)
    assert collapse.diagnosis([guess])
    slips = min(objects, background)
    assert not collapse.diagnosis([Confusion(3 * objects, slips, objects, 4 * background)])


def test_a_collapse_is_named_unless_the_images_cannot_tell():
    assert "everything" in collapse.diagnosis([Confusion(10, 90, 0, 0)])
    assert "nothing" in collapse.diagnosis([Confusion(0, 0, 10, 90)])
    assert collapse.diagnosis([Confusion(0, 5, 0, 95)]) == ""


def test_a_sweep_of_folds_pools_them_and_counts_the_tasks_heads(tmp_path):
    sweep = {"variants": [{"name": "a"}], "seeds": [0]}
    config = tiny({"train.epochs": 0, "task": "objects", "data.folds": 2, "sweep": sweep})
    table = ms.sweep(config, tmp_path)
    (row,) = read_csv(tmp_path / "summary.csv")
    weights = SavedModel.load(tmp_path / "runs/a/seed0/fold_1").variables["params"]
    assert int(row["parameters"]) == sum(leaf.size for leaf in jax.tree.leaves(weights))
    assert float(row["images"]) == 36
    before = snapshot(tmp_path)
    assert ms.sweep(config, tmp_path) == table
    assert snapshot(tmp_path) == before
