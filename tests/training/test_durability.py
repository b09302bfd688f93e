import collections
import errno
import itertools
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import fsspec
import jax
import jax.numpy as jnp
import kill_and_resume
import numpy as np
import pytest
from etils import epath
from helpers import cli, deep_folder, model_settings, photograph, read_csv, snapshot, tiny, two_discs

import microseg_jax as ms
from microseg_jax import config
from microseg_jax.datasets import cache
from microseg_jax.evaluation import frame_scores
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.inference.spec import ModelSpec
from microseg_jax.models import variables
from microseg_jax.support import files
from microseg_jax.support.errors import Stopped
from microseg_jax.training import background, folds, lock
from microseg_jax.training.checkpoints import Checkpoints
from microseg_jax.training.logs import Logs
from microseg_jax.training.validation import Validation
from microseg_jax.training.workdir import Workdir

STORED = Path(__file__).parent / "stored"


def assert_same_run(ours, theirs):
    for name in kill_and_resume.COMPARED:
        assert kill_and_resume.content(ours / name) == kill_and_resume.content(theirs / name), name


def signal_at(monkeypatch, owner, name, call, number=signal.SIGTERM):
    """Sends the signal when a function is called for the n-th time."""
    original, calls = getattr(owner, name), iter(range(1, 999))

    def replacement(*args):
        if next(calls) == call:
            os.kill(os.getpid(), number)
        return original(*args)

    monkeypatch.setattr(owner, name, replacement)


@pytest.mark.slow
def test_killed_at_random_a_run_ends_bit_identical(tmp_path):
    assert kill_and_resume.differences(tmp_path, kills=3) == []


@pytest.mark.parametrize(
    ("owner", "name", "call", "number"),
    [(Validation, "scores", 2, signal.SIGINT), (frame_scores, "score_frame", 1, signal.SIGTERM)],
)
def test_a_signal_during_evaluation_saves_and_leaves(owner, name, call, number, trained, tmp_path, monkeypatch):
    signal_at(monkeypatch, owner, name, call, number)
    with pytest.raises(Stopped) as stop:
        ms.train(tiny(), tmp_path)
    assert stop.value.signal_number == number
    assert not (tmp_path / "metrics.json").exists()
    ms.train(tiny(), tmp_path)
    assert_same_run(tmp_path, trained)


def test_a_long_validation_is_abandoned_and_repeated(tmp_path, monkeypatch):
    config = tiny({"train": {"batch_size": 1, "epochs": 1}})
    signal_at(monkeypatch, Validation, "scores", 1)
    with pytest.raises(Stopped, match="step 20"):
        ms.train(config, tmp_path)
    assert Workdir(tmp_path).history() == []
    ms.train(config, tmp_path)
    assert [line["validation/samples"] for line in Workdir(tmp_path).history()] == [5]


@pytest.mark.parametrize("damage", ["cut", "flipped", "emptied"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage, trained, tmp_path, capsys):
    run = shutil.copytree(trained, tmp_path / "run")
    ms.train(tiny({"train.epochs": 4}), run)
    whole = shutil.copytree(run, tmp_path / "whole")
    for path in (path for path in (run / "checkpoints/80").rglob("*") if path.is_file()):
        data = bytearray(path.read_bytes())
        if damage == "emptied":
            path.unlink()
        elif path.parent.name == "d":
            data[len(data) // 2] ^= 1
            path.write_bytes(data[:10] if damage == "cut" else data)
    (run / "report.html").unlink()
    ms.train(tiny({"train.epochs": 4}), run)
    assert "Falling back to the checkpoint before it, from step 60" in capsys.readouterr().err
    assert_same_run(run, whole)


def logarithm(logits, target):
    """Finite at first, and not once it has pushed the logits below -5."""
    return jnp.log(1 + logits.mean((1, 2, 3)) / 5)


def test_a_non_finite_loss_names_step_and_term_and_is_never_saved(tmp_path):
    config = tiny({"objective.odd": {"term": f"{__file__}:logarithm", "weight": 50}, "train.checkpoint_seconds": 0})
    with pytest.raises(ms.UserError, match=r"At step \d+, the loss term 'odd' is nan"):
        ms.train(config, tmp_path)
    assert list((tmp_path / "checkpoints").iterdir())
    with pytest.raises(ms.UserError, match="the loss term 'odd'"):  # It resumes from a finite state.
        ms.train(config, tmp_path)
    assert np.isfinite(ms.Segmenter.load(tmp_path)(photograph(two_discs())).probability).all()


def test_a_full_disk_leaves_the_last_checkpoint_whole(trained, tmp_path, monkeypatch, caplog):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run = shutil.copytree(trained, tmp_path / "run")
    before = snapshot(run / "checkpoints") | snapshot(run / "model")
    with monkeypatch.context() as patch, pytest.raises(ms.UserError, match=r"No space left.*checkpoint is whole"):
        patch.setattr("orbax.checkpoint.PyTreeCheckpointHandler.finalize", full)
        ms.train(tiny({"train.epochs": 4}), run)
    assert before.items() <= snapshot(run).items()
    assert not any(record.exc_info for record in caplog.records)
    ms.train(tiny({"train.epochs": 4}), run)
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["60", "80"]


def test_a_workdir_of_format_1_predicts_and_trains_on(tmp_path):
    run = shutil.copytree(STORED / "format_1", tmp_path / "run")
    probability = ms.Segmenter.load(run)(photograph(two_discs())).probability
    np.testing.assert_allclose(probability[::8, ::8], files.read_json(STORED / "format_1_probability.json"), atol=1e-4)
    before = Workdir(run).history()
    ms.train(tiny({"train.epochs": 4}), run)
    assert Workdir(run).history()[:-1] == before
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["60", "80"]


def test_a_workdir_with_checkpoints_by_step_trains_on(tmp_path):
    run = shutil.copytree(STORED / "checkpoints_3", tmp_path / "run")
    cli("train", f"--workdir={run}", "--config.train.epochs=2")
    assert [line["step"] for line in Workdir(run).history()] == [20, 40]
    expected = files.read_json(STORED / "checkpoints_3_continued.json")
    assert Workdir(run).history()[-1]["loss"] == pytest.approx(expected["loss"], rel=1e-2)


def test_the_docs_restore_by_a_plain_checkpoint_manager(trained, tmp_path):
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    code = re.search(r"```python\n(from pathlib[^`]*CheckpointManager[^`]*)```", page)[1]
    shutil.copytree(trained, tmp_path / "runs/a")
    shutil.copytree(trained / "checkpoints/60", tmp_path / "runs/a/checkpoints/60.backup")
    code += "import pickle, sys; assert 'microseg_jax' not in sys.modules; pickle.dump(saved, open('saved', 'wb'))"
    environment = os.environ | {"PYTHONPATH": ""}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    saved = pickle.loads((tmp_path / "saved").read_bytes())
    assert printed.endswith("60]\n")
    jax.tree.map(np.testing.assert_array_equal, saved["best"], SavedModel.load(trained).variables)
    assert {int(x) for x in jax.tree.leaves(saved["state"]["optimizer"]) if x.ndim == 0} == {60}  # Optax's counts.


def test_a_workdir_of_0_2_0_keeps_its_split_and_intensity_and_trains_on_as_it_would_have(tmp_path):
    run = shutil.copytree(STORED / "release_0_2_0", tmp_path / "run")
    before, expected = SavedModel.load(run).spec, files.read_json(STORED / "release_0_2_0_continued.json")
    cli("train", f"--workdir={run}", f"--data={deep_folder(tmp_path / 'data')}", "--config.train.epochs=2")
    assert [row["image"] for row in read_csv(run / "per_image.csv")] == expected["test"]
    assert SavedModel.load(run).spec.intensity == before.intensity == {"integer": [0, 4095]}
    assert Workdir(run).history()[-1]["loss"] == pytest.approx(expected["loss"], rel=1e-3)


@pytest.mark.slow
def test_a_workdir_of_objects_in_format_3_predicts_and_trains_on(tmp_path):
    run, expected = (
        shutil.copytree(STORED / "format_3", tmp_path / "run"),
        files.read_json(STORED / "format_3_result.json"),
    )
    result = ms.Segmenter.load(run)(photograph(two_discs()))
    np.testing.assert_allclose(result.probability[::8, ::8], expected["probability"], atol=1e-4)
    assert len(result.objects) == expected["objects"]
    cli("train", f"--workdir={run}", "--config.train.epochs=2")
    assert [line["step"] for line in Workdir(run).history()] == [70, 140]


def test_a_new_tvnet_run_pools_and_an_older_one_resumes_as_it_was_trained(tmp_path):
    requested, new, old = config.load("tvnet_demo"), Workdir(tmp_path / "new"), Workdir(tmp_path / "old")
    new.begin(config.load(new.resume(requested), {"data.fingerprint": "ab"}))
    old.begin(config.load(requested, {"data.fingerprint": "ab"}))
    assert [ms.models.build(each.resume(requested).model).pooling for each in (new, old)] == [True, False]
    with pytest.raises(ms.UserError, match="pooling is False there and True here"):
        old.resume(config.load(requested, {"model.pooling": True}))

    crossed, of_folds = Workdir(tmp_path / "crossed"), config.load(requested, {"data.folds": 3})
    crossed.trainings(of_folds)[0].begin(config.load(of_folds, {"data.fingerprint": "ab", "data.fold": 0}))
    assert folds.fold_settings(crossed, of_folds, 1).model.options["pooling"] is False


def test_an_older_tvnet_keeps_its_wiring_and_the_digest_that_results_know_it_by(tmp_path):
    spec = ModelSpec(config.load("tvnet_demo", {"data.fingerprint": "ab"}))
    SavedModel(spec, {"weight": np.ones(1, np.float32)}).save(tmp_path)
    saved = SavedModel.load(tmp_path)
    assert not ms.models.build(saved.spec.settings.model).pooling
    assert saved.digest() == "d8230da3dfd92cbf"  # As 0.7.0 gave it.


def test_a_model_of_format_4_keeps_its_joining():
    stricter, usual = (ms.Segmenter.load(STORED / name) for name in ("format_4", "format_3"))
    assert (stricter.spec.joining, usual.spec.joining) == (0.7, 0.5) and stricter.digest() != usual.digest()
    assert len(stricter(photograph(two_discs())).objects) == 4


def test_a_compact_model_of_format_2_predicts():
    probability = ms.Segmenter.load(STORED / "format_2")(photograph(two_discs())).probability
    np.testing.assert_allclose(probability[::8, ::8], files.read_json(STORED / "format_1_probability.json"), atol=0.02)


@pytest.mark.parametrize(
    ("name", "encoder"),
    [("urnet", "resnet34"), ("urnet", "resnet50"), ("tvnet", "res2net50d"), ("pyramid", "convnext_tiny")],
)
def test_variable_names_stay_as_released(name, encoder):
    _, shapes = variables.shapes(ms.models.build(model_settings(name=name, encoder=encoder)), 32)
    layout = files.digest(jax.tree.map(lambda x: x.shape, shapes))
    assert layout == files.read_json(STORED / "layouts.json")[f"{name} {encoder}"]


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """gs:// paths, served from memory: no locks, no renames in use, and no network."""
    memory = fsspec.filesystem("memory")

    class Bucket(type(memory)):
        protocol = "gs"

        @classmethod
        def _strip_protocol(cls, path):
            return "/" + str(path).removeprefix("gs://").strip("/")

    monkeypatch.setattr(type(epath.backend.fsspec_backend), "_get_filesystem", lambda self, name: Bucket())
    return epath.Path(f"gs://bucket/{tmp_path.name}")


def test_prepared_data_is_shared_through_a_bucket(bucket, tmp_path, monkeypatch):
    def make(folder):
        files.write(folder / "deep/records", "made once")

    for host, maker in (("first", make), ("second", None)):
        monkeypatch.setenv("MICROSEG_CACHE", str(tmp_path / host))
        assert (cache.cached("key", maker, str(bucket)) / "deep/records").read_text() == "made once"


def test_models_logs_and_configs_live_in_a_bucket(bucket, trained):
    workdir, model = Workdir(bucket), SavedModel.load(trained)
    workdir.begin(model.spec.settings)
    model.save(bucket / "model")
    logs = Logs(bucket)
    logs.update(Workdir(trained).history())
    logs.close()
    assert (workdir.resume(tiny()), workdir.history()) == (model.spec.settings, Workdir(trained).history())
    assert SavedModel.load(bucket).digest() == model.digest()
    assert len(list((bucket / "tensorboard").iterdir())) == 1


def test_quick_logs_never_wait_for_a_bucket_and_update_no_object_too_often(bucket, monkeypatch):
    monkeypatch.setattr(background, "BUCKET_PAUSE_SECONDS", 0.3)
    write, times = files.write, collections.defaultdict(list)
    monkeypatch.setattr(files, "write", lambda path, data: (times[path].append(time.monotonic()), write(path, data)))
    history, logs = [{"step": step, "loss": 1 / step} for step in range(1, 41)], Logs(bucket)
    for count in range(1, 41):
        logs.update(history[:count])
        time.sleep(0.01)
    logs.close()
    assert Workdir(bucket).history() == history
    assert 2 <= len(times[bucket / "metrics.jsonl"]) < 20
    assert all(later - earlier >= 0.3 for each in times.values() for earlier, later in itertools.pairwise(each))


def test_a_save_cut_short_in_a_bucket_is_no_checkpoint(bucket):
    files.write(bucket / "20/_METADATA", "{}")
    assert Checkpoints(bucket).restore({}) is None


def test_a_buckets_lock_holds_while_its_run_lives(bucket, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.2)
    files.write(bucket / ".lock", "left by a killed run")
    with lock.exclusive(bucket), pytest.raises(ms.UserError, match="Another run"), lock.exclusive(bucket):
        pass
    assert not (bucket / ".lock").exists()
