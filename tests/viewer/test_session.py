"""The loop with no window: what is saved, in what order images come, and what other commands make of it."""

import contextlib
import importlib.util
import json
import shutil
import sys
import time

import numpy as np
import pytest
import tifffile
from helpers import cli, darkness_model, photograph, read_csv, refusal, save, two_discs

from microseg_jax import config
from microseg_jax.datasets.prepare import prepare
from microseg_jax.support import files
from microseg_jax.support.errors import UserError
from microseg_jax.viewer import edits, retraining, rows
from microseg_jax.viewer.images import Entry
from microseg_jax.viewer.session import Session
from microseg_jax.viewer.sheet import Rectangle

NAMES = ["a.png", "a.tif", "test/zellen µ.png"]
SECOND_DISC, LEFT_HALF = np.array([[45, 80]]), Rectangle(0, 0, 70, 55)


@pytest.fixture
def folder(tmp_path):
    for index, name in enumerate(NAMES):
        save(tmp_path / "photos" / name, photograph(two_discs(index), index))
    return tmp_path / "photos"


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    """A model that marks light pixels."""
    model = darkness_model()
    model.variables["params"]["gain"] *= -1
    model.save(place := tmp_path_factory.mktemp("blind"))
    return place


def settle(session):
    while session.round or session.awaits_prediction or not session.is_predicted:
        session.poll()
        time.sleep(0.002)


@contextlib.contextmanager
def opened(path, model, **options):
    with contextlib.closing(Session(path, model=model, trust_code=True, **options)) as session:
        settle(session)
        yield session


def delete_second_disc(session):
    session.correct(session.sheet.with_labels(edits.delete(session.sheet, SECOND_DISC)))


def check(session, *rectangles):
    session.correct(session.sheet.with_checked(rectangles))


def checked_pairs(folder, capsys):
    with contextlib.suppress(SystemExit):  # So little data fills no three splits.
        cli("check", f"--data={folder / 'corrections'}", "--json")
    return json.loads(capsys.readouterr().out)["pairs"]


def test_a_correction_outlasts_the_viewer_and_another_model(folder, dark_finder, blind):
    with opened(folder, dark_finder) as session:
        delete_second_disc(session)
        session.correct(session.sheet.with_class([1], "Stäbchen"))
        check(session, corner := Rectangle(0, 0, 40, 45))
    with opened(folder, blind) as session:
        session.show(Entry("a.png"))
        truth, labels = two_discs(), session.sheet.labels
        np.testing.assert_array_equal(labels[:40, :45], truth[:40, :45] > 0)
        assert not labels[truth == 3].any() and labels[0, -1] > 1
        assert (session.sheet.classes, session.sheet.about.checked) == ({1: "Stäbchen"}, (corner,))
    np.testing.assert_array_equal(tifffile.imread(folder / "corrections/labels/a.png.tif"), labels)


def test_train_reads_what_is_checked_and_nothing_else(folder, dark_finder, capsys):
    with opened(folder, dark_finder) as session:
        delete_second_disc(session)
        assert checked_pairs(folder, capsys) == []
        session.show(Entry(NAMES[2]))
        check(session, LEFT_HALF)
        (pair,) = checked_pairs(folder, capsys)
        assert (pair["objects"], pair["split"]) == (1, "train")
        assert pair["foreground_pixels"] == np.count_nonzero(two_discs(2)[:, :55])
        np.testing.assert_array_equal(tifffile.imread(pair["image"]), photograph(two_discs(2), 2))
        check(session)
        assert checked_pairs(folder, capsys) == []
        with pytest.raises(UserError, match="Nothing is checked"):
            session.train()


def measured(folder, out, *flags):
    cli("measure", folder, f"--masks={folder / 'corrections/labels'}", f"--out={out}", *flags)
    return read_csv(out / "objects.csv")


def test_measure_and_train_get_the_corrected_objects_and_their_classes(folder, dark_finder, tmp_path):
    (folder / "a.tif").unlink()
    with opened(folder, dark_finder) as session:
        halves = edits.split(session.sheet, SECOND_DISC)
        halves[halves == 3] = 255  # In another tool's mask, this could mean "not labelled".
        session.correct(session.sheet.with_labels(halves).with_class([255], "Stäbchen").with_class([1], "coccus"))
        check(session, Rectangle(0, 55, 70, 110))
        shown = [(row.area, row.class_name or "unclassified") for row in rows.of_sheet(session.sheet, None)]
    assert len(measured(folder, tmp_path / "plain")) == 5
    table = [row for row in measured(folder, tmp_path / "out", "--foreground=classes") if row["image"] == "a.png"]
    assert [(float(row["area"]), row["class"]) for row in table] == shown and len(shown) == 3

    assert f"--data={folder / 'corrections'}" in refusal("check", f"--data={folder}")
    flags = {"data.path": folder / "corrections", "data.foreground": "classes"}
    dataset = prepare(config.load("retrain", flags).data)
    truth = dataset.frame("train", 0).annotation
    assert dataset.separates_objects and list(dataset.class_names) == ["Stäbchen", "unclassified"]
    assert truth.classes[truth.instances[halves == 255] - 1].max() == 0 and sorted(truth.classes) == [0, 1]
    assert truth.known[:, 55:].all() and not truth.known[:, :55].any()


@pytest.mark.parametrize("slices", [1, 3])
def test_measure_reads_the_corrections_of_a_stack(tmp_path, dark_finder, slices):
    stack = np.full((3, slices, 70, 110), 190, np.uint8)
    for time_point in range(3):
        stack[time_point, time_point % slices] = photograph(two_discs(time_point))[..., 0]
    (folder := tmp_path / "photos").mkdir()
    tifffile.imwrite(folder / "film.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    with opened(folder, dark_finder) as session:
        session.show(Entry("film.tif", 1))
        delete_second_disc(session)
    areas = [np.count_nonzero(two_discs(t) == n) for t, n in [(0, 1), (0, 3), (1, 2), (2, 3), (2, 7)]]
    assert [float(row["area"]) for row in measured(folder, tmp_path / "out")] == areas
    min(folder.glob("corrections/labels/film.tif/*")).unlink()
    assert "lacks t000" in refusal("measure", folder, f"--masks={folder}/corrections/labels", f"--out={tmp_path}/b")


def test_predict_passes_over_the_corrections(folder, dark_finder, tmp_path):
    with opened(folder, dark_finder) as session:
        check(session, LEFT_HALF)
    cli("predict", folder, f"--model={dark_finder}", "--trust-code", f"--out={tmp_path / 'out'}")
    assert len(read_csv(tmp_path / "out/images.csv")) == len(NAMES)


@pytest.mark.parametrize("writes", range(4))
@pytest.mark.parametrize("was_checked", [False, True])
def test_a_crash_between_two_files_leaves_training_and_sheet_agreed(folder, dark_finder, writes, was_checked, tmp_path):
    def write(path, content, left=iter(range(writes)), real=files.write):  # noqa: B008
        if next(left, None) is None:
            raise KeyboardInterrupt
        real(path, content)

    with opened(folder, dark_finder) as session:
        check(session, *[LEFT_HALF] * was_checked)
        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(files, "write", write)
            patch.setattr(session.store, "_remove", lambda name: write(tmp_path / "step", ""))
            check(session, *[LEFT_HALF] * (not was_checked))
    with opened(folder, dark_finder) as session:
        count = len(session.store.copy_checked(tmp_path / "copy"))
        assert count == len(session.sheet.about.checked) == len(list(tmp_path.glob("copy/*/*"))) / 2


def test_the_least_certain_come_first_and_the_checked_last(tmp_path, dark_finder):
    for name, grey in {"a": 190, "b": 116, "c": 130, "d": 122}.items():  # The model's threshold is near 115.
        save(tmp_path / f"{name}.png", np.full((40, 40), grey, np.uint8))
    with opened(tmp_path, dark_finder) as session:
        assert [entry.file[0] for entry in session.order.entries()] == list("abdc")  # What is shown stays put.
        assert session.show_first() and not session.step(-1)
        check(session, session.sheet.about.whole)
        walk = [session.step(by) and session.image.title[0] for by in (1, 1, -1, -1, 1, 1, 1, 1)]
        assert walk == [*"dcdbdca", False]
        session.show_first()
        assert [entry.file[0] for entry in session.order.entries()] == list("dcab")


def test_each_plane_of_a_stack_is_an_image_and_the_channel_is_kept(tmp_path, dark_finder):
    planes = np.stack([photograph(two_discs(index)) for index in range(3)]).transpose(0, 3, 1, 2)
    planes[:, 0] = 200
    tifffile.imwrite(tmp_path / "film.tif", planes, imagej=True, metadata={"axes": "TCYX"})
    with opened(tmp_path / "film.tif", dark_finder, channel=1) as session:
        assert len(session.order) == 3
        session.show(Entry("film.tif", 2))
        delete_second_disc(session)
    with opened(tmp_path, dark_finder) as session:
        session.show(Entry("film.tif", 2))
        np.testing.assert_array_equal(session.sheet.labels > 0, two_discs(2) == 3)
    with pytest.raises(UserError, match="not corrected on channel 0"):
        Session(tmp_path, model=dark_finder, channel=0, trust_code=True)


def test_another_model_leaves_none_of_the_old_predictions(folder, dark_finder, blind):
    with opened(folder, dark_finder) as session:
        delete_second_disc(session)
        assert len(list(session.store.labels.rglob("*.tif"))) == 3
    with opened(folder / "a.tif", blind) as session:
        assert sorted(path.name for path in session.store.labels.rglob("*.tif")) == ["a.png.tif", "a.tif"]


def test_labels_that_another_program_saved_are_kept_whole(folder, dark_finder, blind):
    with opened(folder, dark_finder):
        tifffile.imwrite(folder / "corrections/labels/a.tif", two_discs(5), imagej=True)
    with opened(folder, blind) as session:
        session.show(Entry("a.tif"))
        np.testing.assert_array_equal(session.sheet.labels, two_discs(5))


def test_damaged_and_replaced_files_are_named_and_passed_over(folder, dark_finder):
    with opened(folder, dark_finder) as session:
        delete_second_disc(session)
    shutil.copy(folder / NAMES[2], folder / "a.png")
    (folder / "b.png").write_text("not a picture")
    (folder / "corrections/labels/a.tif").write_text("not labels")
    before = {path: path.read_bytes() for path in folder.glob("corrections/labels/a.*")}
    with opened(folder, dark_finder) as session:
        assert session.image.title == NAMES[2] and not session.step(1)
        causes = {"a.png": "has changed since it was corrected", "a.tif": "no label image", "b.png": "b.png"}
        assert all(cause in session.problems[Entry(file)] for file, cause in causes.items())
    assert before == {path: path.read_bytes() for path in before}


def test_a_folder_in_use_or_of_the_users_own_is_refused(folder, dark_finder):
    with opened(folder, dark_finder), pytest.raises(UserError, match="Another viewer"):
        Session(folder, model=dark_finder, trust_code=True)
    with pytest.raises(UserError, match="not the viewer's"):
        Session(folder, out=folder / "test")
    with pytest.raises(UserError, match="Cannot write"):
        Session(folder, out=folder / "a.png/below")


@pytest.mark.slow
def test_a_failed_or_stopped_round_leaves_the_model_as_it_was(folder, dark_finder, monkeypatch):
    monkeypatch.setattr(retraining, "RECIPE", ["--config=no_such_recipe"])
    with opened(folder, dark_finder) as session:
        check(session, LEFT_HALF)
        session.train()
        running = session.round
        session.stop()
        assert not running.is_running
        session.train()
        with pytest.raises(UserError, match=r"Training failed\. Unknown config 'no_such_recipe'"):
            settle(session)
        assert not (session.round or session.store.last_model() or list(session.store.folder.glob(".training*")))


def test_without_the_extra_or_a_display_one_message_says_what_to_do(folder, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert "needs a display" in refusal("view", folder)
    monkeypatch.setenv("DISPLAY", "none")
    monkeypatch.setenv("QT_QPA_PLATFORM", "absent")
    assert "cannot open a window" in refusal("view", folder)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "pip install '.[viewer]'" in refusal("view", folder)
    assert not (folder / "corrections").exists()
