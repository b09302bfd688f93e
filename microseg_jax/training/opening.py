"""Opens a workdir: settles the config, and finds what to start from. Nothing changes until all checks pass."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from microseg_jax import config, trust
from microseg_jax.datasets import prepare
from microseg_jax.datasets.frames import Dataset
from microseg_jax.datasets.store import Store
from microseg_jax.formats import intensity
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.inference.spec import ModelSpec
from microseg_jax.settings import Settings, Train
from microseg_jax.support import console
from microseg_jax.support.errors import UserError
from microseg_jax.training import choices, first_weights, hosts, inputs, lock
from microseg_jax.training.checkpoints import Checkpoint, Progress
from microseg_jax.training.experiments import Experiments
from microseg_jax.training.step import Experiment
from microseg_jax.training.workdir import Workdir


@dataclasses.dataclass(frozen=True)
class Run:
    """All that a host needs in order to train."""

    workdir: Workdir
    spec: ModelSpec
    start: Checkpoint
    dataset: Dataset
    store: Store
    experiment: Experiment
    steps_per_epoch: int
    train_step: Any


@dataclasses.dataclass(frozen=True)
class _Plan:
    """What the primary host works out for all."""

    spec: ModelSpec
    start: Checkpoint
    inherited: Sequence[str]  # Marks of the images that the first weights had seen.


def open_run(
    workdir: Workdir, requested: Settings, experiments: Experiments, held: contextlib.ExitStack, trust_code: bool
) -> Run | None:
    """Locks the workdir for as long as `held` lasts. Returns None if its run is finished."""
    plan, data = hosts.on_each(
        lambda: _plan(workdir, requested, experiments, held, trust_code) if hosts.is_primary() else (None, None)
    )
    shared = hosts.from_primary(lambda: plan)
    if shared is None:
        return None
    dataset, store = hosts.on_each(lambda: data or _open_data(shared.spec, shared.inherited))
    settings = shared.spec.settings
    experiment, steps = experiments.build(settings, len(dataset.class_names)), _steps_per_epoch(settings.train, store)
    train_step = experiments.train_step(experiment, steps)
    return Run(workdir, shared.spec, shared.start, dataset, store, experiment, steps, train_step)


def _plan(
    workdir: Workdir, requested: Settings, experiments: Experiments, held: contextlib.ExitStack, trust_code: bool
) -> tuple[_Plan | None, tuple[Dataset, Store] | None]:
    fingerprint = prepare.fingerprint(workdir.resume(requested).data)
    held.enter_context(lock.exclusive(workdir.path))
    settings = workdir.resume(requested)  # Again, now that no other run can change it.
    inputs.check_fingerprint(settings, fingerprint)
    workdir.check_code(settings)
    if workdir.is_finished(settings):
        return None, None
    workdir.check_results()
    dataset = prepare.prepare(settings.data, fingerprint)
    inputs.check_dataset(dataset)
    settings = choices.for_data(config.load(settings, {"data.fingerprint": fingerprint}), dataset)
    experiment = experiments.build(settings, len(dataset.class_names))

    start = workdir.checkpoints.restore(_blank(experiment)) if workdir.checkpoints.saved() else None
    rule = intensity.stretching(dataset.intensity) if settings.data.stretch else dataset.intensity
    rule = intensity.for_sparse_frames(rule)
    if start:
        inherited, rule = workdir.inherited(), workdir.intensity(rule)
    else:
        if not trust_code:  # An "auto" takes its value from the workdir.
            found = trust.fetches(config.as_dict(settings))
            trust.refuse(workdir.path / "config.json", found, named=config.as_dict(requested))
        start, saved = _first_checkpoint(workdir, experiment)
        inherited = saved.spec.trained_on if saved else ()
    trained_on = sorted({*dataset.marks["train"].values(), *inherited})
    spec = ModelSpec(settings, rule, trained_on, dataset.class_names, diameter=round(dataset.objects.diameter, 1))
    inputs.say_what_was_seen(dataset, inherited)
    dataset, store = _open_data(spec, inherited)  # Before the other hosts do, so that they can share its cache.
    _check_resumable(workdir, start.progress.step, settings.train, store)
    workdir.begin(settings, inherited)
    return _Plan(spec, start, inherited), (dataset, store)


def _blank(experiment: Experiment) -> dict[str, Any]:
    zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), experiment.variable_shapes)
    return {"state": experiment.initial_state(zeros), "best": zeros}


def _open_data(spec: ModelSpec, inherited: Sequence[str]) -> tuple[Dataset, Store]:
    dataset = inputs.reopen(spec, inherited)
    return dataset, inputs.open_store(spec.settings, dataset)


def _steps_per_epoch(settings: Train, store: Store) -> int:
    return settings.steps_per_epoch or math.ceil(len(store) / settings.batch_size)


def _check_resumable(workdir: Workdir, step: int, settings: Train, store: Store) -> None:
    begun = math.ceil(step / _steps_per_epoch(settings, store))
    if settings.epochs < begun:
        raise UserError(f"{workdir.path} has reached epoch {begun}. Set train.epochs to that or more.")
    if step:
        console.say(f"Resuming from step {step}.")


def _first_checkpoint(workdir: Workdir, experiment: Experiment) -> tuple[Checkpoint, SavedModel | None]:
    if workdir.model.exists():
        raise UserError(f"{workdir.path} has a model but no checkpoint to resume. Choose another --workdir.")
    saved = first_weights.saved_source(experiment.settings.model)
    first = first_weights.make(experiment, saved)
    return Checkpoint({"state": experiment.initial_state(first), "best": first}, Progress()), saved
