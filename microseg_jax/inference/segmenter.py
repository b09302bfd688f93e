"""The one route from an image to its objects. Validation, `evaluate` and `predict` all take it."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from microseg_jax import trust
from microseg_jax.analysis.result import Result
from microseg_jax.formats import intensity
from microseg_jax.inference import decoding, tiling
from microseg_jax.inference.decoding import Options
from microseg_jax.inference.jax_backend import JaxBackend
from microseg_jax.inference.saved_model import BUNDLED, BUNDLED_FOLDER, SavedModel
from microseg_jax.support import files
from microseg_jax.support.errors import UserError
from microseg_jax.tasks.base import Maps

_MAX_CHANNELS = 4  # RGB and alpha.
_MAX_ENLARGED_PIXELS = 250_000_000  # Decoding takes about 20 bytes for each.


class Segmenter:
    """Finds the objects in images, with a trained model.

    Example:
        >>> import microseg_jax as ms, skimage
        >>> result = ms.Segmenter.load()(skimage.data.cell(), pixel_size=0.107)
        >>> len(result.objects), result.objects[0].unit, result.mask.shape
        (1, 'um', (660, 550))
    """

    def __init__(self, saved: SavedModel, name: str = "", **options: Any) -> None:
        self.saved, self.spec, self.name = saved, saved.spec, name
        given = {key: value for key, value in options.items() if value is not None}
        self.options = dataclasses.replace(Options(self.spec.threshold, self.spec.min_area), **given)
        self.backend = JaxBackend(self.spec, saved.variables, self.options.flips)

    @classmethod
    def load(cls, path: files.PathLike | None = None, trust_code: bool = False, **options: Any) -> "Segmenter":
        """Opens a saved model.

        Args:
            path: a workdir, the `model/` folder in it, or None for the bundled model.
            trust_code: let the model import the code that it names, if it is not one of our networks.
            options: `threshold` and `min_area`, instead of the model's own; `split_touching`; and `flips`.
        """
        saved = SavedModel.load(BUNDLED_FOLDER if path is None else path)
        if not trust_code:
            trust.refuse(f"The model {path}", trust.code({"model": saved.spec.settings.model.model_dump()}))
        return cls(saved, BUNDLED if path is None else str(files.absolute(path)), **options)

    @property
    def channel(self) -> int | None:
        """The channel that the model was trained on, if it was only one."""
        return self.spec.settings.data.channel

    @property
    def separates_objects(self) -> bool:
        """Whether the model has learned to tell touching objects apart."""
        return self.spec.settings.task == "objects"

    def __call__(self, image: np.ndarray, pixel_size: float | None = None) -> Result:
        """Segments one image.

        Args:
            image: [H,W] or [H,W,C], in any depth.
            pixel_size: micrometres a pixel. Without it, objects are measured in pixels.
        """
        result = self.decode(self.maps(image), np.shape(image)[:2])
        return dataclasses.replace(result, pixel_size=pixel_size)

    def maps(self, image: np.ndarray) -> Iterator[Maps]:
        """The network's maps at its own scale, in bands of rows."""
        rgb, view = self.rgb(image), self.spec.view
        height, width = view.shape(*rgb.shape[:2])
        if height * width > _MAX_ENLARGED_PIXELS:
            raise UserError(
                f"This model enlarges images {view.scale:g} times, so it takes at most "
                f"{_MAX_ENLARGED_PIXELS / view.scale**2:,.0f} pixels. Cut this one into parts."
            )
        for band in tiling.bands(self.backend, view(rgb), view.size):
            # A frame smaller than a tile was padded.
            yield {head: maps[:height, :width] for head, maps in band.items()}

    def decode(self, bands: Iterable[Maps], shape: tuple[int, ...], **changes: Any) -> Result:
        """The objects at `shape`, with `changes` to the options."""
        return decoding.decode(self.spec, bands, shape, dataclasses.replace(self.options, **changes))

    def rgb(self, image: np.ndarray) -> np.ndarray:
        """The image in 8-bit RGB, by the channel and the intensity rule that the model was trained with."""
        pixels, channel = np.atleast_3d(image), self.channel
        if channel is not None and pixels.shape[-1] > 1:
            if channel >= pixels.shape[-1]:
                raise UserError(f"The model reads channel {channel}, and this image has {pixels.shape[-1]} channels.")
            pixels = pixels[..., channel : channel + 1]
        if np.ndim(image) not in (2, 3) or pixels.shape[-1] > _MAX_CHANNELS or not pixels.size:
            raise UserError(f"An image must be [H,W] or [H,W,C] with up to 4 channels, and this is {np.shape(image)}.")
        return intensity.to_rgb(pixels, self.spec.intensity)
