"""The one route from an image to a mask."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from microseg_jax import files, models, runtime
from microseg_jax.data import intensity, preprocess
from microseg_jax.errors import UserError
from microseg_jax.inference import objects, tiling
from microseg_jax.inference.saved_model import BUNDLED_FOLDER, SavedModel
from microseg_jax.models.variables import Variables


def uncertainty_of(probability: np.ndarray) -> np.ndarray:
    """1 - |2p - 1|. It finds the wrong pixels better than the map that UR-Net makes for its second pass."""
    doubt = 1 - probability  # In place from here, since a frame may be huge.
    return np.multiply(np.minimum(probability, doubt, out=doubt), 2, out=doubt)


@dataclasses.dataclass(frozen=True)
class Result:
    """Maps are [H,W], the input's size."""

    probability: np.ndarray
    labels: np.ndarray  # 0, or the number of the object.
    pixel_size: float | None = None

    @property
    def mask(self) -> np.ndarray:
        return self.labels > 0

    @functools.cached_property
    def uncertainty(self) -> np.ndarray:
        return uncertainty_of(self.probability)

    @functools.cached_property
    def objects(self) -> list[objects.Measurement]:
        return objects.measure(self.labels, self.probability, self.pixel_size)


@dataclasses.dataclass(frozen=True)
class Options:
    threshold: float = 0.5
    min_area: float = 0  # Pixels.
    split_touching: bool = False
    flips: bool = False  # Average over the four mirror images.

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise UserError(f"The threshold is {self.threshold}, but must be a probability between 0 and 1.")


class Segmenter:
    def __init__(self, saved: SavedModel, **options: Any) -> None:
        self.saved, self.options = saved, Options(**options)
        self._view = preprocess.View.of(saved.config["data"])
        self._network = models.build(saved.config["model"])
        weights = jax.device_put(saved.variables, jax.local_devices()[0])
        self.run_network = functools.partial(runtime.jit(self._probabilities), weights)

    @classmethod
    def load(cls, path: files.PathLike | None = None, **options: Any) -> "Segmenter":
        """`path` is a workdir or its `model/` folder, or else the bundled model; `options` are those of `Options`."""
        return cls(SavedModel.load(BUNDLED_FOLDER if path is None else path), **options)

    def __call__(self, image: np.ndarray, pixel_size: float | None = None) -> Result:
        """`image` is [H,W] or [H,W,C] in any depth; with `pixel_size`, objects are measured in micrometres."""
        probability = self.probability(image)
        labels = objects.label(probability > self.options.threshold, self.options.min_area, self.options.split_touching)
        return Result(probability, labels, pixel_size)

    def probability(self, image: np.ndarray, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """At `shape` or else at the image's size."""
        rgb = self.rgb(image)
        tiles_at_once = 2 if runtime.on_cpu() else 16
        batch_size = tiles_at_once if self._view.tiles else 1
        height, width = self._view.shape(*rgb.shape[:2])
        seen = tiling.blend(self.run_network, self._view(rgb), self._view.size, batch_size)[:height, :width]
        return preprocess.resize(seen.clip(0, 1, out=seen), shape or rgb.shape[:2])

    def rgb(self, image: np.ndarray) -> np.ndarray:
        """The image in 8-bit RGB, by the channel and the intensity rule that the model was trained with."""
        pixels, channel = np.atleast_3d(image), self.saved.config["data"]["channel"]
        if channel is not None and pixels.shape[-1] > max(channel, 1):
            pixels = pixels[..., channel : channel + 1]
        if np.ndim(image) not in (2, 3) or pixels.shape[-1] > 4 or not pixels.size:
            raise UserError(f"An image must be [H,W] or [H,W,C] with up to 4 channels, and this is {np.shape(image)}.")
        return intensity.to_rgb(pixels, self.saved.windows)

    def _probabilities(self, variables: Variables, rgb: Array) -> Array:
        """uint8 [B,S,S,3] -> [B,S,S]."""
        images = preprocess.normalize(rgb, runtime.compute_dtype())
        flips = [(), (1,), (2,), (1, 2)] if self.options.flips else [()]
        outputs: Any = self._network.apply(variables, jnp.concatenate([jnp.flip(images, axes) for axes in flips]))
        mirrored = jnp.split(jax.nn.sigmoid(outputs["logits"][..., 0].astype(jnp.float32)), len(flips))
        return jnp.stack([jnp.flip(x, axes) for x, axes in zip(mirrored, flips, strict=True)]).mean(0)
