"""The one route from an image to a mask."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from microseg_jax import models, trust
from microseg_jax.analysis.result import Result
from microseg_jax.annotation import Annotation
from microseg_jax.formats import intensity
from microseg_jax.formats import view as preprocess
from microseg_jax.inference import tiling
from microseg_jax.inference.saved_model import BUNDLED_FOLDER, SavedModel
from microseg_jax.models.variables import Variables
from microseg_jax.support import files, runtime
from microseg_jax.support.errors import UserError
from microseg_jax.tasks import watershed


@dataclasses.dataclass(frozen=True)
class Options:
    threshold: float
    min_area: float  # Pixels.
    split_touching: bool = False
    flips: bool = False  # Average over the four mirror images.

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise UserError(f"The threshold is {self.threshold}, but must be a probability between 0 and 1.")


class Segmenter:
    def __init__(self, saved: SavedModel, name: str = "", **options: Any) -> None:
        self.saved, self.spec, self.name = saved, saved.spec, name
        given = {key: value for key, value in options.items() if value is not None}
        self.options = dataclasses.replace(Options(self.spec.threshold, self.spec.min_area), **given)
        self._view = self.spec.view
        self._network = models.build(self.spec.settings.model)
        weights = jax.device_put(saved.variables, jax.local_devices()[0])
        self.run_network = functools.partial(runtime.jit(self._probabilities), weights)

    @classmethod
    def load(cls, path: files.PathLike | None = None, trust_code: bool = False, **options: Any) -> "Segmenter":
        """`path` is a workdir or its `model/` folder, or else the bundled model; `options` are those of `Options`."""
        saved = SavedModel.load(BUNDLED_FOLDER if path is None else path)
        if not trust_code:
            trust.refuse(f"The model {path}", trust.code({"model": saved.spec.settings.model.model_dump()}))
        return cls(saved, "bundled" if path is None else str(files.absolute(path)), **options)

    @property
    def channel(self) -> int | None:
        """The channel that the model was trained on, if it was only one."""
        return self.spec.settings.data.channel

    @property
    def separates_objects(self) -> bool:
        """Whether the model has learned to tell touching objects apart."""
        return False

    def __call__(self, image: np.ndarray, pixel_size: float | None = None) -> Result:
        """`image` is [H,W] or [H,W,C] in any depth; with `pixel_size`, objects are measured in micrometres."""
        probability = self.probability(image)
        found = Annotation.of_mask(probability > self.options.threshold)
        found = watershed.split_touching(found) if self.options.split_touching else found
        return Result(found.keep(found.areas() >= self.options.min_area), probability, pixel_size)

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
        pixels, channel = np.atleast_3d(image), self.channel
        if channel is not None and pixels.shape[-1] > max(channel, 1):
            pixels = pixels[..., channel : channel + 1]
        if np.ndim(image) not in (2, 3) or pixels.shape[-1] > 4 or not pixels.size:
            raise UserError(f"An image must be [H,W] or [H,W,C] with up to 4 channels, and this is {np.shape(image)}.")
        return intensity.to_rgb(pixels, self.spec.intensity)

    def _probabilities(self, variables: Variables, rgb: Array) -> Array:
        """uint8 [B,S,S,3] -> [B,S,S]."""
        images = preprocess.normalize(rgb, runtime.compute_dtype())
        flips = [(), (1,), (2,), (1, 2)] if self.options.flips else [()]
        outputs: Any = self._network.apply(variables, jnp.concatenate([jnp.flip(images, axes) for axes in flips]))
        mirrored = jnp.split(jax.nn.sigmoid(outputs["logits"][..., 0].astype(jnp.float32)), len(flips))
        return jnp.stack([jnp.flip(x, axes) for x, axes in zip(mirrored, flips, strict=True)]).mean(0)
