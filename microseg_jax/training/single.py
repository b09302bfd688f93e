"""Carries out one opened run: train, settle, score, report."""

import contextlib

import jax

from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.inference.segmenter import Segmenter
from microseg_jax.support import console, runtime
from microseg_jax.training import hosts, scoring
from microseg_jax.training.loop import Loop
from microseg_jax.training.opening import Run
from microseg_jax.training.recorder import Recorder
from microseg_jax.training.stopping import Stop
from microseg_jax.training.validation import Abandoned, Validation


def carry_out(run: Run) -> scoring.Outcome:
    settings, stop = run.spec.settings, Stop()
    with stop.listening(), runtime.explaining_graph_failures():
        with contextlib.ExitStack() as recording:
            recorder = Recorder(run.workdir, run.spec, run.start, recording)
            validation = Validation(run.dataset, SavedModel(run.spec, run.start.arrays["best"]), stop)
            loop = Loop(run, validation, stop, recorder)
            _announce(run)
            try:
                model = SavedModel(run.spec, loop.run())  # The last checkpoint is written while it is scored.
                if settings.score.settle:
                    model = _settled(model, validation, recorder)
                outcome = scoring.score(Segmenter(model), run.dataset, stop)
            except Abandoned:
                recorder.wait()
                raise stop.error(loop.progress.step) from None
            recorder.wait()
        hosts.from_primary(lambda: scoring.write(run.workdir, settings, outcome, **vars(loop.progress)))
    return outcome


def _announce(run: Run) -> None:
    if hosts.is_primary():
        console.say(
            f"Training on {console.counted(len(run.store), 'image')} for "
            f"{console.counted(run.spec.settings.train.epochs, 'epoch')} of "
            f"{console.counted(run.steps_per_epoch, 'step')}, on {jax.device_count()} x "
            f"{jax.devices()[0].device_kind}. The first step waits for compilation."
        )


def _settled(model: SavedModel, validation: Validation, recorder: Recorder) -> SavedModel:
    spec = validation.settled(model.variables)
    settled = SavedModel(spec, model.variables)
    recorder.save_model(settled)
    if hosts.is_primary():
        sure = f", least confidence {spec.min_confidence}" if spec.rates_objects else ""
        joining = f", joining above {spec.joining}" if spec.settings.task == "objects" else ""
        console.say(
            f"Settled on validation: threshold {spec.threshold}, smallest object {spec.min_area} pixels{sure}{joining}."
        )
    return settled
