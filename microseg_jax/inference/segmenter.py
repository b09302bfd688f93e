"""The one route from an image to its objects. Validation, `evaluate` and `predict` all take it."""

import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from microseg_jax import trust
from microseg_jax.analysis.result import Result
from microseg_jax.formats import intensity
from microseg_jax.formats.view import LARGEST_DIAMETER, SMALLEST_DIAMETER, View, zoom_for
from microseg_jax.inference import backend, decoding, ensemble, glance, scales, tiling
from microseg_jax.inference.decoding import Options, Scan
from microseg_jax.inference.saved_model import BUNDLED, BUNDLED_FOLDER, SavedModel
from microseg_jax.inference.scales import Size
from microseg_jax.support import files
from microseg_jax.support.errors import UserError
from microseg_jax.tasks.base import Maps

Source = files.PathLike | Sequence[files.PathLike] | None

_MAX_CHANNELS = 4  # RGB and alpha.
_MAX_ENLARGED_PIXELS = 250_000_000  # Decoding takes about 20 bytes for each.
_MAX_ZOOMED_PIXELS = 100_000_000  # A model that finds its own scale enlarges no further.
_LEAST_GLANCED = 20  # Pixels across, in the scan.
_SECOND_LOOK = 0.7  # Large bodies take few tiles and may be outlined in part, so they are seen again, smaller.


class Segmenter:
    """Finds the objects in images, with a trained model.

    Example:
        >>> import microseg_jax as ms
        >>> result = ms.Segmenter.load()(ms.read_image(ms.SAMPLE), pixel_size=0.107)
        >>> len(result.objects), result.objects[0].unit, result.mask.shape
        (1, 'um', (660, 550))
    """

    def __init__(
        self, saved: SavedModel | Sequence[SavedModel], name: str = "unnamed", other_maps: bool = False, **options: Any
    ) -> None:
        self._models = [saved] if isinstance(saved, SavedModel) else list(saved)
        self.spec, self._views = ensemble.joint_spec(self._models), ensemble.views(self._models)
        self.saved, self.name = self._models[0], name
        given = {key: value for key, value in options.items() if value is not None}
        self.options, self._own_limit = self._options(given), "min_area" not in given
        threshold, flips = self.options.threshold, self.options.flips
        self._backends = [backend.for_machine(model, threshold, flips, other_maps) for model in self._models]
        self.backend = self._backends[0]

    @classmethod
    def load(cls, path: Source = None, trust_code: bool = False, **options: Any) -> Segmenter:
        """Opens a saved model, or several whose maps are averaged.

        Args:
            path: a workdir, the `model/` folder in it, a list of those, or None for the bundled model. The workdir
                of a cross-validation stands for the models of all its folds.
            trust_code: let the model import the code that it names, if it is not one of our networks.
            options: `threshold`, `min_area`, `min_confidence` and `diameter`, instead of the model's own;
                `split_touching`; `flips`; and `other_maps`, to have the network's further maps in each result.
        """
        paths = [path] if isinstance(path, str | os.PathLike) else path
        if paths is None:
            return cls(SavedModel.load(BUNDLED_FOLDER), BUNDLED, **options)
        if not paths:
            raise UserError("The list of models is empty. Name a workdir, or pass None for the bundled model.")
        models = [model for each in paths for model in ensemble.load(each)]
        for model in [] if trust_code else models:
            trust.refuse(f"The model {model.folder}", model.spec.own_code)
        return cls(models, " + ".join(str(files.absolute(each)) for each in paths), **options)

    def digest(self) -> str:
        """Equal for segmenters that predict alike, given equal options."""
        digests = [model.digest() for model in self._models]
        return files.digest(digests) if len(digests) > 1 else digests[0]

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
        result = self.decode(self.scans(image), np.shape(image)[:2])
        return dataclasses.replace(result, pixel_size=pixel_size)

    def scans(self, image: np.ndarray) -> list[Scan]:
        """The network's maps at each scale that the image needs. They are computed as they are read."""
        pixels = self._chosen_channels(image)
        rgbs = [intensity.to_rgb(pixels, model.spec.intensity) for model in self._models]
        if not self.spec.settings.data.zooms:
            return [Scan(self._maps(rgbs, self._views))]
        sizes = [Size(self.options.diameter)] if self.options.diameter else self._sizes(rgbs[0])
        most = max(math.sqrt(_MAX_ZOOMED_PIXELS / math.prod(pixels.shape[:2])), 1)
        looks = [(size, min(zoom_for(size.diameter), most)) for size in sizes]
        if self.spec.rates_objects and not self.options.diameter and sizes[0].diameter > LARGEST_DIAMETER:
            looks.append((sizes[0], looks[0][1] * _SECOND_LOOK))
        return [self._scan(rgbs, size, zoom) for size, zoom in looks]

    def decode(self, scans: Sequence[Scan], shape: tuple[int, ...], **changes: Any) -> Result:
        """The objects at `shape`, with `changes` to the options, and perhaps another `joining` than the model's."""
        spec = dataclasses.replace(self.spec, joining=changes.pop("joining", self.spec.joining))
        return decoding.decode(spec, scans, shape, dataclasses.replace(self.options, **changes), self._own_limit)

    def _options(self, given: dict[str, Any]) -> Options:
        """The model's own, with those `given`. A diameter rescales the view of a model that has one scale."""
        spec = self.spec
        options = dataclasses.replace(Options(spec.threshold, spec.min_area, spec.min_confidence), **given)
        if options.min_confidence and not spec.rates_objects:
            raise UserError("This model does not rate its objects. Leave out --min-confidence, and use --threshold.")
        if options.diameter and not spec.settings.data.zooms:
            if not (spec.diameter and spec.view.tiles):
                raise UserError("This model sees images whole, or does not know its objects' size. Omit --diameter.")
            zoom = spec.diameter / options.diameter
            self._views = [dataclasses.replace(each, scale=each.scale * zoom) for each in self._views]
            return dataclasses.replace(options, min_area=given.get("min_area", round(spec.min_area / zoom**2)))
        return options

    def _sizes(self, rgb: np.ndarray) -> list[Size]:
        """Where the search sees nothing, the image is still scanned, for the size of the training objects."""
        usual = Size(self.spec.diameter or SMALLEST_DIAMETER, prevails=False)
        found = scales.find(self.backend, rgb, self._views[0].size) or [usual]
        return found if self.spec.rates_objects else found[:1]

    def _scan(self, rgbs: Sequence[np.ndarray], size: Size, zoom: float) -> Scan:
        """A glance is safe if the model has learned objects at half their size, and they are not tiny then."""
        glances = self.spec.settings.data.octaves >= 1 and size.diameter * zoom >= _LEAST_GLANCED
        return Scan(self._maps(rgbs, [View(each.size, True, zoom) for each in self._views], glances), size)

    def _maps(self, rgbs: Sequence[np.ndarray], views: Sequence[View], glances: bool = False) -> Iterator[Maps]:
        shapes = [view.shape(*rgbs[0].shape[:2]) for view in views]
        members = []
        for runner, rgb, view, shape in zip(self._backends, rgbs, views, shapes, strict=True):
            bands = _bands(runner, view, rgb, glances)
            members.append(bands if shape == shapes[0] else ensemble.resized(bands, shapes[0]))
        yield from ensemble.averaged(members) if len(members) > 1 else members[0]

    def _chosen_channels(self, image: np.ndarray) -> np.ndarray:
        """[H,W,C], with only the channel that the model was trained on."""
        pixels, channel = np.atleast_3d(image), self.channel
        if channel is not None and pixels.shape[-1] > 1:
            if channel >= pixels.shape[-1]:
                raise UserError(f"The model reads channel {channel}, and this image has {pixels.shape[-1]} channels.")
            pixels = pixels[..., channel : channel + 1]
        if np.ndim(image) not in (2, 3) or pixels.shape[-1] > _MAX_CHANNELS or not pixels.size:
            raise UserError(f"An image must be [H,W] or [H,W,C] with up to 4 channels, and this is {np.shape(image)}.")
        return pixels


def _bands(runner: backend.Backend, view: View, rgb: np.ndarray, glances: bool) -> Iterator[Maps]:
    height, width = view.shape(*rgb.shape[:2])
    if height * width > _MAX_ENLARGED_PIXELS:
        raise UserError(
            f"This model enlarges images {view.scale:g} times, so it takes at most "
            f"{_MAX_ENLARGED_PIXELS / view.scale**2:,.0f} pixels. Cut this one into parts."
        )
    inhabited = glance.inhabited(runner, rgb, view) if glances else None
    for band in tiling.bands(runner, view(rgb), view.size, inhabited):
        yield {name: maps[:height, :width] for name, maps in band.items()}  # A frame smaller than a tile was padded.
