"""From affinities to objects: cut the foreground into small fragments, and link those that may belong together.

A frame arrives in bands of rows, and only the fragments and their links are kept, so a huge frame fits in memory.
"""

from collections.abc import Sequence

import numpy as np
import skimage
from scipy import ndimage, sparse

from microseg_jax.annotation import renumber
from microseg_jax.tasks import agglomeration
from microseg_jax.tasks.base import Array

Offset = tuple[int, int]

_SURE = 0.9  # Pixels whose nearest affinities all exceed this lie well inside one object.
# No fragment is wider than this, so a gap in a faint boundary cannot join two objects by itself.
_INNER_CELL, _DOUBTFUL_CELL = 8, 4
_RIM = 2  # Pixels.


def reach_of(offsets: Sequence[Offset]) -> int:
    return int(np.abs(offsets).max())


def ends(padded: Array, offset: Offset, reach: int) -> tuple[Array, Array]:
    """For each midpoint, the values at its pair's two pixels. `padded` [...,H,W] has a rim of `reach`."""
    (height, width), (dy, dx) = padded.shape[-2:], offset
    one, other = (
        padded[..., reach + y : height - reach + y, reach + x : width - reach + x] for y, x in ((-dy, -dx), (dy, dx))
    )
    return one, other


def cut(foreground: np.ndarray, cohesion: np.ndarray) -> np.ndarray:
    """[H,W] -> fragments, numbered from 1: cells of a grid, which end where a boundary may run."""
    rows, columns = np.ogrid[: foreground.shape[0], : foreground.shape[1]]

    def chequered(side: int) -> np.ndarray:
        return np.uint8(1) + ((rows // side % 2 == 1) ^ (columns // side % 2 == 1))

    inner = foreground & (cohesion > _SURE)
    rim = foreground & ~inner & _grown(inner, _RIM)
    colours = np.where(inner, chequered(_INNER_CELL), 2 + chequered(_DOUBTFUL_CELL))
    seeds = skimage.measure.label(colours * (foreground & ~rim), connectivity=1).astype(np.int32)
    # The rim goes to the fragment on its side of the boundary. Flooding only there saves most of the time.
    flooded = foreground & _grown(rim, 1)
    fragments = np.where(rim, skimage.segmentation.watershed(-cohesion, seeds, mask=flooded), seeds)
    if (unreached := foreground & (fragments == 0)).any():
        fragments[unreached] = ndimage.label(unreached)[0][unreached] + seeds.max()
    return fragments


def _grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    """Dilation by a square, as shifts, which take a tenth of the time of SciPy's filters."""
    grown = mask.copy()
    for view in (grown, grown.T) * pixels:
        view[1:] |= view[:-1]
        view[:-1] |= view[1:]
    return grown


class Graph:
    """Fragments, and for each linked two the sum and the number of the affinities between them."""

    def __init__(self, offsets: Sequence[Offset]) -> None:
        self._offsets, self._reach = offsets, reach_of(offsets)
        self._bands: list[np.ndarray] = []
        self._links: list[sparse.coo_array] = []
        self._areas = [np.zeros(1, np.int64)]  # Of the fragments, after the background's.
        self._expected = [np.zeros(1)]
        self._count = 0
        self._window: np.ndarray  # The fragments around the rows whose affinities are `_waiting` to be read.
        self._waiting: np.ndarray

    def add(self, fragments: np.ndarray, affinities: np.ndarray, octaves: np.ndarray | None = None) -> None:
        """The next band: fragments [rows,W] and affinities [rows,W,offsets].

        `octaves` has, for each pixel of a fragment, the log2 of the diameter that its object seems to have.
        """
        count, owners = int(fragments.max()), fragments[fragments > 0] - 1
        self._areas.append(np.bincount(owners))
        if octaves is not None:
            self._expected.append(np.bincount(owners, 2 * octaves + np.log2(np.pi / 4)))
        fragments = np.where(fragments > 0, fragments + self._count, 0)
        self._count += count
        if self._bands:
            self._window = np.concatenate([self._window, fragments])
            self._waiting = np.concatenate([self._waiting, affinities])
        else:
            self._window = np.pad(fragments, ((self._reach, 0), (0, 0)))
            self._waiting = affinities
        self._bands.append(fragments)
        self._link()

    def merged(self, joining: float) -> np.ndarray:
        """int32 [H,W]: the objects, numbered from 1 in reading order. Groups join above the affinity `joining`."""
        self._window = np.pad(self._window, ((0, self._reach), (0, 0)))
        self._link()
        one, other, sums = (
            np.concatenate(part) for part in zip(*((*x.coords, x.data) for x in self._links), strict=True)
        )
        links = agglomeration.summed(one, other, sums, self._count + 1)
        expected = np.concatenate(self._expected) if len(self._expected) > 1 else None
        owners = agglomeration.owners(links, np.concatenate(self._areas), expected, joining)
        numbers = np.unique(owners, return_inverse=True)[1].astype(np.int32)
        for band in self._bands:
            band[:] = renumber(band, numbers)
        return np.concatenate(self._bands)

    def _link(self) -> None:
        """Reads the affinities of the rows whose pairs have all arrived."""
        rows = len(self._window) - 2 * self._reach
        if rows <= 0:
            return
        padded = np.pad(self._window, ((0, 0), (self._reach, self._reach)))
        width, numbers = padded.shape[1], padded.ravel()
        places = np.flatnonzero(numbers)  # Only these can begin a pair, so an empty band costs nothing.
        owners, (row, column) = numbers[places], np.divmod(places, width)
        waiting_places = (row - self._reach) * self._waiting.shape[1] + column - self._reach
        affinities, found = self._waiting.reshape(-1, len(self._offsets)), []
        for channel, (dy, dx) in enumerate(self._offsets):
            begun = slice(*np.searchsorted(row, [self._reach - dy, self._reach - dy + rows]))
            # A pair that leaves the frame ends in the padding, of this row or of the next.
            one, other = owners[begun], numbers.take(places[begun] + 2 * (dy * width + dx), mode="clip")
            linked = np.flatnonzero((other > 0) & (one != other))
            midpoints = waiting_places[begun][linked] + dy * self._waiting.shape[1] + dx
            found.append(_in_runs(one[linked], other[linked], affinities[:, channel][midpoints]))
        one, other, sums = (np.concatenate(part) for part in zip(*found, strict=True))
        self._links.append(agglomeration.summed(one, other, sums, self._count + 1))
        self._window, self._waiting = self._window[rows:], self._waiting[rows:]


def _in_runs(one: np.ndarray, other: np.ndarray, affinities: np.ndarray) -> tuple[np.ndarray, ...]:
    """Neighbours in a row mostly link the same two fragments. Summing those first leaves far less to sort."""
    begins = np.ones(len(one), bool)
    begins[1:] = (one[1:] != one[:-1]) | (other[1:] != other[:-1])
    starts = np.flatnonzero(begins)
    return one[starts], other[starts], np.add.reduceat(affinities + np.complex64(1j), starts)
