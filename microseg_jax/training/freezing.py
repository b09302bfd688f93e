"""Keeps the weights that `train.frozen` names out of the gradients and the optimiser, which spares their work."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict

from microseg_jax.support.errors import UserError

Params = dict[str, Any]


def learning(params: Params, frozen: Sequence[str]) -> Params:
    """The weights whose paths, such as "encoder/blocks_0_1/fc1/kernel", match none of the patterns."""
    return unflatten_dict({path: x for path, x in flatten_dict(params).items() if not _matches(path, frozen)})


def updated(params: Params, learned: Params) -> Params:
    return unflatten_dict(flatten_dict(params) | flatten_dict(learned))


def check(params: Params, frozen: Sequence[str]) -> None:
    paths = list(flatten_dict(params))
    for pattern in frozen:
        if not any(_matches(path, [pattern]) for path in paths):
            raise UserError(f"train.frozen: '{pattern}' matches no weight. One is named '{'/'.join(paths[0])}'.")
    if frozen and not learning(params, frozen):
        raise UserError("train.frozen matches every weight, so nothing would be learned.")


def _matches(path: tuple[str, ...], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase("/".join(path), pattern) for pattern in patterns)
