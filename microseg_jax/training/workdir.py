"""What a run keeps in its workdir, and which config it belongs to."""

import csv
import dataclasses
import io
import json
from collections.abc import Iterable, Sequence
from typing import Any

from etils import epath

from microseg_jax import config as configuration
from microseg_jax.evaluation import score_files
from microseg_jax.formats.intensity import Rule
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.metrics.overlap import Confusion
from microseg_jax.settings import Settings
from microseg_jax.support import files
from microseg_jax.support.errors import UserError
from microseg_jax.support.nested import flatten
from microseg_jax.training import sources
from microseg_jax.training.checkpoints import Checkpoints

_SOURCE = ("data.path", "data.images", "data.masks")
# These change no result, so they give a finished run nothing to do.
_INCIDENTAL = ("data.cache", "cuda_graphs", "train.checkpoint_seconds", "train.profile_steps", "train.readers")
MAY_CHANGE = (*_INCIDENTAL, *_SOURCE, "train.epochs", "train.validate_steps", "parallel", "score.", "sweep.")
_OURS = (
    *("config.json", "code.json", "inherited_images.json", "metrics.jsonl", "checkpoints", "model", "tensorboard"),
    *(score_files.REPORT, *score_files.NAMES, *(f"validation/{name}" for name in score_files.NAMES)),
)


class Workdir:
    def __init__(self, path: files.PathLike) -> None:
        self.path = files.absolute(path)
        self.report = self.path / "report.html"  # Written last, so it marks a finished run.
        self.model = self.path / "model"
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self._code = self.path / "code.json"
        self._inherited = self.path / "inherited_images.json"

    def stored_config(self) -> Settings | None:
        path = self.path / "config.json"
        if path.exists():
            try:
                return configuration.load(configuration.read_stored(path))
            except UserError as error:
                raise UserError(f"{path} is not a run's config. {error} Or choose another --workdir.") from error
        if found := [name for name in _OURS if (self.path / name).exists()]:
            raise UserError(f"{self.path} is not a run's workdir, yet holds {found[0]}. Choose another --workdir.")
        return None

    def resume(self, requested: Settings) -> Settings:
        """The config as first resolved, with the requested values of the keys that may change."""
        stored = self.stored_config()
        if stored is None:
            return configuration.for_new_run(requested)
        old, new = (dict(flatten(configuration.as_dict(each))) for each in (stored, requested))
        # What the first start worked out for itself stays as it was.
        settled = ["data.fingerprint", *requested.automatic]
        settled += ["data.near_copies_together"] if requested.data.near_copies_together else []
        settled += ["model.pooling"] if "model.pooling" in old.keys() - new.keys() else []
        settled += [] if requested.data.path or requested.data.images else _SOURCE
        new |= {key: old[key] for key in settled}
        differing = sorted(key for key in old | new if old.get(key) != new.get(key) and not key.startswith(MAY_CHANGE))
        if differing:
            changes = "; ".join(f"{key} is {old.get(key)!r} there and {new.get(key)!r} here" for key in differing[:4])
            raise UserError(
                f"{self.path} belongs to another config: {changes}. Choose another --workdir, "
                "or leave out --config and its overrides to resume that run."
            )
        return configuration.load(new)

    def is_finished(self, config: Settings) -> bool:
        stored = self.stored_config()
        if stored is None or not self.report.exists():
            return False
        return configuration.load(stored, values_of(config, _INCIDENTAL)) == config

    @property
    def has_own_code(self) -> bool:
        return self._code.exists()

    def check_code(self, config: Settings) -> None:
        """Refuses to mix what two versions of the user's own code have learned."""
        if not self.has_own_code:
            return
        stored, current = files.read_json(self._code), sources.digests(config)
        if changed := [name for name in current if stored.get(name, current[name]) != current[name]]:
            raise UserError(
                f"{changed[0]} has been edited since {self.path} was trained with it. "
                "Delete that folder to train it again, undo the edit, or choose another --workdir."
            )

    def check_results(self) -> None:
        """Refuses early if the run would have to overwrite a file of the user's."""
        score_files.own_files(self.path, "--workdir").check([score_files.REPORT, *score_files.NAMES])
        score_files.own_files(self.scores("validation"), "--workdir").check(score_files.NAMES)

    def intensity(self, fallback: Rule) -> Rule:
        """The rule that the run has trained with so far, whichever release began it."""
        try:
            return files.read_json(self.model / "config.json")["intensity"]
        except FileNotFoundError, KeyError, ValueError:  # The next checkpoint writes the model anew.
            return fallback

    def inherited(self) -> Sequence[str]:
        """Digests of the images that the run's starting model was trained on."""
        return files.read_json(self._inherited) if self._inherited.exists() else []

    def begin(self, config: Settings, inherited: Sequence[str] = ()) -> None:
        """Removes the results that training on would outdate."""
        for split in ("test", "validation"):
            score_files.clear(self.scores(split), "--workdir")
        files.write_json(self.path / "config.json", configuration.as_dict(config))
        if inherited:
            files.write_json(self._inherited, inherited)
        if code := sources.digests(config):
            files.write_json(self._code, code)

    def scores(self, split: str) -> epath.Path:
        return self.path if split == "test" else self.path / split

    def trainings(self, config: Settings) -> list[Workdir]:
        """The workdirs that hold this run's models: its folds, or itself."""
        if not cross_validates(config):
            return [self]
        return [Workdir(self.path / f"fold_{index}") for index in range(config.data.folds)]

    def saved_model(self, config: Settings) -> SavedModel:
        """With `config`, as `resume` gave it. The model's own config could name any code."""
        saved = SavedModel.load(self.path)
        return SavedModel(dataclasses.replace(saved.spec, settings=config), saved.variables)

    def pixel_counts(self, split: str) -> list[tuple[str, Confusion]]:
        """Of each scored image."""
        rows = csv.DictReader(io.StringIO((self.scores(split) / "per_image.csv").read_bytes().decode("utf-8-sig")))
        return [(row["image"], Confusion(*(int(row[name]) for name in Confusion._fields))) for row in rows]

    def metrics(self, split: str) -> dict[str, float]:
        path = self.scores(split) / "metrics.json"
        return files.read_json(path) if path.exists() else {}

    def history(self) -> list[dict[str, float]]:
        return [json.loads(line) for line in (self.path / "metrics.jsonl").read_text().splitlines()]


def values_of(config: Settings, keys: Iterable[str]) -> dict[str, Any]:
    values = dict(flatten(configuration.as_dict(config)))
    return {key: values[key] for key in keys}


def cross_validates(config: Settings) -> bool:
    return bool(config.data.folds) and config.data.fold is None
