"""What runs a network."""

from typing import Protocol

import numpy as np

from microseg_jax.tasks.base import Maps


class Backend(Protocol):
    batch_size: int

    def __call__(self, tiles: np.ndarray) -> Maps:
        """uint8 [batch_size,S,S,3] -> for each of the task's heads, probabilities [batch_size,S,S,channels]."""
