"""Scores a model as the bundled one's card does: python scripts/score_bundled.py ARRANGED [--model=M] [--split=S]

ARRANGED is what arrange_data.py makes. The mosaics and the other scenes show the split's own images of EMDS-5.
The blank frames, the captions and the grids are synthetic, and are not drawn by the code that draws training images.
"""

import argparse
import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np
from microseg_jax.tfds_builders import drawing
from PIL import Image, ImageDraw
from scipy import ndimage, stats

from microseg_jax import Segmenter, config
from microseg_jax.annotation import Annotation
from microseg_jax.datasets import mixture, prepare
from microseg_jax.datasets.frames import Dataset
from microseg_jax.formats import intensity, view
from microseg_jax.metrics import tally
from microseg_jax.metrics.tally import Tally

Pairs = Iterator[tuple[np.ndarray, Annotation]]

LEAST_PART = 30  # Pixels. EMDS-5's masks hold specks, such as the tips of spines.
NEVER_TRAINED_ON = ("ecoli-colony", "yeast-small-colony")
COLUMNS = ("dice", "object_f1", "object_ap", "count_bias", "area_bias")


def frames(dataset: Dataset, *splits: str) -> Pairs:
    for split in splits:
        for index in range(dataset.size(split)):
            frame = dataset.frame(split, index)
            yield frame.pixels, frame.annotation


def pond(dataset: Dataset, split: str) -> Pairs:
    for pixels, truth in frames(dataset, split):
        yield np.broadcast_to(pixels, (*pixels.shape[:2], 3)), truth.keep(truth.areas() >= LEAST_PART)


def mosaics(photos: Callable[[], Pairs]) -> Pairs:
    random, everything = np.random.default_rng(0), list(photos())
    for across, side in ((3, 320), (3, 128), (4, 224), (5, 160), (6, 256), (8, 128)):
        chosen = [everything[index] for index in np.resize(random.permutation(len(everything)), across**2)]
        rgb = [view.resize(np.ascontiguousarray(pixels), (side, side)) for pixels, _ in chosen]
        labels, count = [], 0
        for _, truth in chosen:  # An organism keeps its number where shrinking breaks its spines off.
            numbers = view.resize_instances(truth.instances, (side, side)) * view.resize(truth.mask, (side, side))
            labels.append(np.where(numbers > 0, numbers + count, 0))
            count += truth.count
        rgb, instances = (
            np.vstack([np.hstack(cells[row : row + across]) for row in range(0, across**2, across)])
            for cells in (rgb, labels)
        )
        truth = Annotation.of_labels(instances)
        yield rgb, truth.keep(truth.areas() >= LEAST_PART)


def padded(photos: Callable[[], Pairs], times: int, is_round: bool) -> Pairs:
    """Every fourth photo, in the middle of a frame of its own background's colour."""
    for pixels, truth in list(photos())[::4]:
        rim = [(side * (times - 1) // 2,) * 2 for side in truth.mask.shape]
        light = np.median(pixels[~truth.mask], axis=0)
        rgb = np.dstack([np.pad(pixels[..., c], rim, constant_values=light[c]) for c in range(3)])
        if is_round:
            rows, columns = np.indices(rgb.shape[:2]) - np.array(rgb.shape[:2])[:, None, None] / 2
            field = ndimage.gaussian_filter((np.hypot(rows, columns) < 0.48 * min(rgb.shape[:2])) * 1.0, 3)
            rgb = (rgb * field[..., None]).astype(np.uint8)
        yield rgb, Annotation(np.pad(truth.instances, rim))


def exported(sources: list[Callable[[], Pairs]], mark: Callable[[np.ndarray, int], np.ndarray]) -> Pairs:
    """Two frames of each source, as a viewer would export them in 8 bits."""
    chosen = (pair for source in sources for pair in itertools.islice(source(), 2))
    for number, (pixels, truth) in enumerate(chosen):
        yield mark(np.ascontiguousarray(intensity.for_display(pixels)), number), truth


def captioned(rgb: np.ndarray, number: int) -> np.ndarray:
    picture, (height, width) = Image.fromarray(rgb), rgb.shape[:2]
    pen, ink, size = ImageDraw.Draw(picture), "white" if rgb.mean() < 110 else "black", max(height // 22, 12)
    lettering = {"fill": ink, "font_size": size, "stroke_width": number % 2 * size / 30}
    pen.text((6, 4), f"00:{3 * number:02}:30", **lettering)
    pen.text((0.83 * width, 0.92 * height), "50 um", anchor="md", **lettering)
    pen.rectangle((0.72 * width, 0.93 * height, 0.94 * width, 0.93 * height + size / 4), ink)
    return np.asarray(picture)


def ruled(rgb: np.ndarray, number: int) -> np.ndarray:
    """Under light or dark lines that lie a little askew, as a counting chamber's do."""
    rows, columns = np.indices(rgb.shape[:2])
    pitch = max(rgb.shape) / 5
    lines = (np.minimum((rows + columns / 30) % pitch, (columns - rows / 30) % pitch) < pitch / 25) * 1.0
    shade = (70 if number % 2 or rgb.mean() < 40 else -70) * ndimage.gaussian_filter(lines, 0.8)
    return (rgb + shade[..., None]).clip(0, 255).astype(np.uint8)


# These sets repeat frames of the others, so they count in nothing that pools the sets.
MARKS = {"exported": lambda rgb, _: rgb, "exported, captioned": captioned, "exported, ruled": ruled}


def blanks(seed: int) -> Pairs:
    """Plain, shaded, and with specks; light and dark; of 8 and 16 bits."""
    random = np.random.default_rng(seed)
    for number in range(30):
        shade = np.ones((384, 512), np.float32)
        if number % 3 == 1:
            shade *= np.asarray(Image.radial_gradient("L").resize((512, 384))) * np.float32(-0.002) + 1
        if number % 3 == 2:
            drawing.debris(random, shade, count=25)
        level = 20 if number % 5 == 0 else 170
        light = level * shade + random.normal(0, random.uniform(1, 4), shade.shape)
        pixels = light.clip(0, 255).astype(np.uint8) if number % 2 else (16 * light).clip(0).astype(np.uint16)
        yield pixels, Annotation(np.zeros(shade.shape, np.int32))


def sets(root: str, split: str) -> dict[str, Callable[[], Pairs]]:
    data = config.load("microbes", {"data.path": root}).data
    real = {title: each for title, each in mixture.sources(data).items() if each.name != "synthetic"}
    datasets = {title: prepare.prepare(each.data(data)) for title, each in real.items() if not each.collages}
    photos = functools.partial(pond, datasets.pop("pond"), split)
    cells = {title: functools.partial(frames, dataset, split) for title, dataset in datasets.items()}
    for name in NEVER_TRAINED_ON if split == "test" else ():
        dataset = prepare.prepare(config.load({"data.path": f"{root}/{name}"}).data, whole=True)
        cells[name] = functools.partial(frames, dataset, *dataset.facts)
    return {
        "pond": photos,
        "pond, mosaics": functools.partial(mosaics, photos),
        "pond, round field": functools.partial(padded, photos, 3, True),
        "pond, padded eightfold": functools.partial(padded, photos, 8, False),
        **cells,
        **{title: functools.partial(exported, list(cells.values()), mark) for title, mark in MARKS.items()},
        "blank": functools.partial(blanks, seed=len(split)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("arranged")
    parser.add_argument("--model")
    parser.add_argument("--split", choices=("validation", "test"), default="test")
    flags = parser.parse_args()
    segmenter, doubts, errors = Segmenter.load(flags.model), [], []
    print("| Set | Images | True objects | Found |", " | ".join(COLUMNS), "|")
    for title, pairs in sets(flags.arranged, flags.split).items():
        tallies = []
        for pixels, truth in pairs():
            result = segmenter(pixels)
            tallies.append(Tally.of(result.annotation, truth))
            if truth.count and title not in MARKS:
                doubts.append(result.doubt)
                errors.append(1 - tallies[-1].objects.panoptic_quality())
        scores, objects = tally.summarise(tallies), tally.pooled(tallies).objects
        cells = title, len(tallies), objects.true, objects.predicted, *(f"{scores[name]:.3f}" for name in COLUMNS)
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    correlation = stats.spearmanr(doubts, errors).statistic
    print(f"Rank correlation of doubt with 1 - panoptic quality, over {len(errors)} images: {correlation:.2f}")


if __name__ == "__main__":
    main()
