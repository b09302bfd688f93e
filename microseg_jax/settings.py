"""A config once it is checked: frozen and typed. `configs/base.py` gives each key's meaning and first value."""

import os
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from microseg_jax.support import files


def _as_text(value: Any) -> Any:
    """The command line turns `--foreground=2` into a number, and programs pass paths."""
    if isinstance(value, os.PathLike) or type(value) is int:
        return str(value)
    return "" if value is None else value


Text = Annotated[str, BeforeValidator(_as_text)]
Share = Annotated[float, Field(ge=0, le=1)]
STRIDE = 32  # Of the encoders' deepest stage.


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Model(Section):
    model_config = ConfigDict(extra="allow")

    name: Text
    encoder: Text
    pretrained: Annotated[bool | str, BeforeValidator(lambda value: _as_text(value or False))]

    @property
    def options(self) -> dict[str, Any]:
        """The fields of the network's class."""
        return dict(self.model_extra or {})


class Data(Section):
    name: Text
    path: Text
    images: Text
    masks: Text
    foreground: Text
    unlabelled: Text
    channel: NonNegativeInt | None
    group: Text
    near_copies_together: bool
    hold_out: bool
    split_seed: NonNegativeInt
    folds: NonNegativeInt
    fold: NonNegativeInt | None
    options: dict[str, Any]
    cache: Text
    fingerprint: Annotated[Text, Field(pattern=r"^[0-9a-f]*$")]  # It names a folder in the cache.
    stretch: bool
    image_size: PositiveInt
    tiles: bool
    scale: PositiveFloat
    octaves: NonNegativeFloat
    object_share: Share
    hard_share: Share

    @property
    def zooms(self) -> bool:
        """Whether the model finds the scale of each image itself."""
        return self.tiles and self.octaves > 0

    @field_validator("path", "images", "masks")
    @classmethod
    def _absolute(cls, path: str) -> str:
        return path and str(files.absolute(path))

    @field_validator("image_size")
    @classmethod
    def _fits_the_encoder(cls, size: int) -> int:
        if size % STRIDE:
            raise ValueError(f"It must be a multiple of {STRIDE}, such as {max(round(size / STRIDE), 1) * STRIDE}")
        return size

    @model_validator(mode="after")
    def _fold_exists(self) -> Data:
        if self.folds == 1:
            raise ValueError("data.folds is 1. Set it to 2 or more, or to 0 for a single split")
        if self.fold is not None and self.fold >= self.folds:
            raise ValueError(f"data.fold is {self.fold}. It counts from 0, and must be below data.folds")
        return self


class Augment(Section):
    flip: bool
    rotate: NonNegativeFloat
    scale: Annotated[float, Field(ge=0, lt=1)]
    squeeze: NonNegativeFloat
    shift: NonNegativeFloat
    colour: NonNegativeFloat
    optics: Share
    markings: Share
    margin: Share
    paste: Share


class Train(Section):
    epochs: NonNegativeInt
    steps_per_epoch: NonNegativeInt
    batch_size: PositiveInt
    accumulate: PositiveInt
    optimizer: Text
    optimizer_options: dict[str, Any]
    learning_rate: PositiveFloat
    encoder_rate: NonNegativeFloat
    frozen: tuple[str, ...]
    schedule: Literal["staircase", "cosine"]
    decay: NonNegativeFloat
    decay_epochs: PositiveInt
    warmup_epochs: NonNegativeFloat
    weight_decay: NonNegativeFloat
    upright_share: Share
    clip: NonNegativeFloat
    clip_norm: NonNegativeFloat
    average: Annotated[float, Field(ge=0, lt=1)]
    readers: NonNegativeInt
    validate_steps: NonNegativeInt
    checkpoint_seconds: NonNegativeFloat
    profile_steps: NonNegativeInt


class Score(Section):
    test: bool
    validation: bool
    settle: bool
    size: NonNegativeInt
    stacked: bool
    empty_frames: bool
    paper: Annotated[Literal["", "urnet", "tvnet"], BeforeValidator(_as_text)]

    @property
    def shown_split(self) -> str:
        return "test" if self.test else "validation"

    @model_validator(mode="after")
    def _stacks_have_one_size(self) -> Score:
        if self.stacked and not self.size:
            raise ValueError("score.stacked needs masks of one size. Set score.size, or set score.stacked to False")
        return self


class Sweep(Section):
    variants: list[Any]
    seeds: Annotated[list[NonNegativeInt], BeforeValidator(lambda value: [value] if isinstance(value, int) else value)]


class Settings(Section):
    seed: NonNegativeInt
    parallel: Literal["jit", "pmap"]
    activations: Literal["fastest", "float32", "bfloat16"]
    cuda_graphs: bool
    task: Literal["masks", "objects"]
    loss: Text
    objective: dict[str, Any]
    model: Model
    data: Data
    augment: Augment
    train: Train
    score: Score
    sweep: Sweep
    # The keys that a run is left to settle for itself. Until it does, their fields hold the values of `base`.
    automatic: Annotated[frozenset[str], Field(exclude=True)] = frozenset()

    @model_validator(mode="after")
    def _tests_are_held_out(self) -> Settings:
        if not self.data.hold_out and (self.score.test or self.data.folds or self.data.name != "image_folder"):
            raise ValueError("data.hold_out=False is for a folder of images, with score.test=False and no folds")
        return self

    @model_validator(mode="after")
    def _readers_run_ahead(self) -> Settings:
        if self.train.readers and self.data.hard_share:
            raise ValueError("train.readers cut crops ahead of the model's false alarms. Set data.hard_share to 0")
        return self

    @property
    def margin(self) -> int:
        """Pixels that a training crop takes in on each side."""
        return round(self.augment.margin * self.data.image_size) if self.data.tiles else 0
