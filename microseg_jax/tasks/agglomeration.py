"""Merges fragments into objects, by the mean affinity between groups and by the size that their pixels expect."""

import numpy as np
from scipy import sparse

from microseg_jax.formats.view import LARGEST_DIAMETER

_TIE_BREAK = 1e-8  # Less than any difference between two strengths, which are float32.
# Each link starts with this many pairs that say "apart", so that a few stray pairs merge nothing.
_DOUBT = 2.0
# A crumb, under a third of a neighbour's area, joins it on weaker evidence: pairs are least sure at tips and rims.
_CRUMB, _CRUMB_ALLOWANCE, _CRUMB_ROUNDS = 1 / 3, 0.25, 2
# Sizes are in doublings of the expected area. A union that exceeds it by the first needs a stronger link, and one that
# exceeds it by the second needs a firm one. No size parts a firm link, since a network may misjudge a long body.
_LARGE, _FAR_TOO_LARGE, _FIRM = 0.5, 1.15, 0.85
# A piece joins on weaker evidence where that gives a better fit: by this much for each doubling, beyond a slack.
_FIT_ALLOWANCE, _FIT_SLACK = 0.6, 0.3
_LARGEST_JUDGED = np.pi / 4 * LARGEST_DIAMETER**2  # Of a larger body, a tile shows too little to tell its size.


def summed(one: np.ndarray, other: np.ndarray, sums: np.ndarray, nodes: int) -> sparse.coo_array:
    """One link for each two fragments. The real part sums their affinities, and the imaginary part counts them."""
    apart = one != other
    places = np.minimum(one, other)[apart], np.maximum(one, other)[apart]
    return sparse.csr_array((sums[apart], places), shape=(nodes, nodes)).tocoo()


def owners(links: sparse.coo_array, areas: np.ndarray, expected: np.ndarray | None, joining: float) -> np.ndarray:
    """Each fragment's owner, which is one of the fragments of its object.

    `expected` sums over each fragment's pixels the log2 of the area that the network takes their object to have.
    """
    groups = _Groups(links, areas, expected)
    # Pieces come second, or small fragments would join across any boundary.
    for favours_pieces in (False,) if expected is None else (False, True):
        while len((pairs := _mutual_best(groups.links, groups.merits(joining, favours_pieces), joining))[0]):
            groups.join(*pairs)  # This is average linkage, many merges at a time.
    for _ in range(_CRUMB_ROUNDS):
        groups.join(*_crumbs(groups.links, groups.areas, joining - _CRUMB_ALLOWANCE))
    return groups.owners


class _Groups:
    def __init__(self, links: sparse.coo_array, areas: np.ndarray, expected: np.ndarray | None) -> None:
        self.links, self.areas, self._expected = links, areas, expected
        self.owners = np.arange(len(areas), dtype=np.int32)

    def join(self, leaving: np.ndarray, joined: np.ndarray) -> None:
        count, (one, other) = len(self.areas), self.links.coords
        moved = np.arange(count, dtype=np.int32)
        moved[leaving] = joined
        self.owners, self.areas = moved[self.owners], np.bincount(moved, self.areas, count)
        self.links = summed(moved[one], moved[other], self.links.data, count)
        if self._expected is not None:
            self._expected = np.bincount(moved, self._expected, count)

    def merits(self, joining: float, favours_pieces: bool) -> np.ndarray:
        """Each link's strength: less where its union would be too large, and more where it would complete a piece."""
        strength, (one, other) = _strength(self.links), self.links.coords
        if self._expected is None:
            return strength
        unions = self.areas[one] + self.areas[other]
        excess = _excess(unions, self._expected[one] + self._expected[other])
        merits = strength - np.interp(excess, [_LARGE, _FAR_TOO_LARGE], [0, max(_FIRM - joining, 0)])
        if favours_pieces:
            shortfall = (-_excess(self.areas, self._expected)).clip(max=1)
            gain = np.maximum(shortfall[one], shortfall[other]) - np.abs(excess)
            merits += _FIT_ALLOWANCE * (gain - _FIT_SLACK).clip(0)
        return np.where(unions < _LARGEST_JUDGED, merits, strength)


def _excess(areas: np.ndarray, expected: np.ndarray) -> np.ndarray:
    pixels = areas.clip(1)
    return np.log2(pixels) - expected / pixels


def _strength(links: sparse.coo_array) -> np.ndarray:
    return links.data.real / (links.data.imag + _DOUBT)


def _mutual_best(links: sparse.coo_array, merits: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The groups that belong together and are each other's best match."""
    strong = np.flatnonzero(merits > least)
    one, other = (end[strong] for end in links.coords)
    # Chance breaks ties, since a row of equal links would merge one a round.
    merit = merits[strong] + _TIE_BREAK * np.random.default_rng(0).random(len(strong))
    best = np.zeros(links.shape[0])
    np.maximum.at(best, one, merit)
    np.maximum.at(best, other, merit)
    mutual = (best[one] == merit) & (best[other] == merit)
    return other[mutual], one[mutual]


def _crumbs(links: sparse.coo_array, areas: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Each crumb, and the larger group that it fits best."""
    (one, other), strength = links.coords, _strength(links)
    small, large = np.where(areas[one] < areas[other], (one, other), (other, one))
    fitting = np.flatnonzero((strength > least) & (areas[small] < _CRUMB * areas[large]))
    fitting = fitting[np.argsort(-strength[fitting], kind="stable")]
    best = fitting[np.unique(small[fitting], return_index=True)[1]]
    best = best[~np.isin(large[best], small[best])]  # One whose host moves now follows in the next round.
    return small[best], large[best]
