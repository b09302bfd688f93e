"""What finds the objects, as far as a results folder needs to know it."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from microseg_jax.analysis.result import Result
from microseg_jax.formats.images import read_planes
from microseg_jax.formats.plane import Plane
from microseg_jax.support import files


@dataclasses.dataclass(frozen=True)
class Method:
    find: Callable[[Plane, float | None], Result]  # From a plane and its pixel size.
    name: str
    digest: str  # Equal for methods that find alike, given equal options.
    options: Mapping[str, Any]
    channel: int | None = None
    channel_is_remembered: bool = False  # It is the model's, and was not chosen for these files.
    pixel_size: float | None = None  # Micrometres; overrides the files' metadata.
    class_names: Sequence[str] = ()
    separates_objects: bool = False

    def planes(self, path: files.PathLike) -> Iterator[Plane]:
        return read_planes(path, self.channel, remembered=self.channel_is_remembered)

    @property
    def settings(self) -> dict[str, Any]:
        return {**self.options, "channel": self.channel, "pixel_size": self.pixel_size}

    @property
    def fingerprint(self) -> str:
        return files.digest([self.digest, self.settings])
