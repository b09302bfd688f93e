"""A folder as `check` reports it: its pairs, its problems and its split."""

import io
import json
import unicodedata

import numpy as np
import pytest
from helpers import cli, data_settings, labelled_folder, photograph, refusal, save, two_discs
from PIL import Image

from microseg_jax.datasets.check import check_folder
from microseg_jax.formats.images import read_image

STEMS = ("cell1", "cell10", "cell2", "empty")
LABELS = [two_discs(0), two_discs(1), two_discs(2), two_discs() * 0]
AREAS = [np.count_nonzero(labels) for labels in LABELS]


def white(labels):
    return (labels > 0) * np.uint8(255)


NAMES = [
    ("{}.png", "{}_mask.png"),
    ("{}_img.png", "{}_masks.png"),
    ("img_{}.png", "mask_{}.png"),
    ("Images/{}.PNG", "GT/{}.png"),
    ("images/{}.png", "masks/{}_binary.png"),
    ("images/{}.jpg", "labels/{}.jpg.png"),
    ("images/{}_edge.png", "masks/{}_edge.png"),
    ("brightfield/{}.png", "Ground Truth/{}.png"),
    ("{}.png", "annotations/{}.png"),
    ("images/prøve 水 {}.png", "masks/prøve 水 {}.png"),
    ("images/é{}.png", unicodedata.normalize("NFD", "masks/é{}.png")),
    ("images/{}/frame.png", "masks/{}/frame.png"),
    ("{}/images/frame.png", "{}/masks/frame.png"),
    ("{}/image.png", "{}/mask.png"),
]


def dataset(root, names=("images/{}.png", "masks/{}.png")):
    for index, (stem, labels) in enumerate(zip(STEMS, LABELS, strict=True)):
        save(root / names[0].format(stem), photograph(labels, index))
        save(root / names[1].format(stem), white(labels))
    return root


def assert_reads_as_clean(root, **options):
    found, _ = check_folder(data_settings(root, **options))
    assert found.problems == []
    assert sorted((e.foreground_pixels, e.height, e.width) for e in found.examples) == sorted(
        (a, 70, 110) for a in AREAS
    )
    return found


@pytest.mark.parametrize("names", NAMES, ids=str)
def test_names(names, tmp_path):
    found = assert_reads_as_clean(dataset(tmp_path, names=names))
    assert all((read_image(e.pair.image)[..., 0] < 125).sum() == e.foreground_pixels for e in found.examples)


def test_clutter_is_ignored_and_foreign_formats_are_named(tmp_path):
    dataset(tmp_path)
    for name in ("images/.DS_Store", "images/._cell1.png", "masks/Thumbs.db", "notes.txt", "a.czi", "images/b.avi"):
        (tmp_path / name).write_bytes(b"not an image")
    (tmp_path / "images" / "loop").symlink_to(tmp_path)
    assert all(name in " ".join(assert_reads_as_clean(tmp_path).notes) for name in ("a.czi", "b.avi"))


def test_every_problem_is_reported_at_once_and_train_checks_the_same(tmp_path, capsys):
    root = dataset(tmp_path / "data")
    (root / "masks/cell2.png").unlink()
    (root / "images/cell10.png").write_bytes((root / "images/cell10.png").read_bytes()[:900])
    save(root / "masks/cell1.png", white(LABELS[0])[:-9])
    save(root / "masks/stray.png", white(LABELS[0]))
    save(root / "images/empty.tif", photograph(LABELS[3]))
    refusal("check", f"--data={root}", "--json")
    problems = json.loads(capsys.readouterr().out)["problems"]
    expected = [
        "cell2.png has no mask",
        "cell10.png is damaged",
        "is 110x70 pixels",
        "stray.png has no image",
        "empty.tif",
    ]
    assert [sum(words in problem for problem in problems) for words in expected] == [1] * len(problems)
    message = refusal("train", f"--data={root}", f"--workdir={tmp_path / 'run'}")
    assert all(problem in message for problem in problems)


def test_json_lists_the_pairs(tmp_path, capsys):
    cli("check", f"--data={dataset(tmp_path)}", "--json")
    first = json.load(io.StringIO(capsys.readouterr().out))["pairs"][0]
    assert (first["mask"], first["height"], first["width"]) == (str(tmp_path / "masks/cell1.png"), 70, 110)
    assert first["foreground_pixels"] == AREAS[0]


def splits_by_name(root, **options):
    found, assigned = check_folder(data_settings(root, **options))
    assert found.problems == []
    return {example.name: split for example, split in zip(found.examples, assigned, strict=True)}


def test_split_folders_are_respected(tmp_path):
    for folder in ("train", "val", "Test"):
        labelled_folder(tmp_path, 3, f"{folder}_images/{{}}.png", f"{folder}_masks/{{}}.png")
    found = {(name.partition("_")[0], split) for name, split in splits_by_name(tmp_path).items()}
    assert found == {("train", "train"), ("val", "validation"), ("Test", "test")}


def test_copies_and_groups_never_straddle_the_split(tmp_path):
    for video in range(4):
        labelled_folder(tmp_path / "copies", 6, f"images/{video}/{{}}.png", f"masks/{video}/{{}}.png")
    for index in range(24):
        save(tmp_path / f"groups/images/v{index // 4}_{index}.png", photograph(LABELS[0], index))
        save(tmp_path / f"groups/masks/v{index // 4}_{index}.png", LABELS[0] > 0)
    seen = set()
    for seed in range(5):
        copies = splits_by_name(tmp_path / "copies", split_seed=seed)
        groups = splits_by_name(tmp_path / "groups", split_seed=seed, group=r"(v\d+)_")
        assert len({(name[-5], split) for name, split in copies.items()}) == 6
        assert len({(name[:9], split) for name, split in groups.items()}) == 6
        assert set(copies.values()) == set(groups.values()) == {"train", "validation", "test"}
        seen.add(str(groups))
    assert len(seen) > 1
    assert splits_by_name(tmp_path / "copies", split_seed=4) == copies


def test_real_datasets(real_data):
    worms, _ = check_folder(data_settings(real_data("BBBC010")))
    assert (len(worms.examples), worms.problems) == (97, [])
    pond, _ = check_folder(data_settings(real_data("EMDS-5")))
    assert (len(pond.examples), pond.problems) == (420, [])
    for example in pond.examples:
        assert example.foreground_pixels == (np.asarray(Image.open(example.pair.mask).convert("L")) > 127).sum()
