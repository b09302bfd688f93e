"""The `model/` folder: all that prediction needs, as JSON and safetensors."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from microseg_jax.inference.spec import ModelSpec
from microseg_jax.support import files
from microseg_jax.support.errors import UserError
from microseg_jax.support.nested import flatten

FORMAT_VERSION = 4
BUNDLED, BUNDLED_ENCODER = "bundled", "convnext_tiny"
BUNDLED_FOLDER = Path(__file__).parents[1] / "bundled"
_WEIGHTS = "weights.safetensors"
_STEP = ":step"  # Ends the name of the array that an 8-bit array's levels are multiplied by.


@dataclasses.dataclass(frozen=True)
class SavedModel:
    spec: ModelSpec
    variables: dict[str, Any]
    # Where it was loaded from. A copy with changes has no folder.
    folder: str = dataclasses.field(default="", init=False, compare=False)

    def digest(self) -> str:
        """Equal for models that predict alike."""
        return self._digest

    @functools.cached_property
    def _digest(self) -> str:
        weights = hashlib.sha256()
        for _, array in sorted(flatten(self.variables)):
            weights.update(np.ascontiguousarray(array).data)
        spec = self.spec
        network = spec.settings.model.model_dump(exclude={"pretrained"})
        if network.get("pooling") is False:  # Results folders know such a TVNet from before it had the key.
            del network["pooling"]
        parts = [weights.hexdigest(), network, vars(spec.view), spec.intensity, spec.class_names]
        return files.digest([*parts, spec.joining] if spec.settings.task == "objects" else parts)

    def save(self, folder: files.PathLike, compact: bool = False) -> None:
        """`compact` rounds each kernel to 8 bits, for a quarter of the size."""
        place = files.absolute(folder)
        arrays = {name: np.asarray(array, order="C") for name, array in by_path(self.variables)}
        files.write(place / _WEIGHTS, safetensors.numpy.save(_rounded(arrays) if compact else arrays))
        files.write_json(place / "config.json", {"format_version": FORMAT_VERSION, **self.spec.as_json()})

    @classmethod
    def load(cls, path: files.PathLike) -> SavedModel:
        """`path` is a workdir, or the `model/` folder in it."""
        place = files.absolute(path)
        place = place if (place / _WEIGHTS).exists() else place / "model"
        if not (place / _WEIGHTS).exists():
            raise UserError(f"{path} holds no model. Pass the workdir of `microseg train`, or the model folder in it.")
        try:
            description = files.read_json(place / "config.json")
            check_format(place, description["format_version"], FORMAT_VERSION)
            variables = _nested(_restored(safetensors.numpy.load((place / _WEIGHTS).read_bytes())))
            saved = cls(ModelSpec.from_json(description), variables)
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise UserError(f"The model in {place} is damaged ({error}). Copy it again.") from error
        object.__setattr__(saved, "folder", str(place))
        return saved


def starting_model(source: str) -> SavedModel:
    """`source` is a saved model's path, or "bundled"."""
    return SavedModel.load(BUNDLED_FOLDER if source == BUNDLED else source)


def by_path(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each array under its name in the file, such as "params/out/kernel"."""
    for key, value in variables.items():
        yield from by_path(value, f"{prefix}{key}/") if isinstance(value, Mapping) else [(prefix + key, value)]


def _nested(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    for path, array in arrays.items():
        *modules, name = path.split("/")
        functools.reduce(lambda parent, module: parent.setdefault(module, {}), modules, variables)[name] = array
    return variables


def _rounded(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each output channel has a step of its own."""
    rounded = dict(arrays)
    for name, array in arrays.items():
        if array.ndim > 1:
            step = np.abs(array).reshape(-1, array.shape[-1]).max(0).clip(1e-30) / 127
            rounded |= {name: (array / step).round().astype(np.int8), name + _STEP: step}
    return rounded


def _restored(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    names = (name for name in arrays if not name.endswith(_STEP))
    return {name: arrays[name] * arrays[name + _STEP] if name + _STEP in arrays else arrays[name] for name in names}


def check_format(place: files.PathLike, found: int, known: int) -> None:
    if found > known:
        raise UserError(
            f"{place} has format version {found}, and this release reads up to {known}. Upgrade microseg_jax."
        )
