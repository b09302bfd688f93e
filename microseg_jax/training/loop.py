"""The training loop.

The host reads each step's report a few steps late, so the devices never wait for it. Requests to save or to
stop travel inside the batch and come back in that report, so all hosts learn of them at the same step.
"""

import collections
import copy
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from microseg_jax.datasets import pipeline
from microseg_jax.datasets.store import Store
from microseg_jax.metrics.overlap import precision_recall_f1
from microseg_jax.settings import Train
from microseg_jax.support import console, runtime
from microseg_jax.support.errors import UserError
from microseg_jax.training import hosts, optimizer
from microseg_jax.training.checkpoints import Checkpoint
from microseg_jax.training.step import Experiment
from microseg_jax.training.stopping import Stop


class Loop:
    def __init__(
        self,
        experiment: Experiment,
        stores: Mapping[str, Store],
        start: Checkpoint,
        stop: Stop,
        save: Callable[[Checkpoint], None],
        log: Callable[[list[dict[str, float]]], None],
    ) -> None:
        """`save` is called on the primary host alone."""
        self._experiment, self._stores, self._stop, self._save, self._log = experiment, stores, stop, save, log
        self._settings, self._devices = experiment.config.train, experiment.devices
        self._lag = 0 if runtime.on_cpu() else 2  # On a CPU, each queued step would hold a workspace of its own.
        self._share = self._devices.share(self._settings.batch_size)
        self._steps_per_epoch = steps_per_epoch(self._settings, len(stores["train"]))
        self._train_step = experiment.train_step(self._steps_per_epoch)
        self._validation_step = experiment.validation_step()
        self._copy = runtime.jit(lambda tree: jax.tree.map(jnp.copy, tree))
        self._rate = runtime.jit(optimizer.schedule(self._settings, self._steps_per_epoch))

        self._progress = start.progress
        self._state, self._best = self._devices.put_state((start.arrays["state"], start.arrays["best"]))
        self._unread: collections.deque[dict[str, Any]] = collections.deque()
        self._save_agreed = self._stop_agreed = False
        self._saved_at = time.monotonic()

    def run(self) -> Checkpoint:
        """Trains to the last epoch, and returns the checkpoint that it saved there."""
        config, progress = self._experiment.config, self._progress
        store, total = self._stores["train"], self._settings.epochs * self._steps_per_epoch
        place = pipeline.training_places(store, config.seed, config.data.object_share)
        steps = range(progress.step, total)
        batches = pipeline.training_batches(store, place, steps, self._settings.batch_size, self._share)
        with console.progress(
            None, "Training", total=total, initial=progress.step, disable=not hosts.is_primary()
        ) as bar:
            for epoch in range(len(progress.history) + 1, self._settings.epochs + 1):
                while progress.step < epoch * self._steps_per_epoch:
                    self._state, report = self._train_step(self._state, self._put(next(batches)))
                    progress.step += 1
                    self._unread.append(report)
                    self._read_reports(leave=self._lag)
                    self._obey()
                    bar.update()
                self._read_reports(leave=0)
                line = self._end_epoch(epoch)
                bar.set_postfix_str(
                    f"epoch {epoch}, loss {line['loss']:.3f}, Dice {line['validation/dice']:.3f}", False
                )
        return self._checkpoint()

    def _put(self, batch: pipeline.Batch) -> dict[str, jax.Array]:
        due = time.monotonic() - self._saved_at >= self._settings.checkpoint_seconds
        signals = np.array([due, self._stop.received is not None], np.float32)
        return self._devices.put_batch(batch | {"signals": np.tile(signals, (len(batch["sample"]), 1))})

    def _hear(self, signals: np.ndarray) -> None:
        self._save_agreed |= bool(signals[0])
        self._stop_agreed |= bool(signals[1])

    def _obey(self) -> None:
        if self._save_agreed or self._stop_agreed:
            self._checkpoint()
        if self._stop_agreed:
            raise self._stop.error(self._progress.step)

    def _read_reports(self, leave: int) -> None:
        sums = self._progress.term_sums
        while len(self._unread) > leave:
            report = jax.device_get(self._unread.popleft())
            broken = [f"the loss term '{name}' is {x}" for name, x in report["terms"].items() if not np.isfinite(x)]
            if broken or not report["finite"]:
                cause = ", ".join(broken) or f"the update from the terms {', '.join(report['terms'])} is not finite"
                raise UserError(
                    f"At step {self._progress.step - len(self._unread)}, {cause}. Earlier checkpoints are untouched. "
                    "Check that term, or start another workdir with a lower train.learning_rate or with train.clip."
                )
            for name, value in report["terms"].items():
                sums[name] = sums.get(name, 0.0) + float(value)
            self._hear(report["signals"])

    def _end_epoch(self, epoch: int) -> dict[str, float]:
        progress = self._progress
        samples, shared, predicted, true = self._validate()
        precision, recall, dice = precision_recall_f1(shared, predicted - shared, true - shared)
        terms = {f"loss/{name}": total / self._steps_per_epoch for name, total in sorted(progress.term_sums.items())}
        line = {"epoch": epoch, "step": progress.step, "learning_rate": float(self._rate(progress.step - 1))}
        line |= {"loss": sum(terms.values()), **terms}
        line |= {"validation/dice": dice, "validation/precision": precision, "validation/recall": recall}
        line |= {"validation/samples": samples}
        if all(dice >= earlier["validation/dice"] for earlier in progress.history):
            self._best, progress.best_epoch = self._copy(self._state["variables"]), epoch
        progress.history.append(line)
        progress.term_sums.clear()
        self._log(progress.history)
        return line

    def _validate(self) -> list[int]:
        reports = []
        for batch in pipeline.validation_batches(self._stores["validation"], self._settings.batch_size, self._share):
            reports.append(self._validation_step(self._state["variables"], self._put(batch)))
            if len(reports) > self._lag and np.asarray(reports[-1 - self._lag]["signals"])[1]:
                self._stop_agreed = True
                self._obey()  # The resumed run validates this epoch again.
        return np.array(jax.device_get([report["counts"] for report in reports]), np.int64).sum(0).tolist()

    def _checkpoint(self) -> Checkpoint:
        self._read_reports(leave=0)  # So that a state is never saved before it is known to be finite.
        self._progress.seconds += time.monotonic() - self._saved_at
        self._saved_at, self._save_agreed = time.monotonic(), False
        # Copied, because the next step overwrites the state while the checkpoint is being written.
        arrays = jax.tree.map(np.array, jax.device_get({"state": self._state, "best": self._best}))
        checkpoint = Checkpoint(arrays, copy.deepcopy(self._progress))
        hosts.from_primary(lambda: self._save(checkpoint))
        return checkpoint


def steps_per_epoch(settings: Train, frames: int) -> int:
    return settings.steps_per_epoch or math.ceil(frames / settings.batch_size)
