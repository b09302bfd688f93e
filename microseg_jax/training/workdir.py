"""What a run keeps in its workdir, and which config it belongs to."""

import json
from collections.abc import Sequence

from etils import epath

from microseg_jax import config as configuration
from microseg_jax import files
from microseg_jax.config import Config
from microseg_jax.errors import UserError
from microseg_jax.inference import score_files

MAY_CHANGE = ("train.epochs", "train.checkpoint_seconds", "parallel", "data.path", "data.cache", "score.", "sweep.")
_OURS = ("config.json", "metrics.jsonl", "checkpoints", "model", "report.html", "tensorboard", *score_files.NAMES)


class Workdir:
    def __init__(self, path: files.PathLike) -> None:
        self.path = files.absolute(path)
        self.report = self.path / "report.html"  # Written last, so it marks a finished run.
        self._inherited = self.path / "inherited_images.json"

    def stored_config(self) -> Config | None:
        path = self.path / "config.json"
        if path.exists():
            try:
                return configuration.load(str(path))
            except UserError as error:
                raise UserError(f"{path} is not a run's config. {error} Or choose another --workdir.") from error
        if found := [name for name in _OURS if (self.path / name).exists()]:
            raise UserError(f"{self.path} is not a run's workdir, yet holds {found[0]}. Choose another --workdir.")
        return None

    def resume(self, requested: Config) -> Config:
        """The config as first resolved, with the requested values of the keys that may change."""
        stored = self.stored_config()
        if stored is None:
            return configuration.load(requested, {"data.fingerprint": ""})
        old, new = dict(configuration.flatten(stored)), dict(configuration.flatten(requested))
        # What the first start worked out for itself stays as it was.
        settled = ["data.fingerprint", *configuration.automatic(requested)]
        settled += ["data.scale"] if "data.tiles" in settled else []
        settled += [] if new["data.path"] else ["data.path"]
        new |= {key: old[key] for key in settled}
        differing = sorted(key for key in old | new if old.get(key) != new.get(key) and not key.startswith(MAY_CHANGE))
        if differing:
            changes = "; ".join(f"{key} is {old.get(key)!r} there and {new.get(key)!r} here" for key in differing[:4])
            raise UserError(
                f"{self.path} belongs to another config: {changes}. Choose another --workdir, "
                "or leave out --config and its overrides to resume that run."
            )
        return configuration.load(new)

    def is_finished(self, config: Config) -> bool:
        return self.report.exists() and self.stored_config() == config

    def inherited(self) -> list[str]:
        """Digests of the images that the run's starting model was trained on."""
        return files.read_json(self._inherited) if self._inherited.exists() else []

    def begin(self, config: Config, inherited: Sequence[str] = ()) -> None:
        """Removes the results that training on would outdate."""
        self.report.unlink(missing_ok=True)
        for split in ("test", "validation"):
            for name in score_files.NAMES:
                (self.scores(split) / name).unlink(missing_ok=True)
        if inherited:
            files.write_json(self._inherited, inherited)
        files.write_json(self.path / "config.json", config)

    def scores(self, split: str) -> epath.Path:
        return self.path if split == "test" else self.path / split

    def metrics(self, split: str) -> dict[str, float]:
        path = self.scores(split) / "metrics.json"
        return files.read_json(path) if path.exists() else {}

    def history(self) -> list[dict[str, float]]:
        return [json.loads(line) for line in (self.path / "metrics.jsonl").read_text().splitlines()]
