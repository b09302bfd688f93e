"""Cooperation between the processes of a distributed run. With one process, all of it is plain calls."""

import pickle
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from microseg_jax.support.errors import UserError

Value = TypeVar("Value")


def connect(coordinator: str | None, count: int | None, index: int | None) -> None:
    """Joins the other processes: at an explicit address, or else as the TPU pod or the Slurm job says."""
    given = [value is not None for value in (coordinator, count, index)]
    if any(given) and not all(given):
        raise UserError("Pass --coordinator, --num-processes and --process-id together, or --distributed alone.")
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM from the training loop.
    try:
        jax.distributed.initialize(
            coordinator, count, index, cluster_detection_method="deactivate" if all(given) else None
        )
    except ValueError as error:
        raise UserError(
            f"Cannot start distributed: {error} Pass --coordinator, --num-processes and --process-id."
        ) from error


def is_primary() -> bool:
    return jax.process_index() == 0


def from_primary(function: Callable[[], Value]) -> Value:
    """Runs `function` on the primary host alone. Every host gets its value, or raises its UserError."""
    if jax.process_count() == 1:
        return function()
    outcome: Any = None
    try:
        outcome = function() if is_primary() else None
    except (UserError, OSError) as error:
        outcome = error
    words = _pack(outcome)
    length = int(multihost_utils.broadcast_one_to_all(len(words)))
    outcome = _unpack(multihost_utils.broadcast_one_to_all(np.resize(words, length)))
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def gather(value: Value) -> list[Value]:
    """Every host's value, on every host."""
    if jax.process_count() == 1:
        return [value]
    words = _pack(value)
    length = int(multihost_utils.process_allgather(len(words)).max())
    return [_unpack(row) for row in multihost_utils.process_allgather(np.resize(words, length))]


def _pack(value: Any) -> np.ndarray:
    data = pickle.dumps(value)  # Never stored: it only passes between this run's own processes.
    return np.frombuffer(data + bytes(-len(data) % 4), np.uint32)


def _unpack(words: np.ndarray) -> Any:
    return pickle.loads(np.asarray(words, np.uint32).tobytes())
