"""Opens a workdir: settles the config, and finds what to start from. Nothing changes until all checks pass."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence

import jax
import numpy as np

from microseg_jax import config, trust
from microseg_jax.formats import intensity
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.inference.spec import ModelSpec
from microseg_jax.settings import Settings
from microseg_jax.support import console
from microseg_jax.support.errors import UserError
from microseg_jax.tfds_builders import prepare
from microseg_jax.training import choices, first_weights, inputs, lock
from microseg_jax.training.checkpoints import Checkpoint, Progress
from microseg_jax.training.devices import Devices
from microseg_jax.training.step import Experiment
from microseg_jax.training.workdir import Workdir

Builder = Callable[[Settings, int], Experiment]  # From the settings and the number of classes.


@dataclasses.dataclass(frozen=True)
class Plan:
    spec: ModelSpec
    start: Checkpoint
    inherited: Sequence[str]  # Marks of the images that the first weights had seen.


def experiment_builder() -> Builder:
    """Traces a network only once for each input size and task."""
    built: dict[tuple[int, str, int], Experiment] = {}

    def build(settings: Settings, classes: int) -> Experiment:
        key = settings.data.image_size, settings.task, classes
        if key not in built:
            built[key] = Experiment.build(settings, Devices(settings.parallel), classes)
        built[key].devices.check_batch(settings.train.batch_size, settings.train.accumulate)
        return dataclasses.replace(built[key], settings=settings)

    return build


def open_run(
    workdir: Workdir, requested: Settings, build: Builder, held: contextlib.ExitStack, trust_code: bool
) -> Plan | None:
    """Locks the workdir for as long as `held` lasts. Returns None if its run is finished."""
    fingerprint = prepare.fingerprint(workdir.resume(requested).data)
    held.enter_context(lock.exclusive(workdir.path))
    settings = workdir.resume(requested)  # Again, now that no other run can change it.
    inputs.check_fingerprint(settings, fingerprint)
    workdir.check_code(settings)
    if workdir.is_finished(settings):
        return None
    workdir.check_results()
    dataset = prepare.prepare(settings.data, fingerprint)
    inputs.check_dataset(dataset)
    settings = choices.for_data(config.load(settings, {"data.fingerprint": fingerprint}), dataset)
    experiment = build(settings, len(dataset.class_names))

    blank = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), experiment.variable_shapes)
    start = workdir.checkpoints.restore({"state": experiment.initial_state(blank), "best": blank})
    rule = intensity.stretching(dataset.intensity) if settings.data.stretch else dataset.intensity
    if start:
        _check_resumable(workdir, start.progress, settings)
        inherited, rule = workdir.inherited(), workdir.intensity(rule)
    else:
        if not trust_code:  # An "auto" takes its value from the workdir.
            found = trust.fetches(config.as_dict(settings))
            trust.refuse(workdir.path / "config.json", found, named=config.as_dict(requested))
        start, saved = _first_checkpoint(workdir, experiment)
        inherited = saved.spec.trained_on if saved else ()
    trained_on = sorted({*dataset.marks["train"].values(), *inherited})
    spec = ModelSpec(settings, rule, trained_on, dataset.class_names)
    inputs.say_what_was_seen(dataset, inherited)
    inputs.open_store(settings, inputs.reopen(spec, inherited))  # Decoded here, for all hosts to share.
    workdir.begin(settings, inherited)
    return Plan(spec, start, inherited)


def _check_resumable(workdir: Workdir, progress: Progress, settings: Settings) -> None:
    begun = len(progress.history) + bool(progress.term_sums)
    if settings.train.epochs < begun:
        raise UserError(f"{workdir.path} has reached epoch {begun}. Set train.epochs to that or more.")
    console.say(f"Resuming from step {progress.step}.")


def _first_checkpoint(workdir: Workdir, experiment: Experiment) -> tuple[Checkpoint, SavedModel | None]:
    if workdir.model.exists():
        raise UserError(f"{workdir.path} has a model but no checkpoint to resume. Choose another --workdir.")
    saved = first_weights.saved_source(experiment.settings.model)
    first = first_weights.make(experiment, saved)
    return Checkpoint({"state": experiment.initial_state(first), "best": first}, Progress()), saved
