"""The training loop.

The host reads each step's report a few steps late, so the devices never wait for it. Requests to save or to
stop travel inside the batch and come back in that report, so all hosts learn of them at the same step.
"""

import collections
import contextlib
import copy
import math
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from microseg_jax.datasets import sampling
from microseg_jax.models.variables import Variables
from microseg_jax.support import console, runtime
from microseg_jax.support.errors import UserError
from microseg_jax.training import hosts, optimizer
from microseg_jax.training.checkpoints import Checkpoint
from microseg_jax.training.opening import Run
from microseg_jax.training.recorder import Recorder
from microseg_jax.training.stopping import Stop
from microseg_jax.training.validation import Abandoned, Validation

_FALSE_ALARM = 0.3  # A patch of background with this mean probability, or more, is worth another look.
_CLEAR_LEAD = 0.02  # Two or three objects in a small validation split move its score by as much.
_VALIDATION = "validation/"
_COLD_STEPS = 3  # Before a profile. The first compiles, and the next still fill queues and capture graphs.


class Loop:
    def __init__(self, run: Run, validation: Validation, stop: Stop, recorder: Recorder) -> None:
        self._experiment, self._validation, self._stop, self._recorder = run.experiment, validation, stop, recorder
        self._settings, self._devices = run.spec.settings.train, run.experiment.devices
        self._sampler = sampling.Sampler(run.store, run.spec.settings, run.dataset)
        self._lag = 0 if runtime.on_cpu() else 2  # On a CPU, each queued step would hold a workspace of its own.
        self._steps_per_epoch, self._total_steps = run.steps_per_epoch, self._settings.epochs * run.steps_per_epoch
        self._train_step = run.train_step
        self._rate = runtime.jit(optimizer.schedule(self._settings, self._steps_per_epoch))

        self.progress, self._first_step = run.start.progress, run.start.progress.step
        self._state, self._best = self._devices.put_state(run.start.arrays["state"]), run.start.arrays["best"]
        self._unread: collections.deque[dict[str, Any]] = collections.deque()
        self._save_agreed = self._stop_agreed = False
        self._saved_at = time.monotonic()
        self._restart_clock()

    def run(self) -> Variables:
        """Trains to the last epoch, and returns the best weights. Asked to stop, it saves and raises `Abandoned`."""
        progress, batches = self.progress, self._batches()
        counts = {"total": self._total_steps, "initial": progress.step, "unit_scale": self._settings.batch_size}
        with (
            console.progress(None, "Training", unit=" images", disable=not hosts.is_primary(), **counts) as bar,
            contextlib.ExitStack() as profiling,
        ):
            while True:
                if self._validation_is_due():
                    bar.set_postfix_str(_in_brief(self._validate()), refresh=False)
                if progress.step == self._total_steps:
                    break
                if self._save_agreed:
                    self._checkpoint()
                self._switch_profiler(profiling)
                self._step(next(batches))
                bar.update()
        self._checkpoint()
        return self._best

    def _validation_is_due(self) -> bool:
        step, unlogged = self.progress.step, self.progress.unlogged_steps
        if not unlogged or step % self._steps_per_epoch:
            return False
        return unlogged >= self._settings.validate_steps or step == self._total_steps

    def _switch_profiler(self, profiling: contextlib.ExitStack) -> None:
        steps = self._settings.profile_steps
        begin = max(min(self._first_step + _COLD_STEPS, self._total_steps - steps), self._first_step + 1)
        if steps and self.progress.step in (begin, begin + steps):
            jax.block_until_ready(self._state)
            if self.progress.step == begin:
                profiling.enter_context(self._recorder.profiling())
            else:
                profiling.close()
            hosts.meet()
            self._restart_clock()

    def _batches(self) -> Iterator[dict[str, np.ndarray]]:
        """Where crops follow the model's false alarms, nothing is read ahead of the round's end."""
        progress, share = self.progress, self._devices.share(self._settings.batch_size)
        while progress.step < self._total_steps:
            end = self._total_steps
            if self._experiment.settings.data.hard_share:
                end = min(end, (progress.step // sampling.ROUND + 1) * sampling.ROUND)
            yield from self._sampler.batches(range(progress.step, end), share, progress.false_alarms)

    def _step(self, batch: dict[str, np.ndarray]) -> None:
        progress = self.progress
        save_is_due = time.monotonic() - self._saved_at >= self._settings.checkpoint_seconds
        requests = np.array([save_is_due, self._stop.received is not None], np.float32)
        batch = batch | {"signals": np.tile(requests, (len(batch["sample"]), 1))}
        on_devices, is_first = self._devices.put_batch(batch), progress.step == self._first_step
        if runtime.on_cpu():  # A step that waits for its batch starts on a thread whose heap keeps no workspace.
            jax.block_until_ready(on_devices)
        if is_first and jax.process_count() > 1:  # Or a quick host would wait in a collective for a slow compiler.
            self._train_step = hosts.on_each(lambda: self._train_step.lower(self._state, on_devices).compile())
        with jax.profiler.StepTraceAnnotation("train", step_num=progress.step):
            self._state, report = self._train_step(self._state, on_devices)
        progress.step += 1
        self._unread.append(report)
        if is_first and not self._validation_is_due():
            jax.block_until_ready(report)
            self._restart_clock()
        ends_round = bool(self._experiment.settings.data.hard_share) and progress.step % sampling.ROUND == 0
        self._read_reports(leave=0 if ends_round else self._lag)
        if ends_round:
            progress.false_alarms, progress.new_false_alarms = progress.new_false_alarms, []
        if self._stop_agreed:
            self._checkpoint()
            raise Abandoned

    def _read_reports(self, leave: int) -> None:
        sums = self.progress.term_sums
        while len(self._unread) > leave:
            report = jax.device_get(self._unread.popleft())
            step = self.progress.step - len(self._unread)
            _refuse_non_finite(report, step)
            for name, value in report["terms"].items():
                sums[name] = sums.get(name, 0.0) + float(value)
            if "false_alarms" in report:
                self._note_false_alarms(report["false_alarms"], first_number=(step - 1) * self._settings.batch_size)
            save, stop = report["signals"]
            self._save_agreed |= bool(save)
            self._stop_agreed |= bool(stop)

    def _note_false_alarms(self, worst: np.ndarray, first_number: int) -> None:
        for number, (probability, row, column) in enumerate(worst.tolist(), start=first_number):
            if probability >= _FALSE_ALARM:
                crop = self._sampler.crop(number, self.progress.false_alarms)
                self.progress.new_false_alarms.append(crop.point(row, column))

    def _validate(self) -> dict[str, float]:
        """Adds a line to the history, about the steps since the last one."""
        self._catch_up()
        progress, trained = self.progress, self._experiment.trained_variables(self._state)
        variables = jax.tree.map(lambda x: x.addressable_data(0), trained)
        try:
            scores = self._validation.scores(variables)
        except Abandoned:
            self._restart_clock()
            self._checkpoint()  # The resumed run validates this epoch again.
            raise
        epoch, images = progress.step // self._steps_per_epoch, progress.timed_steps * self._settings.batch_size
        terms = {f"loss/{name}": total / progress.unlogged_steps for name, total in sorted(progress.term_sums.items())}
        line = {"epoch": epoch, "step": progress.step, "learning_rate": float(self._rate(progress.step - 1))}
        line |= {"images_per_second": images / progress.timed_seconds, "loss": sum(terms.values()), **terms}
        line |= {_VALIDATION + name: value for name, value in scores.items()}
        if self._is_best(line):
            self._best, progress.best_epoch = _copied_to_host(variables), epoch
        progress.history.append(line)
        progress.term_sums, progress.timed_steps, progress.timed_seconds = {}, 0, 0.0
        self._recorder.log(progress.history)
        self._restart_clock()
        return line

    def _is_best(self, line: dict[str, float]) -> bool:
        """Weights at the end of a cosine are the steadiest, so only a clear lead speaks for earlier ones."""
        is_annealed = self._settings.schedule == "cosine" and line["step"] == self._total_steps
        merit = self._merit(line) + (_CLEAR_LEAD if is_annealed and self._experiment.settings.score.settle else 0)
        return all(merit >= self._merit(earlier) for earlier in self.progress.history)

    def _merit(self, line: dict[str, float]) -> float:
        return math.prod(line[_VALIDATION + name] for name in self._experiment.task.judged_by)

    def _checkpoint(self) -> None:
        self._catch_up()  # So that a state is never saved before it is known to be finite.
        self.progress.seconds += time.monotonic() - self._saved_at
        self._saved_at, self._save_agreed = time.monotonic(), False
        state = _copied_to_host(self._state) if hosts.is_primary() else None
        self._recorder.save(Checkpoint({"state": state, "best": self._best}, copy.deepcopy(self.progress)))

    def _catch_up(self) -> None:
        """Waits for the queued steps, and counts their time."""
        self._read_reports(leave=0)
        self.progress.timed_steps += self.progress.step - self._timed_from_step
        self.progress.timed_seconds += time.perf_counter() - self._timed_from
        self._restart_clock()

    def _restart_clock(self) -> None:
        self._timed_from, self._timed_from_step = time.perf_counter(), self.progress.step


def _copied_to_host(tree: Any) -> Any:
    """On a CPU, `device_get` gives views of memory that the next step overwrites."""
    return jax.tree.map(lambda x: x if x.flags.owndata else x.copy(), jax.device_get(tree))


def _in_brief(line: dict[str, float]) -> str:
    return (
        f"epoch {line['epoch']}, loss {line['loss']:.3f}, Dice {line['validation/dice']:.3f}, "
        f"object F1 {line['validation/object_f1']:.3f}"
    )


def _refuse_non_finite(report: dict[str, Any], step: int) -> None:
    broken = [f"the loss term '{name}' is {x}" for name, x in report["terms"].items() if not np.isfinite(x)]
    if broken or not report["finite"]:
        cause = ", ".join(broken) or f"the update from the terms {', '.join(report['terms'])} is not finite"
        raise UserError(
            f"At step {step}, {cause}. Earlier checkpoints are untouched. "
            "Check that term, or start another workdir with a lower train.learning_rate or with train.clip."
        )
