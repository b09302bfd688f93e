"""The tables cover the inputs that exist, and no file of the user's is harmed."""

import errno
import json
import shutil

import numpy as np
import pytest
import tifffile
from helpers import photograph, read_csv, save, snapshot, two_discs
from PIL import Image
from scipy import ndimage

import microseg_jax
from microseg_jax.analysis.output_folder import current_predictions
from microseg_jax.support import files
from microseg_jax.support.errors import UserError


def masks(lab):
    return {path.relative_to(lab.out / "masks").as_posix() for path in (lab.out / "masks").rglob("*.png")}


def test_deleted_renamed_and_moved_inputs(lab, capsys):
    gone, renamed, moved = (lab.add(f"in/treated/{name}.png", index) for index, name in enumerate("abc"))
    lab.add("in/control/d.png", 3)
    lab.run()
    gone.unlink()
    renamed.rename(renamed.with_name("z.png"))
    moved.rename(lab.root / "in/control/c.png")
    assert lab.run() == 0
    assert list(lab.counts()) == ["control/c.png", "control/d.png", "treated/z.png"]
    assert masks(lab) == {*lab.counts(), "treated/a.png"}
    assert list(current_predictions(lab.out)) == [lab.out / "masks" / name for name in lab.counts()]
    for text in (capsys.readouterr().err, lab.report()):
        assert "inputs are gone: treated/a.png" in text and "treated/c.png to control/c.png" in text
    (lab.out / "masks/treated/a.png").unlink()
    lab.run()
    lab.run()
    assert "<li>" not in lab.report() and not (lab.out / "overlays/treated/a.jpg").exists()


def test_inputs_that_swap_names_keep_their_own_results(lab):
    a, b = lab.add("in/a.png"), lab.add("in/b.png", 1)
    lab.run()
    lab.erase_first_disc("masks/a.png")
    lab.run()
    spare = a.rename(lab.root / "spare")
    b.rename(a)
    spare.rename(b)
    assert (lab.run(), lab.counts(), masks(lab)) == (0, {"a.png": "2", "b.png": "1*"}, {"a.png", "b.png"})


def test_commands_add_up_and_never_with_old_numbers(lab):
    first = lab.add("day1/a.png")
    lab.add("day2/b.png", 1)
    assert (lab.run("day1"), lab.run("day2"), lab.counts()) == (1, 1, {"a.png": "2", "b.png": "2"})
    save(first, photograph(two_discs() == 1))
    assert list(current_predictions(lab.out)) == [lab.out / "masks/b.png"]
    assert (lab.run("day2"), lab.counts()) == (1, {"a.png": "1", "b.png": "2"})
    assert (lab.run("day2", min_area=450), lab.counts()) == (1, {"b.png": "1"})
    assert list(current_predictions(lab.out)) == [lab.out / "masks/b.png"]
    assert "another model or settings" in lab.report()


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_project_that_moves_is_not_redone(lab, carry):
    lab.add("old/day1/a.png")
    lab.add("old/day2/b.png", 1)
    lab.add("old/day1/c.png", 2)
    lab.out = lab.root / "old/out"
    lab.run("old/day1")
    lab.run("old/day2")
    carry(lab.root / "old", lab.root / "new")
    (lab.root / "new/day1/c.png").unlink()
    lab.out = lab.root / "new/out"
    assert (lab.run("new/day2"), lab.counts()) == (0, {"a.png": "2", "b.png": "2"})


def test_several_folders_keep_their_names_and_a_file_counts_once(lab):
    lab.add("exp/control/a.png")
    lab.add("exp/treated/b.png", 1)
    (lab.root / "exp/latest").symlink_to("treated")
    lab.run("exp/control")
    for paths in (
        ["exp/control", "exp/latest", "exp/treated"],
        ["exp/control/a.png", "exp/treated/b.png"],
        ["exp/control", "exp", "exp/control/a.png"],
        ["exp/latest"],
    ):
        lab.run(*paths)
        assert set(lab.counts()) == masks(lab) == {"control/a.png", "treated/b.png"}


def test_masks_among_the_inputs_are_left_out_but_photographs_never(lab):
    discs = two_discs() > 0
    glow = ndimage.gaussian_filter(discs * 250.0, 3).astype(np.uint8)
    for name in ("in/images/a.png", "in/b.png", "in/gas_mask.png", "in/labels/green.png"):
        lab.add(name)
    save(lab.root / "in/glow_label.png", glow)
    save(lab.root / "in/masks/a.png", two_discs())
    save(lab.root / "in/b_mask.jpg", discs * np.uint8(255))
    lab.run()
    assert list(lab.counts()) == ["b.png", "gas_mask.png", "glow_label.png", "images/a.png", "labels/green.png"]
    assert "b_mask.jpg" in lab.report() and "masks/a.png" in lab.report()
    lab.run("in", "in/masks", "in/b_mask.jpg")
    assert {"masks/a.png", "b_mask.jpg"} < set(lab.counts())


def test_results_name_what_made_them_and_an_upgrade_redoes_them(lab, monkeypatch):
    lab.add("day1/a.png")
    lab.add("day2/b.png", 1)
    lab.run("day1", "day2", save=["rois"], pixel_size=2)
    made_by = files.read_json(lab.out / "settings.json")
    assert (made_by["version"], made_by["model"]) == (microseg_jax.__version__, "dark")
    assert made_by["settings"] == {"threshold": 0.5, "min_area": 0, "channel": None, "pixel_size": 2}
    assert f"microseg_jax {microseg_jax.__version__} with the model dark" in lab.report()
    lab.erase_first_disc("masks/day1/a.png")
    for module in ("batch", "products", "tables"):
        monkeypatch.setattr(f"microseg_jax.analysis.{module}.__version__", "9.0")
    assert (lab.run("day2", pixel_size=2), lab.counts()) == (2, {"day1/a.png": "1*", "day2/b.png": "2"})
    assert (lab.out / "rois/day2/b.zip").exists()


def test_the_users_files_are_never_touched(lab, capsys):
    lab.add("in/a.png")
    lab.run(save=["rois", "probability"])
    (lab.root / "notes.txt").write_text("mine")
    (lab.out / "images.csv").unlink()
    (lab.out / "images.csv").symlink_to(lab.root / "notes.txt")
    mine = ["objects.csv", "report.html", "overlays/a.jpg", "rois/a.zip", "masks/b.png", "overlays/c.jpg"]
    for name in mine:
        (lab.out / name).write_text("mine")
    lab.add("in/b.png", 1)
    lab.add("in/c.png", 2)
    for min_area in (0, 450, 450):
        lab.run(min_area=min_area)
        assert {(lab.out / name).read_text() for name in (*mine, "images.csv")} == {"mine"}
        said = capsys.readouterr().err
        assert "objects-2.csv" in said and "overlays/c.jpg" in said and "report-2.html" in said
    rows = read_csv(lab.out / "images-2.csv")
    assert [(row["mask"], row["corrected"]) for row in rows][1] == ("masks/b.png.png", "False")
    assert (lab.out / "images.csv").is_symlink() and not (lab.out / "probability/a.png").exists()
    (lab.out / "objects.csv").unlink()
    lab.run(min_area=450)
    assert len(read_csv(lab.out / "objects.csv")) == 3 and not (lab.out / "objects-2.csv").exists()


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_rerun_knows_its_own_files_wherever_a_run_was_stopped(lab, monkeypatch, stop):
    lab.add("in/a.png")
    write, left = files.write, [np.inf]

    def failing(path, content):
        left[0] -= 1
        if left[0] < 0:
            raise stop
        write(path, content)

    monkeypatch.setattr(files, "write", failing)
    for writes in range(14):
        lab.out = lab.root / f"out{writes}"
        lab.run()
        left[0] = writes
        with pytest.raises((KeyboardInterrupt, UserError), match=None if stop.args == () else "is full"):
            lab.run(min_area=450, save=["labels"])
        left[0] = np.inf
        lab.run()
        assert lab.counts() == {"a.png": "2"} and "<li>" not in lab.report()
        assert np.array_equal(Image.open(lab.out / "masks/a.png"), (two_discs() > 0) * 255)
        assert not (lab.out / "labels/a.tif").exists()


@pytest.mark.parametrize("damage", [b"", b"\0\5\26\7", b"[]", b'{"name": 3}', b'{"format_version": 2, "name": "a"}'])
def test_damaged_records_are_made_again(lab, damage):
    lab.add("in/a.png")
    lab.add("in/b.png", 1)
    lab.run()
    lab.erase_first_disc("masks/b.png")
    done = lab.out / ".microseg/done"
    for path in (*done.iterdir(), done / "._a.json"):
        path.write_bytes(damage)
    (done / "loop.json").symlink_to("loop.json")
    assert (lab.run(), lab.counts(), lab.run()) == (2, {"a.png": "2", "b.png": "1*"}, 0)


def test_records_stand_in_for_a_lost_journal(lab):
    lab.add("in/a.png")
    lab.add("in/b.png", 1)
    lab.run()
    lab.erase_first_disc("masks/b.png")
    (lab.out / ".microseg/written.jsonl").write_bytes(b"\xff\0")
    for name in ("objects.csv", "images.csv"):
        (lab.out / name).unlink()
    assert (lab.run(min_area=450), lab.counts()) == (2, {"a.png": "1", "b.png": "1*"})


def test_a_record_cannot_reach_outside_the_folder(lab):
    lab.add("in/a.png")
    victim = lab.add("victim.png", 1)
    before = snapshot(lab.root)
    lab.run()
    (path,) = (lab.out / ".microseg/done").iterdir()
    record = files.read_json(path)
    for index, name in enumerate(["../../victim", str(victim.with_suffix(""))]):
        files.write_json(path.with_stem(f"new{index}"), record | {"name": name, "source": "gone"})
        old = {"name": "a", "source": "gone", "images": [], "objects": [], "files": [f"{name}.png", "../victim.png"]}
        files.write_json(path.with_stem(f"old{index}"), old)
    files.write_json(path, record | {"former_name": "../../victim"})
    with (lab.out / ".microseg/written.jsonl").open("a") as journal:
        journal.write("\n" + json.dumps(["masks/../../victim.png", [files.file_digest(victim)]]))
    lab.run(min_area=450)
    assert lab.counts() == {"a.png": "1"} and before.items() <= snapshot(lab.root).items()


def test_the_longest_names_work(lab):
    names = ["a" * 245 + ".png", "b" * 251 + ".png", "b" * 251 + ".tif", "\u6c34" * 83 + ".png"]
    for index, name in enumerate(names):
        lab.add(f"in/{name}", index)
    tifffile.imwrite(
        lab.root / "in" / ("c" * 251 + ".tif"), np.zeros((2, 8, 8), np.uint8), imagej=True, metadata={"axes": "TYX"}
    )
    assert (lab.run(save=["labels", "rois"]), lab.run(), len(masks(lab))) == (6, 0, 6)
    assert set(names) < set(lab.counts())


def test_a_link_to_itself_stops_nothing(lab):
    lab.add("in/a.png")
    (lab.root / "in/loop.png").symlink_to("loop.png")
    (lab.root / "in/folder").symlink_to("folder")
    with pytest.raises(UserError, match=r"loop\.png"):
        lab.run()
    assert lab.counts() == {"a.png": "2"}
