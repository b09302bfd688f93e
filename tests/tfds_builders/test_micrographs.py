"""The synthetic bacteria and yeast."""

import numpy as np
import pytest
from microseg_jax.tfds_builders import chips, contrast, cultures, micrographs, specimen
from scipy import ndimage

from microseg_jax.annotation import Annotation


@pytest.mark.filterwarnings("error")
def test_frames_repeat_and_range_from_empty_to_packed():
    drawn = [micrographs.microbes(np.random.default_rng(seed), 128, 160) for seed in range(40)]
    counts = [Annotation.of_labels(labels).count for _, labels in drawn]
    assert min(counts) == 0 and max(counts) > 60
    assert all(rgb.dtype == np.uint8 and rgb.shape == (*labels.shape, 3) and len(rgb) <= 128 for rgb, labels in drawn)
    assert np.array_equal(drawn[3][0], micrographs.microbes(np.random.default_rng(3), 128, 160)[0])


def test_a_lone_rod_has_the_area_of_its_geometry():
    body = np.stack([np.full(41, 48.0), np.linspace(28, 68, 41), np.full(41, 8.0)], 1)
    kind = cultures.Kind(1, (8, 8), lambda *_: [body])
    cells = specimen.lay(np.random.default_rng(0), kind, 96, 8)
    assert np.count_nonzero(cells.instances) == pytest.approx(40 * 16 + np.pi * 64, rel=0.05)


@pytest.mark.parametrize("grow", [cultures.rods, cultures.cocci, cultures.yeast])
def test_cells_in_a_colony_touch_and_the_light_follows_their_labels(grow):
    slides = [specimen.lay(np.random.default_rng(seed), cultures.Kind(1, (5, 5), grow), 128, 5) for seed in range(5)]
    touching = 0
    for cells in slides:
        found = Annotation.of_labels(cells.instances)
        touching += found.count - Annotation.of_mask(found.mask).count
        light = contrast.stained(np.random.default_rng(0), cells, np.zeros(found.mask.shape)).mean(-1)
        assert np.corrcoef(light.ravel(), found.mask.ravel())[0, 1] < -0.85
    assert touching > 10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", [micrographs.in_chips, micrographs.shells])
def test_chips_and_shells_can_be_drawn_at_any_seed(draw):
    drawn = [draw(np.random.default_rng(seed), 128, 128) for seed in range(20)]
    assert all(rgb.shape == (*labels.shape, 3) for rgb, labels in drawn)
    assert sum(labels.any() for _, labels in drawn) > 12


@pytest.mark.parametrize("seed", range(5))
def test_cells_in_a_file_lie_in_their_channel_and_pillars_stand_clear_of_them(seed):
    random = np.random.default_rng(seed)
    cells = specimen.lay(random, cultures.Kind(1, (5, 5), cultures.files), 128, 5)
    found = Annotation.of_labels(cells.instances)
    lanes, blocks = np.abs(chips.lanes(random, cells)), np.abs(chips.blocks(random, cells))
    assert found.count >= 2 and np.mean(lanes[found.mask] > lanes.max() / 2) > 0.99
    assert (blocks[found.mask] <= blocks.max() / 2).all()


def test_a_shell_is_one_body_whatever_its_pattern():
    disc = np.array([[64.0, 64, 50]])
    kind = cultures.Kind(1, (50, 50), lambda *_: [disc], is_patterned=True)
    cells = specimen.lay(np.random.default_rng(0), kind, 128, 50)
    assert np.count_nonzero(cells.instances == 1) == pytest.approx(np.pi * 50**2, rel=0.1)
    assert ndimage.label(np.abs(cells.contents) > 0.25)[1] > 20
