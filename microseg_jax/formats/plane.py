"""One 2-D picture from an image file, and the rules that hold for every format."""

import dataclasses
from collections.abc import Mapping

import numpy as np

MAX_PIXELS = 120_000_000


class Unreadable(Exception):
    """A well-formed file that we refuse. The message gives the cause and the remedy."""


@dataclasses.dataclass(frozen=True)
class Channel:
    """The one channel that is asked for."""

    number: int
    remembered: bool = False  # By a model, rather than chosen for this file.

    def among(self, count: int) -> int:
        if not 0 <= self.number < count:
            raise choose_channel(count)
        return self.number


@dataclasses.dataclass(frozen=True)
class Plane:
    pixels: np.ndarray  # [H,W,C] in the file's own type, upright, with a palette's colours looked up.
    alpha: np.ndarray | None = None  # [H,W]
    stored: np.ndarray | None = None  # [H,W]: the numbers in the file, where they differ from what is shown.
    position: str = ""  # In a stack, such as "t003_z001".
    pixel_size: float | None = None  # Micrometres.
    lossy: bool = False
    time: float | None = None  # Seconds since its movie's first frame.
    scene: int = 0  # Which of the file's fields of view it shows, where the file says that it has several.
    z_stack: str = ""  # How it was made from a z-stack, such as "sharpest of 5".
    measured: Mapping[int, np.ndarray] | None = None  # `channels`, where they are not just those of `pixels`.
    classes: Mapping[int, str] | None = None  # By object number, in a label image that the viewer saved.
    turned: bool = False  # Or mirrored, as its file asked. Not every program does that.

    @property
    def channels(self) -> Mapping[int, np.ndarray]:
        """The values [H,W] of every channel by its number, also of those that were not chosen."""
        return self.measured or dict(enumerate(np.moveaxis(self.pixels, -1, 0)))

    def upright(self, orientation: int) -> Plane:
        """Applies an EXIF or TIFF orientation, 1 to 8."""

        def turn(array: np.ndarray) -> np.ndarray:
            array = array.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else array
            return array[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]

        alpha, stored = (None if array is None else turn(array) for array in (self.alpha, self.stored))
        measured = self.measured and {number: turn(values) for number, values in self.measured.items()}
        return dataclasses.replace(
            self, pixels=turn(self.pixels), alpha=alpha, stored=stored, measured=measured, turned=2 <= orientation <= 8
        )


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise too_large(f"{width}x{height} pixels")


def too_large(size: str) -> Unreadable:
    return Unreadable(f"it has {size}, and the limit is {MAX_PIXELS:,} pixels. Cut it into smaller images.")


def choose_channel(count: int) -> Unreadable:
    return Unreadable(f"it has {count} channels. Pick one with --channel, from 0 to {count - 1}.")
