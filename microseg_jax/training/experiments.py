"""Keeps what is slow to make, for a run and for the folds that follow it."""

import dataclasses
from typing import Any

from microseg_jax.settings import Settings
from microseg_jax.training.devices import Devices
from microseg_jax.training.step import Experiment


class Experiments:
    def __init__(self) -> None:
        self._built: dict[tuple[int, str, bool, int], Experiment] = {}
        self._steps: dict[tuple[str, Any, int], Any] = {}

    def build(self, settings: Settings, classes: int = 0) -> Experiment:
        """Traces a network only once for each input size and task."""
        key = settings.data.image_size, settings.task, settings.data.zooms, classes
        if key not in self._built:
            self._built[key] = Experiment.build(settings, Devices(settings.parallel), classes)
        self._built[key].devices.check_batch(settings.train.batch_size, settings.train.accumulate)
        return dataclasses.replace(self._built[key], settings=settings)

    def train_step(self, experiment: Experiment, steps_per_epoch: int) -> Any:
        """Runs that differ only in their images share one compiled step."""
        recipe = experiment.settings.model_dump_json(exclude={"data": {"fold", "fingerprint"}})
        key = recipe, tuple(experiment.task.heads.items()), steps_per_epoch
        if key not in self._steps:
            self._steps[key] = experiment.train_step(steps_per_epoch)
        return self._steps[key]
